"""What the page needs besides answers: links to documents, more passages, and feedback."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

from starlette.exceptions import HTTPException

from mrc_dist.documents.passages import Passage
from mrc_dist.documents.sentences import evidence, sentences
from mrc_dist.errors import UserError
from mrc_dist.inference.answering import Answers
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.retrieval.view import View
from mrc_dist.serving.bodies import Feedback
from mrc_dist.serving.feedback import FeedbackSheet
from mrc_dist.serving.guard import link_to

Fields = dict[str, Any]

_CHANGED = "The documents have no such place now. Ask again."


@dataclass(frozen=True)
class Browsing:
    corpus: Corpus
    token: str | None

    def with_links(self, result: Answers) -> Answers:
        sources = (
            source for answer in result["answers"] for source in (answer, *answer["sources"])
        )
        for place in (*sources, *result.get("nearest", [])):
            cast(Fields, place).update(self._link(place["file"]))
        return result

    def shown(self, passages: Iterable[Passage]) -> list[Fields]:
        return [
            {**one.shown(), **self._link(one.file), "sentences": sentences(one.text, one.headings)}
            for one in passages
        ]

    def around(self, file: str, start: int) -> list[Fields]:
        """The passage at that place, between its neighbours."""
        passages, number = self._place(file, start)
        return self.shown(passages[max(number - 1, 0) : number + 2])

    def record(self, sheet: FeedbackSheet, body: Feedback) -> None:
        """Only a document's own text is taken for an answer."""
        if body.answer is None:
            sheet.add(body.question)
            return
        if body.file is None or body.start is None:
            raise UserError("An answer needs the fields file and start.")
        passages, number = self._place(body.file, near := body.start)
        passage, answer = passages[number], body.answer.strip()
        starts = [
            n for n in range(len(passage.text)) if answer and passage.text.startswith(answer, n)
        ]
        if not starts:
            raise HTTPException(404, _CHANGED)
        start = min(starts, key=lambda n: abs(passage.in_file(n, n + len(answer))[0] - near))
        around = evidence(passage.text, start, start + len(answer), passage.headings)
        sheet.add(
            body.question, answer, passage.text[slice(*around)], self.corpus.name_of(body.file)
        )

    def _place(self, file: str, start: int) -> tuple[list[Passage], int]:
        view = self.corpus.view
        passages = View(view.snapshot, [view.files[file]]).passages() if file in view.files else []
        for number, passage in enumerate(passages):
            if passage.start <= start < passage.end:
                return passages, number
        raise HTTPException(404, _CHANGED)

    def _link(self, url: str) -> Fields:
        file = self.corpus.view.files.get(url)  # none, if it has just been deleted
        return {"name": self.corpus.name_of(url), "link": file and link_to(file.id, self.token)}
