"""What a labelled question allows at best, and where the points go that an answer loses."""

from mrc_dist.formats.locating import MOST_ANSWERS
from mrc_dist.tasks.explaining import NO_MATCH, NOT_READ, WRONG_DOCUMENT, WRONG_SPAN
from mrc_dist.tasks.interface import RIGHT
from mrc_dist.tasks.multidoc import yesno
from mrc_dist.tasks.multidoc.ceilings import ceilings
from mrc_dist.tasks.multidoc.formats import Marked
from mrc_dist.tasks.multidoc.nearest import nearest, places
from mrc_dist.tasks.multidoc.passages import Page, Passage, joined
from mrc_dist.tasks.multidoc.schema import MultidocEval, MultidocReference


def add_ceilings(
    example: MultidocEval,
    reference: MultidocReference,
    pages: list[Page],
    read: list[Passage],
    marked: Marked | None,
) -> None:
    """`pages` are all the question's documents, and `read` has a passage of each that is read."""
    passages = list(zip(pages, read, strict=False))
    for page in pages:
        whole = joined(list(page.paragraphs()))
        if page.number >= len(read) or whole.words != read[page.number].words:
            passages.append((page, whole))
    texts = [page.spelled(passage) for page, passage in passages]
    answers = list(filter(str.strip, reference["answers"]))[:MOST_ANSWERS]
    found = ceilings(texts, answers)
    scores = [one.rouge_l for one in found]
    example["ceilings"], example["ceiling"] = scores[: len(read)], max(scores, default=0.0)
    example["oracle"] = {"id": example["id"], "answer": ""}
    if not found:
        return
    best = scores.index(max(example["ceilings"]))
    example["oracle"]["answer"] = texts[best].between(found[best].first, found[best].last)
    if yesno.is_bare(reference):  # a yes or a no quotes nothing
        return
    question = example["question_text"]
    near = [
        place
        for n, (page, passage) in enumerate(passages)
        for place in places(question, answers, page, passage, texts[n], found[n], n < len(read))
    ]
    example["read_right"] = any(one.is_read and 100 * one.rouge_l >= RIGHT for one in near)
    stated = [[0, 0, marked.start, marked.end]] if marked and marked.is_stated else []
    example["nearest"] = stated or nearest(near)
    for document, paragraph, _, _ in example["nearest"]:
        example["texts"][f"{document} {paragraph}"] = pages[document].text(paragraph)


def points_lost(example: MultidocEval, document: int | None, rouge_l: float) -> dict[str, float]:
    """The steps from 100 down to an answer in that document. Its `rouge_l` is from 0 to 1."""
    in_document = 0.0 if document is None else example["ceilings"][document]
    # A span may beat its ceiling by the accent that decoding keeps with its letter.
    own, read, anywhere = (
        100 * max(rouge_l, one)
        for one in (in_document, max(example["ceilings"], default=0.0), example["ceiling"])
    )
    return {
        NOT_READ: anywhere - read,
        WRONG_DOCUMENT: read - own,
        WRONG_SPAN: own - 100 * rouge_l,
        NO_MATCH: 100 - anywhere,
    }
