"""Pretrained encoders against transformers, which is given our process settings.

In training each side has a process, and they take turns step by step. `Trainer` gets batches from
its own grouping of the whole data by length. We get the same windows, in random batches.
"""

from contextlib import closing
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import cast

import numpy as np
import torch

from mrc_dist.inference.model import Model
from mrc_dist.nn.devices import tune_cpu
from mrc_dist.tasks.extractive.schema import SpanBatch
from mrc_dist.tasks.schema import Batch
from mrc_dist.text import hub
from scripts.benchmarks import exports
from scripts.benchmarks.tools import Lines, apart, in_turns, mrc, squad, timed
from scripts.benchmarks.turns import EndStep, Side, our_steps, train_in_order
from scripts.files import Row, read_lines, write_lines
from scripts.reader import PreparedReader
from scripts.runs import Overrides, config_of
from scripts.work import DISTILBERT

RECIPE = "fewshot/span"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_GROUPED_BATCHES = 50  # that `Trainer` sorts together


def _theirs(settings: Overrides, windows: list[Row], end_step: EndStep) -> None:
    tune_cpu()
    library, config = hub.transformers(), config_of(RECIPE, settings)
    library.logging.set_verbosity_error()
    # With dropout on a CPU, this attention is faster than the default.
    network = library.AutoModelForQuestionAnswering.from_pretrained(
        settings["model.encoder"], attn_implementation="eager"
    )
    tokenizer = library.AutoTokenizer.from_pretrained(settings["model.encoder"])
    train_in_order(network, config, windows, end_step, processing_class=tokenizer)


