"""The user's own webdataset shards, in which each sample's `.json` is a record.

webdataset only groups the files into samples: it opens no URL and decodes nothing.
"""

import bz2
import gzip
import lzma
import re
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, cast

from mrc_dist import libraries
from mrc_dist.errors import BadRecord, UserError
from mrc_dist.formats.json_text import LONGEST_VALUE
from mrc_dist.formats.records import Record, codec_for, opened, wrong_encoding

# By content, since `ShardWriter(compress=True)` keeps whatever name it is given.
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
_DAMAGE = (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError)
# webdataset's own files, and hidden ones, such as the `._NAME` of macOS.
_NO_FIELD = re.compile(r"^__[^/]*__(?:$|/)|(?:^|/)\.[^/]*$")
_FURTHER_JSON = "ignored: a sample's further .json fields, which a dot in a key may cause"
_PREPARED_FIELDS = {"id", "question_text", "length"}  # every example has them


def records(url: str, encoding: str) -> Iterator[Record]:
    """A damaged shard is refused as a whole, since nothing tells how many samples it lacks."""
    with libraries.explained():  # not at the top, since it imports torch
        from webdataset.tariterators import group_by_keys

    key = None
    with opened(url) as file:
        try:
            for sample in group_by_keys(_fields(url, _unpacked(url, file))):
                record = _record(url, sample, encoding)
                if key is None and _is_prepared(sample["__key__"], record):
                    raise UserError(
                        f"{url} is a shard that mrc-dist prepared, and holds no records. "
                        "Name the files that it was prepared from."
                    )
                key = sample["__key__"]
                yield record
        except _DAMAGE:
            cause = "is no tar file, or is" if key is None else f"is, after sample {key},"
            raise UserError(f"{url} {cause} cut off or damaged.") from None
        except ValueError as error:
            if not (name := re.match("(.*): duplicate file name", str(error.args[0]))):
                raise
            raise UserError(f"{url} holds {name[1]} twice. Give each sample its own key.") from None
    if key is None:
        raise UserError(f"{url}: the shard has no samples.")


def _unpacked(url: str, file: IO[bytes]) -> IO[bytes]:
    if not (head := file.read(8)):
        raise UserError(f"{url}: the file is empty.")
    file.seek(0)
    return next((way(file) for mark, way in _UNPACKERS.items() if head.startswith(mark)), file)


def _record(url: str, sample: dict[str, Any], encoding: str) -> Record:
    place = f"sample {sample['__key__']}"
    fields = [f".{name}" for name in sample if not name.startswith("__")]
    has_further = any(name.endswith(".json") for name in fields if name != ".json")
    if "json" not in sample:
        hint = "; a key ends at its first dot" if has_further else ""
        cause = f"the sample has no .json field (only {', '.join(fields[:3])}{hint})"
        return Record(url, place, BadRecord(cause))
    try:
        text = sample["json"].decode(codec_for(encoding))
    except UnicodeError:
        raise wrong_encoding(f"{url}, {place}", encoding) from None
    return Record(url, place, text, parsed=False, note=_FURTHER_JSON if has_further else "")


def _is_prepared(key: str, record: Record) -> bool:
    with suppress(BadRecord):
        if re.fullmatch(r"\d{9}", key) and isinstance(value := record.value(), dict):
            return value.keys() >= _PREPARED_FIELDS
    return False


class _Blocks:
    """Hands tarfile one block at a time, and so knows at which one it stopped.

    tarfile takes a missing or damaged header for the end of the archive, without an error.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.last = file, b""

    def read(self, size: int) -> bytes:
        self.last = self._file.read(tarfile.BLOCKSIZE)
        return self.last


def _fields(url: str, file: IO[bytes]) -> Iterator[dict[str, Any]]:
    """Every field of every sample. All but `.json` come empty, as they may be large."""
    blocks = _Blocks(file)
    tar: Any = tarfile.open(fileobj=cast(IO[bytes], blocks), mode="r|")  # noqa: SIM115
    while member := tar.next():
        tar.members.clear()  # or it would keep them all
        if not member.isreg() or _NO_FIELD.search(member.name):
            continue
        is_json = member.name.lower().endswith(".json")
        if is_json and member.size > LONGEST_VALUE:
            raise UserError(
                f"{url}: {member.name} has over {LONGEST_VALUE:,} bytes, too many for a record."
            )
        content = tar.extractfile(member).read() if is_json else b""
        yield {"fname": member.name, "data": content, "__url__": url}
    if blocks.last != bytes(tarfile.BLOCKSIZE):
        raise EOFError
    while rest := file.read(1 << 20):  # this also verifies a compressed file's checksum
        if rest.strip(b"\0"):
            raise UserError(f"{url} goes on after its end: it is damaged, or two tars.")
