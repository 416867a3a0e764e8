"""One index serves every folder, and no result depends on what else it holds or has held."""

import math
import random
import signal
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest

from mrc_dist.documents.reading import DocumentReader
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.retrieval.meaning import FusedSearch, fused
from mrc_dist.retrieval.vectors import rounded, similarities
from mrc_dist.store import storage

WORDS = [f"w{a}{b}" for a in "bcdfg" for b in "bcdfghk"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, reads_here):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    draw, rarer = random.Random(0), [1 / n**1.5 for n in range(1, len(WORDS) + 1)]
    for number in range(12):
        texts = (" ".join(draw.choices(WORDS, rarer, k=draw.randint(16, 40))) for _ in range(15))
        path = tmp_path / "all" / "ab"[number % 2] / f"{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(".\n\n".join(texts) + ".")
    return tmp_path / "all"


def opened(*paths, **options):
    corpus = Corpus([str(path) for path in paths], "utf-8", **options)
    corpus.update()
    return corpus


def plain_bm25(passages, question):
    counts = [Counter(passage.text.rstrip(".").split()) for passage in passages]
    mean = np.mean([one.total() for one in counts])

    def score(own, word):
        holders = sum(word in one for one in counts)
        rarity = max(math.log((len(counts) - holders + 0.5) / (holders + 0.5)), 1e-6)
        return rarity * own[word] * 2.2 / (own[word] + 1.2 * (0.25 + 0.75 * own.total() / mean))

    return [sum(score(own, word) for word in question.split()) for own in counts]


@pytest.mark.parametrize("part", ["", "a", "b/3.txt"])
def test_a_part_is_searched_as_if_it_were_alone_and_is_not_read_again(folder, monkeypatch, part):
    opened(folder)
    (folder / "a/0.txt").unlink()
    monkeypatch.setattr(DocumentReader, "read", None)
    corpus = opened(folder / part)
    passages = corpus.view.passages()
    assert {one.file for one in passages} == {*map(str, (folder / part).glob("**/*.txt"))} or (
        {one.file for one in passages} == {str(folder / part)}
    )
    for question in ("wbb", "wbb wbk", "wbg wcc wdf", "wbf wgk wcb wbd"):
        scores = plain_bm25(passages, question)
        hits = corpus.search(question, 5)
        assert [hit.score for hit in hits] == pytest.approx(
            [s for s in sorted(scores)[::-1][:5] if s]
        )
        assert all(hit._replace(score=0.0) in passages for hit in hits)


def test_a_file_that_is_left_out_is_not_found_though_the_index_has_it(folder):
    (sheet := folder / "a/questions.txt").write_text("The secret.")
    assert opened(folder).search("secret", 1)
    assert not opened(folder, left_out={str(sheet): "it asks"}).search("secret", 1)


def test_the_best_is_found_among_short_passages_and_long_ones_of_another_folder(folder, tmp_path):
    (own := tmp_path / "own").mkdir()
    texts = [f"zebra {n} " + "is " * 15 for n in range(60)] + [
        f"{n} " + "is " * 80 for n in range(90)
    ]
    (own / "0.txt").write_text(
        "\n\n".join([*(f"{text:.<61}" for text in texts), "zebra " * 3 + "is " * 70])
    )
    (folder / "short.md").write_text("".join(f"# {n}\n\nx\n\n" for n in range(500)))
    opened(folder)
    assert opened(own).search("zebra", 1)[0].text.startswith("zebra zebra")


def test_the_titles_of_copies_in_another_folder_do_not_count(folder):
    (folder / "b/parking.txt").write_text("Send the form.")
    (folder / "b/0.txt").write_text("A week.")
    questions = ("parking", "week", "wbk week", "parkign", "holiday")
    expected = [opened(folder / "b").search(question, 3) for question in questions]
    for letter in "abcdefgh":
        (folder / f"a/holiday week {letter}.txt").write_text("Send the form.")
    opened(folder / "a")
    assert [opened(folder / "b").search(question, 3) for question in questions] == expected
    assert [*map(len, expected)] == [1, 1, 3, 1, 0]


def test_a_search_does_not_wait_to_remove_a_file(folder):
    corpus = opened(folder)
    (folder / "a/0.txt").unlink()
    with corpus.index._engine.turn():
        corpus.update()
        assert corpus.files == opened(folder).files == len(corpus.view.snapshot.files) - 1
    corpus.update()
    assert len(corpus.view.snapshot.files) == 11


