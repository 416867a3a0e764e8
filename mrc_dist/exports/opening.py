"""A model that is about to be exported, with its torch modules at hand."""

from collections.abc import Iterator
from contextlib import contextmanager

from mrc_dist.errors import UserError
from mrc_dist.inference.member import stored_folder
from mrc_dist.saved_models.origins import Name, Origin, origins_of
from mrc_dist.saved_models.pretrained import Opened, converted, role_of
from mrc_dist.saved_models.weights import load_model


def encoder_sources(name: Name, holder: str, takes_custom: bool = True) -> list[Origin]:
    """The members, once it is known that each has an encoder, and its weights for torch."""
    sources = origins_of(name)
    for source in sources:
        if source.is_onnx:
            raise UserError(
                f"{name} is an ONNX export, which cannot be converted again. Export the model "
                "that it was made from."
            )
        if not source.is_pretrained:
            with stored_folder(source.location, trust_code=True) as (config, _):  # none is run
                settings = config.model
            if not settings.uses_encoder or (settings.custom and not takes_custom):
                cause = "is not built in" if settings.uses_encoder else "has no pretrained encoder"
                raise UserError(
                    f"{holder} cannot hold {name}: its model.type={settings.type} {cause}. Distil "
                    "it into a built-in model with a model.encoder: train that with "
                    f"train.teacher={name} (docs/distilling.md)."
                )
    return sources


@contextmanager
def opened(source: Origin, trust_code: bool) -> Iterator[Opened]:
    if source.is_pretrained:
        with converted(source.location, role_of(source.location)) as checkpoint:
            checkpoint.model.eval()
            yield checkpoint
    else:
        with stored_folder(source.location, trust_code) as (config, folder):
            yield Opened(config, folder, load_model(folder, config))
