"""Examples a second through the whole stack, beside tuned plain PyTorch on the same batches."""

import gc
import math
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch.utils._pytree import tree_map_only

from mrc_dist.config.loading import load_experiments
from scripts.benchmarks import tuned
from scripts.benchmarks.bare import prepared
from scripts.gpu_check import texts
from scripts.gpu_check.encoders import TINY, save_encoder
from scripts.gpu_check.runs import train
from scripts.reader import SPAN_LOSS

SORTED = "sorted"  # one group a step, of examples that are batched by length
_COLUMNS = ["recipe", "batch", "examples/s", "tuned PyTorch", "ratio", "its best layout"]
_COLUMNS += ["peak GB", "its peak GB"]


class Row(NamedTuple):
    recipe: str
    baseline: type
    layouts: tuple  # numbers of groups, the likely best first
    median: int  # of the passages' words
    most: int


ROWS = {
    "mixed": Row("dureader/mixed", tuned.Mixed, (1, 2, 4, 8), 85, 500),
    "stacked": Row("opinion/stacked", tuned.Stacked, (1, 2, 4, 8), 40, 300),
    "reader": Row("dureader/transformer", tuned.EncoderReader, (4, 2, 8, 1), 130, 448),
    "classifier": Row("opinion/transformer", tuned.EncoderClassifier, (SORTED, 1, 2, 4), 64, 300),
    "match_lstm": Row("finance/match_lstm", tuned.MatchLSTM, (1, 2), 250, 400),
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


def write_encoder(folder, small):
    save_encoder(folder / "timed-encoder", sizes=TINY if small else {}, characters=texts.CHARACTERS)
    return "a tiny BERT" if small else "BERT-base with random weights"


def measure(folder, name, device, precision, small):
    row, (warm, steps) = ROWS[name], (1, 2) if small else (10, 40)
    own = folder / "speed" / name
    settings = _settings(row, own, folder / "timed-encoder", small)
    settings |= {"train.max_steps": steps, "train.min_steps": steps, "train.log_every": warm}
    settings |= {
        "resources.gpus_per_worker": int(device == "cuda"),
        "resources.precision": precision,
    }
    held = _reset_peak(device)
    lines = {line["step"]: line for line in train(row.recipe, settings)}
    our_peak = _peak(device, held)
    examples, seconds = (lines[steps][key] - lines[warm][key] for key in ("examples", "seconds"))

    # The baseline runs second, and so with every setting that our run gave this process.
    config, reader, batches = prepared(row.recipe, own / "prepared", steps, settings)

    def timed(layout, give_up):
        held = _reset_peak(device)
        model = baseline(row, config.model, reader).to(device).train()
        arranged = arrange(model, reader, batches[warm:], layout, device)
        spent = _seconds(model, arranged, warm // 2, precision, give_up)
        return spent, layout, _peak(device, held)

    best = (math.inf, None, None)
    try:
        for layout in row.layouts[: 2 if small else None]:
            with suppress(torch.OutOfMemoryError):  # a layout with less padding may still fit
                best = min(best, timed(layout, give_up=best[0]), key=lambda found: found[0])
        if math.isinf(best[0]):
            raise MemoryError("no layout of the baseline fits the GPU")
    except Exception as error:
        error.add_note(f"We had trained {examples / seconds:,.1f} examples a second.")
        raise
    theirs, layout, their_peak = best
    speeds = examples / seconds, examples / theirs
    return Speed(row.recipe, config.train.batch_size, *speeds, layout, our_peak, their_peak)


def _settings(row, folder, encoder, small):
    """The recipe's own sizes on ten batches of made-up text or, with `small`, a toy's."""
    config = load_experiments([row.recipe], {})[0].config
    batch, lengths = (4, (8, 20)) if small else (config.train.batch_size, (row.median, row.most))
    folder.mkdir(parents=True)
    settings = {
        "output": str(folder),
        "seeds": [1],
        "data.train": texts.write(folder / "train.jsonl", config.task, 10 * batch, *lengths),
        "data.dev": texts.write(folder / "dev.jsonl", config.task, 2, *lengths),
        "data.clean": False,
        "data.segmenter": "rjieba",
        "data.vectors": "random",
        "train.batch_size": batch,
        "train.keep": "last",
        "train.save_model": False,
        "train.eval_every": "end",
        "train.checkpoint_every": 1000,
    }
    if config.task == "opinion":
        settings["data.augment"] = False
    if config.task == "multidoc":  # the baselines have only the loss of one span
        settings |= SPAN_LOSS
    if config.model.uses_encoder:
        settings["model.encoder"] = str(encoder)
    elif small:
        settings |= {"model.embedding": 8, "model.hidden": 8}
    return settings | ({"resources.cpus_per_worker": 1} if small else {})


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


def _seconds(model, batches, warm, precision, give_up):
    """Of a step on each batch, or infinity once it has taken longer than `give_up`."""
    adam = torch.optim.Adam(model.parameters(), 1e-5, fused=True)
    device = next(model.parameters()).device

    def step(batch):
        adam.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16"):
            loss = model(batch)
        loss.backward()
        adam.step()
        return loss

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


def table(speeds):
    rows = [_COLUMNS, ["---"] * len(_COLUMNS)]
    for speed in speeds:
        groups = f"{speed.layout} group" + ("" if speed.layout == 1 else "s")
        cells = [f"`{speed.recipe}`", str(speed.batch)]
        cells += [f"{speed.ours:,.1f}", f"{speed.theirs:,.1f}", f"{speed.ours / speed.theirs:.2f}×"]
        cells.append("batches of like length" if speed.layout == SORTED else groups)
        peaks = speed.our_peak, speed.their_peak
        rows.append(cells + ["" if peak is None else f"{peak / 1e9:.1f}" for peak in peaks])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
