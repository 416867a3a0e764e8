"""DuReader's ROUGE-L and BLEU-4, by character, plain and with the contest's bonuses."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from rapidfuzz.distance import LCSseq

from mrc_dist.formats.records import Record
from mrc_dist.tasks.interface import Scorer
from mrc_dist.tasks.multidoc import yesno
from mrc_dist.tasks.multidoc.formats import Question, read_question
from mrc_dist.tasks.multidoc.schema import MultidocPrediction, MultidocReference
from mrc_dist.tasks.schema import Labels
from mrc_dist.text.cleaning import clean_text

GAMMA = 1.2
ORDERS = (1, 2, 3, 4)
_RULE_CHARACTERS = 300
_CHARACTERS = 0x110000  # in Unicode

Ratio = TypeVar("Ratio", float, np.ndarray)


def rouge_l(prediction: str, references: Sequence[str], agree: Sequence[bool], bonus: int) -> float:
    """Precision and recall are each the best over the references, separately.

    A reference that `agree`s on yes or no counts its match twice; `bonus` is for entities.
    """
    precision = recall = 0.0
    for reference, agrees in zip(references, agree, strict=True):
        common = LCSseq.similarity(prediction, reference)
        extra = common if agrees else bonus
        if common + extra:
            precision = max(precision, (common + extra) / (len(prediction) + extra))
            recall = max(recall, (common + extra) / (len(reference) + extra))
    return f_measure(precision, recall)


def f_measure(precision: Ratio, recall: Ratio) -> Ratio:
    return (1 + GAMMA**2) * precision * recall / (recall + GAMMA**2 * precision + (recall == 0))


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def clipped_matches(prediction: str, references: Sequence[str]) -> list[int]:
    """For each order, the prediction's n-grams, each up to its most in any one reference.

    All texts' 4-grams are sorted once, which puts equal n-grams of every order side by side.
    """
    if not references:
        return [0] * len(ORDERS)
    texts = [prediction, *references]
    owners = np.repeat(np.arange(len(texts)), [len(text) + 1 for text in texts])
    codes = code_points(" ".join(texts) + " " * len(ORDERS)).astype(np.int64)
    # Each text ends on a code of its own, so an n-gram that runs past its end matches nothing.
    codes[np.bincount(owners).cumsum() - 1] = _CHARACTERS + np.arange(len(texts))
    grams = np.stack([codes[order - 1 :][: len(owners)] for order in ORDERS])
    ranking = np.lexsort((grams[2] << 32 | grams[3], grams[0] << 32 | grams[1]))
    grams, owners = grams[:, ranking], owners[ranking]
    new = np.ones(grams.shape, bool)
    np.logical_or.accumulate(grams[:, 1:] != grams[:, :-1], out=new[:, 1:])
    numbers = new.cumsum().reshape(new.shape) - 1  # equal n-grams share one
    pairs, counts = np.unique(numbers * len(texts) + owners, return_counts=True)
    gram, owner = np.divmod(pairs, len(texts))
    most = np.zeros((2, numbers[-1, -1] + 1), np.int64)  # in the prediction, and in any reference
    np.maximum.at(most, (np.minimum(owner, 1), gram), counts)
    return np.add.reduceat(most.min(axis=0), numbers[:, 0]).tolist()


def bleu_4(matches: np.ndarray, candidates: np.ndarray, length: float, closest: float) -> float:
    if not matches.all():
        return 0.0
    brevity = math.exp(min(1 - closest / length, 0))
    return brevity * float(np.prod(matches / candidates)) ** (1 / len(ORDERS))


def characters(text: str) -> str:
    return "".join(text.split())


def by_rule(question: Question) -> MultidocPrediction:
    paragraphs = question.documents[0].paragraphs if question.documents else []
    answer = max(map(clean_text, paragraphs), key=len, default="")[:_RULE_CHARACTERS]
    return {"id": question.question_id, "answer": answer, "yesno": "Yes"}


class MultidocScorer(Scorer[MultidocReference, MultidocPrediction]):
    metrics = ("rouge_l", "bleu_4")
    further_metrics = ("yesno_accuracy",)
    rule = (
        f"the first document's longest paragraph, cleaned and cut at {_RULE_CHARACTERS} "
        "characters, and with Yes to every yes/no question"
    )
    scores_any_text = True

    def reference(self, record: Record) -> tuple[int | str, MultidocReference | None]:
        question, _ = read_question(record, Counter())
        return question.question_id, question.reference()

    def plain_reference(self, question: str, answers: list[str]) -> MultidocReference:
        return {"answers": answers, "yesno": [], "entities": [], "type": "", "source": ""}

    def groups(self, reference: MultidocReference) -> dict[str, str]:
        groups = {"type": reference["type"], "source": reference["source"]}
        return {kind: name for kind, name in groups.items() if name}

    def labels(self, prediction: MultidocPrediction, reference: MultidocReference) -> Labels | None:
        if not (reference["type"] == "YES_NO" or yesno.is_bare(reference)):
            return None
        stated = {} if yesno.is_bare(reference) else dict(enumerate(reference["yesno"]))
        wanted = [stated.get(n) or yesno.bare_label(s) for n, s in enumerate(reference["answers"])]
        given = prediction.get("yesno") or yesno.bare_label(prediction["answer"])
        return {"answer": given, "references": wanted}

    def measure(
        self, prediction: MultidocPrediction | None, reference: MultidocReference
    ) -> np.ndarray:
        """In the order that `summarise` unpacks."""
        answer = characters(prediction["answer"]) if prediction else ""
        answers = [characters(text) for text in reference["answers"]]
        agree, entities = [False] * len(answers), []
        if reference["type"] == "YES_NO" and prediction and prediction.get("yesno"):
            labels = dict(enumerate(reference["yesno"]))
            agree = [labels.get(n) == prediction["yesno"] for n in range(len(answers))]
        elif reference["type"] == "ENTITY":
            entities = [characters(entity) for entity in reference["entities"]]
        entity_bonus = sum(len(entity) for entity in entities if entity in answer)
        agreeing = [text for text, agrees in zip(answers, agree, strict=True) if agrees]
        opinions = yesno.labels_of(reference)
        opinion = prediction and (prediction.get("yesno") or yesno.bare_label(answer))
        return np.array(
            [
                rouge_l(answer, answers, [False] * len(answers), 0),
                rouge_l(answer, answers, agree, entity_bonus),
                len(answer),
                min(map(len, answers), key=lambda length: (abs(length - len(answer)), length)),
                *clipped_matches(answer, answers),
                *(max(len(answer) - order + 1, 0) for order in ORDERS),
                *clipped_matches(answer, agreeing or entities),
                bool(opinions),
                opinion in opinions,
            ]
        )

    def summarise(self, totals: np.ndarray, questions: int) -> dict[str, float]:
        rouge, contest_rouge, length, closest = totals[:4].tolist()
        matches, candidates, bonus = totals[4:16].reshape(3, -1)
        asked, right = totals[16:].tolist()
        return {
            "rouge_l": 100 * rouge / questions,
            "bleu_4": 100 * bleu_4(matches, candidates, length, closest),
            "contest_rouge_l": 100 * contest_rouge / questions,
            "contest_bleu_4": 100 * bleu_4(matches + bonus, candidates + bonus, length, closest),
        } | ({"yesno_accuracy": 100 * right / asked} if asked else {})
