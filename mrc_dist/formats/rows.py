"""A file's rows as records, in the format that its name gives."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain

from mrc_dist import libraries
from mrc_dist.errors import BadRecord
from mrc_dist.formats import delimited, tables
from mrc_dist.formats.feedback import latest
from mrc_dist.formats.fields import plain_keys
from mrc_dist.formats.records import Fields, Record, Shards, field_name, is_shard, json_records
from mrc_dist.formats.tables import QUESTION_FIELDS
from mrc_dist.store import storage


def _suffix(url: str) -> str:
    return storage.name(url).lower().removesuffix(".gz").rpartition(".")[2]


def may_be_tabbed(url: str) -> bool:
    return _suffix(url) not in ("csv", "xlsx", "xls", "parquet") and not is_shard(url)


def read_rows(url: str, encoding: str, columns: Mapping[str, str]) -> Iterator[Record]:
    """The file's own records, or those in a list under `data`.

    Only the first is looked at here, so that JSON lines are left for the workers to parse.
    """
    rest = _records(url, encoding, columns)
    first = next(rest)
    if _wrapped(first) is None:
        yield from chain([first], rest)
        return
    for record in chain([first], rest):
        if (rows := _wrapped(record)) is None:
            yield record
        is_numbered = record.place.endswith("]")  # a large file comes item by item
        for number, row in enumerate(rows or []):
            place = record.place if is_numbered else f"{record.place}, data[{number}]"
            yield record._replace(place=place, body=row, parsed=True)


def _wrapped(record: Record) -> list[object] | None:
    fields = peek(record)
    is_wrapper = isinstance(fields.get("data"), list) and not fields.keys() & QUESTION_FIELDS
    return fields["data"] if is_wrapper else None


def peek(record: Record) -> Fields:
    """Its fields, or no fields if it is bad: that is reported, or skipped, when it is converted."""
    with suppress(BadRecord):
        if isinstance(value := record.value(), dict):
            return plain_keys(value)
    return {}


def _records(url: str, encoding: str, columns: Mapping[str, str]) -> Iterator[Record]:
    """A table or shards by name, or else JSON. `columns` gives the user's name for our fields."""
    renames = {field_name(theirs): field_name(ours) for ours, theirs in columns.items()}
    if _suffix(url) in ("xlsx", "xls"):
        from mrc_dist.formats import workbooks

        return latest(tables.records(url, workbooks.sheets(url), renames))
    if _suffix(url) in ("csv", "tsv"):
        rows = delimited.rows(url, encoding, lambda row: bool(tables.header_names(row, renames)))
        return latest(tables.records(url, [rows], renames))
    if _suffix(url) == "parquet":
        with libraries.explained():
            from mrc_dist.formats import parquet

        found = parquet.records(url)
    elif is_shard(url):
        from mrc_dist.formats import tars

        shards = url.urls if isinstance(url, Shards) else [url]
        found = (record for shard in shards for record in tars.records(shard, encoding))
    else:
        found = json_records(url, encoding)
    return (record._replace(renames=renames) for record in found)
