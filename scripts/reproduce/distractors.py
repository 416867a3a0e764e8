"""Turns single-passage questions into multi-document ones, with distractors that BM25 finds."""

import json
from pathlib import Path

from mrc_dist.formats import squad
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.store import storage

DOCUMENTS = 5


def write_questions(source, target):
    """A question's documents are its own passage and the four others that match it best.

    They are whole passages of the same file, in the search's order. The answer plays no part.
    """
    records = squad.records(str(source), "utf-8", {})
    questions = [squad.SquadQuestion.read(record.value()) for record in records]
    passages = list(dict.fromkeys(question.context for question in questions))
    folder = target.with_suffix("")
    folder.mkdir(parents=True, exist_ok=True)
    for number, passage in enumerate(passages):
        (folder / f"{number}.txt").write_text(passage, "utf-8")
    corpus = Corpus([str(folder)], "utf-8")
    corpus.update()
    with storage.writing(str(target)) as file:
        for question in questions:
            found = corpus.search(question.question, 4 * DOCUMENTS)  # long passages are in parts
            ranked = [passages[int(Path(part.file).stem)] for part in found]
            file.write(json.dumps(_row(question, ranked), ensure_ascii=False).encode() + b"\n")


def _row(question, ranked):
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
