"""Deletes, cuts short or flips each stored file in turn, and follows what the commands then say."""

import io
import json
import random
import re
import shutil
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from scripts.files import SAMPLES, read_lines
from scripts.runs import exit_status

QUESTIONS = SAMPLES / "multidoc.test.jsonl"
_DELETE = re.compile(r"[Dd]elete (/\S+) (?:and run|to start)")


def delete(path: Path, chance: random.Random) -> None:
    path.unlink()


def cut(path: Path, chance: random.Random) -> None:
    content = path.read_bytes()
    path.write_bytes(content[: chance.randrange(len(content))])


def flip(path: Path, chance: random.Random) -> None:
    content = bytearray(path.read_bytes())
    content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
    path.write_bytes(content)


Kind = Callable[[Path, random.Random], None]
KINDS = (delete, cut, flip)


def mrc(*arguments: object) -> tuple[int, str]:
    """The exit status and all that was printed."""
    printed = io.StringIO()
    with redirect_stdout(printed), redirect_stderr(printed):
        return exit_status(*arguments), printed.getvalue()


def outcome(output: Path) -> dict[Path, object]:
    """All that no fault may change: every file's content, without timings and paths."""
    unsteady = ("lease", "logs", "experiment*.json", "threads.json", "report.html", "results.json")
    files: dict[Path, object] = {}
    for path in stored_files(output):
        name = path.relative_to(output)
        if path.name == "metrics.jsonl":
            files[name] = [line["loss"] for line in read_lines(path)]
        elif path.name == "result.json":
            result = json.loads(path.read_bytes())
            files[name] = [result[key] for key in ("steps", "dev", "dev_curve")]
        elif path.name.startswith("events."):
            files[name.parent / "events"] = True
        elif not any(Path(name.parts[0]).match(pattern) for pattern in unsteady):
            content = path.read_bytes()  # a document that lost its last line end is still whole
            files[name] = content.rstrip() if path.suffix == ".json" else content
    return files


def stored_files(folder: Path) -> list[Path]:
    """Without the drafts of killed writers, and without empty files, which cannot be cut."""
    return sorted(path for path in folder.rglob("[!.]*") if path.is_file() and path.stat().st_size)


def answers(model: Path, scratch: Path) -> bytes | None:
    """What `predict` gives, or None if it refuses."""
    target = scratch / "answers.jsonl"
    status, _ = mrc("predict", model, QUESTIONS, "-o", target)
    return None if status else target.read_bytes()


class Damage:
    """`run(output)` gives the command that makes `finished`, and continues `stopped`."""

    def __init__(
        self, run: Callable[[Path], list[str]], finished: Path, stopped: Path, scratch: Path
    ) -> None:
        self._run, self._scratch = run, scratch
        self._outcome, self._answers = outcome(finished), answers(finished, scratch)
        self._finished, self._export = finished, scratch / "export"
        assert mrc("export", finished, self._export)[0] == 0
        folders = (finished, stopped, self._export)
        self.cases = [
            (folder, path.relative_to(folder), kind)
            for folder in folders
            for path in stored_files(folder)
            for kind in KINDS
        ]

    def __call__(self, folder: Path, name: Path, kind: Kind, seed: int) -> str:
        """How it ended: "mended", "remedied", or what went wrong."""
        copy = self._scratch / "damaged"
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(folder, copy)
        kind(copy / name, random.Random(f"{seed} {folder.name} {name.name} {kind.__name__}"))
        if folder == self._export:
            return self._reexported(copy, name)
        if folder == self._finished and answers(copy, self._scratch) not in (None, self._answers):
            return "OTHER ANSWERS"
        for reading in (["status", copy], ["compare", copy, self._finished]):
            mrc(*reading)  # either may refuse, but a traceback ends this script
        return self._rerun(copy, name)

    def _rerun(self, copy: Path, name: Path) -> str:
        status, said = mrc(*self._run(copy))
        remedy = _DELETE.search(said)
        if remedy:
            if str(copy / name) not in said:
                return f"THE FILE IS NOT NAMED: {said}"
            shutil.rmtree(remedy[1])
            status, said = mrc(*self._run(copy))
        if status or _DELETE.search(said):
            return f"NO WAY OUT: {said}"
        now = outcome(copy)
        if other := [str(n) for n in now | self._outcome if now.get(n) != self._outcome.get(n)]:
            return f"ANOTHER RESULT in {', '.join(other)}"
        if answers(copy, self._scratch) != self._answers:
            return "OTHER ANSWERS"
        return "remedied" if remedy else "mended"

    def _reexported(self, copy: Path, name: Path) -> str:
        status, said = mrc("predict", copy, QUESTIONS, "-o", self._scratch / "answers.jsonl")
        if status:
            if str(copy / name) not in said:
                return f"THE FILE IS NOT NAMED: {said}"
            shutil.rmtree(copy)
            mrc("export", self._finished, copy)
        if answers(copy, self._scratch) != self._answers:
            return "OTHER ANSWERS"
        return "remedied" if status else "mended"
