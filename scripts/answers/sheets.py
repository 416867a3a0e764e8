"""Lays out a public data set as a team would have it: a folder of documents, and sheets.

    .venv/bin/python -m scripts.answers.sheets 200423_covidQA.json FOLDER

The command writes COVID-QA's: documents/, questions.csv and test.csv.
"""

import csv
import json
import random
import sys
from pathlib import Path
from typing import NamedTuple

from scripts.files import Row, read_bytes

TRAINING_ARTICLES = 30  # of COVID-QA's 98
HALF = """Normans, Computational complexity theory, Huguenot, Steam engine, 1973 oil crisis,
European Union law, Packet switching, Harvard University, Yuan dynasty, Immune system,
Scottish Parliament, Islamism, Imperialism, Warsaw, French and Indian War, Force"""


class Article(NamedTuple):
    title: str
    paragraphs: list[str]
    rows: list[Row]  # its answerable questions


def articles_in(path: Path, with_context: bool = False) -> list[Article]:
    """From a file in SQuAD's form."""
    return [_article(article, with_context) for article in json.loads(read_bytes(path))["data"]]


def half_of_squad(path: Path) -> list[Article]:
    """The 16 articles of SQuAD 2.0's dev set that we measure on."""
    by_title = {article.title: article for article in articles_in(path)}
    return [by_title[title.strip()] for title in HALF.split(",")]


def _article(article: Row, with_context: bool) -> Article:
    paragraphs = [paragraph["context"] for paragraph in article["paragraphs"]]
    rows = [
        {"id": str(one["id"]), "question": one["question"], "answers": _answers(one)}
        | ({"context": paragraph["context"]} if with_context else {})
        for paragraph in article["paragraphs"]
        for one in paragraph["qas"]
        if one["answers"]
    ]
    return Article(article.get("title", "").replace("_", " "), paragraphs, rows)


def _answers(question: Row) -> str:
    texts = [str(answer["text"]) for answer in question["answers"]]
    return json.dumps(list(dict.fromkeys(texts)), ensure_ascii=False)


def shuffled_rows(articles: list[Article]) -> list[Row]:
    rows = [row for article in articles for row in article.rows]
    return random.Random(0).sample(rows, len(rows))


def write_sheet(path: Path, rows: list[Row]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_documents(folder: Path, articles: list[Article], suffix: str) -> Path:
    """The files' names say nothing of what they hold."""
    from scripts.pages import write_article  # its libraries come only with the tests' tools

    folder.mkdir(parents=True, exist_ok=True)
    for number, article in enumerate(articles, 1):
        write_article(folder / f"article-{number}.{suffix}", article.title, article.paragraphs)
    return folder


def write_covid(source: Path, folder: Path) -> None:
    """200 questions on the first articles, and 300 on the others. An article is one text."""
    articles = articles_in(source)
    (folder / "documents").mkdir(parents=True, exist_ok=True)
    for number, article in enumerate(articles, 1):
        (text,) = article.paragraphs
        (folder / f"documents/article-{number}.txt").write_text(text, "utf-8")
    write_sheet(folder / "questions.csv", shuffled_rows(articles[:TRAINING_ARTICLES])[:200])
    write_sheet(folder / "test.csv", shuffled_rows(articles[TRAINING_ARTICLES:])[:300])


if __name__ == "__main__":
    source, folder = map(Path, sys.argv[1:])
    for name in ("documents", "questions.csv", "test.csv"):
        if (folder / name).exists():
            sys.exit(f"{folder / name} exists already. Name another folder, or delete it.")
    write_covid(source, folder)
