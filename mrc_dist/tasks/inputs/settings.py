"""The config keys of the two kinds of input."""

import os
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from mrc_dist.errors import UserError
from mrc_dist.settings import (
    Count,
    DataSettings,
    Depth,
    Location,
    ModelSettings,
    Patterns,
    Width,
    needing,
)

VECTOR_KEYS = ("min_count", "vectors", "vector_corpus", "vector_epochs", "vector_threads")


class WordData(DataSettings):
    """The `data` keys of a task that has models which read words."""

    word_keys: ClassVar[tuple[str, ...]] = ("segmenter", "dictionary", *VECTOR_KEYS)

    clean: bool = True
    segmenter: Literal["jieba", "rjieba"] = "jieba"
    dictionary: Location | None = None
    min_count: Count = 2
    vectors: Location = "word2vec"  # or "random", or a file
    vector_corpus: Patterns = []
    vector_epochs: Count = 5
    vector_threads: Literal["auto"] | Annotated[Count, Field(le=1000)] = "auto"

    def files(self) -> dict[str, list[str]]:
        files = super().files() | {"vector_corpus": self.vector_corpus}
        if self.dictionary:
            files["dictionary"] = [self.dictionary]
        if self.vectors not in ("word2vec", "random"):
            files["vectors"] = [self.vectors]
        return files

    def unread(self) -> dict[str, str]:
        keys = "vector_corpus vector_epochs vector_threads"
        return super().unread() | needing("data.vectors=word2vec", keys, self.vectors != "word2vec")


def _is_folder(encoder: str) -> bool:
    """As opposed to a name on the hub."""
    slashes = encoder.partition("@")[0].count("/")
    is_path = "://" in encoder or encoder.startswith(("/", ".", "~", "runs/")) or slashes > 1
    return is_path or os.path.isdir(encoder)


class EncoderModel(ModelSettings):
    """The `model` keys of a task whose models all stand on a pretrained encoder."""

    encoder: Location | None = None
    encoder_layers: Depth | None = None
    gradient_checkpointing: bool = False
    lora: Annotated[Count, Field(le=1024)] | None = None
    frozen_bf16: Literal["auto"] | bool = "auto"

    @property
    def adapter_rank(self) -> int | None:
        return self.lora if self.uses_encoder and "lora" in self.declared_keys else None

    def unread(self) -> dict[str, str]:
        return needing("model.lora", "frozen_bf16", not self.lora) | super().unread()

    @property
    def uses_encoder(self) -> bool:
        """A model that reads both `encoder` and `embedding` takes an encoder if one is named."""
        if "encoder" not in self.declared_keys:
            return False
        return self.encoder is not None or "embedding" not in self.declared_keys

    @model_validator(mode="after")
    def _has_encoder(self) -> Self:
        if self.uses_encoder and not self.encoder:
            raise ValueError(f"type {self.type} needs model.encoder, a hub name or a folder")
        return self

    def source(self) -> str:
        """The hub name, or the folder with the weights: ours may be named by their experiment."""
        from mrc_dist.store import storage
        from mrc_dist.store.folders import model_folders

        assert self.encoder
        if not _is_folder(self.encoder):
            return self.encoder
        url = storage.resolve(self.encoder)
        return url if storage.exists(f"{url}/config.json") else model_folders(url)[0]

    def on_hub(self) -> dict[str, str]:
        is_named = self.uses_encoder and self.encoder and not _is_folder(self.encoder)
        return {"encoder": str(self.encoder)} if is_named else {}

    def files(self) -> dict[str, list[str]]:
        if not (self.uses_encoder and self.encoder and _is_folder(self.encoder)):
            return super().files()
        try:
            return super().files() | {"encoder": [f"{self.source()}/*"]}
        except UserError:  # reported with the other missing files
            return {"encoder": [f"{self.encoder}/config.json"]}


class QuotingModel(EncoderModel):
    """Those of a task that has `generative` among its models."""

    prompt: str | None = None
    beams: Annotated[Count, Field(le=64)] = 4

    @field_validator("prompt")
    @classmethod
    def _has_fields(cls, prompt: str | None) -> str | None:
        if prompt is not None:
            if prompt.count("{question}") != 1 or prompt.count("{passage}") != 1:
                raise ValueError("should hold {question} and {passage}, once each")
            if prompt.count("{answer}") > 1:
                raise ValueError("should hold {answer} at most once")
        return prompt


class WordModel(EncoderModel):
    """The `model` keys of a task whose models may read words instead."""

    weight_shape_keys: ClassVar[tuple[str, ...]] = ("embedding",)

    embedding: Width = 300
    freeze_embedding: bool = False

    def unread(self) -> dict[str, str]:
        """A model that takes both kinds of input reads the keys of only one."""
        unread, declared = super().unread(), self.declared_keys
        if "encoder" not in declared:
            return {"encoder": "a built-in model.type"} | unread
        if self.uses_encoder:
            return dict.fromkeys(("embedding", "freeze_embedding"), "model.encoder=null") | unread
        return (
            needing(
                "a model.encoder", "encoder_layers lora gradient_checkpointing", not self.custom
            )
            | unread
        )


class ReaderModel(WordModel):
    """Those of a task that has QANet among its models."""

    hidden: Width
    blocks: Depth = 7
    heads: Count = 8

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        if "heads" in self.declared_keys and self.hidden % self.heads:
            raise ValueError(f"{self.type} needs hidden to be a multiple of heads ({self.heads})")
        return self
