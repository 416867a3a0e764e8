"""The `model` keys of the tasks whose models can stand on a pretrained encoder."""

import os
from typing import Self

from pydantic import model_validator

from mrc_dist.settings import Location, ModelSettings


def is_folder(encoder: str) -> bool:
    """As opposed to a name on the hub."""
    marked = "://" in encoder or encoder.startswith(("/", ".", "~")) or encoder.count("/") > 1
    return marked or os.path.isdir(encoder)


class EncoderSettings(ModelSettings):
    encoder: Location | None = None

    @property
    def pretrained(self) -> bool:
        """Whether the model reads the pieces of `encoder`, rather than words."""
        return self.encoder is not None

    @model_validator(mode="after")
    def _has_encoder(self) -> Self:
        if self.pretrained and not self.encoder:
            raise ValueError(f"type {self.type} needs model.encoder, a hub name or a folder")
        return self

    def files(self) -> dict[str, list[str]]:
        if self.pretrained and self.encoder and is_folder(self.encoder):
            return {"encoder": [f"{self.encoder}/*"]}
        return {}
