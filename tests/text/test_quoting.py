"""The search among a passage's spans, against scoring every one of them."""

import zlib
from pathlib import Path

import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp

from mrc_dist.text.quoting import Beam, Speller
from mrc_dist.text.tokenizer import Tokenizer
from tests.support.models import generator_beside

STOP = 2
PASSAGES = [
    "Zanzibar (an island) sold 3.5 tons;  Zanzibar is unanswerable.\nU.S. ships came.",
    "小镇的集市在每周三开放，鑫淼卖𠮷野菜。",
    "naïve 👩‍👩‍👧 café",
]


@pytest.fixture(scope="module")
def tokenizer(encoder):
    return Tokenizer(Path(generator_beside(encoder, "llama")), generative=True)


def speller_of(tokenizer, lead=" "):
    return Speller(tokenizer.ids_of, tokenizer.text_of, lead)


def spans_of(speller, ids, longest):
    words = speller.words(ids)
    pairs = ((a, b) for a in words for b in words if a.first <= b.first)
    return [(a.first, b.stop - 1) for a, b in pairs if b.stop - a.first <= longest]


def made_up(written):
    """A model's log-probabilities after those tokens."""
    seed = zlib.crc32(bytes(str(written), "ascii"))
    return log_softmax(np.random.default_rng(seed).normal(size=600) * 2)


def searched(quotes, width, model=made_up, stop=STOP):
    beam, texts = Beam(quotes, stop, width), [[]]
    while texts:
        moves = beam.step(np.array([model(text) for text in texts]), np.arange(600))
        texts = [[*texts[parent], token] for parent, token in moves]
    return beam.scores


@pytest.mark.parametrize("lead", ["", " "])
@pytest.mark.parametrize("passage", PASSAGES)
def test_an_answer_spells_whole_characters_and_words_of_its_passage(tokenizer, passage, lead):
    speller, (ids, offsets) = speller_of(tokenizer, lead), tokenizer.encode(passage)
    quoted = set()
    for first, last in spans_of(speller, ids, 1000):
        quoted.add(text := passage[offsets[first, 0] : offsets[last, 1]])
        assert tokenizer.text_of(speller.answer(ids, (first, last))) == lead + text
    assert passage in quoted
    assert {"an island", "3.5", "鑫", "𠮷野", "naïve"} & quoted
    assert not {"anzibar", "na", "caf"} & quoted


def test_some_tokens_here_hold_a_part_of_a_character(tokenizer):
    assert "\ufffd" in [tokenizer.text_of([one]) for one in tokenizer.ids_of(PASSAGES[1])]


def test_a_window_that_begins_and_ends_within_characters_quotes_neither(tokenizer):
    speller, ids = speller_of(tokenizer, ""), tokenizer.encode("鑫淼垚焱")[0][1:-1]
    texts = {tokenizer.text_of(speller.answer(ids, span)) for span in spans_of(speller, ids, 99)}
    assert texts and texts <= {"淼", "垚", "淼垚"}


@pytest.mark.parametrize("passage", PASSAGES)
def test_a_wide_beam_gives_each_text_the_models_probability_once(tokenizer, passage, monkeypatch):
    monkeypatch.setattr("mrc_dist.text.quoting._NEGLIGIBLE", -np.inf)
    monkeypatch.setattr("mrc_dist.text.quoting._UNSEEN", -1e3)
    monkeypatch.setattr("mrc_dist.text.quoting._LENGTH_POWER", 0)
    speller, (ids, _) = speller_of(tokenizer), tokenizer.encode(passage)

    def score(answer):
        return sum(made_up(answer[:n])[token] for n, token in enumerate([*answer, STOP]))

    places = {}  # without a question, the first of equal texts counts
    for span in spans_of(speller, ids, 12):
        places.setdefault(tuple(speller.answer(ids, span)), span)
    found = searched(speller.quotes(ids, ids[:0], 12), 10_000)
    assert found[0] == pytest.approx(score(speller.no_answer), rel=1e-5)
    for side in (0, 1):
        for place in range(len(ids)):
            own = [score(list(text)) for text, span in places.items() if span[side] == place]
            if own:
                assert found[place + 1, side] == pytest.approx(logsumexp(own), rel=1e-5)
            else:
                assert found[place + 1, side] < -900


def test_a_repeated_answer_is_placed_beside_the_questions_words(tokenizer):
    passage = "Zork sold fish. " + "and so on " * 9 + "The quiz was won by Zork."
    speller, (ids, offsets) = speller_of(tokenizer), tokenizer.encode(passage)
    wanted = [*tokenizer.ids_of(" Zork"), STOP]

    def sure(written):
        return np.where(np.arange(600) == wanted[min(len(written), len(wanted) - 1)], 0.0, -20)

    scores = searched(speller.quotes(ids, tokenizer.encode("Who won the quiz?")[0], 9), 1, sure)
    first, last = scores[1:].argmax(0)
    assert (offsets[first, 0], offsets[last, 1]) == (passage.rindex("Zork"), len(passage) - 1)


def test_a_full_stop_ends_an_answer_unless_the_model_goes_on_with_the_passage(tokenizer):
    passage, (stop,) = "It sold 3.5 tons. Then none.", tokenizer.ids_of(".")
    ids, offsets = tokenizer.encode(passage)
    quotes = speller_of(tokenizer).quotes(ids, ids[:0], 20)
    for answer in ("3.5", "3", "tons"):
        wanted = tokenizer.ids_of(f" {answer}.")

        def sure(written, wanted=wanted):
            is_next = written == wanted[: len(written)] and len(written) < len(wanted)
            return np.where(np.arange(600) == (wanted[len(written)] if is_next else 3), 0.0, -20)

        probabilities = np.exp(searched(quotes, 4, sure, stop)[1:])
        first, last = probabilities.argmax(0)
        assert passage[offsets[first, 0] : offsets[last, 1]] == answer
        assert probabilities.max(0) == pytest.approx(1, abs=0.01)


def test_no_word_is_written_that_is_longer_than_an_answer(tokenizer):
    ids, _ = tokenizer.encode("The key is " + "qz7" * 500)
    assert speller_of(tokenizer).quotes(ids, ids[:0], 12).tokens.shape[1] < 20


def test_an_empty_passage_has_no_answer(tokenizer):
    empty = np.zeros(0, np.int32)
    scores = searched(speller_of(tokenizer).quotes(empty, empty, 5), 4)
    assert scores.shape == (1, 2) and np.isfinite(scores).all()
