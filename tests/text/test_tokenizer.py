import numpy as np
import pytest
import torch
import transformers

from mrc_dist.text.tokenizer import Tokenizer

SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
POSITIONS = 34


def saved(folder, kind, padding, **tokenizer):
    words = ["[CLS]", "[SEP]", "[UNK]", "[MASK]", "a"]
    words.insert(padding, "[PAD]")
    vocabulary = {word: number for number, word in enumerate(words)}
    transformers.BertTokenizer(vocab=vocabulary, **tokenizer).save_pretrained(folder)
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=6, pad_token_id=padding, max_position_embeddings=POSITIONS, **SIZES
    )
    config.update({"tokenizer_class": "BertTokenizer", "attention_window": 8})
    config.save_pretrained(folder)
    return config


@pytest.mark.parametrize(
    ("kind", "padding", "unusable"),
    [
        ("bert", 0, 0),
        ("distilbert", 0, 0),
        ("roberta", 1, 2),
        ("roberta", 0, 1),
        ("xlm-roberta", 1, 2),
        ("camembert", 1, 2),
        ("longformer", 1, 2),
        ("data2vec-text", 1, 2),
        ("ibert", 1, 2),
        ("mpnet", 1, 2),
    ],
)
def test_the_longest_input_is_the_longest_that_the_encoder_reads(tmp_path, kind, padding, unusable):
    network = transformers.AutoModel.from_config(saved(tmp_path, kind, padding))
    tokenizer, text = Tokenizer(tmp_path), np.full(100, 5)
    for ids in (tokenizer.single(text).ids, tokenizer.truncated_pair(text, text).ids):
        assert len(ids) == POSITIONS - unusable
        assert network(torch.tensor(ids)[None]).last_hidden_state.shape[1] == len(ids)
    with pytest.raises((IndexError, RuntimeError)):
        network(torch.full((1, tokenizer.longest + 1), 5))


def test_a_tokenizers_lower_limit_holds(tmp_path):
    saved(tmp_path, "roberta", 1, model_max_length=20)
    assert Tokenizer(tmp_path).longest == 20


def test_finding_the_limit_draws_no_random_number(tmp_path):
    saved(tmp_path, "roberta", 1)
    before = torch.get_rng_state()
    Tokenizer(tmp_path)
    assert torch.get_rng_state().equal(before)


@pytest.mark.parametrize("text", ["a b", " a b", "a b ", "\t\u3000a b\r\n"])
def test_whitespace_around_a_text_changes_no_token(tmp_path, text):
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "a", "b", "Ġ", "Ġa", "Ġb"]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    merges = [("Ġ", "a"), ("Ġ", "b")]
    transformers.RobertaTokenizer(vocab=vocabulary, merges=merges).save_pretrained(tmp_path)
    transformers.RobertaConfig().save_pretrained(tmp_path)
    ids, offsets = Tokenizer(tmp_path).encode(text)
    assert [tokens[number] for number in ids] == ["a", "Ġb"]
    assert [text[start:end] for start, end in offsets] == ["a", "b"]
