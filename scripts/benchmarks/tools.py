"""Clocks, processes and input files that several rows use."""

import multiprocessing
import os
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple, ParamSpec, TypeVar

from scripts.files import Row, mrqa_questions, read_lines, write_lines
from scripts.jobs import Job
from scripts.runs import Overrides, arguments

T = TypeVar("T")
P = ParamSpec("P")
Lines = Iterator[str]  # that a row prints
SPAWN = multiprocessing.get_context("spawn")


class Spent(NamedTuple):
    seconds: float
    megabytes: float


def timed(function: Callable[P, T], *given: P.args, **named: P.kwargs) -> tuple[float, T]:
    started = time.perf_counter()
    found = function(*given, **named)
    return time.perf_counter() - started, found


def apart(function: Callable[P, T], *given: P.args, **named: P.kwargs) -> T:
    """In a new process, so that no side inherits the other's settings or warm memory."""
    with ProcessPoolExecutor(1, SPAWN) as process:
        return process.submit(function, *given, **named).result()


def in_turns(rounds: int, *sides: Callable[[], T]) -> list[list[T]]:
    """Each side's results. The order reverses every round, so that a drift slows all alike."""
    results: dict[object, list[T]] = {side: [] for side in sides}
    for number in range(rounds):
        for side in sides[:: -1 if number % 2 else 1]:
            results[side].append(side())
    return list(results.values())


def mrc(*words: object, settings: Overrides | None = None) -> Spent:
    """Seconds from start to exit, and the first process's peak MB."""
    with Job.mrc(*words, *arguments(settings or {})) as job:
        seconds, (_, status, usage) = timed(os.wait4, job.process.pid, 0)
        assert status == 0
    return Spent(seconds, usage.ru_maxrss / 1024)


def peak_bytes(pid: int) -> int:
    """A running process's highest resident memory."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024


def squad(data: Path) -> list[Row]:
    return mrqa_questions(read_lines(data / "squad/dev.small.jsonl"))


def dureader(data: Path, count: int | None = None) -> Iterator[Row]:
    """The labelled questions without what preprocessing added, repeated under new ids."""
    files = sorted(file for file in data.glob("dureader/*.json") if "test" not in file.name)
    questions = [question for file in files for question in read_lines(file)]
    for number, question in enumerate(islice(cycle(questions), count or len(questions))):
        kept = ("title", "paragraphs", "is_selected")
        raw = {key: question[key] for key in ("question", "question_type", "answers")}
        raw["documents"] = [{key: page[key] for key in kept} for page in question["documents"]]
        yield raw | {"question_id": number}


def _opinions(data: Path, count: int | None) -> Iterator[Row]:
    rows = [row for s in ("train", "dev") for row in read_lines(data / f"opinion/oqmrc.{s}.json")]
    return islice(cycle(rows), count or 2048)


def run_on(recipe: str, data: Path, folder: Path, count: int | None = None) -> Overrides:
    """The settings of one run on real questions, with random word vectors and a dev set of two."""
    questions = _opinions if recipe.startswith("opinion") else dureader
    return {
        "data.train": write_lines(folder / "train.json", questions(data, count)),
        "data.dev": write_lines(folder / "dev.json", questions(data, 2)),
        "data.vectors": "random",
        "data.segmenter": "rjieba",
        "seeds": [1],
        "output": folder / "out",
    }
