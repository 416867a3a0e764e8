"""A reranker and a reader, in the place of an ensemble."""

from collections.abc import Iterable, Iterator
from typing import Self, cast

from mrc_dist.auto.findings import find
from mrc_dist.auto.fit import Fit
from mrc_dist.auto.task import (
    EXTRACTIVE,
    AutoDecoder,
    AutoPreparer,
    Question,
    is_right,
    passages_of,
)
from mrc_dist.formats.records import Record
from mrc_dist.inference.ensemble import Converted, Ensemble, Reading
from mrc_dist.inference.handle import EnsembleHandle
from mrc_dist.inference.member import ALONE, Advance, Member, Turns
from mrc_dist.inference.search_models import ModelReranker
from mrc_dist.prepare.conversion import Conversion
from mrc_dist.settings import AUTO
from mrc_dist.tasks import config_type
from mrc_dist.tasks.interface import Decoder, Preparer
from mrc_dist.tasks.schema import EvalExample, Map, Prediction

PASSAGES = 4  # that are read for a question, by default
CONFIG = config_type("extractive").from_flat({"task": "extractive", "data.passages": PASSAGES})


class AutoEnsemble(Ensemble):
    """It is `Loaded` too, and as small as its handles when pickled."""

    task, config = EXTRACTIVE, CONFIG

    def __init__(self, reranker: ModelReranker, reader: EnsembleHandle | None, fit: Fit) -> None:
        self._reranker, self._reader = reranker, reader
        self.handles = [reranker.model, *([reader] if reader else [])]
        self.preparer, self.decoder = (
            cast(Preparer, AutoPreparer(CONFIG)),
            cast(Decoder, AutoDecoder(fit)),
        )

    @property
    def ensemble(self) -> Self:
        return self

    @property
    def members(self) -> list[Member]:
        return [member for handle in self.handles for member in handle.ensemble.members]

    def foreign_script(self, text: str) -> str | None:
        return self._reranker.model.ensemble.foreign_script(text)

    def is_right(self, example: EvalExample, answer: Prediction) -> bool:
        assert example["reference"]
        passages = passages_of(cast(Question, example))
        if own := [one for one in passages if answer["answer"] and answer["answer"] in one.text]:
            return is_right(answer["answer"], own[0], example["reference"])
        return super().is_right(example, answer)

    def convert(
        self, records: Iterable[Record], skip_bad_records: bool, map: Map = map
    ) -> tuple[Iterator[Converted], Conversion]:
        conversion = Conversion(self.preparer, skip_bad_records)
        return ({AUTO: example} for example in conversion.eval_examples(records)), conversion

    def readings(
        self,
        questions: Iterator[Converted],
        advance: Advance = lambda questions: None,
        turns: Turns = ALONE,
    ) -> Iterator[Reading]:
        reader = self._reader.ensemble if self._reader else None
        for question in questions:
            example = cast(Question, question[AUTO])
            passages, count = passages_of(example), len(example.get("retrieved", [])) or PASSAGES
            found = find(example["question_text"], passages, count, self._reranker, reader, turns)
            advance(1)
            yield Reading(example, [found._asdict()], found._asdict())
