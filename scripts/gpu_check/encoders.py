"""Models with random weights, so that neither the check nor most tests need the hub."""

import string
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from mrc_dist.tasks.inputs.layers import generative_class
from mrc_dist.text import hub
from scripts.files import SAMPLES

TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "initializer_range": 0.2,
}
_OF_FAMILY: dict[str, dict[str, float]] = {
    "bart": {"decoder_layers": 2, "decoder_attention_heads": 2, "init_std": 0.2}
    | {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32},
    "t5": {"num_decoder_layers": 2, "d_kv": 8, "d_ff": 32},
    "opt": {"ffn_dim": 32, "word_embed_proj_dim": 16},
    "gpt2": {},
    "gpt_neox": {},
}
_OF_FAMILY |= {"mbart": _OF_FAMILY["bart"], "mt5": _OF_FAMILY["t5"]}
_CHAT = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)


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


def tiny_generator_config(family: str, vocabulary: int) -> Any:
    tokens = {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 2}
    own = _OF_FAMILY.get(family, {"num_key_value_heads": 1, "head_dim": 8})
    sizes = TINY | {"num_hidden_layers": 2, "vocab_size": vocabulary} | own
    return hub.transformers().AutoConfig.for_model(family, **tokens, **sizes)


def save_generator(folder: Path, family: str) -> str:
    """Its tokens are bytes and their commonest runs, so many hold a part of a Chinese character.

    Llama has a chat template, and is stored in bf16.
    """
    import transformers
    from tokenizers import ByteLevelBPETokenizer, processors

    specials = {"bos": "<s>", "pad": "<pad>", "eos": "</s>", "mask": "<mask>"}
    learnt = ByteLevelBPETokenizer()
    texts = [(SAMPLES / f"{t}.test.jsonl").read_text("utf-8") for t in ("extractive", "multidoc")]
    learnt.train_from_iterator(texts, 600, show_progress=False, special_tokens=[*specials.values()])
    config = tiny_generator_config(family, learnt.get_vocab_size())
    if config.is_encoder_decoder:
        learnt.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=learnt._tokenizer,
        chat_template=_CHAT if family == "llama" else None,
        **{f"{role}_token": token for role, token in specials.items()},
    ).save_pretrained(folder)
    torch.manual_seed(0)
    network = generative_class(config).from_config(config)
    hub.save(network.bfloat16() if family == "llama" else network, folder)
    return str(folder)
