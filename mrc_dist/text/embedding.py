"""How an embedder reads, as sentence-transformers' files say it and as our assets do."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from mrc_dist.store import layout, storage
from mrc_dist.text import hub

_MODULES, _MODEL = "modules.json", "config_sentence_transformers.json"
_ENCODER, _POOLING = "sentence_bert_config.json", "1_Pooling/config.json"
_WEIGHT = "mrc_dist_word_weight"
_POOLINGS = {"mean_tokens": "mean", "cls_token": "cls", "max_tokens": "max"}
# Its prefixes stand only in its model card.
_E5 = re.compile(r"\be5-(small|base|large)(?!.*instruct)[^/]*$")


class Embedding(NamedTuple):
    pooling: str = "mean"
    question_prefix: str = ""
    passage_prefix: str = ""
    lower_case: bool = False
    longest: int | None = None  # in tokens, as its makers set it
    word_weight: float = 0.5  # in a fused search; no vector depends on it

    @classmethod
    def load(cls, assets: Path) -> "Embedding":
        return cls(**_read(assets / layout.EMBEDDING))

    def save(self, assets: Path) -> None:
        (assets / layout.EMBEDDING).write_bytes(storage.to_json(self._asdict()))

    def prefixed(self, text: str, is_question: bool) -> str:
        text = (self.question_prefix if is_question else self.passage_prefix) + text
        return text.lower() if self.lower_case else text

    def publish(self, folder: Path, width: int) -> None:
        """For sentence-transformers, in the form that all its releases read."""
        kinds = {"": "Transformer", "1_Pooling": "Pooling", "2_Normalize": "Normalize"}
        modules = [
            {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for n, (path, kind) in enumerate(kinds.items())
        ]
        modes = {f"pooling_mode_{key}": one == self.pooling for key, one in _POOLINGS.items()}
        prompts = {"query": self.question_prefix, "document": self.passage_prefix}
        files = {
            _MODULES: modules,
            _MODEL: {"prompts": prompts, "similarity_fn_name": "cosine", _WEIGHT: self.word_weight},
            _ENCODER: {"max_seq_length": self.longest, "do_lower_case": self.lower_case},
            _POOLING: {"word_embedding_dimension": width, **modes},
        }
        for name, content in files.items():
            storage.write(f"{folder}/{name}", storage.to_json(content, indent=2))


def has_modules(source: hub.Pretrained) -> bool:
    """Whether sentence-transformers saved it."""
    return (source.folder_with(_MODULES) / _MODULES).exists()


def embedding_of(source: hub.Pretrained) -> Embedding:
    """A plain encoder's is the mean of its tokens. Raises ValueError if it cannot be followed."""
    folder = source.folder_with(_MODULES, _MODEL, _ENCODER, "*Pooling/config.json")
    if (folder / layout.EMBEDDING).exists():
        return Embedding.load(folder)
    modules = {one["type"].rpartition(".")[2]: one["path"] for one in _read(folder / _MODULES)}
    if unknown := modules.keys() - {"Transformer", "Pooling", "Normalize"}:
        raise ValueError(f"It has a {min(unknown)} module, and an embedder here can only pool.")
    pooling = _read(folder / modules["Pooling"] / "config.json") if "Pooling" in modules else {}
    chosen = (key.removeprefix("pooling_mode_") for key, value in pooling.items() if value is True)
    modes = [_POOLINGS.get(key, key) for key in chosen if key != "include_prompt"]
    mode = pooling.get("pooling_mode") or " and ".join(modes) or "mean"
    if mode not in _POOLINGS.values():
        raise ValueError(f"It pools by {mode}, and an embedder here by mean, cls or max.")
    model, encoder = _read(folder / _MODEL), _read(folder / _ENCODER)
    prompts = model.get("prompts") or {}
    if not any(prompts.values()) and _E5.search(source.path.lower()):
        prompts = {"query": "query: ", "passage": "passage: "}
    default = prompts.get(model.get("default_prompt_name"), "")
    of_passage = next(filter(None, map(prompts.get, ["document", "passage", "corpus"])), default)
    if any(prompts.values()) and pooling.get("include_prompt") is False:
        raise ValueError("It leaves its prefix out of the pooling, which an embedder here cannot.")
    lower_case, longest = encoder.get("do_lower_case", False), encoder.get("max_seq_length")
    embedding = Embedding(mode, prompts.get("query") or default, of_passage, lower_case, longest)
    return embedding._replace(word_weight=model.get(_WEIGHT, embedding.word_weight))


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}
