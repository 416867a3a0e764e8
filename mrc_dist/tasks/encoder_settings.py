"""The `model` keys of the tasks whose models can stand on a pretrained encoder."""

import os
from typing import Self

from pydantic import model_validator

from mrc_dist.errors import UserError
from mrc_dist.settings import Location, ModelSettings


def is_folder(encoder: str) -> bool:
    """As opposed to a name on the hub."""
    marked = "://" in encoder or encoder.startswith(("/", ".", "~")) or encoder.count("/") > 1
    return marked or os.path.isdir(encoder)


class EncoderSettings(ModelSettings):
    encoder: Location | None = None
    gradient_checkpointing: bool = False

    @property
    def uses_encoder(self) -> bool:
        return self.encoder is not None

    @model_validator(mode="after")
    def _has_encoder(self) -> Self:
        if self.uses_encoder and not self.encoder:
            raise ValueError(f"type {self.type} needs model.encoder, a hub name or a folder")
        return self

    def source(self) -> str:
        """The hub name, or the folder with the weights: ours may be named by their experiment."""
        from mrc_dist import storage
        from mrc_dist.layout import model_folders

        assert self.encoder
        if not is_folder(self.encoder):
            return self.encoder
        url = storage.resolve(self.encoder)
        return url if storage.exists(f"{url}/config.json") else model_folders(url)[0]

    def files(self) -> dict[str, list[str]]:
        if not (self.uses_encoder and self.encoder and is_folder(self.encoder)):
            return super().files()
        try:
            return super().files() | {"encoder": [f"{self.source()}/*"]}
        except UserError:  # reported with the other missing files
            return {"encoder": [f"{self.encoder}/config.json"]}
