"""Loaded models of one task, and the one stream of their probabilities."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, tee
from typing import TYPE_CHECKING, NamedTuple

from mrc_dist import libraries
from mrc_dist.errors import UserError
from mrc_dist.formats.records import Record
from mrc_dist.inference.member import ALONE, Advance, Member, Turns
from mrc_dist.prepare.conversion import Conversion
from mrc_dist.saved_models.folder import trusted_copy
from mrc_dist.saved_models.origins import Name, Origin, origins_of
from mrc_dist.saved_models.roles import READER, Role
from mrc_dist.shards import plan
from mrc_dist.store.folders import ModelFolder
from mrc_dist.tasks import task_named
from mrc_dist.tasks.schema import EvalExample, Map, Prediction, Probabilities
from mrc_dist.text.literacy import foreign_script

if TYPE_CHECKING:
    from mrc_dist.saved_models.loading import Shared

Converted = dict[str, EvalExample]  # a question, by `Member.example_key`


class Reading(NamedTuple):
    example: EvalExample
    members: list[Probabilities]
    average: Probabilities


class Ensemble:
    """The first member decodes, and its `data` settings say how files are read."""

    def __init__(
        self, names: Sequence[Name], device: str | None, trust_code: bool, role: Role = READER
    ) -> None:
        origins = origins_of(*names)
        shared: Shared = {}
        with libraries.explained():
            self._members = [_member(one, role, device, trust_code, shared) for one in origins]
        if len(tasks := sorted({member.config.task for member in self.members})) > 1:
            raise UserError(f"Models of different tasks cannot be averaged: {', '.join(tasks)}.")
        self.task = task_named(tasks[0])
        self.config, self.decoder = self.members[0].config, self.members[0].decoder
        self.preparer = self.members[0].preparer

    @property
    def members(self) -> list[Member]:
        return self._members

    def is_right(self, example: EvalExample, answer: Prediction) -> bool:
        """For a labelled question: what a confidence is the chance of."""
        return self.task.scorer.judges(example, answer)

    def foreign_script(self, text: str) -> str | None:
        """The script that keeps every member from reading the text, if one does."""
        return foreign_script(text, lambda unit: any(one.knows(unit) for one in self.members))

    def read(self, records: Iterable[Record]) -> Iterator[Reading]:
        questions, _ = self.convert(records, skip_bad_records=False)
        return self.readings(questions)

    def convert(
        self, records: Iterable[Record], skip_bad_records: bool, map: Map = map
    ) -> tuple[Iterator[Converted], Conversion]:
        """Each record is converted once for all the members that read it alike."""
        conversions = {
            member.example_key: Conversion(member.preparer, skip_bad_records)
            for member in self.members
        }
        copies = zip(conversions.values(), tee(records, len(conversions)), strict=True)
        streams = zip(*(one.eval_examples(copy, map) for one, copy in copies), strict=True)
        questions = (dict(zip(conversions, examples, strict=True)) for examples in streams)
        return questions, conversions[self.members[0].example_key]

    def readings(
        self,
        questions: Iterator[Converted],
        advance: Advance = lambda questions: None,
        turns: Turns = ALONE,
    ) -> Iterator[Reading]:
        share = 1 / len(self.members)
        predictors = [
            (member.example_key, member.predictor(lambda n: advance(n * share), turns))
            for member in self.members
        ]
        while batch := list(islice(questions, plan.EVALUATION_ROUND)):
            by_member = [predict([one[key] for one in batch]) for key, predict in predictors]
            for number, question in enumerate(batch):
                example = self.decoder.merge([*question.values()])
                members = [probabilities[number] for probabilities in by_member]
                yield Reading(example, members, self.decoder.average(members))


def _onnx_member(url: ModelFolder, device: str | None) -> Member:
    from mrc_dist.saved_models.graphs import Graphs

    if device and str(device) != "cpu":
        raise UserError(
            f"{url} is an ONNX export, which runs on the CPU. For the device {device}, name the "
            "model that it was made from."
        )
    # A custom model's code is not run: its graphs stand for it.
    with trusted_copy(url, trust_code=True) as (config, folder):
        return Member(config, folder, Graphs(folder))


def _member(
    origin: Origin, role: Role, device: str | None, trust_code: bool, shared: "Shared"
) -> Member:
    """A runtime is imported only for a member that needs it."""
    if origin.is_onnx:
        return _onnx_member(origin.folder, device)
    from mrc_dist.nn.devices import choose_device
    from mrc_dist.saved_models.loading import opened

    chosen = choose_device(device)
    with opened(origin, trust_code, role) as model:
        return Member(model.config, model.assets, model.forward_on(chosen, shared))
