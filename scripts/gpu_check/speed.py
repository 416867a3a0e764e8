"""Examples a second through the whole stack, beside tuned plain PyTorch on the same batches."""

import gc
import math
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch.utils._pytree import tree_map_only

from scripts.benchmarks import tuned
from scripts.benchmarks.bare import prepared
from scripts.gpu_check import sizes
from scripts.gpu_check.runs import train

SORTED = "sorted"  # one group a step, of examples that are batched by length
_GRAPHS = 3  # batches that are captured
_COLUMNS = ["recipe", "batch", "examples/s", "tuned PyTorch", "ratio", "its best layout"]
_COLUMNS += ["ours in Triton", "it as CUDA graphs", "peak GB", "its peak GB"]


class Row(NamedTuple):
    size: sizes.Size
    baseline: type
    layouts: tuple  # numbers of groups, the likely best first


ROWS = {
    "mixed": Row(sizes.MIXED, tuned.Mixed, (1, 2, 4, 8)),
    "stacked": Row(sizes.STACKED, tuned.Stacked, (1, 2, 4, 8)),
    "reader": Row(sizes.READER, tuned.EncoderReader, (4, 2, 8, 1)),
    "classifier": Row(sizes.CLASSIFIER, tuned.EncoderClassifier, (SORTED, 1, 2, 4)),
    "match_lstm": Row(sizes.MATCH_LSTM, tuned.MatchLSTM, (1, 2)),
}


@dataclass(frozen=True)
class Speed:
    recipe: str
    batch: int
    ours: float
    theirs: float
    layout: int | str
    our_peak: int | None
    their_peak: int | None

    def __str__(self):
        return f"{self.ours:,.1f} examples a second, and tuned PyTorch {self.theirs:,.1f}"


class Alternatives(NamedTuple):
    in_triton: float
    as_graphs: float

    def __str__(self):
        return f"{self.in_triton:,.1f} in Triton, and {self.as_graphs:,.1f} as graphs"


class _Timing:
    """One run of ours, and the baseline on the same batches."""

    def __init__(self, folder, name, device, precision, small, kernels):
        self.row, self.device = ROWS[name], device
        self.warm, steps = (1, 2) if small else (10, 40)
        own, recipe = folder / "speed" / f"{name}-{kernels}", self.row.size.recipe
        settings = sizes.settings(self.row.size, own, folder / "timed-encoder", small)
        settings |= {"train.max_steps": steps, "train.min_steps": steps}
        settings |= {"train.log_every": self.warm, "resources.kernels": kernels}
        settings |= {"resources.gpus_per_worker": int(device == "cuda")}
        held = _reset_peak(device)
        lines = train(recipe, settings | {"resources.precision": precision})
        self.peak = _peak(device, held)
        self.examples, seconds = (lines[-1][key] - lines[0][key] for key in ("examples", "seconds"))
        self.speed = self.examples / seconds
        self.config, self._reader, self._batches = prepared(
            recipe, own / "prepared", steps, settings
        )

    def baseline(self, layout, most=None):
        """It runs after ours, and so with every setting that our run gave this process."""
        model = baseline(self.row, self.config.model, self._reader).to(self.device).train()
        return model, arrange(
            model, self._reader, self._batches[self.warm :][:most], layout, self.device
        )


