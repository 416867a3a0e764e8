from mrc_dist import storage
from mrc_dist.errors import UserError
from mrc_dist.layout import ENSEMBLE, model_folders


def export(model: str, folder: str) -> int:
    """Copy the models, and nothing else of their runs. Returns how many there are."""
    sources, folder = model_folders(storage.resolve(model)), storage.resolve(folder)
    if storage.names(folder):
        raise UserError(f"{folder} is not empty. Name a new folder.")
    members = [f"member-{number}" for number in range(1, len(sources) + 1)]
    for source, member in zip(sources, members, strict=True):
        with storage.local_copy(source) as local:
            storage.upload(local, f"{folder}/{member}")
    storage.write_document(f"{folder}/{ENSEMBLE}", {"members": members})
    return len(members)
