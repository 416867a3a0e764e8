"""JSON files that carry the number of their format, and a checksum."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from mrc_dist.errors import RUN_AGAIN, Damaged, UserError
from mrc_dist.store import storage, upgrades
from mrc_dist.store.schemas import FORMAT

T = TypeVar("T", bound=Mapping[str, object])

_SEAL = "sha256:"  # begins a `checksum`


@dataclass(frozen=True)
class JsonFile(Generic[T]):
    url: str
    schema: type[T]

    def write(self, content: T, *, exclusive: bool = False) -> str:
        """Returns the checksum."""
        values = _without_checksum({"format": FORMAT, **content})
        checksum = _checksum(values)
        text = storage.to_json({**values, "checksum": checksum}, indent=1)
        storage.write(self.url, text, exclusive=exclusive)
        return checksum

    def read(self, remedy: str = RUN_AGAIN) -> T | None:
        """In the present format, or None if there is no such file. `remedy` is for damage."""
        try:
            content = json.loads(storage.read(self.url))
            self._verify(content)
            content = upgrades.json_file(self.url, content)
            if missing := getattr(self.schema, "__required_keys__", set()) - content.keys():
                raise KeyError(missing)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except UserError:
            raise
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            message = f"{self.url} is damaged, or was not written by mrc-dist. {remedy}"
            raise Damaged(message, self.url) from error
        return content

    def read_if_intact(self) -> T | None:
        """For a file that is simply made again when it is missing or damaged."""
        try:
            return self.read()
        except Damaged:
            return None

    def exists(self) -> bool:
        return storage.exists(self.url)

    def remove(self) -> None:
        storage.remove(self.url)

    def _verify(self, content: dict[str, Any]) -> None:
        """A user who edits a file deletes its checksum."""
        is_newer = content["format"] > FORMAT
        # The checksum is known by its name or by its value, since either may be what is damaged.
        texts = (value for value in content.values() if isinstance(value, str))
        sealed = "checksum" in content or any(text.startswith(_SEAL) for text in texts)
        intact = not sealed or content.get("checksum") == _checksum(_without_checksum(content))
        if is_newer:
            hint = "" if intact else f' If no later release wrote it, set "format" to {FORMAT}.'
            raise UserError(
                f"{self.url} has format {content['format']}. Upgrade mrc-dist to open it.{hint}"
            )
        if not intact:
            raise ValueError("wrong checksum")


def _without_checksum(content: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in content.items() if key != "checksum"}


def _checksum(values: Mapping[str, object]) -> str:
    """Of the values, so that indentation and line ends do not matter. All formats keep this."""
    return _SEAL + storage.fingerprint(json.loads(storage.to_json(values)))
