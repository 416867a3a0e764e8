"""Turns single-passage questions into multi-document ones, with distractors that BM25 finds."""

from pathlib import Path

from mrc_dist.formats import squad
from mrc_dist.retrieval.corpus import Corpus
from scripts.files import Row, write_lines, write_texts
from scripts.make_distractors import squad_questions

DOCUMENTS = 5


def write_questions(source: Path, target: Path) -> None:
    """A question's documents are its own passage and the four others that match it best.

    They are whole passages of the same file, in the search's order. The answer plays no part.
    """
    questions, rows = squad_questions(source), []
    passages = list(dict.fromkeys(question.context for question in questions))
    corpus = Corpus([str(write_texts(target.with_suffix(""), passages))], "utf-8")
    corpus.update()
    for question in questions:
        found = corpus.search(question.question, 4 * DOCUMENTS)  # long passages are in parts
        rows.append(_row(question, [passages[int(Path(part.file).stem)] for part in found]))
    write_lines(target, rows)


def _row(question: squad.SquadQuestion, ranked: list[str]) -> Row:
    chosen = list(dict.fromkeys(ranked))[:DOCUMENTS]
    if question.context not in chosen:
        chosen[DOCUMENTS - 1 :] = [question.context]
    return {
        "question_id": question.id,
        "question": question.question,
        "source": "search",  # so that passages are cut to length, as DuReader's are
        "documents": [
            {"paragraphs": [passage], "is_selected": passage == question.context}
            for passage in chosen
        ],
        "answers": question.answer_texts,
    }
