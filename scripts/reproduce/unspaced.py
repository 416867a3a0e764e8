"""RoBERTa's input as Splinter's code made it, with transformers 2.9.

That version tokenizes each word of a passage alone, so the word loses the space before it, which to
RoBERTa is part of its first token. Questions keep their spaces. To get the same tokens from our own
path, we write a passage's spaces as tabs, and give the encoder a tokenizer that drops tabs.
"""

from pathlib import Path

from tokenizers import pre_tokenizers

from mrc_dist.text import hub

_AS_TABS = str.maketrans(dict.fromkeys(" \r\n\u202f", "\t"))  # all that 2.9 takes for whitespace


def tabbed(value: object, is_passage: bool = False) -> object:
    """A record of any depth, with tabs in its passages and in their answers."""
    if isinstance(value, dict):
        return {key: tabbed(v, key in ("context", "answers", "text")) for key, v in value.items()}
    if isinstance(value, list):
        return [tabbed(item, is_passage) for item in value]
    return value.translate(_AS_TABS) if is_passage and isinstance(value, str) else value


def save_encoder(name: str, folder: Path) -> None:
    library = hub.transformers()
    own = library.AutoTokenizer.from_pretrained(name)
    backend = own.backend_tokenizer
    steps = [pre_tokenizers.Split("\t", "removed"), backend.pre_tokenizer]
    backend.pre_tokenizer = pre_tokenizers.Sequence(steps)
    # RoBERTa's own class would restore its pre-tokenizer when it is loaded.
    library.PreTrainedTokenizerFast(
        tokenizer_object=backend, model_max_length=own.model_max_length, **own.special_tokens_map
    ).save_pretrained(folder)
    hub.save(library.AutoModelForMaskedLM.from_pretrained(name), folder)
