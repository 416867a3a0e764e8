"""Turns single-passage questions (SQuAD's or MRQA's form) into five-document ones.

    python scripts/make_distractors.py FILE FOLDER

A document is two neighbouring sentences. One holds the answer, and four come from other passages
of the same split. Every tenth passage goes to dev, with all its questions.
"""

import json
import random
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from mrc_dist.formats import squad


def squad_questions(file: Path) -> list[squad.SquadQuestion]:
    records = squad.records(str(file), "utf-8", {})
    return [squad.SquadQuestion.read(record.value()) for record in records]


def excerpts(context: str) -> list[tuple[int, int]]:
    ends = (end.end() for end in re.finditer(r"[。！？]|[.!?] (?=[A-Z])", context))
    cuts = [0, *ends, len(context)]
    return [(cuts[n], cuts[min(n + 2, len(cuts) - 1)]) for n in range(max(len(cuts) - 2, 1))]


def lines(passages: dict[str, list[squad.SquadQuestion]], chance: random.Random) -> Iterator[str]:
    contexts = list(passages)
    for context, questions in passages.items():
        for question in questions:
            start, end = question.locate(Counter()) or (-1, -1)
            holding = [(a, b) for a, b in excerpts(context) if a <= start and end <= b]
            if not holding:
                continue
            others = [other for other in chance.sample(contexts, 5) if other != context][:4]
            parts = [(context, chance.choice(holding))]
            parts += [(other, chance.choice(excerpts(other))) for other in others]
            documents = [
                {"paragraphs": [text[a:b]], "is_selected": text == context}
                for text, (a, b) in parts
            ]
            chance.shuffle(documents)
            line: dict[str, object] = {"question_id": question.id, "question": question.question}
            line |= {"documents": documents, "answers": question.answer_texts}
            yield json.dumps(line, ensure_ascii=False) + "\n"


def main(file: Path, folder: Path) -> None:
    passages = defaultdict(list)
    for question in squad_questions(file):
        passages[question.context].append(question)
    folder.mkdir(parents=True, exist_ok=True)
    for split in ("train", "dev"):
        own = {c: passages[c] for n, c in enumerate(passages) if (n % 10 == 0) == (split == "dev")}
        (folder / f"{split}.jsonl").write_text("".join(lines(own, random.Random(0))), "utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
