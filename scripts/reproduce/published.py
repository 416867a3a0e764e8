"""Our scores on SQuAD, beside published ones and beside plain transformers."""

import mrc_dist
from mrc_dist.formats import squad
from scripts.answers.sheets import half_of_squad
from scripts.reproduce import plain, unspaced
from scripts.reproduce.work import SAMPLES, mean_of, print_table, read_rows, spread, write_rows

# F1 by seed, from `finetuning/plot_res.py` of github.com/ednussi/splinter.
SPLINTER = {42: 50.9, 43: 61.9, 44: 58.4, 45: 50.2, 46: 57.0}
ROBERTA = "FacebookAI/roberta-base"
SQUAD_2 = "deepset/roberta-base-squad2"
DISTILBERT = "distilbert/distilbert-base-cased-distilled-squad"


def roberta(work):
    """Few-shot RoBERTa, on every fifth question of SQuAD's dev set."""
    questions = _questions(work.public("squad/dev.jsonl*"))[::5]
    dev = write_rows(work.folder / "roberta/dev.jsonl", questions)
    files = {"data.train": work.data / SAMPLES, "data.dev": dev}
    _print_seeds(*work.train("fewshot/roberta", "roberta/run", files))


def roberta_unspaced(work):
    """The same with the tokens of Splinter's code, on every 20th question."""
    folder = work.folder / "roberta_unspaced"
    questions = _questions(work.public("squad/dev.jsonl*"))[::20]
    for seed in SPLINTER:
        sample = work.public(SAMPLES.replace("%seed%", str(seed)).replace("%shots%", "256"))
        write_rows(folder / f"train-{seed}.jsonl", unspaced.tabbed(read_rows(sample)))
    if not (folder / "encoder/model.safetensors").exists():
        unspaced.save_encoder(ROBERTA, folder / "encoder")
    settings = {
        "data.train": folder / "train-%seed%.jsonl",
        "data.dev": write_rows(folder / "dev.jsonl", unspaced.tabbed(questions)),
        "model.encoder": folder / "encoder",
    }
    _print_seeds(*work.train("fewshot/roberta", "roberta_unspaced/run", settings))


def _print_seeds(cell):
    runs = [(run["seed"], run["dev"]) for run in cell["runs"]]
    rows = [(seed, SPLINTER.get(seed, ""), dev["f1"], dev["exact_match"]) for seed, dev in runs]
    rows.append(
        (
            "mean",
            spread([*SPLINTER.values()]),
            *(mean_of(cell, "dev", m) for m in ("f1", "exact_match")),
        )
    )
    ensemble = cell["ensemble"]["dev"]
    rows.append(("ensemble", "", ensemble["f1"], ensemble["exact_match"]))
    print_table(("seed", "published F1", "F1", "EM"), rows)


def checkpoints(work):
    """Two untouched checkpoints, through our path and through transformers alone."""
    file = work.public("squad/dev-v2.0*.json*")
    half = {passage for article in half_of_squad(file) for passage in article.paragraphs}
    every_sixth = [question for question in _questions(file) if question["context"] in half][::6]
    small = _questions(work.small_squad())
    rows = [_both_ways(work, SQUAD_2, every_sixth), _both_ways(work, DISTILBERT, small)]
    print_table(("checkpoint", "questions", "ours", "transformers", "answers that differ"), rows)


def _questions(path):
    records = squad.records(str(path), "utf-8", {})
    return [
        {"id": q.id, "question": q.question, "context": q.context, "answers": q.answer_texts}
        for q in (squad.SquadQuestion.read(record.value()) for record in records)
    ]


def _both_ways(work, checkpoint, questions):
    name = checkpoint.partition("/")[2]
    folder, abstains = work.folder / name, not all(question["answers"] for question in questions)
    dev = write_rows(folder / "dev.jsonl", questions)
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
        write_rows(theirs, rows)
    scores = (mrc_dist.evaluate(answers, dev) for answers in (ours, theirs))
    scored = [f"F1 {score['f1']:.2f}, EM {score['exact_match']:.2f}" for score in scores]
    return f"`{name}`", len(questions), *scored, len(_answers(ours) - _answers(theirs))


def _answers(path):
    return {(line["id"], line["answer"]) for line in read_rows(path)}
