"""Examples a second through the whole stack, beside tuned plain PyTorch on the same batches."""

import gc
import math
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import torch
from torch.nn import Module

from scripts.benchmarks import tuned
from scripts.benchmarks.bare import stepper
from scripts.gpu_check import sizes
from scripts.gpu_check.runs import train
from scripts.reader import PreparedReader

SORTED = "sorted"  # one group a step, of examples that are batched by length
_GRAPHS = 3  # batches that are captured
_COLUMNS = ["recipe", "batch", "examples/s", "tuned PyTorch", "ratio", "its best layout"]
_COLUMNS += ["ours in Triton", "it as CUDA graphs", "peak GB", "its peak GB"]


class Row(NamedTuple):
    size: sizes.Size
    layouts: tuple[int | str, ...]  # numbers of groups, the likely best first


ROWS = {
    "mixed": Row(sizes.MIXED, (1, 2, 4, 8)),
    "stacked": Row(sizes.STACKED, (1, 2, 4, 8)),
    "reader": Row(sizes.READER, (4, 2, 8, 1)),
    "classifier": Row(sizes.CLASSIFIER, (SORTED, 1, 2, 4)),
    "match_lstm": Row(sizes.MATCH_LSTM, (1, 2)),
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

    def __str__(self) -> str:
        return f"{self.ours:,.1f} examples a second, and tuned PyTorch {self.theirs:,.1f}"


class Alternatives(NamedTuple):
    in_triton: float
    as_graphs: float

    def __str__(self) -> str:
        return f"{self.in_triton:,.1f} in Triton, and {self.as_graphs:,.1f} as graphs"


class Trial(NamedTuple):
    folder: Path
    name: str  # of the model
    device: str
    precision: str
    small: bool


class _Timing:
    """One run of ours, and the baseline on the same batches."""

    def __init__(self, trial: Trial, kernels: str) -> None:
        folder, name, self._device, precision, small = trial
        self.warm, steps = (1, 2) if small else (10, 40)
        size, own = ROWS[name].size, folder / "speed" / f"{name}-{kernels}"
        settings = sizes.settings(size, own, folder / "timed-encoder", small)
        settings |= {"train.max_steps": steps, "train.min_steps": steps}
        settings |= {"train.log_every": self.warm, "resources.kernels": kernels}
        settings |= {"resources.gpus_per_worker": int(self._device == "cuda")}
        held = _reset_peak(self._device)
        lines = train(size.recipe, settings | {"resources.precision": precision})
        self.peak = _peak(held)
        self.examples, seconds = (lines[-1][key] - lines[0][key] for key in ("examples", "seconds"))
        self.speed = self.examples / seconds
        self._reader = PreparedReader(size.recipe, settings)
        self._batches = list(self._reader.batches(steps))[self.warm :]
        self.batch = self._reader.config.train.batch_size

    def baseline(self, layout: int | str, most: int | None = None) -> tuple[Module, list[object]]:
        """It runs after ours, and so with every setting that our run gave this process."""
        model, batches = tuned.build(self._reader).to(self._device).train(), self._batches[:most]
        if layout == SORTED:
            ordered = sorted(chain(*batches), key=lambda example: -example["length"])
            size, layout = len(batches[0]), 1
            batches = [ordered[start : start + size] for start in range(0, len(ordered), size)]
        return model, [model.batch_of(self._reader, examples, int(layout)) for examples in batches]


def measure(trial: Trial) -> Speed:
    ours, row = _Timing(trial, "auto"), ROWS[trial.name]
    best, tried = math.inf, {}
    try:
        for layout in row.layouts[: 2 if trial.small else None]:
            with suppress(torch.OutOfMemoryError):  # a layout with less padding may still fit
                held = _reset_peak(trial.device)
                spent = _seconds(*ours.baseline(layout), ours.warm // 2, trial.precision, best)
                best, tried[spent] = min(best, spent), (layout, _peak(held))
        if math.isinf(best):
            raise MemoryError("no layout of the baseline fits the GPU")
    except Exception as error:
        error.add_note(f"We had trained {ours.speed:,.1f} examples a second.")
        raise
    layout, their_peak = tried[best]
    theirs = ours.examples / best
    return Speed(row.size.recipe, ours.batch, ours.speed, theirs, layout, ours.peak, their_peak)


def measure_alternatives(trial: Trial) -> Alternatives:
    """Examples a second of a recurrent model in the two ways that launch fewer kernels."""
    ours = _Timing(trial, "triton")
    seconds = _replayed(*ours.baseline(layout=1, most=_GRAPHS), trial.precision)
    return Alternatives(ours.speed, ours.batch / seconds)


def _replayed(model: Module, batches: list[object], precision: str, rounds: int = 10) -> float:
    """A step's seconds as a CUDA graph. Each batch has its own, so nothing is padded to fit one."""
    step, graphs = stepper(model, model, precision == "bf16", captured=True), []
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


def _seconds(
    model: Module, batches: list[object], warm: int, precision: str, give_up: float
) -> float:
    """Of a step on each batch, or infinity once it has taken longer than `give_up`."""
    step = stepper(model, model, precision == "bf16")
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


def _reset_peak(device: str) -> int | None:
    """Returns the bytes that earlier work still holds."""
    gc.collect()
    if device != "cuda":
        return None
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return torch.cuda.memory_allocated()


def _peak(held: int | None) -> int | None:
    return torch.cuda.max_memory_allocated() - held if held is not None else None


def table(speeds: dict[str, Speed], alternatives: dict[str, Alternatives]) -> str:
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
