"""Labelling, decoding and scoring against plain loops; and the time to answer a question."""

import os
import statistics
from collections import Counter

import numpy as np

import mrc_dist
from mrc_dist.tasks.multidoc.labels import best_label
from mrc_dist.tasks.multidoc.scorer import MultidocScorer
from mrc_dist.tasks.spans import best_span
from scripts.benchmarks.tools import mrc, timed
from tests.support import read_lines
from tests.tasks.multidoc.test_labels import cubic_search


def _questions(data):
    return [q for q in read_lines(data / "dureader/search.dev.json") if q["answer_spans"]]


def labels(data, folder):
    def selected(question):
        pages = (page for page in question["documents"] if page["is_selected"])
        return [page["segmented_paragraphs"][page["most_related_para"]][:1000] for page in pages]

    cases = [
        (selected(question), question["segmented_answers"]) for question in _questions(data)[:12]
    ]
    ours, found = min(timed(lambda: [best_label(*case) for case in cases]) for _ in range(3))
    theirs, expected = timed(lambda: [cubic_search(*case) for case in cases])
    assert found == expected
    yield f"{1000 * ours / len(cases):.2f} ms a question, {theirs / ours:.0f}× the cubic search"


def _plain(words, start, end, answers):
    pairs = ((i, j) for i in range(len(words)) for j in range(i, min(i + 200, len(words))))
    first, last = max(pairs, key=lambda pair: start[pair[0]] * end[pair[1]])
    text, common, matches = "".join("".join(words[first : last + 1]).split()), [], []
    for answer in answers:
        row = [0] * (len(answer) + 1)
        for character in text:
            before, row = row, [0]
            for n, other in enumerate(answer):
                row.append(before[n] + 1 if character == other else max(row[n], before[n + 1]))
        common.append(row[-1])
    for order in (1, 2, 3, 4):
        own, *others = (
            Counter(t[i : i + order] for i in range(len(t) - order + 1)) for t in [text, *answers]
        )
        matches.append(sum(min(n, max(other[gram] for other in others)) for gram, n in own.items()))
    p, r = (
        max(common) / max(len(text), 1),
        max(c / len(a) for c, a in zip(common, answers, strict=True)),
    )
    return [p and 2.44 * p * r / (r + 1.44 * p), *matches]


def _ours(words, start, end, answers):
    _, first, last = best_span(start, end, 200)
    reference = {"answers": answers, "type": ""}
    return MultidocScorer().measure({"answer": "".join(words[first : last + 1])}, reference)[
        [0, 4, 5, 6, 7]
    ]


def scores(data, folder):
    chance, cases = np.random.default_rng(0), []
    for question in _questions(data):
        for page in question["documents"]:
            if page["is_selected"]:
                words = [word for part in page["segmented_paragraphs"] for word in part][:500]
                answers = ["".join(answer.split()) for answer in question["answers"]]
                cases.append((words, *chance.random((2, len(words))), answers))
    ours, found = timed(lambda: [_ours(*case) for case in cases])
    theirs, expected = timed(lambda: [_plain(w, s.tolist(), e.tolist(), a) for w, s, e, a in cases])
    np.testing.assert_allclose(found, expected)
    yield f"{1000 * ours / len(cases):.2f} ms a passage, {theirs / ours:.0f}× plain loops"


def ask(data, folder):
    """20,000 documents: DuReader's pages, cut to 1,000 characters and repeated."""
    questions = [q for file in sorted(data.glob("dureader/*.json")) for q in read_lines(file)]
    pages = ["\n".join(page["paragraphs"])[:1000] for q in questions for page in q["documents"]]
    (folder / "documents").mkdir()
    for number in range(20_000):
        text = pages[number % len(pages)]
        (folder / f"documents/{number}.txt").write_text(text, "utf-8", "replace")
    mrc("run", "demo", "--inline", seeds=[1], train__max_steps=1, output=folder / "out")
    os.environ["XDG_CACHE_HOME"] = str(folder)
    model = mrc_dist.load(folder / "out", device="cpu")
    first, *rest = (
        timed(model.ask, q["question"], folder / "documents")[0] for q in questions[:51]
    )
    del os.environ["XDG_CACHE_HOME"]
    median, slowest = 1000 * statistics.median(rest), 1000 * max(rest)
    yield f"{first:.0f} s to index; then a median of {median:.0f} ms, and at most {slowest:.0f} ms"
