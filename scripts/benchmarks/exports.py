"""ONNX exports on SQuAD's questions. Each side has a process of its own, and the same cores."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import mrc_dist
from mrc_dist.cli.answering import load_model
from mrc_dist.store.schemas import metrics
from mrc_dist.text import hub
from scripts.benchmarks.tools import Lines, Spent, apart, mrc, squad, timed
from scripts.files import Row, write_lines, write_texts
from scripts.work import DISTILBERT

_WARM_UP = 8  # questions
_ANSWER_TOKENS, _BATCH = 30, 16

Answer = Callable[[list[Row]], list[str]]
Timed = tuple[float, list[str]]  # the seconds, and the answers


def in_int8(model: str, folder: Path) -> str:
    mrc("export", model, folder / "int8", "--format=onnx", "--int8")
    return str(folder / "int8")


def ours(model: str, rows: list[Row]) -> Timed:
    """As `mrc predict` answers, once the model is loaded."""
    loaded = load_model([model], None, "cpu", trust_code=False)
    loaded.predict(rows[:_WARM_UP])
    seconds, lines = timed(loaded.predict, rows)
    return seconds, [line["answer"] for line in lines]


def plain_reader(
    model: str, attention: str | None = None, answer_tokens: int = _ANSWER_TOKENS
) -> Answer:
    """transformers' own classes, on batches of like length. It never abstains."""
    library = hub.transformers()
    tokenizer = library.AutoTokenizer.from_pretrained(model)
    network = library.AutoModelForQuestionAnswering.from_pretrained(
        model, attn_implementation=attention
    )

    @torch.inference_mode()
    def answer(rows: list[Row]) -> list[str]:
        texts = ([row[key] for row in rows] for key in ("question", "context"))
        cutting = {"truncation": "only_second", "max_length": 384, "stride": 128}
        windows = tokenizer(*texts, return_overflowing_tokens=True, **cutting)
        owners, best = windows.pop("overflow_to_sample_mapping"), [(-np.inf, "")] * len(rows)
        order = sorted(range(len(owners)), key=lambda n: len(windows["input_ids"][n]))
        for at in range(0, len(order), _BATCH):
            batch = order[at : at + _BATCH]
            inputs = {key: [values[n] for n in batch] for key, values in windows.items()}
            output = network(**tokenizer.pad(inputs, return_tensors="pt"))
            for n, starts, ends in zip(batch, output.start_logits, output.end_logits, strict=True):
                places = [i for i, text in enumerate(windows.sequence_ids(n)) if text == 1]
                sums = starts[places, None] + ends[places]
                legal = torch.ones_like(sums).triu().tril(answer_tokens - 1).bool()
                score, flat = sums.masked_fill(~legal, -np.inf).flatten().max(0)
                first, last = (
                    windows[n].offsets[places[i]] for i in divmod(int(flat), len(places))
                )
                found = float(score), rows[owners[n]]["context"][first[0] : last[1]]
                best[owners[n]] = max(best[owners[n]], found)
        return [text for _, text in best]

    return answer


def _plain(model: str, rows: list[Row]) -> Timed:
    answer = plain_reader(model)
    answer(rows[:_WARM_UP])
    return timed(answer, rows)


def _measured(
    side: Callable[[str, list[Row]], Timed], model: str, rows: list[Row], folder: Path
) -> tuple[float, float, list[str]]:
    """Questions a second, F1, and the answers."""
    seconds, answers = apart(side, model, rows)
    lines = [{"id": row["id"], "answer": text} for row, text in zip(rows, answers, strict=True)]
    files = write_lines(folder / "answers.jsonl", lines), write_lines(folder / "rows.jsonl", rows)
    return len(rows) / seconds, metrics(mrc_dist.evaluate(*files, task="extractive"))["f1"], answers


def onnx(data: Path, folder: Path, model: str = DISTILBERT, questions: int | None = None) -> Lines:
    rows = squad(data)[:questions]
    speed, f1, answers = _measured(ours, model, rows, folder)
    yield f"torch: {speed:.1f} questions/s, F1 {f1:.2f}, on {len(rows)} questions"
    for name, options in {"fp32": [], "int8": ["--int8"]}.items():
        mrc("export", model, folder / name, "--format=onnx", *options)
        own_speed, own_f1, own = _measured(ours, f"{folder}/{name}", rows, folder)
        equal = sum(one == other for one, other in zip(own, answers, strict=True))
        yield (
            f"{name}: {own_speed:.1f} questions/s, {own_speed / speed:.2f}×, "
            f"F1 {own_f1:.2f} ({own_f1 - f1:+.2f}), {equal} equal answers"
        )


def student(
    data: Path, folder: Path, student: str = "", teacher: str = "", questions: int | None = None
) -> Lines:
    if not (student and teacher):
        yield "skipped: it needs --student MODEL and --teacher CHECKPOINT"
        return
    rows = squad(data)
    rows = rows[-2 * len(rows) // 5 :][:questions]  # scripts.distil trains on none of these
    speed, f1, _ = _measured(_plain, teacher, rows, folder)
    yield f"the teacher in transformers: {speed:.1f} questions/s, F1 {f1:.2f}"
    own_speed, own_f1, _ = _measured(ours, in_int8(student, folder), rows, folder)
    yield (
        f"the student in int8: {own_speed:.1f} questions/s, {own_speed / speed:.1f}×, "
        f"F1 {own_f1:.2f}, which is {own_f1 / f1:.1%} of the teacher's"
    )


def cold(data: Path, folder: Path, model: str = DISTILBERT) -> Lines:
    """`mrc ask` from start to exit: the median of three, after one that builds the index."""
    rows = squad(data)
    documents = write_texts(folder / "documents", dict.fromkeys(row["context"] for row in rows))
    mrc("export", model, folder / "torch")
    in_int8(model, folder)

    def ask(name: str) -> Spent:
        return mrc("ask", folder / name, rows[0]["question"], documents, "--device=cpu")

    ask("int8")
    whole, int8 = np.median([[ask("torch"), ask("int8")] for _ in range(3)], axis=0)
    yield f"torch: {whole[0]:.2f} s, {whole[1]:.0f} MB"
    yield f"int8: {int8[0]:.2f} s, {int8[0] / whole[0]:.2f} of that, {int8[1]:.0f} MB"
