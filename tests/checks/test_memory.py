"""What the dry run says of memory."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from mrc_dist.checks.memory import sizes_of
from mrc_dist.nn.encoder import Encoder
from scripts.benchmarks.large import LLAMA_7B
from scripts.runs import arguments
from tests.support.models import settings_of


@pytest.fixture
def dry_run(mrc, tmp_path, small, encoder):
    """Of a checkpoint of 7B that has only its config and its tokenizer."""
    recipe, settings = settings_of("bart", small, encoder)
    tiny = Path(settings_of("llama", small, encoder)[1]["model.encoder"])
    shutil.copytree(tiny, tmp_path / "7b", ignore=shutil.ignore_patterns("*.safetensors"))
    config = json.loads((tiny / "config.json").read_text()) | LLAMA_7B
    (tmp_path / "7b/config.json").write_text(
        json.dumps(config | {"head_dim": 128, "num_key_value_heads": 32})
    )
    settings |= {"model.encoder": tmp_path / "7b", "output": tmp_path / "out"}

    def printed(*more):
        ended = mrc("run", recipe, "--dry-run", "--inline", *arguments(settings), *more)
        assert ended.status == 0, ended.err
        return ended.out

    return printed


def test_each_way_that_it_names_does_fit(dry_run):
    said = dry_run()
    assert 108 < float(re.search(r"memory: about ([\d.]+) GB", said)[1]) < 160  # 16 bytes a weight
    on_24 = said.partition("On GPUs of 24 GB")[2].partition("On GPUs of 40 GB")[0]
    assert "resources.zero_stage=3" in on_24
    (with_lora,) = re.findall(r".*model.lora=16.*", on_24)
    assert "On GPUs of 24 GB or more, main/seed-1 fits as it is." in dry_run(*with_lora.split())


def test_layers_that_share_their_weights_need_as_much_as_others():
    sizes = {"hidden_size": 64, "num_attention_heads": 2, "intermediate_size": 256}
    configs = (transformers.AutoConfig.for_model(kind, **sizes) for kind in ("albert", "bert"))
    with torch.device("meta"):
        models = [Encoder(transformers.AutoModel.from_config(config)) for config in configs]
    albert, bert = (sizes_of(model, [{"token_lengths": np.array([9])}]) for model in models)
    assert albert.features * albert.kept_share == bert.features * bert.kept_share
