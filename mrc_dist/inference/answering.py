"""A question's way to its answer: search, rerank, read, decode, judge and cite."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NotRequired, cast

from typing_extensions import TypedDict

from mrc_dist.confidence.calibration import ranked
from mrc_dist.confidence.withholding import Policy
from mrc_dist.documents.passages import Shown
from mrc_dist.formats.records import Record
from mrc_dist.inference.citing import Cited, cited, own_evidence
from mrc_dist.inference.ensemble import Ensemble, Reading
from mrc_dist.inference.handle import Loaded
from mrc_dist.retrieval.questions import as_passage
from mrc_dist.retrieval.retriever import Retriever
from mrc_dist.tasks.interface import Explainer
from mrc_dist.tasks.schema import EvalExample, Prediction
from mrc_dist.text.literacy import without_words_of

Line = dict[str, Any]  # a task's prediction, with whatever was asked for besides

_PLACE = ("file", "start", "end", "context", "evidence")
_KEPT = ("id", "probability", "confidence")  # of a withheld answer; its other fields are null
PLAUSIBLE = 0.15  # the probability that a further answer needs at least, by default
_NEAREST = 3
_SAMPLED = 10  # passages of a corpus, which tell its script when a search finds nothing


class Answers(TypedDict):
    question: str
    answers: list[Cited]
    reason: NotRequired[str]  # why there are none
    nearest: NotRequired[list[Shown]]  # the passages that came nearest, if there are none
    caveat: NotRequired[str]  # why they have no confidence, or may miss the precision
    files: int
    unread: dict[str, str]  # the cause, by file


@dataclass(frozen=True)
class Answering:
    """`lines` takes all steps. A caller that spreads or batches the reading takes them itself."""

    model: Loaded
    retriever: Retriever | None
    policy: Policy
    top: int | None = None  # how many `answers` a line lists
    mark: bool = False  # whether each shows its whole passage

    @property
    def ensemble(self) -> Ensemble:
        return self.model.ensemble

    def lines(self, records: Iterable[Record]) -> Iterator[tuple[Reading, Line]]:
        for reading in self.ensemble.read(self.with_passages(records)):
            yield reading, self.line(reading)

    def ask(self, record: Record, least: float | None) -> Answers:
        ((reading, line),) = self.lines([record])
        return self.result(record.body["question"], reading, line, least)

    def with_passages(self, records: Iterable[Record]) -> Iterable[Record]:
        """Search and rerank, for the records that have no passages."""
        if not self.retriever:
            return records
        return self.retriever.with_passages(records, self.ensemble.task.files)

    def line(self, reading: Reading) -> Line:
        """Decode, judge and cite."""
        example, decoder = reading.example, self.ensemble.decoder
        best = ranked(decoder, example, reading.members, self.top or 1, self.policy.calibration)
        line, answers = self._cited(reading, best)
        line, answers = self._without_withheld(reading, line, answers)
        if not answers and "retrieved" in example and self.retriever:
            line["nearest"] = _nearest(example)
        return line | {"answers": answers} if self.top else line

    def result(self, question: str, reading: Reading, line: Line, least: float | None) -> Answers:
        """What `ask` gives. `least` is the lowest probability that is kept."""
        assert self.retriever
        found, corpus = line["answers"], self.retriever.corpus
        if least is None:
            kept = _plausible(found)
        else:
            kept = [answer for answer in found if answer["probability"] >= least]
        result: Answers = {
            "question": question,
            "answers": cast(list[Cited], kept),
            "files": corpus.files,
            "unread": dict(corpus.unread),
        }
        if self.policy.caveat:
            result["caveat"] = self.policy.caveat
        if not found:
            result["reason"] = line.get("reason") or _why_no_answer(reading)
        elif not result["answers"]:
            result["reason"] = f"no answer has a probability of {least:g}"
        if not kept:
            result["nearest"] = _nearest(reading.example)
        return result

    def _cited(self, reading: Reading, best: list[Prediction]) -> tuple[Line, list[Line]]:
        """The line and its answers. For retrieved passages, places count in the cited file."""
        example, decoder, line = reading.example, self.ensemble.decoder, Line(best[0])
        if not (self.retriever and "retrieved" in example and isinstance(decoder, Explainer)):
            lines, shared = self._with_evidence(reading, best), decoder.question_fields
            answers = [{key: v for key, v in one.items() if key not in shared} for one in lines]
            return lines[0], answers if line["answer"] else []
        passages, answers, top = [*map(as_passage, example["retrieved"])], [], self.top or 1
        if passages and line["answer"]:
            located = decoder.locate(example, reading.average, top)
            places = cited(located, passages, self.retriever.corpus, top, self.mark)
            pairs = zip(places, best, strict=False)
            answers = [Line(place) | _only(["confidence"], same) for place, same in pairs]
        return line | (answers[0] if answers else dict.fromkeys(_PLACE) | {"sources": []}), answers

    def _with_evidence(self, reading: Reading, best: list[Prediction]) -> list[Line]:
        decoder, files = self.ensemble.decoder, self.ensemble.task.files
        if not (isinstance(decoder, Explainer) and files.answers_are_quoted):
            return [*map(Line, best)]
        located = [*decoder.locate(reading.example, reading.average, len(best))]
        texts = self.ensemble.preparer.passages(reading.example)
        return [{**one, "evidence": own_evidence(one["answer"], located, texts)} for one in best]

    def _without_withheld(
        self, reading: Reading, line: Line, answers: list[Line]
    ) -> tuple[Line, list[Line]]:
        unreadable = partial(why_unreadable, self.ensemble, reading.example, self.retriever)

        def objection(answer: Line) -> str | None:
            return self.policy.objection(answer.get("probability", 1.0), answer.get("confidence"))

        if reason := unreadable(line["answer"]):
            line |= dict.fromkeys(line.keys() & {"probability", "confidence"}, 0.0)
        elif self.policy.promise:
            reason = objection(line)
            if not line["answer"]:  # its confidence was the chance that there is none
                reason, line["confidence"] = _why_no_answer(reading), 0.0
        elif line["answer"]:
            reason = objection(line)
        if reason:
            return dict.fromkeys(line) | _only(_KEPT, line) | {"reason": reason}, []
        further = (one for one in answers[1:] if not objection(one))
        return line, answers[:1] + [one for one in further if not unreadable(one["answer"])]


def why_unreadable(
    ensemble: Ensemble, example: EvalExample, retriever: Retriever | None, answer: str = ""
) -> str | None:
    """None if the model can read what that answer, or the lack of one, rests on."""
    if "retrieved" not in example:
        texts = list(ensemble.preparer.passages(example))
    elif found := [as_passage(one).text for one in example["retrieved"]]:
        texts = [text for text in found if answer and answer in text] or found[:1]
    else:
        texts = retriever.corpus.view.sample(_SAMPLED) if retriever else []
    text, question = " ".join(texts), example["question_text"]
    what, script = "passages", ensemble.foreign_script(text)
    if not script and ensemble.foreign_script(question):  # it may only name what the text has too
        what, script = "question", ensemble.foreign_script(without_words_of(question, text))
    return script and f"the model cannot read the {what}: its vocabulary lacks the {script} script"


def _plausible(answers: list[Line]) -> list[Line]:
    """The first, and those that come near it."""
    chances = [one["confidence" if "confidence" in one else "probability"] for one in answers]
    further = zip(answers[1:], chances[1:], strict=True)
    return answers[:1] + [
        answer
        for answer, chance in further
        if chance >= max(PLAUSIBLE, chances[0] / 2) and any(map(str.isalnum, answer["answer"]))
    ]


def _nearest(example: EvalExample) -> list[Shown]:
    return [as_passage(one).shown() for one in example["retrieved"][:_NEAREST]]


def _why_no_answer(reading: Reading) -> str:
    if reading.example.get("retrieved") == []:
        return "no passage shares a word with the question"
    return "the model finds no answer in the passages that it read"


def _only(keys: Iterable[str], fields: Mapping[str, object]) -> Line:
    return {key: fields[key] for key in keys if key in fields}
