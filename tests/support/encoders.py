"""Tiny encoders with random weights, so that few tests need the hub."""

import string

import torch

from tests.support import SAMPLES


def save_encoder(folder, kind="Bert", head="Model"):
    import transformers

    han = {c for path in SAMPLES.glob("*.jsonl") for c in path.read_text("utf-8") if c > "~"}
    letters = string.ascii_lowercase + string.digits
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[QUESTION]", *string.punctuation]
    pieces += [*letters, *(f"##{c}" for c in letters), "the", "town", "is", "market", *sorted(han)]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    getattr(transformers, f"{kind}Tokenizer")(vocab=vocabulary).save_pretrained(folder)
    config = getattr(transformers, f"{kind}Config")(
        vocab_size=len(pieces),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        initializer_range=0.2,
        **{"question_token_id": 5} if kind == "Splinter" else {},
    )
    torch.manual_seed(0)
    getattr(transformers, kind + head)(config).save_pretrained(folder)
    return str(folder)
