"""The Mixed ensemble and the papers' claims, on CMRC 2018 with retrieved distractors."""

from pathlib import Path

import mrc_dist
from mrc_dist.store.schemas import metrics
from scripts.files import read_lines, write_lines
from scripts.reproduce import untrained
from scripts.reproduce.distractors import write_questions
from scripts.reproduce.stored import Cell, gain, measure, scores, train
from scripts.reproduce.tables import print_table, spread, with_interval
from scripts.runs import Overrides
from scripts.work import Work

SPLITS = {"data.train": "train", "data.dev": "trial", "data.test": "dev"}  # by CMRC's names
METRICS = ("rouge_l", "bleu_4")
# A claim, the model that has it, and the one that lacks it.
CLAIMS = (
    ("self-attention", "mixed", "no_self_attention"),
    ("pretrained vectors", "mixed", "no_vectors"),
    ("sentence sorting", "match_lstm", "no_sorting"),
    ("attention across documents", "match_lstm", "no_cross_attention"),
)


def ensemble(work: Work) -> None:
    """The five members and their ensemble, beside a baseline without training."""
    (cell,) = _train(work, "mixed").values()
    answered = cell.members(), cell.ensemble(), cell.ensemble(average="spans")
    members, together, whole = map(measure, answered)
    rule, baseline = _baseline(work)
    print_table(
        ("", "ROUGE-L", "BLEU-4"),
        [
            (f"no training: {rule}", *(baseline[metric] for metric in METRICS)),
            ("members", *(", ".join(f"{s:.2f}" for s in scores(members, m)) for m in METRICS)),
            ("their mean", *(spread(scores(members, m)) for m in METRICS)),
            ("ensemble", *(scores(together, m)[0] for m in METRICS)),
            ("ensemble of whole spans", *(scores(whole, m)[0] for m in METRICS)),
        ],
    )
    mean = members.mean(1, keepdims=True)  # the ensemble is of just these, so none is drawn
    print(f"The ensemble gains {with_interval(gain(mean, together))} over its members.")
    print(f"Whole spans gain {with_interval(gain(together, whole))} over it.\n")


def claims(work: Work) -> None:
    """What each part of the Mixed and the Match-LSTM readers gains."""
    cells = {"mixed": _train(work, "mixed")["full"]} | _train(work, "ablation")
    runs = {name: measure(cell.members()) for name, cell in cells.items()}
    rows = []
    for claim, *names in CLAIMS:
        full, without = (runs[name] for name in names)
        spreads = spread(scores(full)), spread(scores(without))
        rows.append((claim, f"`{names[0]}`", *spreads, with_interval(gain(without, full))))
    print_table(("claim", "reader", "with", "without", "gain"), rows)


def cmrc_parts(work: Work) -> None:
    """Whether each part of dureader/best does harm where answers are short."""
    (mixed,) = _train(work, "mixed").values()
    variants = {name: cell.members() for name, cell in _train(work, "parts").items()}
    variants["expected"], rows = mixed.members(decode="expected"), []
    plain = measure(mixed.members())
    for name, measured in zip(variants, map(measure, variants.values()), strict=True):
        rows.append((name, spread(scores(measured)), with_interval(gain(plain, measured))))
    print_table(("variant", "ROUGE-L", "gain"), [("mixed", spread(scores(plain)), ""), *rows])
    trial = mixed.on_split("dev")
    expected = gain(measure(trial.members()), measure(trial.members(decode="expected")))
    print(f"On the trial set, expected decoding gains {with_interval(expected)}.\n")


def _questions(work: Work, split: str) -> Path:
    target = work.folder / f"cmrc/{split}.jsonl"
    if not target.exists():
        write_questions(work.public(f"cmrc2018/cmrc2018_{split}.json*"), target)
    return target


def _train(work: Work, recipe: str) -> dict[str, Cell]:
    """Its cells, by variant."""
    files: Overrides = {key: _questions(work, split) for key, split in SPLITS.items()}
    return train(work, f"cmrc/{recipe}", f"cmrc/{recipe}", files)


def _baseline(work: Work) -> tuple[str, dict[str, float]]:
    """The best rule and its scores. It is chosen on dev itself, which favours the baseline."""
    questions, scored = _questions(work, "dev"), {}
    rows = read_lines(questions)
    for rule in untrained.RULES:
        written = write_lines(work.folder / "cmrc/rule.jsonl", untrained.answers(rule, rows))
        scored[rule.__name__.replace("_", " ")] = metrics(mrc_dist.evaluate(written, questions))
    return max(scored.items(), key=lambda one: one[1]["rouge_l"])
