"""Inputs on which a quadratic loop would seem to hang."""

from collections import Counter

import pytest

from mrc_dist.formats.locating import locate_answer
from mrc_dist.tasks.multidoc.formats import DocumentForm
from mrc_dist.tasks.multidoc.passages import Page, best_recall, reconstructed
from mrc_dist.text.cleaning import clean
from mrc_dist.text.segmenting import Segmenter
from tests.support.documents import read

N = 400_000


def choose_passages():
    page = Page(0, DocumentForm(paragraphs=["a b."] * 3000), Segmenter("rjieba"))
    answers = [list(map(str, range(4 * N)))]
    return best_recall([page], answers), reconstructed(page, answers)


MARKUP = [("<div>", "<!-- "), ("a", "<del>"), ("a", "<p hidden>"), ("", ">"), ("```\n", " ")]
MARKUP += [("# a", " "), ("", "- ")]
WORK = {
    "jieba": lambda: Segmenter("jieba")("龘" * N),
    "dictionary": lambda: Segmenter("rjieba", dictionary=f"a{' ' * N}b!").idle_entries(),
    "overlaps": lambda: locate_answer("a" * 4 * N, [("A" * 2 * N, None)], Counter()),
    "marks": lambda: locate_answer("a" + "\u0301\u0323" * N, [("b", None)], Counter()),
    "cleaning": lambda: [clean(part * N) for part in ("<a ", "www.", "<!--", "&#")],
    "passages": lambda: [read("a.txt", part * N) for part in ("\r", " ", "🇳", "山\n")],
    "markdown": lambda: [read("a.md", start + part * (N // 4) + "a") for start, part in MARKUP],
    "styles": lambda: read("a.html", f"<style>{'@a{' * (N // 4)}</style>a"),
    "choosing": choose_passages,
}


@pytest.mark.slow
@pytest.mark.timeout(160)
@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_work_is_not_quadratic(work):
    work()
