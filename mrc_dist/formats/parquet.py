"""A Parquet file's rows as JSON records, a few at a time."""

import json
from collections.abc import Iterator
from typing import IO, Any

import pyarrow
import pyarrow.parquet

from mrc_dist.errors import UserError
from mrc_dist.formats.json_text import LONGEST_VALUE, MOST_MARKS
from mrc_dist.formats.records import Record, opened

_MOST_ITEMS = 20_000_000  # in the lists of a row group, since one row may hold them all
_BATCH_ROWS = 256
_DAMAGE = (pyarrow.ArrowException, OSError, ValueError, TypeError, KeyError, OverflowError)


def records(url: str) -> Iterator[Record]:
    number = 0
    with opened(url) as file:
        try:
            for batch in _batches(url, file):
                if batch.nbytes > LONGEST_VALUE or sum(map(_items, batch.columns)) > MOST_MARKS:
                    raise UserError(
                        f"{url}, row {number + 1}: over {LONGEST_VALUE:,} bytes, "
                        f"or {MOST_MARKS:,} values."
                    )
                for row in batch.to_pylist(maps_as_pydicts="strict"):
                    number += 1
                    text = json.dumps(row, ensure_ascii=False, default=_text)
                    yield Record(url, f"row {number}", text, parsed=False)
        except UserError:
            raise
        except _DAMAGE as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise UserError(f"{url} is no Parquet file, or is damaged ({cause}).") from None
    if not number:
        raise UserError(f"{url}: the file has no rows.")


def _batches(url: str, file: IO[bytes]) -> Iterator[Any]:
    table = pyarrow.parquet.ParquetFile(
        file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
    )
    groups = [table.metadata.row_group(index) for index in range(table.num_row_groups)]
    for index, group in enumerate(groups):
        if group.total_byte_size > LONGEST_VALUE * max(group.num_rows, 1):
            raise UserError(f"{url}, row group {index + 1}: over {LONGEST_VALUE:,} bytes a row.")
    # This raises an error for a damaged footer, on which `group.column` would abort the process.
    if table.scan_contents() != sum(group.num_rows for group in groups):
        raise ValueError("its footer miscounts its rows")
    for index, group in enumerate(groups):
        size = max(group.total_byte_size, 0)
        items = sum(group.column(n).num_values - group.num_rows for n in range(group.num_columns))
        if items > _MOST_ITEMS:
            raise UserError(
                f"{url}, row group {index + 1}: over {_MOST_ITEMS:,} items of lists. "
                "Write smaller row groups."
            )
        # A text that rows share is stored once, so each row may be as large as its whole group.
        rows = min(_BATCH_ROWS, LONGEST_VALUE // (2 * size + 1), MOST_MARKS // (4 * items + 1))
        yield from table.iter_batches(max(rows, 1), row_groups=[index], use_threads=False)


def _items(array: Any) -> int:
    if pyarrow.types.is_struct(array.type):
        return sum(map(_items, array.flatten()))
    return _items(array.values) if hasattr(array, "values") else len(array)


def _text(value: object) -> str | None:
    """What JSON has no form for: dates, decimals, and bytes, in which older writers keep text."""
    try:
        return value.decode() if isinstance(value, bytes) else str(value)
    except UnicodeDecodeError:  # such as an image
        return None
