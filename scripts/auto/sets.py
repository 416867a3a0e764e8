"""Public questions over folders of documents. No question is both fitted on and measured on."""

import json
import random
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from scripts.answers import sheets
from scripts.files import Row, mrqa_questions, read_bytes, read_lines
from scripts.search import write_documents
from scripts.work import Work

CALIBRATED_ON = 100  # of CLAPnq's questions with an answer, and as many without


class Questions(NamedTuple):
    documents: Path
    rows: list[Row]  # a question has `answers`, which is empty if the documents have none


def manual(work: Work, fitted: bool) -> Questions:
    """The sections are parted by their names, since some questions are paraphrases of others."""
    sections = read_lines(work.public("manual/sections.jsonl"))
    rows = [
        {"id": row["id"], "question": row["question"], "answers": [row["answer"]]}
        for row in read_lines(work.public("manual/questions.jsonl"))
        if (zlib.crc32(row["section"].encode()) % 2 == 0) == fitted
        if not (fitted and row["kind"] == "yes_no")  # "Yes" quotes nothing
    ]
    return Questions(write_documents(work.folder / "manual", sections, "id"), rows)


def clapnq(work: Work, fitted: bool) -> Questions:
    """A reference is the sentences that an annotator chose."""
    kinds = [read_lines(work.public(f"clapnq/dev.{un}answerable.jsonl*")) for un in ("", "un")]
    passages = {row["passages"][0]["text"]: row["passages"][0] for rows in kinds for row in rows}
    named = (passage | {"id": number} for number, passage in enumerate(passages.values()))
    part = slice(CALIBRATED_ON) if fitted else slice(CALIBRATED_ON, None)
    rows = [
        {"id": row["id"], "question": row["input"], "answers": _chosen_sentences(row)}
        for rows in kinds
        for row in random.Random(0).sample(rows, len(rows))[part]
    ]
    return Questions(write_documents(work.folder / "clapnq", named, "id"), rows)


def _chosen_sentences(row: Row) -> list[str]:
    chosen = (" ".join(one["selected_sentences"] or []) for one in row["output"])
    return [*dict.fromkeys(filter(None, chosen))]


def squad(work: Work, fitted: bool) -> Questions:
    articles = sheets.half_of_squad(work.public("squad/dev-v2.0*.json*"))
    documents, rows = _of_articles(work.folder / "squad", articles, 900)
    return Questions(documents, rows[500:] if fitted else rows[:500])


def _other_squad(work: Work) -> list[Row]:
    """The questions on the articles that are not measured on."""
    articles = sheets.half_of_squad(work.public("squad/dev-v2.0*.json*"))
    measured = {_opening(text) for article in articles for text in article.paragraphs}
    rows = mrqa_questions(read_lines(work.public("squad/dev.jsonl*")))
    return [row for row in rows if _opening(row["context"]) not in measured]


def _opening(text: str) -> str:
    return "".join(text.split())[:40]


def cmrc(work: Work, fitted: bool) -> Questions:
    name = "cmrc2018_trial" if fitted else "cmrc2018_dev"
    articles = sheets.articles_in(work.public(f"**/{name}.json*"))
    return _of_articles(work.folder / name, articles, 200 if fitted else 400)


def covid(work: Work, fitted: bool) -> Questions:
    """Its answers are of all lengths."""
    articles = sheets.articles_in(work.public("**/*covidQA.json*"))
    first = sheets.TRAINING_ARTICLES
    folder = work.folder / f"covid-{'fitted' if fitted else 'measured'}"
    return _of_articles(folder, articles[:first] if fitted else articles[first:], 200, "txt")


def _of_articles(
    folder: Path, articles: list[sheets.Article], count: int, suffix: str = "md"
) -> Questions:
    if not folder.exists():
        sheets.write_documents(folder, articles, suffix)
    rows = [
        {"id": row["id"], "question": row["question"], "answers": json.loads(row["answers"])}
        for row in sheets.shuffled_rows(articles)[:count]
    ]
    return Questions(folder, rows)


SETS = [manual, clapnq, squad, cmrc, covid]


def further_questions(work: Work) -> Iterator[tuple[str, str, list[str]]]:
    """Sources, questions and answers, from which only the length of an answer is learnt."""
    yield from (("squad", row["question"], row["answers"]) for row in _other_squad(work))
    for source, articles in {
        "covid": sheets.articles_in(work.public("**/*covidQA.json*"))[: sheets.TRAINING_ARTICLES],
        "cmrc": sheets.articles_in(work.public("**/cmrc2018_train.json*")),
    }.items():
        for row in sheets.shuffled_rows(articles):
            yield source, row["question"], json.loads(row["answers"])
    for path in sorted(work.data.glob("dureader/*.train*.json")):
        yield from (
            ("dureader", row["question"], row["answers"])
            for row in read_lines(path)
            if row["answers"]
        )
    # These are answered with whole paragraphs, or with Yes or No.
    for source, rows in {
        "lecoqa": read_lines(work.public("lecoqa/train.jsonl")),
        "yesno": read_lines(work.public("opinion/yesno.train.jsonl")),
        "insurance": _insurance(work),
    }.items():
        yield from ((source, row["question"], []) for row in rows)


def _insurance(work: Work) -> list[Row]:
    codes, rows = (
        [line.split("\t") for line in read_bytes(work.public(name)).decode().split("\n") if line]
        for name in ("insuranceqa/V2/vocabulary", "insuranceqa/V2/*.valid.*")
    )
    words = {cells[0]: cells[1] for cells in codes}
    return [{"question": " ".join(map(words.__getitem__, row[1].split()))} for row in rows]