def test_ties_are_settled_by_the_files_names(folder):
    for number in reversed(range(100, 160)):
        (folder / f"{number}.txt").write_text(f"The owl {number}.")
        if number % 20 == 0:
            corpus = opened(folder)
    assert [hit.text for hit in corpus.search("owl", 2)] == ["The owl 100.", "The owl 101."]


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["index._entry", "engine.Engine._record", "vectors.keep_only"])
def test_a_writer_that_is_killed_loses_nothing_and_what_it_deleted_is_erased(folder, victim):
    (folder / "vault.txt").write_text("quokka")
    expected = opened(folder / "a").search("wbk", 5)
    opened(folder)
    (folder / "vault.txt").write_text("otter")
    script = f"""
import os
from mrc_dist.retrieval import corpus, engine, index, vectors
{victim} = lambda *_: os.kill(os.getpid(), 9)
corpus.Corpus([{str(folder)!r}], "utf-8").update()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    corpus = opened(folder)
    assert [hit.text for hit in corpus.search("otter quokka", 5)] == ["otter"]
    assert not corpus.view.snapshot.searcher.doc_freq("terms", "quokka")
    assert opened(folder / "a").search("wbk", 5) == expected


def test_a_change_that_broke_off_leaves_no_text(folder, monkeypatch):
    corpus, words = opened(folder), storage.cache_folder("index") / "8/words"
    before = {*words.glob("*.store")}
    (folder / "vault.txt").write_text("quokka\n\n" + (folder / "a/0.txt").read_text())
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr("mrc_dist.retrieval.index.Copy.all_of", None)
        corpus.update()
    (folder / "vault.txt").unlink()
    opened(folder)
    assert {*words.glob("*.store")} == before


class Counts:
    """Embeds a text as its words' counts, and takes "rare" for the rarest of them."""

    name = identity = version = "counts"
    word_weight, model = 0.5, None

    def __init__(self):
        self.read = []

    def of_passages(self, texts):
        self.read += texts
        return np.array([*map(self.of_question, texts)])

    def of_question(self, text):
        counts = np.array([text.replace("rare", "wgk").count(word) + 0.01 for word in WORDS])
        return counts / np.linalg.norm(counts)


def searching(embedder, *paths):
    search = FusedSearch(opened(*paths), embedder)
    search.update()
    return search


def vector_bytes():
    return sum(path.stat().st_size for path in storage.cache_folder("index").glob("*/vectors/*/*"))


def test_a_passage_is_embedded_once_and_its_vector_goes_with_it(folder):
    embedder = Counts()
    searching(embedder, folder / "a")
    search, before = searching(embedder, folder), vector_bytes()
    assert len(embedder.read) == len(set(embedder.read)) == 180
    (folder / "a/0.txt").rename(path := folder / "b/moved.txt")
    path.write_text(f"{path.read_text()}\n\n{'wgk ' * 20}new.")
    search.corpus.update()
    assert search.is_behind  # so it is found by its words alone
    assert any("new" in passage.text for passage in search.search("new", 2))
    search.update()
    assert len(embedder.read) == 181
    assert not search.corpus.search("rare", 1)
    assert "new" in search.search("rare", 1)[0].text
    assert str(path) not in {one.file for one in search.search("rare", 200, without=[str(path)])}
    path.unlink()
    search.corpus.update()
    assert str(path) not in {one.file for one in search.search("rare", 200)}
    assert vector_bytes() == before * 165 // 180


def test_a_file_that_is_deleted_while_it_is_embedded_leaves_no_vector(folder):
    class Deleting(Counts):
        def of_passages(self, texts):
            (folder / "a/0.txt").unlink()
            opened(folder)
            return super().of_passages(texts)

    searching(Deleting(), folder / "a/0.txt")
    opened(folder)
    assert vector_bytes() == 0


def test_damaged_vectors_are_made_again(folder):
    expected = searching(Counts(), folder).search("rare wbk", 5)
    (path,) = storage.cache_folder("index").glob("*/vectors/*/*")
    path.write_bytes(path.read_bytes()[::-1])
    assert searching(Counts(), folder).search("rare wbk", 5) == expected


def test_fusion_in_8_bits_is_that_of_the_plain_formula():
    draw = np.random.default_rng(0)
    vectors = draw.normal(size=(3000, 64))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines, entries = vectors[1:] @ vectors[0], 7 * np.arange(2999)
    assert similarities(*rounded(vectors[1:]), vectors[0]) == pytest.approx(cosines, abs=0.01)
    bm25 = np.where(draw.random(2999) < 0.03, draw.random(2999), 0)
    above = cosines - cosines.mean()
    expected = 0.3 * bm25 / bm25.max() + 0.7 * above / above.max()
    found = fused(entries, cosines, {7 * n: bm25[n] for n in bm25.nonzero()[0]}, 0.3, 20)
    assert found == pytest.approx({7 * n: expected[n] for n in np.argsort(-expected)[:20]})
    assert [*found.values()] == sorted(found.values(), reverse=True)


def test_a_cluster_is_sent_the_files_and_the_passages(folder, monkeypatch):
    class Cluster:
        def map(self, function, items):
            for item in items:
                sent.append(item)
                yield function(item)

        @contextmanager
        def workers(self, model):
            yield self.map

    sent, corpus = [], Corpus([str(folder)], "utf-8")
    monkeypatch.setattr("mrc_dist.retrieval.meaning._BATCH", 100)
    monkeypatch.setattr("mrc_dist.retrieval.reading._BATCH_FILES", 5)
    monkeypatch.setattr("mrc_dist.retrieval.corpus.usable_threads", lambda: 2)
    (folder / "bad.pdf").write_text("no")
    corpus.update(cluster=Cluster())
    FusedSearch(corpus, Counts()).update(cluster=Cluster())
    assert [*map(len, sent)] == [5, 5, 3, 100, 80]
    assert (corpus.files, [*corpus.unread]) == (12, [f"{folder}/bad.pdf"])
