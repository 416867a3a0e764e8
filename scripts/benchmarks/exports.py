"""ONNX exports on SQuAD's questions. Each side has a process of its own, and the same cores."""

import numpy as np
import torch

import mrc_dist
from mrc_dist.nn.devices import tune_cpu
from mrc_dist.saved_models.origins import needs_torch
from mrc_dist.text import hub
from scripts.benchmarks.tools import apart, mrc, timed
from tests.support import read_lines, write_lines

MODEL = "distilbert/distilbert-base-cased-distilled-squad"
_WARM_UP = 8  # questions
_ANSWER_TOKENS, _BATCH = 30, 16


def squad(data, questions):
    passages = (one for one in read_lines(data / "squad/dev.small.jsonl") if "qas" in one)
    rows = [
        {"id": qa["qid"], "question": qa["question"], "context": one["context"]}
        | {"answers": qa["answers"]}
        for one in passages
        for qa in one["qas"]
    ]
    return rows[:questions]


def _ours(model, rows):
    """As `mrc predict` answers, once the model is loaded."""
    if needs_torch([model]):
        tune_cpu()
    loaded = mrc_dist.load(model, device="cpu")
    loaded.predict(rows[:_WARM_UP])
    seconds, lines = timed(loaded.predict, rows)
    return seconds, [line["answer"] for line in lines]


def plain_reader(model, attention=None, answer_tokens=_ANSWER_TOKENS):
    """transformers' own classes, on batches of like length. It never abstains."""
    library = hub.transformers()
    tokenizer = library.AutoTokenizer.from_pretrained(model)
    network = library.AutoModelForQuestionAnswering.from_pretrained(
        model, attn_implementation=attention
    )

    @torch.inference_mode()
    def answer(rows):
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


def _plain(model, rows):
    answer = plain_reader(model)
    answer(rows[:_WARM_UP])
    return timed(answer, rows)


def _measured(side, model, rows, folder):
    """Questions a second, F1, and the answers."""
    seconds, answers = apart(side, model, rows)
    lines = [{"id": row["id"], "answer": text} for row, text in zip(rows, answers, strict=True)]
    files = write_lines(folder / "answers.jsonl", lines), write_lines(folder / "rows.jsonl", rows)
    return len(rows) / seconds, mrc_dist.evaluate(*files, task="extractive")["f1"], answers


def onnx(data, folder, model=MODEL, questions=None):
    rows = squad(data, questions)
    speed, f1, answers = _measured(_ours, model, rows, folder)
    yield f"torch: {speed:.1f} questions/s, F1 {f1:.2f}, on {len(rows)} questions"
    for name, options in {"fp32": [], "int8": ["--int8"]}.items():
        mrc("export", model, folder / name, "--format=onnx", *options)
        own_speed, own_f1, own = _measured(_ours, folder / name, rows, folder)
        equal = sum(one == other for one, other in zip(own, answers, strict=True))
        yield (
            f"{name}: {own_speed:.1f} questions/s, {own_speed / speed:.2f}×, "
            f"F1 {own_f1:.2f} ({own_f1 - f1:+.2f}), {equal} equal answers"
        )


def student(data, folder, student=None, teacher=None, questions=None):
    if not (student and teacher):
        yield "skipped: it needs --student MODEL and --teacher CHECKPOINT"
        return
    rows = squad(data, None)
    rows = rows[-2 * len(rows) // 5 :][:questions]  # scripts.distil trains on none of these
    mrc("export", student, folder / "int8", "--format=onnx", "--int8")
    speed, f1, _ = _measured(_plain, teacher, rows, folder)
    yield f"the teacher in transformers: {speed:.1f} questions/s, F1 {f1:.2f}"
    own_speed, own_f1, _ = _measured(_ours, folder / "int8", rows, folder)
    yield (
        f"the student in int8: {own_speed:.1f} questions/s, {own_speed / speed:.1f}×, "
        f"F1 {own_f1:.2f}, which is {own_f1 / f1:.1%} of the teacher's"
    )


def cold(data, folder, model=MODEL):
    """`mrc ask` from start to exit: the median of three, after one that builds the index."""
    rows = squad(data, None)
    (documents := folder / "documents").mkdir()
    for number, text in enumerate(dict.fromkeys(row["context"] for row in rows)):
        (documents / f"{number}.txt").write_text(text, "utf-8")
    mrc("export", model, folder / "torch")
    mrc("export", model, folder / "int8", "--format=onnx", "--int8")

    def ask(name):
        return mrc("ask", folder / name, rows[0]["question"], documents, "--device=cpu")

    ask("int8")
    theirs, ours = np.median([[ask("torch"), ask("int8")] for _ in range(3)], axis=0)
    yield f"torch: {theirs[0]:.2f} s, {theirs[1]:.0f} MB"
    yield f"int8: {ours[0]:.2f} s, {ours[0] / theirs[0]:.2f} of that, {ours[1]:.0f} MB"
