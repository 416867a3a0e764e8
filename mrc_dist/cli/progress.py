"""Progress on stderr: one live table in a terminal, plain lines anywhere else."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from mrc_dist.cli.console import LINE_SECONDS, status, table, uncaptured_console
from mrc_dist.cli.showing import PROGRESS_HEADERS, progress_cells, summary_lines
from mrc_dist.cli.text import duration, plain
from mrc_dist.experiment.watcher import Watcher
from mrc_dist.store.schemas import AssetsManifest, Manifest
from mrc_dist.training.run import Ended, Progress, Scored

_IDLE = ("waiting", "done", "failed", "stopped", "halted")


class _Terminal(Watcher):
    def __init__(self, console: Console, summaries: Console) -> None:
        self._console = console
        self._summaries = summaries
        self._summarised: set[str] = set()
        self._doing = "starting"
        self._spinner = Spinner("dots")
        self._runs: dict[str, Progress] = {}
        self._finished_before = 0
        self._printed: dict[str, float] = {}

    def say(self, text: str) -> None:
        self._console.print(plain(text))

    def doing(self, text: str) -> None:
        self._doing = text
        self._throttled(text.partition(":")[0], text)

    def prepared(self, title: str, folder: str, manifest: Manifest | AssetsManifest) -> None:
        if folder not in self._summarised:
            self._summarised.add(folder)
            self._summaries.print(plain("\n".join(summary_lines(title, manifest))))

    def training(self, waiting: Sequence[str], finished: int) -> None:
        self._runs = {name: Progress(name, "waiting") for name in waiting}
        self._finished_before = finished
        self.doing(f"training {len(waiting)} of {len(waiting) + finished} runs")

    def run_changed(self, event: Progress | Ended) -> None:
        name = event.run
        if isinstance(event, Ended):
            self._runs[name] = replace(self._runs[name], activity=event.outcome, seconds_left=None)
            if event.outcome == "failed":
                self.say(f"{name} failed: {event.message}")
            elif event.outcome != "halted":
                self._throttled(f"{name} ended", f"{name}: {event.outcome}")
            return
        self._runs[name] = event
        if isinstance(event, Scored) and self._console.is_terminal:
            return  # hundreds of them would push all else off the screen
        if event.note:
            self.say(f"{name}: {event.note}")
        elif event.activity == "training":
            cells = zip(PROGRESS_HEADERS, progress_cells(event), strict=True)
            known = (f"{header} {cell}" for header, cell in cells if cell)
            self._throttled(name, f"{name}: {', '.join(known)}")

    def _throttled(self, topic: str, line: str) -> None:
        """Without a terminal, print at most one line on a topic every `LINE_SECONDS`."""
        due = time.monotonic() - self._printed.get(topic, -float("inf")) > LINE_SECONDS
        if due and not self._console.is_terminal:
            self._printed[topic] = time.monotonic()
            self.say(line)

    def __rich__(self) -> RenderableType:
        runs = list(self._runs.values())
        idle = Counter(run.activity for run in runs if run.activity in _IDLE)
        idle["done"] += self._finished_before
        counts = "".join(f", {count} {state}" for state, count in idle.items() if count)
        self._spinner.update(text=Text(plain(self._doing) + counts))
        if not runs:
            return self._spinner
        room = max(self._console.height - 4, 1)
        if len(runs) > room:
            runs = [run for run in runs if run.activity not in _IDLE][:room]
        rows = ([run.run, run.activity, *progress_cells(run)] for run in runs)
        return Group(table(["run", "state", *PROGRESS_HEADERS], rows, left=2), self._spinner)


@contextmanager
def watching(summaries_are_results: bool = False) -> Iterator[Watcher]:
    with uncaptured_console(sys.stderr) as errors, uncaptured_console(sys.stdout) as results:
        # On one screen, a second console would write over the live display.
        separate = summaries_are_results and not (errors.is_terminal and results.is_terminal)
        watcher = _Terminal(errors, results if separate else errors)
        live = Live(
            watcher, console=errors, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        with live if errors.is_terminal else nullcontext():
            try:
                yield watcher
            except KeyboardInterrupt:
                watcher.say("Stopped. The same command continues from here.")
                raise


@contextmanager
def answering(total: int) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the number of further questions that are done."""
    done = 0.0
    warm: tuple[float, float] | None = None  # the count and the time after the first batch

    def advance(questions: float) -> None:
        nonlocal done, warm
        done, now = done + questions, time.monotonic()
        warm = warm or (done, now)
        line = f"answered {done:,.0f} of {total:,} questions"
        if since := done - warm[0]:
            line += f", {duration((now - warm[1]) * max(total - done, 0) / since)} left"
        doing(line)

    with status(f"answering {total:,} questions") as doing:
        yield advance