def _batches(
    lengths: np.ndarray, size: int, steps: int
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each side's. The first, which is not timed, is the largest that it would meet in an epoch."""
    from transformers.trainer_pt_utils import LengthGroupedSampler

    generator = torch.Generator().manual_seed(0)
    order = list(LengthGroupedSampler(size, lengths=lengths.tolist(), generator=generator))
    grouped = np.reshape(order[: _GROUPED_BATCHES * size], (-1, size))  # from long to short
    chosen = grouped[((np.arange(steps) + 0.5) * len(grouped) / steps).astype(int)]
    random = np.random.RandomState(0)
    epoch = random.permutation(len(lengths))[: len(lengths) // size * size].reshape(-1, size)
    mixed = random.permutation(chosen.ravel()).reshape(-1, size)
    return [epoch[lengths[epoch].sum(1).argmax()], *mixed], [grouped[0], *chosen]


def _window(collated: Batch) -> Row:
    batch = cast(SpanBatch[torch.Tensor], collated)
    ids, segments, _ = batch["tokens"].T.tolist()
    start, end = batch["spans"][0, 0].tolist()
    inputs = {"input_ids": ids, "token_type_ids": segments}
    return inputs | {"start_positions": start, "end_positions": end}


def _compare(name: str, train: Path, encoder: str, steps: int, folder: Path) -> Lines:
    question = {"question": "Which?", "context": "This one.", "answers": ["This"]}
    dev = write_lines(folder / "dev.jsonl", [question | {"id": str(n)} for n in range(2)])
    settings = {"data.train": train, "data.dev": dev, "model.encoder": encoder, "seeds": [1]}
    settings |= {"output": folder / name, "data.cache": folder / f"{name}-cache"}
    settings |= {"train.max_steps": 1 + steps, "train.eval_every": "end"}
    settings |= {
        "resources.gpus_per_worker": 0,
        "resources.cpus_per_worker": torch.get_num_threads(),
    }
    mrc("prepare", RECIPE, "--inline", settings=settings)
    reader = PreparedReader(RECIPE, settings)
    windows = [_window(reader.collate([example], 0)) for example in reader.dataset]
    lengths = np.array([len(window["input_ids"]) for window in windows])
    batches, grouped = _batches(lengths, reader.config.train.batch_size, steps)
    with (
        closing(Side(partial(our_steps, RECIPE, settings, batches))) as ours,
        closing(Side(partial(_theirs, settings, [windows[n] for n in chain(*grouped)]))) as theirs,
    ):
        seconds, their_seconds = map(sum, in_turns(steps, ours.advance, theirs.advance))
        peak, their_peak = ours.advance(), theirs.advance()
    read = lengths[np.array(grouped[1:])]
    padding = read.max(1).mean() / read.mean() - 1
    yield f"{name}, {encoder}: {read.size} windows of {read.mean():.0f} tokens on average"
    yield (
        f"  Trainer: {read.size / their_seconds:.2f} windows/s, {their_peak / 1e9:.2f} GB, "
        f"{padding:.1%} padding"
    )
    yield (
        f"  ours: {read.size / seconds:.2f} windows/s, {their_seconds / seconds:.2f}×; "
        f"{peak / 1e9:.2f} GB, {peak / their_peak:.2f} of its memory"
    )


def _on_both(data: Path, folder: Path, encoders: list[str], steps: list[int]) -> Lines:
    # A quarter of SQuAD's passages is enough for `Trainer` to group as it would all.
    english = write_lines(folder / "squad.jsonl", read_lines(data / "squad/dev.jsonl.gz")[::4])
    yield from _compare("SQuAD", english, encoders[0], steps[0], folder)
    yield from _compare("CMRC", data / "cmrc2018/cmrc2018_dev.json", encoders[1], steps[1], folder)


def fine_tune(data: Path, folder: Path, model: str = "", steps: int = 0) -> Lines:
    encoders = [model or "google-bert/bert-base-uncased", model or "google-bert/bert-base-chinese"]
    return _on_both(data, folder, encoders, [steps or 4, steps or 3])


def multilingual(data: Path, folder: Path, model: str = MULTILINGUAL, steps: int = 0) -> Lines:
    return _on_both(data, folder, [model, model], [steps or 6, steps or 4])


def _predictions(model: str, rows: list[Row], questions: int) -> dict[str, list[exports.Timed]]:
    """Each side's seconds and answers, for some of the batches of `rows` sorted by length."""
    tune_cpu()
    loaded, tokenizer = Model([model], "cpu"), hub.transformers().AutoTokenizer
    texts = ([row[key] for row in rows] for key in ("question", "context"))
    order = np.argsort([len(ids) for ids in tokenizer.from_pretrained(model)(*texts)["input_ids"]])
    batches = [[rows[n] for n in batch] for batch in np.array_split(order, len(rows) // 16)]
    count = min(max(questions // 16, 1), len(batches))
    chosen = [batches[int((n + 0.5) * len(batches) / count)] for n in range(count)]
    longest = cast(int, loaded.ensemble.config.flat()["model.answer_pieces"])
    sides = {kind: exports.plain_reader(model, kind, longest) for kind in ("sdpa", "eager")}
    sides["ours"] = lambda batch: [line["answer"] for line in loaded.predict(batch)]
    for side in sides.values():
        side(chosen[-1][:4])
    turns = (map(timed, repeat(side), chosen).__next__ for side in sides.values())
    return dict(zip(sides, in_turns(count, *turns), strict=True))


def predict(data: Path, folder: Path, model: str = DISTILBERT, questions: int = 192) -> Lines:
    results = apart(_predictions, model, squad(data), questions)
    seconds = {side: sum(spent for spent, _ in found) for side, found in results.items()}
    answers = {side: [one for _, some in found for one in some] for side, found in results.items()}
    count = len(answers["ours"])
    yield f"ours: {count / seconds['ours']:.2f} questions/s, on {count} questions"
    for side in ("sdpa", "eager"):
        equal = sum(one == other for one, other in zip(answers["ours"], answers[side], strict=True))
        yield (
            f"transformers with {side} attention: {count / seconds[side]:.2f} questions/s; "
            f"we are {seconds[side] / seconds['ours']:.2f}×, with {equal} equal answers"
        )
