"""Where the data lies, and files of JSON lines."""

import gzip
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "configs" / "samples"
REAL = ROOT.parent / "shared" / "data"  # the public data sets

Row = dict[str, Any]  # a line of a file, in whatever form that file has


def read_bytes(path: Path) -> bytes:
    content = Path(path).read_bytes()
    return gzip.decompress(content) if str(path).endswith(".gz") else content


def read_lines(path: Path) -> list[Row]:
    return [json.loads(line) for line in read_bytes(path).splitlines()]


def write_lines(path: Path, rows: Iterable[object]) -> Path:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    # Scraped text holds half emoji, which "backslashreplace" writes as JSON escapes.
    with open(path, "w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    return path


def write_texts(folder: Path, texts: Iterable[str]) -> Path:
    """A file for each, named by its number."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, text in enumerate(texts):
        (folder / f"{number}.txt").write_text(text, "utf-8", "replace")
    return folder


def mrqa_questions(passages: Iterable[Row]) -> list[Row]:
    """From the lines of a file in MRQA's form. Its header has no questions."""
    return [
        {"id": one["qid"], "question": one["question"], "context": passage["context"]}
        | {"answers": one["answers"]}
        for passage in passages
        for one in passage.get("qas", [])
    ]
