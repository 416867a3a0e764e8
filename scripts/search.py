"""Repeats the figures of docs/results.md for the search, on questions that people asked."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from mrc_dist.inference.searching import Search
from scripts.files import Row, read_lines, write_lines
from scripts.reproduce.tables import print_table
from scripts.work import Work, run_parts

Models = dict[str, str]  # the embedder and the reranker, if any

UNTRAINED: dict[str, Models] = {
    "words alone": {},
    "--embedder auto": {"embedder": "auto"},
    "auto": {"embedder": "auto", "reranker": "auto"},
}


def write_documents(folder: Path, documents: Iterable[Row], name: str) -> Path:
    """Each as Markdown under its title, in a file that is called by its field `name`."""
    folder.mkdir(parents=True, exist_ok=True)
    for one in documents:
        if not (path := folder / f"{one[name]}.md").exists():
            path.write_text(f"# {one['title']}\n\n{one['text']}\n", "utf-8")
    return folder


def articles(data: Path, folder: Path) -> Path:
    return write_documents(folder, read_lines(data / "lecoqa/articles.jsonl.gz"), "title")


def legal_questions(data: Path, split: str) -> list[Row]:
    rows = read_lines(data / f"lecoqa/{split}.jsonl")
    return [
        {"id": row["id"], "question": row["question"], "files": row["articles"]} for row in rows
    ]


def _files_found(rows: list[Row], folder: Path, top: int, models: Models) -> list[list[str]]:
    search = Search()
    found = (search.search(row["question"], folder, top=top, **models) for row in rows)
    return [[Path(passage["file"]).stem for passage in passages] for passages in found]


def _print_legal(work: Work, searches: dict[str, Models]) -> None:
    folder, rows = articles(work.data, work.folder / "articles"), legal_questions(work.data, "dev")

    def hits(models: Models) -> float:
        found = zip(rows, _files_found(rows, folder, 3, models), strict=True)
        return 100 * sum(not {*row["files"]}.isdisjoint(files) for row, files in found) / len(rows)

    header = ["search", "a right article in the first three passages"]
    print_table(header, ((name, hits(models)) for name, models in searches.items()))


def lecoqa(work: Work) -> None:
    """LeCoQA's dev questions, without training."""
    _print_legal(work, UNTRAINED)


def _train(work: Work, recipe: str, settings: Models) -> str:
    """On all training questions. Dev chooses nothing."""
    files = {
        f"data.{split}": write_lines(
            work.folder / f"{split}.jsonl", legal_questions(work.data, split)
        )
        for split in ("train", "dev")
    }
    files["data.corpus"] = articles(work.data, work.folder / "articles")
    work.train(recipe, recipe, {**files, **settings, "train.keep": "last"})
    return str(work.folder / recipe)


def trained(work: Work) -> None:
    """The same after the recipe `search`."""
    embedder = {"embedder": _train(work, "search", {})}
    _print_legal(
        work, {"search": embedder, "with --reranker auto": embedder | {"reranker": "auto"}}
    )


def reranked(work: Work) -> None:
    """And after `rerank` too, which is trained on the passages of `--embedder auto`."""
    reranker = _train(work, "rerank", {"data.embedder": "auto"})
    _print_legal(work, {"both": {"embedder": _train(work, "search", {}), "reranker": reranker}})


def scifact(work: Work) -> None:
    """SciFact's test claims. An abstract has the rank of the first of its passages."""
    abstracts = read_lines(work.public("scifact/abstracts.jsonl*"))
    folder = write_documents(work.folder / "abstracts", abstracts, "id")
    rows, discounts = read_lines(work.public("scifact/test.jsonl")), 1 / np.log2(np.arange(2, 12))

    def ndcg(row: Row, files: list[str]) -> float:
        gains = [file in row["abstracts"] for file in dict.fromkeys(files)][:10]
        return 100 * discounts[: len(gains)] @ gains / discounts[: len(row["abstracts"])].sum()

    def mean(models: Models) -> float:
        return float(np.mean([*map(ndcg, rows, _files_found(rows, folder, 15, models))]))

    print_table(["search", "nDCG@10"], ((name, mean(one)) for name, one in UNTRAINED.items()))


if __name__ == "__main__":
    run_parts("scripts.search", __doc__, [lecoqa, trained, reranked, scifact])
