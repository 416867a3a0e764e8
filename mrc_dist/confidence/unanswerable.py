"""Makes questions unanswerable, by asking them again without their own documents."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from mrc_dist.documents.passages import Passage
from mrc_dist.errors import BadRecord
from mrc_dist.formats.answers import answer_field, answer_texts
from mrc_dist.formats.characters import folded
from mrc_dist.formats.locating import holds
from mrc_dist.formats.records import Fields, Record
from mrc_dist.retrieval.questions import PassageForm, with_retrieved, without_passages
from mrc_dist.retrieval.retriever import Retriever

_HITS = 50  # among which a question's own documents are looked for


def made_unanswerable(
    records: Iterable[Record], share: float, retriever: Retriever, form: PassageForm
) -> Iterator[Record]:
    """That share of the questions with an answer and without a passage, evenly spread."""
    if not share:
        return
    due = 0.5
    for record in records:
        fields = without_passages(record)
        if fields and (answers := _answers(fields)) and (due := due + share) >= 1:
            due -= 1
            quoted = answers if form.answers_are_quoted else []
            question = str(fields["question"])
            found = search_elsewhere(retriever, question, quoted, retriever.pool)
            yield with_retrieved(record, fields, retriever.choose((question, found)), form)


def _answers(fields: Fields) -> list[str]:
    with suppress(BadRecord):  # it was reported when the question was first asked
        return [text for text in answer_texts(fields, answer_field(fields)) if folded(text)]
    return []


def search_elsewhere(
    retriever: Retriever, question: str, answers: list[str], count: int
) -> list[Passage]:
    """The best passages outside the files that hold an answer.

    Where those are all the files, only the passages that hold one are left out. If no passage
    has an answer's very words, the one that matches question and answer best stands for it.
    """

    def holds_answer(passage: Passage) -> bool:
        return any(holds(passage.text, answer) for answer in answers)

    corpus, hits = retriever.corpus, retriever.search(question, _HITS + count)
    with_answer = corpus.search(" ".join([question, *answers]), _HITS) if answers else hits
    own = [*filter(holds_answer, hits)] or [*filter(holds_answer, with_answer)] or with_answer[:1]
    files = {passage.file for passage in own}
    if len(files) < corpus.files:
        hits = retriever.search(question, _HITS + count, without=files)
    places = {(passage.file, passage.start) for passage in own}
    others = (one for one in hits if (one.file, one.start) not in places and not holds_answer(one))
    return list(others)[:count]
