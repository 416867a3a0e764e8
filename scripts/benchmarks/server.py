"""`mrc serve` under 16 clients, beside the same model in `predict`, on SQuAD's questions."""

import http.client
import json
import re
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import cycle
from pathlib import Path

import psutil

from scripts.benchmarks import exports
from scripts.benchmarks.tools import Lines, apart, squad, timed
from scripts.files import Row
from scripts.jobs import Job
from scripts.work import DISTILBERT

CLIENTS = 16


def server(
    data: Path,
    folder: Path,
    model: str = DISTILBERT,
    seconds: float = 300,
    questions: int | None = None,
) -> Lines:
    """Each request holds one question. The clients run on the server's cores."""
    export = exports.in_int8(model, folder)
    rows = [{key: row[key] for key in ("question", "context")} for row in squad(data)[:questions]]
    before = len(rows) / apart(exports.ours, export, rows)[0]
    with Job.mrc("serve", export, "--port=0") as job:
        job.until_printed("Serving on")
        port, process = (
            int(re.findall(r":(\d+) \(", job.output)[0]),
            psutil.Process(job.process.pid),
        )
        # A first round of the questions lets the runtime take the memory that it keeps.
        _, errors = _clients(port, iter(rows), float("inf"))
        megabytes, waits, spent, endless = [process.memory_info().rss / 1e6], [], 0.0, cycle(rows)
        for _ in range(5):
            took, (more, failed) = timed(_clients, port, endless, seconds / 5)
            waits += more
            errors, spent = errors + failed, spent + took
            megabytes.append(process.memory_info().rss / 1e6)
    after = len(rows) / apart(exports.ours, export, rows)[0]
    served, offline = len(waits) / spent, (before + after) / 2
    yield f"/predict for {spent:.0f} s: {len(waits):,} answers, {errors} errors"
    yield "MB at the start, and after each fifth: " + ", ".join(f"{mb:.0f}" for mb in megabytes)
    yield f"a median wait of {1000 * statistics.median(waits):.0f} ms, at most {max(waits):.1f} s"
    yield (
        f"{served:.1f} questions a second, {served / offline:.0%} of offline "
        f"({before:.1f} before, {after:.1f} after)"
    )


def _clients(port: int, rows: Iterator[Row], seconds: float) -> tuple[list[float], int]:
    """The seconds that each answer took, and the number of errors."""
    deadline, waits, errors = time.monotonic() + seconds, list[float](), list[float]()

    def client(_: int) -> None:
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
            while (started := time.monotonic()) < deadline and (row := next(rows, None)):
                body = json.dumps({"questions": [row]}).encode()
                try:
                    connection.request(
                        "POST", "/predict", body, {"Content-Type": "application/json"}
                    )
                    response = connection.getresponse()
                    is_answer = json.loads(response.read()) and response.status == 200
                except (OSError, http.client.HTTPException):
                    connection.close()
                    is_answer = False
                (waits if is_answer else errors).append(time.monotonic() - started)

    with ThreadPoolExecutor(CLIENTS) as threads:
        list(threads.map(client, range(CLIENTS)))
    return waits, len(errors)
