"""A trained model as `train.teacher`: its soft labels for a student's training records."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial

from mrc_dist.errors import UserError
from mrc_dist.formats.records import Record
from mrc_dist.inference.ensemble import Converted, Ensemble
from mrc_dist.inference.handle import EnsembleHandle, Workers
from mrc_dist.prepare.teaching import SoftLabels
from mrc_dist.retrieval.questions import PASSAGE_FIELDS, with_retrieved
from mrc_dist.saved_models.roles import READER, RERANKER
from mrc_dist.settings import Config
from mrc_dist.tasks import task_named
from mrc_dist.tasks.schema import Map, Probabilities


@contextmanager
def teach(
    config: Config, workers: Workers = lambda teacher: nullcontext(map)
) -> Iterator[tuple[Map, SoftLabels]]:
    assert config.train.teacher
    teachers = task_named(config.task).preparer(config, None).teachers
    role = RERANKER if RERANKER.task in teachers else READER
    device = "cpu" if config.resources.gpus_per_worker == 0 else None
    teacher = EnsembleHandle([config.train.teacher], device, config.train.trust_code, role)
    with workers(teacher) as spread:
        yield spread, partial(_soft_labels, teacher, config.task, teachers)


def _soft_labels(
    handle: EnsembleHandle, task: str, teachers: Sequence[str], records: list[Record]
) -> list[Probabilities | str]:
    teacher = handle.ensemble
    if teacher.config.task not in teachers:
        can = f"learns only from {' or '.join(teachers)}" if teachers else "cannot be distilled"
        raise UserError(f"train.teacher is a model of {teacher.config.task}, but {task} {can}.")
    converted = [_convert(teacher, task, record) for record in records]
    readings = teacher.readings(one for one in converted if not isinstance(one, str))
    labels = (teacher.decoder.soft_labels(one.example, one.average) for one in readings)
    return [one if isinstance(one, str) else next(labels) for one in converted]


def _convert(teacher: Ensemble, task: str, record: Record) -> Converted | str:
    """Alone, since training records may share an id."""
    if record.retrieved is not None:  # the teacher's task may hold passages in another field
        fields = {key: value for key, value in record.body.items() if key not in PASSAGE_FIELDS}
        record = with_retrieved(record, fields, record.retrieved, teacher.task.files)
    questions, conversion = teacher.convert([record], skip_bad_records=True)
    if question := next(questions, None):
        return question
    cause = "".join(conversion.first_skipped).removeprefix(f"{record.where}: ") or "it asks nothing"
    return cause if teacher.config.task == task else f"the teacher cannot read it: {cause}"
