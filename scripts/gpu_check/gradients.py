"""Holds a whole gradient, on passages of real length, to that of torch's own kernels in fp32.

Tiny runs hide a sum that rounds at every word, and use only one program of our kernels' teams.
"""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from mrc_dist.experiment.driver import prepare_experiments
from mrc_dist.experiment.watcher import Watcher
from mrc_dist.nn.devices import to_device, tune_gpu
from mrc_dist.nn.recurrent import Recurrent, choose_kernels
from mrc_dist.training.optimizer import Counters
from scripts.gpu_check import sizes, texts
from scripts.gpu_check.encoders import save_encoder, save_generator
from scripts.gpu_check.machine import suits_triton
from scripts.gpu_check.models import GENERATORS, MODELS
from scripts.gpu_check.report import Failed
from scripts.reader import PreparedReader
from scripts.runs import Overrides, experiment_of

# For a task's models that read words, and for those that read an encoder's tokens.
_SIZES = {
    "multidoc": (sizes.MIXED, sizes.READER),
    "opinion": (sizes.STACKED, sizes.CLASSIFIER),
    "selection": (sizes.RANKER, sizes.RANKER),
    "extractive": (sizes.EXTRACTOR, sizes.EXTRACTOR),
}
TOLERANCE = {"fp32": 0.02, "fp16": 0.02, "bf16": 0.1}  # as a share of a weight's gradient's norm
_DTYPES = {"fp32": None, "fp16": torch.float16, "bf16": torch.bfloat16}
_LOSS_SCALE = Counters.loss_scale  # a run's first
# Rounding switches some of QANet's ReLUs, and an untrained ranker's gradients nearly cancel.
_LEEWAY = {"qanet": 3, "opinion_qanet": 3, "cross_encoder": 3}
_NEGLIGIBLE = 1e-3  # of the whole gradient's norm. A smaller one is held to that much.


def _run_of(name: str, folder: Path, small: bool) -> tuple[str, Overrides]:
    """Its recipe and settings. An encoder is tiny, since a sum's length is that of the text."""
    task, kind, own = MODELS[name]
    uses_encoder, encoder = "model.encoder" in own, None
    size = sizes.MATCH_LSTM if name == "match_lstm" else _SIZES[task][uses_encoder]
    settings = sizes.settings(size, folder, None, small, batches=1) | own
    if name in GENERATORS:
        encoder = save_generator(folder / "encoder", name)
    elif uses_encoder:
        encoder = save_encoder(folder / "encoder", characters=texts.CHARACTERS)
    settings |= {"model.type": kind, "model.encoder": encoder, "model.dropout": 0}
    return size.recipe, settings


def check(folder: Path, name: str, device: str, precisions: Sequence[str], small: bool) -> str:
    folder = folder / "gradients" / name
    recipe, settings = _run_of(name, folder, small)
    prepare_experiments([experiment_of(recipe, settings)], True, Watcher())
    reader = PreparedReader(recipe, settings)
    (examples,) = reader.batches(1)
    tune_gpu()
    torch.manual_seed(1)
    model = reader.build(pretrained=True).to(device).train()
    batch = to_device(reader.collate(examples, 0), torch.device(device))
    trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    recurs = any(isinstance(layer, Recurrent) for layer in model.modules())

    def gradient(kernels: str, precision: str) -> dict[str, Tensor]:
        choose_kernels(model, kernels, torch.device(device))
        with torch.autocast(device, _DTYPES[precision], enabled=precision != "fp32"):
            loss = reader.losses(model, batch, 0)["loss"] / len(examples)
        found = torch.autograd.grad(_LOSS_SCALE * loss, list(trained.values()))
        return dict(zip(trained, found, strict=True))

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        expected = gradient("auto", "fp32")
    allowed = {kind: share * _LEEWAY.get(name, 1) for kind, share in TOLERANCE.items()}
    said, wrong = [], []
    for kernels in ("auto", "triton") if recurs and suits_triton(device) else ("auto",):
        errors = {kind: worst_error(gradient(kernels, kind), expected) for kind in precisions}
        shares = (f"{error:.2%} in {precision}" for precision, (error, _) in errors.items())
        said.append(f"{', '.join(shares)} with kernels={kernels}")
        wrong += [place for kind, (error, place) in errors.items() if not error <= allowed[kind]]
    if wrong:
        raise Failed(f"{', '.join(dict.fromkeys(wrong))} is off by {'; '.join(said)}")
    return f"every weight within {'; '.join(said)}"


def worst_error(found: dict[str, Tensor], expected: dict[str, Tensor]) -> tuple[float, str]:
    """The largest relative error, of the whole or of a weight, and its name. A NaN wins.

    A bias counts only in the whole. Below a softmax its terms nearly cancel, leaving the rounding.
    """
    pairs = {name: (found[name] - own, own) for name, own in expected.items()}
    norms = {name: torch.stack([part.norm() for part in pair]) for name, pair in pairs.items()}
    whole = torch.stack(list(norms.values())).norm(dim=0)
    norms = {name: pair for name, pair in norms.items() if not name.endswith("bias")}
    apart, size = torch.stack([whole, *norms.values()]).T
    error, place = (apart / size.maximum(_NEGLIGIBLE * whole[1])).max(0)
    return error.item(), ["the whole", *norms][int(place)]
