"""Encoders with random weights, so that neither the check nor most tests need the hub."""

import string
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from mrc_dist.text import hub
from scripts.files import SAMPLES

TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "initializer_range": 0.2,
}


def save_encoder(
    folder: Path,
    kind: str = "Bert",
    head: str = "Model",
    sizes: Mapping[str, object] = TINY,
    characters: Sequence[str] = (),
) -> str:
    """By default it knows the samples' characters. Without `sizes` it is as large as BERT-base."""
    import transformers

    texts = (path.read_text("utf-8") for path in SAMPLES.glob("*.jsonl"))
    han = characters or sorted({c for text in texts for c in text if c > "~"})
    letters = string.ascii_lowercase + string.digits
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[QUESTION]", *string.punctuation]
    tokens += [*letters, *(f"##{c}" for c in letters), "the", "town", "is", "market", *han]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    getattr(transformers, f"{kind}Tokenizer")(vocab=vocabulary).save_pretrained(folder)
    config = getattr(transformers, f"{kind}Config")(
        vocab_size=len(tokens), **sizes, **{"question_token_id": 5} if kind == "Splinter" else {}
    )
    torch.manual_seed(0)
    hub.save(getattr(transformers, kind + head)(config), folder)
    return str(folder)
