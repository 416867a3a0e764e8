"""What is given for a question: its answer, the next best, and their places in the user's files."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NotRequired

from typing_extensions import TypedDict

from mrc_dist.confidence.answering import ranked
from mrc_dist.confidence.withholding import Policy
from mrc_dist.inference.citing import Cited, cited
from mrc_dist.inference.ensemble import Ensemble, Reading
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.retrieval.questions import as_passage
from mrc_dist.tasks.interface import Explainer
from mrc_dist.tasks.schema import EvalExample
from mrc_dist.text.literacy import without_words_of

Line = dict[str, Any]  # a task's prediction, with whatever was asked for besides

_PLACE = ("file", "start", "end", "context")
_KEPT = ("id", "probability", "confidence")  # of a withheld answer; its other fields are null
_SAMPLED = 10  # passages of a corpus, which tell its script when a search finds nothing


class Answers(TypedDict):
    question: str
    answers: list[Cited]
    reason: NotRequired[str]  # why there are none
    caveat: NotRequired[str]  # why they have no confidence, or may miss the precision
    files: int
    unread: dict[str, str]  # the cause, by file


def answers_of(
    question: str, reading: Reading, line: Line, corpus: Corpus, judge: Policy, least: float
) -> Answers:
    """What `ask` gives. `least` is the lowest probability that is kept."""
    found = line["answers"]
    result: Answers = {
        "question": question,
        "answers": [answer for answer in found if answer["probability"] >= least],
        "files": corpus.files,
        "unread": dict(corpus.unread),
    }
    if judge.caveat:
        result["caveat"] = judge.caveat
    if not found:
        result["reason"] = line.get("reason") or _why_no_answer(reading)
    elif not result["answers"]:
        result["reason"] = f"no answer has a probability of {least:g}"
    return result


def line_of(
    reading: Reading,
    ensemble: Ensemble,
    corpus: Corpus | None,
    top: int | None,
    judge: Policy,
    mark: bool = False,
) -> Line:
    """Where the passages were retrieved, `start` and `end` count in the file that is cited."""
    example, decoder = reading.example, ensemble.decoder
    best = ranked(decoder, example, reading.members, top or 1, judge.calibration)
    line, answers = Line(best[0]), list[Line]()
    if corpus and "retrieved" in example and isinstance(decoder, Explainer):
        if line["answer"]:
            pairs = zip(_cited(reading, decoder, corpus, top or 1, mark), best, strict=False)
            answers = [Line(one) | _only(["confidence"], same) for one, same in pairs]
        line |= answers[0] if answers else dict.fromkeys(_PLACE) | {"sources": []}
    elif line["answer"]:
        answers = [
            {key: value for key, value in one.items() if key not in decoder.question_fields}
            for one in best
        ]
    unreadable = partial(why_unreadable, ensemble, example, corpus)
    if reason := unreadable(line["answer"]):
        line |= dict.fromkeys(line.keys() & {"probability", "confidence"}, 0.0)
    elif judge.promise:
        reason = judge.objection(line.get("confidence"))
        if not line["answer"]:  # its confidence was the chance that there is none
            reason, line["confidence"] = _why_no_answer(reading), 0.0
    if reason:
        line, answers = dict.fromkeys(line) | _only(_KEPT, line) | {"reason": reason}, []
    answers[1:] = [
        one
        for one in answers[1:]
        if not (judge.objection(one.get("confidence")) or unreadable(one["answer"]))
    ]
    return line | {"answers": answers} if top else line


def why_unreadable(
    ensemble: Ensemble, example: EvalExample, corpus: Corpus | None, answer: str = ""
) -> str | None:
    """None if the model can read what that answer, or the lack of one, rests on."""
    if "retrieved" not in example:
        texts = list(ensemble.members[0].preparer.passages(example))
    elif found := [as_passage(one).text for one in example["retrieved"]]:
        texts = [text for text in found if answer and answer in text] or found[:1]
    else:
        texts = corpus.index.sample(_SAMPLED) if corpus else []
    text, question = " ".join(texts), example["question_text"]
    what, script = "passages", ensemble.foreign_script(text)
    if not script and ensemble.foreign_script(question):  # it may only name what the text has too
        what, script = "question", ensemble.foreign_script(without_words_of(question, text))
    return script and f"the model cannot read the {what}: its vocabulary lacks the {script} script"


def _why_no_answer(reading: Reading) -> str:
    if reading.example.get("retrieved") == []:
        return "no passage shares a word with the question"
    return "the model finds no answer in the passages that it read"


def _only(keys: Iterable[str], fields: Mapping[str, object]) -> Line:
    return {key: fields[key] for key in keys if key in fields}


def _cited(
    reading: Reading, explainer: Explainer, corpus: Corpus, top: int, mark: bool
) -> list[Cited]:
    passages = [*map(as_passage, reading.example["retrieved"])]
    if not passages:
        return []
    located = explainer.locate(reading.example, reading.average, top)
    return cited(located, passages, corpus, top, mark)
