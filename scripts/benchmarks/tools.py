import json
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice

from tests.support import arguments, read_lines
from tests.support.jobs import Job


def timed(function, *given):
    started = time.perf_counter()
    found = function(*given)
    return time.perf_counter() - started, found


def apart(function, *given):
    """In a new process, so that no side inherits the other's settings or warm memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *given).result()


def mrc(*words, **settings):
    """Seconds from start to exit. Keyword names have __ for a dot."""
    dotted = {key.replace("__", "."): value for key, value in settings.items()}
    with Job.mrc(*words, *arguments(dotted)) as job:
        seconds, status = timed(job.process.wait)
        assert status == 0
    return seconds


def raw_dureader(data, path, count=None):
    """The labelled questions without what preprocessing added, repeated under new ids."""
    files = sorted(file for file in data.glob("dureader/*.json") if "test" not in file.name)
    questions = [question for file in files for question in read_lines(file)]
    with open(path, "w", encoding="utf-8") as file:
        for number, question in enumerate(islice(cycle(questions), count or len(questions))):
            kept = ("title", "paragraphs", "is_selected")
            raw = {key: question[key] for key in ("question", "question_type", "answers")}
            raw["documents"] = [{key: page[key] for key in kept} for page in question["documents"]]
            file.write(json.dumps(raw | {"question_id": number}, ensure_ascii=False) + "\n")
    return path
