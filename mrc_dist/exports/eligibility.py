"""Which models the formats that hold an encoder can take."""

from mrc_dist.errors import UserError
from mrc_dist.saved_models.folder import verified_copy
from mrc_dist.saved_models.origins import Name, Origin, origins_of


def encoder_origins(name: Name, holder: str, takes_custom: bool = True) -> list[Origin]:
    """The members, once it is known that each has an encoder, and its weights for torch."""
    origins = origins_of(name)
    for origin in origins:
        if origin.is_onnx:
            raise UserError(
                f"{name} is an ONNX export, which cannot be converted again. Export the model "
                "that it was made from."
            )
        if not origin.is_pretrained:
            with verified_copy(origin.folder) as (config, _):
                settings = config.model
            if not settings.uses_encoder or (settings.custom and not takes_custom):
                cause = "is not built in" if settings.uses_encoder else "has no pretrained encoder"
                raise UserError(
                    f"{holder} cannot hold {name}: its model.type={settings.type} {cause}. Distil "
                    "it into a built-in model with a model.encoder: train that with "
                    f"train.teacher={name} (docs/distilling.md)."
                )
    return origins
