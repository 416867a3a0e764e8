from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from mrc_dist.tasks.multidoc.labels import best_label
from tests.support import REAL, read_lines, real_data

words = st.lists(st.sampled_from("abcde"), max_size=12)


def cubic_search(passages, answers):
    best = None
    for number, passage in enumerate(passages):
        for start in range(len(passage)):
            for end in reversed(range(start, len(passage))):
                for answer in answers:
                    common = (Counter(passage[start : end + 1]) & Counter(answer)).total()
                    if common:
                        precision, recall = common / (end + 1 - start), common / len(answer)
                        f1 = 2 * precision * recall / (precision + recall)
                        if best is None or f1 > best[3]:
                            best = (number, start, end, f1)
    return best


@given(st.lists(words, max_size=3), st.lists(words, max_size=3))
def test_it_agrees_with_the_cubic_search(passages, answers):
    assert best_label(passages, answers) == cubic_search(passages, answers)


@real_data
def test_it_finds_the_shipped_spans():
    files = [path for path in (REAL / "dureader").glob("*.json") if "test" not in path.name]
    questions = [question for path in files for question in read_lines(path)]
    assert len(questions) == 425
    for question in questions:
        passages = [
            page["segmented_paragraphs"][max(page["most_related_para"], 0)]
            if page["is_selected"] and page["segmented_paragraphs"]
            else []
            for page in question["documents"]
        ]
        label = best_label(passages, question["segmented_answers"])
        found = ([label.passage], [[label.start, label.end]]) if label else ([], [])
        assert found == (question.get("answer_docs", []), question["answer_spans"])
