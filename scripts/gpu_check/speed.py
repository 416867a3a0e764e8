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
_COLUMNS = ["recipe", "batch", "examples/s", "with torch's kernels", "tuned PyTorch", "ratio"]
_COLUMNS += ["its best layout", "as CUDA graphs", "peak GB", "its peak GB"]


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
    with_torch: float | None
    theirs: float
    as_graphs: float | None
    layout: int | str
    our_peak: int | None
    their_peak: int | None

    def __str__(self):
        return f"{self.ours:,.1f} examples a second, and tuned PyTorch {self.theirs:,.1f}"


def measure(folder, name, device, precision, small):
    row, (warm, steps) = ROWS[name], (1, 2) if small else (10, 40)
    own = folder / "speed" / name
    settings = sizes.settings(row.size, own, folder / "timed-encoder", small)
    settings |= {"train.max_steps": steps, "train.min_steps": steps, "train.log_every": warm}
    settings |= {
        "resources.gpus_per_worker": int(device == "cuda"),
        "resources.precision": precision,
    }

    def ours(kernels):
        more = {"output": str(own / kernels), "resources.kernels": kernels}
        lines = {line["step"]: line for line in train(row.size.recipe, settings | more)}
        return [lines[steps][key] - lines[warm][key] for key in ("examples", "seconds")]

    held = _reset_peak(device)
    examples, seconds = ours("auto")
    our_peak = _peak(device, held)
    # The baseline runs after ours, and so with every setting that our run gave this process.
    config, reader, batches = prepared(row.size.recipe, own / "prepared", steps, settings)

    def set_up(layout, some):
        model = baseline(row, config.model, reader).to(device).train()
        return model, arrange(model, reader, some, layout, device)

    def timed(layout, give_up):
        held = _reset_peak(device)
        spent = _seconds(*set_up(layout, batches[warm:]), warm // 2, precision, give_up)
        return spent, layout, _peak(device, held)

    best, cudnn, graphs = (math.inf, None, None), None, None
    try:
        for layout in row.layouts[: 2 if small else None]:
            with suppress(torch.OutOfMemoryError):  # a layout with less padding may still fit
                best = min(best, timed(layout, give_up=best[0]), key=lambda found: found[0])
        if math.isinf(best[0]):
            raise MemoryError("no layout of the baseline fits the GPU")
        if device == "cuda" and not config.model.uses_encoder:
            cudnn = examples / ours("torch")[1]
            graphs = config.train.batch_size / _replayed(*set_up(1, batches[-_GRAPHS:]), precision)
    except Exception as error:
        error.add_note(f"We had trained {examples / seconds:,.1f} examples a second.")
        raise
    theirs, layout, their_peak = best
    speeds = examples / seconds, cudnn, examples / theirs, graphs
    return Speed(row.size.recipe, config.train.batch_size, *speeds, layout, our_peak, their_peak)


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


def _rate(examples):
    return "" if examples is None else f"{examples:,.0f}"


def table(speeds):
    rows = [_COLUMNS, ["---"] * len(_COLUMNS)]
    for speed in speeds:
        groups = f"{speed.layout} group" + ("" if speed.layout == 1 else "s")
        cells = [f"`{speed.recipe}`", str(speed.batch)]
        cells += map(_rate, (speed.ours, speed.with_torch, speed.theirs))
        cells.append(f"{speed.ours / speed.theirs:.2f}×")
        cells.append("batches of like length" if speed.layout == SORTED else groups)
        cells.append(_rate(speed.as_graphs))
        peaks = speed.our_peak, speed.their_peak
        rows.append(cells + ["" if peak is None else f"{peak / 1e9:.1f}" for peak in peaks])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
