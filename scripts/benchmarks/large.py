"""The dry run's estimates of memory, beside a simulated Llama of 7B and real workers on SmolLM2."""

import sys
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mrc_dist.checks import memory
from mrc_dist.checks.dry_run import dry_run
from mrc_dist.nn import packing
from mrc_dist.nn.adapters import adapter_weights
from mrc_dist.tasks import network_for
from mrc_dist.text import hub
from scripts.benchmarks.generative import RECIPE, settings_on
from scripts.benchmarks.stand_in import one_of
from scripts.benchmarks.tools import Lines, apart, squad
from scripts.benchmarks.zero import worker_peaks
from scripts.files import write_lines
from scripts.runs import Overrides, config_of, experiment_of

LLAMA_7B = {"hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32}
LLAMA_7B |= {"num_attention_heads": 32, "vocab_size": 32000}
TOKENS, ANSWER = 448, 8  # a full window with its prompt
_ASKS_OTHER_RANKS = (
    "deepspeed.runtime.zero.partitioned_param_coordinator.assert_ints_same_as_other_ranks"
)
_FULL: Overrides = {"model.lora": None}
_SHARDED: Overrides = {"resources.workers": 8, "resources.zero_stage": 3, "train.batch_size": 32}
SIMULATED: dict[str, Overrides] = {
    "in full, on 8 GPUs at stage 3, 4 examples on each": _FULL | _SHARDED,
    "with LoRA, on 1 GPU, 4 examples, gradient checkpointing": {
        "model.gradient_checkpointing": True
    },
}
_PAIR: Overrides = {"resources.workers": 2, "resources.cpus_per_worker": 1}
REAL: dict[str, Overrides] = {
    "LoRA": {},
    "in full": _FULL,
    "in full, two workers at stage 3": _FULL | _PAIR | {"resources.zero_stage": 3},
}


class _Storages(TorchDispatchMode):
    """Counts the bytes of all living tensors. A float that is read is 1, and a flag is off."""

    def __init__(self) -> None:
        super().__init__()
        self.level = self.peak = 0
        self._seen: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()

    def __torch_dispatch__(
        self, operator: Any, types: Any, given: Any = (), named: Any = None
    ) -> Any:
        if operator is torch.ops.aten._local_scalar_dense.default:
            return 1.0 if given[0].is_floating_point() else 0
        result = operator(*given, **named or {})
        for tensor in tree_leaves(result):
            is_held = isinstance(tensor, torch.Tensor) and not tensor.is_meta
            if is_held and (storage := tensor.untyped_storage()) not in self._seen:
                self._seen.add(storage)
                self._change(storage.nbytes())
                weakref.finalize(storage, self._change, -storage.nbytes())
        return result

    def _change(self, size: int) -> None:
        self.level += size
        self.peak = max(self.peak, self.level)


@contextmanager
def _without_memory() -> Iterator[_Storages]:
    """Tensors lie on the meta device, but tell DeepSpeed and autocast that they are on the CPU."""
    swap = torch.utils.swap_tensors
    with ExitStack() as stack:
        ones = mock.patch.object(FakeTensor, "tolist", lambda x: np.ones(x.shape).tolist())
        stack.enter_context(ones)
        stack.enter_context(mock.patch.object(torch.nn.Module, "to", lambda module, _: module))
        stack.enter_context(mock.patch(_ASKS_OTHER_RANKS))
        stack.enter_context(mock.patch.object(packing, "MAX_UNPADDED", 0))  # attend as a GPU does
        mode = stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))

        def swapped(*pair: torch.Tensor) -> None:
            mode.fake_tensor_converter.tensor_memo.clear()  # torch swaps no tensor that it holds
            swap(*pair)

        stack.enter_context(mock.patch("torch.utils.swap_tensors", swapped))
        yield stack.enter_context(_Storages())


def simulate(llama: dict[str, int], settings: Overrides, folder: Path) -> dict[str, float]:
    """The bytes in one rank's tensors while it is built and while it trains, and their estimate.

    Call this in a process with no process group.
    """
    config = config_of(RECIPE, settings | {"resources.precision": "bf16"})
    workers = config.resources.worker_range[0]
    hub.transformers().LlamaConfig(**llama, frozen_bf16=True).save_pretrained(folder)
    count = config.train.batch_size // workers
    one: dict[str, Any] = {"prompts": [([], [5] * (TOKENS - ANSWER))], "answers": [[5] * ANSWER]}
    beneath = network_for(config_of(RECIPE, settings | _FULL), folder).build(False, lazy=True)
    estimate = memory.peak_bytes(
        memory.sizes_of(beneath, [one]), memory.Plan.of(config, on_gpu=True)
    )
    with one_of(workers, 0) as ranks:
        from mrc_dist.training import sparse_embeddings
        from mrc_dist.training.engine import Engine, MicroBatch, RankBatches

        sparse_embeddings.MIN_SIZE = sys.maxsize  # embeddings are dense, as on a GPU
        network, batch = network_for(config, folder), {k: rows * count for k, rows in one.items()}
        model: Any = network.build(pretrained=False, lazy=True)
        model.encoder.unloaded = None  # there is no file, and reading one takes 4 MB at a time
        for weight in adapter_weights(model.encoder.network).values():  # so that they count too
            torch.utils.swap_tensors(weight, torch.nn.Parameter(weight.detach().to("meta")))
        with _without_memory() as storages:
            engine = Engine(model, network, config, ranks)
            built = storages.peak
            for _ in range(2):
                engine.step(RankBatches([MicroBatch(batch, 0)], 0, count * workers), 1e-5)
    weights = sum(weight.numel() for weight in beneath.parameters())
    return {"weights": weights, "built": built, "training": storages.peak, "estimate": estimate}


def large(data: Path, folder: Path) -> Lines:
    for name, settings in SIMULATED.items():
        found = {k: v / 1e9 for k, v in apart(simulate, LLAMA_7B, settings, folder).items()}
        yield (
            "{weights:.1f} billion weights, {name}: {built:.1f} GB when built, {training:.1f} GB "
            "in training; the estimate is {estimate:.1f} GB"
        ).format(name=name, **found)


def estimates(
    data: Path, folder: Path, model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
) -> Lines:
    dev = write_lines(folder / "scored.jsonl", squad(data)[::17])  # one batch
    for number, (name, own) in enumerate(REAL.items()):
        own = own | {"data.dev": dev}
        settings = (
            settings_on(data, folder, model, steps=6) | own | {"output": folder / str(number)}
        )
        ((run,),) = (plan.runs for plan in dry_run([experiment_of(RECIPE, settings)], inline=False))
        assert run.memory
        peak = max(worker_peaks(RECIPE, settings))
        error = run.memory.peak / peak - 1
        yield f"{name}: {peak / 1e9:.2f} GB, estimate {run.memory.peak / 1e9:.2f} ({error:+.0%})"
