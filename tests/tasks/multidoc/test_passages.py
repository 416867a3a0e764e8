import random
from collections import Counter

import pytest

from mrc_dist.tasks.multidoc.formats import DocumentForm
from mrc_dist.tasks.multidoc.passages import Page, best_recall, joined
from mrc_dist.text.segmenting import Segmenter

PARTS = [*"的门票 aAΣςİß!", "门票价格", "a<b>a", "&#65;", "!!", "\u200b", "\ud83d", "www.a.cn"]


@pytest.mark.parametrize("cleaning", [True, False])
@pytest.mark.parametrize("library", ["jieba", "rjieba"])
def test_skipping_hopeless_paragraphs_changes_no_choice(library, cleaning):
    chance, segmenter = random.Random(0), Segmenter(library, cleaning)

    def texts(count):
        return ["".join(chance.choices(PARTS, k=chance.randrange(7))) for _ in range(count)]

    def merit(words, targets):
        shares = [(Counter(words) & Counter(t)).total() / len(t) for t in targets if t]
        return max(shares, default=0), -len(words)

    for _ in range(400):
        documents = [DocumentForm(paragraphs=texts(chance.randrange(8))) for _ in range(3)]
        pages = [Page(number, document, segmenter) for number, document in enumerate(documents)]
        targets = [segmenter(text).words for text in texts(chance.randrange(4))]
        for page, found in zip(pages, best_recall(pages, targets), strict=True):
            every = page.paragraphs()
            expected = max(every, key=lambda p, t=targets: merit(p.words, t), default=joined([]))
            assert found.positions.tolist() == expected.positions.tolist()
