"""Our scores on SQuAD, beside published ones and beside plain transformers."""

from pathlib import Path

import mrc_dist
from mrc_dist.store.schemas import CellResult, Scores, metrics
from scripts.answers.sheets import half_of_squad
from scripts.files import Row, read_lines, write_lines
from scripts.make_distractors import squad_questions
from scripts.reproduce import plain, unspaced
from scripts.reproduce.tables import mean_of, print_table, spread
from scripts.work import DISTILBERT, ROBERTA_SQUAD, SPLINTER, Work

# F1 by seed, from `finetuning/plot_res.py` of github.com/ednussi/splinter.
PUBLISHED = {42: 50.9, 43: 61.9, 44: 58.4, 45: 50.2, 46: 57.0}
ROBERTA = "FacebookAI/roberta-base"


def roberta(work: Work) -> None:
    """Few-shot RoBERTa, on every fifth question of SQuAD's dev set."""
    questions = _questions(work.public("squad/dev.jsonl*"))[::5]
    dev = write_lines(work.folder / "roberta/dev.jsonl", questions)
    files = {"data.train": work.data / SPLINTER, "data.dev": dev}
    _print_seeds(*work.train("fewshot/roberta", "roberta/run", files))


def roberta_unspaced(work: Work) -> None:
    """The same with the tokens of Splinter's code, on every 20th question."""
    folder = work.folder / "roberta_unspaced"
    questions = _questions(work.public("squad/dev.jsonl*"))[::20]
    for seed in PUBLISHED:
        sample = work.public(SPLINTER.replace("%seed%", str(seed)).replace("%shots%", "256"))
        write_lines(folder / f"train-{seed}.jsonl", map(unspaced.tabbed, read_lines(sample)))
    if not (folder / "encoder/model.safetensors").exists():
        unspaced.save_encoder(ROBERTA, folder / "encoder")
    settings = {
        "data.train": folder / "train-%seed%.jsonl",
        "data.dev": write_lines(folder / "dev.jsonl", map(unspaced.tabbed, questions)),
        "model.encoder": folder / "encoder",
    }
    _print_seeds(*work.train("fewshot/roberta", "roberta_unspaced/run", settings))


def _print_seeds(cell: CellResult) -> None:
    names = "f1", "exact_match"

    def both(scores: Scores) -> list[float]:
        return [metrics(scores)[name] for name in names]

    rows = [(r["seed"], PUBLISHED.get(r["seed"], ""), *both(r["dev"])) for r in cell["runs"]]
    mean = "mean", spread([*PUBLISHED.values()]), *(mean_of(cell, "dev", name) for name in names)
    ensemble = "ensemble", "", *both(cell["ensemble"]["dev"])
    print_table(("seed", "published F1", "F1", "EM"), [*rows, mean, ensemble])


def checkpoints(work: Work) -> None:
    """Two untouched checkpoints, through our path and through transformers alone."""
    file = work.public("squad/dev-v2.0*.json*")
    half = {passage for article in half_of_squad(file) for passage in article.paragraphs}
    every_sixth = [question for question in _questions(file) if question["context"] in half][::6]
    small = _questions(small_squad(work))
    rows = [_both_ways(work, ROBERTA_SQUAD, every_sixth), _both_ways(work, DISTILBERT, small)]
    print_table(("checkpoint", "questions", "ours", "transformers", "answers that differ"), rows)


def small_squad(work: Work) -> Path:
    """Every 20th passage of MRQA's SQuAD dev set: 544 questions."""
    header, *passages = read_lines(work.public("squad/dev.jsonl*"))
    return write_lines(work.folder / "squad.small.jsonl", [header, *passages[::20]])


def _questions(path: Path) -> list[Row]:
    return [
        {"id": q.id, "question": q.question, "context": q.context, "answers": q.answer_texts}
        for q in squad_questions(path)
    ]


def _both_ways(work: Work, checkpoint: str, questions: list[Row]) -> tuple[object, ...]:
    name = checkpoint.partition("/")[2]
    folder, abstains = work.folder / name, not all(question["answers"] for question in questions)
    dev = write_lines(folder / "dev.jsonl", questions)
    settings = {
        "data.dev": dev,
        "model.encoder": checkpoint,
        "model.abstain": abstains,
        "train.max_steps": 0,
        "resources.precision": "fp32",
    }
    work.train("fewshot/span", f"{name}/run", settings)
    ours, theirs = folder / "run/main/predictions.dev.jsonl", folder / "transformers.jsonl"
    if not theirs.exists():
        read = zip(questions, plain.read(checkpoint, questions), strict=True)
        rows = [{"id": q["id"], "answer": plain.answer(q["context"], w, abstains)} for q, w in read]
        write_lines(theirs, rows)
    scores = (metrics(mrc_dist.evaluate(answers, dev)) for answers in (ours, theirs))
    scored = [f"F1 {score['f1']:.2f}, EM {score['exact_match']:.2f}" for score in scores]
    return f"`{name}`", len(questions), *scored, len(_answers(ours) - _answers(theirs))


def _answers(path: Path) -> set[tuple[str, str]]:
    return {(line["id"], line["answer"]) for line in read_lines(path)}
