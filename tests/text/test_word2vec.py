import random
from collections import Counter

import numpy as np
import pytest
from gensim.models import Word2Vec as Plain
from gensim.models import word2vec_corpusfile

from mrc_dist.text import word2vec
from mrc_dist.text.vocabulary import Vocabulary

TOPICS = [[f"{topic}{number}" for number in range(300)] for topic in "甲b"]
VOCABULARY = Vocabulary([*TOPICS[0], *TOPICS[1], "rare", "absent"])
CHANCE = random.Random(0)
SENTENCES = [" ".join(CHANCE.choices(CHANCE.choice(TOPICS), k=20)) for _ in range(1500)]


def train(folder, sentences, threads, say=lambda text: None):
    counts = Counter("".join(word2vec.stored(word2vec.parts_of(sentences), folder)).split())
    return word2vec.Word2Vec(VOCABULARY, counts, width=8, epochs=3)(folder, threads, say).table


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(word2vec, "PART_CHARACTERS", 10_000)


def test_one_thread_gives_exactly_what_gensim_alone_gives(tmp_path):
    plain = Plain([s.split() for s in SENTENCES], vector_size=8, sg=1, epochs=3, workers=1)
    table = train(tmp_path, SENTENCES, threads=1)
    np.testing.assert_equal(table[1:-2], plain.wv[[*TOPICS[0], *TOPICS[1]]])


@pytest.mark.parametrize("threads", [1, 3])
def test_words_of_a_topic_come_together_and_rare_ones_are_kept(tmp_path, threads):
    table = train(tmp_path, [*SENTENCES, "rare", "", "\ud83d " * 9], threads)
    assert np.flatnonzero(np.isnan(table[:, 0])).tolist() == [0, VOCABULARY.ids["absent"]]
    vectors = table[1:-2] - table[1:-2].mean(axis=0)
    assert (vectors @ vectors[0] > 0).tolist() == [True] * 300 + [False] * 300


def test_threads_read_every_word_once_an_epoch_and_tell_their_progress(tmp_path, monkeypatch):
    train_part, tallies, said = word2vec_corpusfile.train_epoch_sg, [], []
    monkeypatch.setattr(
        word2vec_corpusfile, "train_epoch_sg", lambda *given: tallies.append(train_part(*given))
    )
    train(tmp_path, [*SENTENCES, "b1 " * 25_000, "b2"], 3, said.append)
    assert sum(words for _, _, words in tallies) == 3 * (1500 * 20 + 25_001)
    assert "3 threads: 100%" in said[-1]