def measure(folder, name, device, precision, small):
    ours = _Timing(folder, name, device, precision, small, "auto")

    def timed(layout, give_up):
        held = _reset_peak(device)
        spent = _seconds(*ours.baseline(layout), ours.warm // 2, precision, give_up)
        return spent, layout, _peak(device, held)

    best = (math.inf, None, None)
    try:
        for layout in ours.row.layouts[: 2 if small else None]:
            with suppress(torch.OutOfMemoryError):  # a layout with less padding may still fit
                best = min(best, timed(layout, give_up=best[0]), key=lambda found: found[0])
        if math.isinf(best[0]):
            raise MemoryError("no layout of the baseline fits the GPU")
    except Exception as error:
        error.add_note(f"We had trained {ours.speed:,.1f} examples a second.")
        raise
    theirs, layout, their_peak = best
    found = ours.speed, ours.examples / theirs, layout, ours.peak, their_peak
    return Speed(ours.row.size.recipe, ours.config.train.batch_size, *found)


def measure_alternatives(folder, name, device, precision, small):
    """Examples a second of a recurrent model in the two ways that launch fewer kernels."""
    ours = _Timing(folder, name, device, precision, small, "triton")
    seconds = _replayed(*ours.baseline(layout=1, most=_GRAPHS), precision)
    return Alternatives(ours.speed, ours.config.train.batch_size / seconds)


def baseline(row, settings, reader):
    if settings.uses_encoder:
        return row.baseline(settings.encoder)
    return row.baseline(settings, len(reader.collator.inputs.vocabulary), packs=False)


def arrange(model, reader, batches, layout, device):
    """Every batch, padded and already on the device."""
    if layout == SORTED:
        ordered = sorted((one for some in batches for one in some), key=lambda one: -one["length"])
        size, layout = len(batches[0]), 1
        batches = [ordered[start : start + size] for start in range(0, len(ordered), size)]
    arranged = [model.arrange(reader.collate(examples, 0), layout) for examples in batches]
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), arranged)


def _stepper(model, precision, captured=False):
    adam = torch.optim.Adam(model.parameters(), 1e-5, fused=True, capturable=captured)
    device = next(model.parameters()).device

    def step(batch):
        adam.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16"):
            loss = model(batch)
        loss.backward()
        adam.step()
        return loss.detach()

    return step


def _replayed(model, batches, precision, rounds=10):
    """A step's seconds as a CUDA graph. Each batch has its own, so nothing is padded to fit one."""
    step, graphs = _stepper(model, precision, captured=True), []
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda.synchronize()
        for batch in batches:
            step(batch)
            graphs.append(torch.cuda.CUDAGraph())
            with torch.cuda.graph(graphs[-1], stream=stream):
                step(batch)
            graphs[-1].replay()
        torch.cuda.synchronize()
        started = time.perf_counter()
        for graph in graphs * rounds:
            graph.replay()
        torch.cuda.synchronize()
    return (time.perf_counter() - started) / (rounds * len(graphs))


def _seconds(model, batches, warm, precision, give_up):
    """Of a step on each batch, or infinity once it has taken longer than `give_up`."""
    step = _stepper(model, precision)
    for batch in batches[: max(warm, 1)]:
        step(batch).item()
    started = time.perf_counter()
    for batch in batches:
        loss = step(batch)
        if time.perf_counter() - started > give_up:
            return math.inf
    last = loss.item()  # its copy is queued after Adam's kernels, so this waits for them too
    seconds = time.perf_counter() - started
    if not math.isfinite(last):
        raise ArithmeticError(f"the baseline's loss is {last}")
    return seconds


def _reset_peak(device):
    """Returns the bytes that earlier work still holds."""
    gc.collect()
    if device != "cuda":
        return None
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return torch.cuda.memory_allocated()


def _peak(device, held):
    return torch.cuda.max_memory_allocated() - held if device == "cuda" else None


def table(speeds, alternatives):
    """Both are by model."""
    rows = [_COLUMNS, ["---"] * len(_COLUMNS)]
    for name, speed in speeds.items():
        groups = f"{speed.layout} group" + ("" if speed.layout == 1 else "s")
        cells = [f"`{speed.recipe}`", str(speed.batch)]
        cells += [f"{speed.ours:,.0f}", f"{speed.theirs:,.0f}", f"{speed.ours / speed.theirs:.2f}×"]
        cells.append("batches of like length" if speed.layout == SORTED else groups)
        cells += [f"{rate:,.0f}" for rate in alternatives.get(name, ())] or ["", ""]
        peaks = speed.our_peak, speed.their_peak
        rows.append(cells + ["" if peak is None else f"{peak / 1e9:.1f}" for peak in peaks])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
