"""Answers to multi-document questions by rules, as baselines that need no training."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby

import rjieba

from scripts.files import Row

_SENTENCE = re.compile(r"[^。！？!?；;]+")
_CLAUSE = re.compile(r"[^，,]+")


def _shared(text: str, question: str) -> int:
    return (Counter(rjieba.cut(text)) & Counter(rjieba.cut(question))).total()


def best_sentence(question: str, passage: str) -> str:
    """The sentence that holds the most of the question's words."""
    return max(_SENTENCE.findall(passage), key=lambda sentence: _shared(sentence, question))


def best_clause(question: str, passage: str) -> str:
    clauses = _CLAUSE.findall(best_sentence(question, passage))
    return max(clauses, key=lambda clause: _shared(clause, question), default="")


def _new_words(text: str, question: str) -> str:
    """The longest run of words that the question lacks."""
    asked = set(rjieba.cut(question))
    runs = groupby(rjieba.cut(text), key=asked.__contains__)
    return max(("".join(words) for is_asked, words in runs if not is_asked), key=len, default="")


def new_words_of_sentence(question: str, passage: str) -> str:
    return _new_words(best_sentence(question, passage), question)


def new_words_of_clause(question: str, passage: str) -> str:
    return _new_words(best_clause(question, passage), question)


def sentence_without_question(question: str, passage: str) -> str:
    asked = set(rjieba.cut(question))
    return "".join(w for w in rjieba.cut(best_sentence(question, passage)) if w not in asked)


RULES = (
    best_sentence,
    best_clause,
    new_words_of_sentence,
    new_words_of_clause,
    sentence_without_question,
)


def answers(rule: Callable[[str, str], str], questions: list[Row]) -> Iterator[Row]:
    """Each rule reads the document that the search ranked first."""
    for question in questions:
        (passage,) = question["documents"][0]["paragraphs"]
        yield {"id": question["question_id"], "answer": rule(question["question"], passage)}
