import datetime
import decimal
import json
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mrc_dist.errors import UserError
from mrc_dist.formats import parquet
from mrc_dist.formats.rows import read_rows
from mrc_dist.tasks import TASKS, task_named
from tests.support import SAMPLES, config_of


def read(path, **columns):
    return [record.value() for record in read_rows(str(path), "utf-8", columns)]


texts = st.none() | st.text('a雨😀 ["\r\n\0', max_size=5)
answers = st.fixed_dictionaries(
    {"text": st.lists(texts, max_size=2), "answer_start": st.lists(st.integers(-1, 9), max_size=2)}
)


@settings(max_examples=40)
@given(
    rows=st.lists(
        st.fixed_dictionaries({"question": texts, "answers": st.none() | answers}),
        min_size=1,
        max_size=5,
    ),
    group=st.integers(1, 5),
    compression=st.sampled_from(["none", "snappy", "zstd", "gzip"]),
)
def test_what_pyarrow_writes_reads_back(tmp_path_factory, rows, group, compression):
    path = tmp_path_factory.getbasetemp() / "any.parquet"
    pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=group, compression=compression)
    assert read(path) == rows


def test_other_types_become_json_and_columns_are_renamed(tmp_path):
    columns = {
        "问题": [b"[0, 1]"],
        "day": [datetime.date(2023, 5, 7)],
        "price": [decimal.Decimal("1.50")],
        "image": [b"\x89PNG"],
        "kind": pa.array(["a"]).dictionary_encode(),
        "meta": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    (row,) = read(tmp_path / "a.parquet", question="问题")
    assert list(row.values()) == ["[0, 1]", "2023-05-07", "1.50", None, "a", {"a": 1}, "[0, 1]"]
    assert type(row["question"]) is str


@pytest.mark.parametrize("task", TASKS)
def test_every_task_reads_it(tmp_path, small, task):
    data, files = config_of(*small(task)).data, task_named(task).files
    sample = SAMPLES / f"{task}.train.jsonl"
    row = json.loads(sample.read_text("utf-8").partition("\n")[0])
    (tmp_path / "a.jsonl").write_text(json.dumps(row))
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "a.parquet")
    from_json, from_parquet = (
        [record.value() for record in files.records(str(tmp_path / name), data)]
        for name in ("a.jsonl", "a.parquet")
    )
    assert from_parquet == from_json


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[:-20], lambda b: b"", lambda b: b.replace(b"first", b"frost", 1)],
    ids=["cut", "empty", "changed"],
)
def test_damage_is_named(tmp_path, damage):
    path = tmp_path / "a.parquet"
    table = pa.table({"question": ["first"]})
    pq.write_table(table, path, compression="none", write_page_checksum=True)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=r"a\.parquet is no Parquet file, or is damaged"):
        read(path)


def test_no_flipped_bit_in_the_footer_crashes(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"question": [["a"]]}), path, store_schema=False)
    whole = path.read_bytes()
    for at in range(len(whole) - 8 - int.from_bytes(whole[-8:-4], "little"), len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :])
        with suppress(UserError):
            read(path)


@pytest.mark.parametrize(
    ("questions", "message"),
    [
        ([], "has no rows"),
        ([[], [{"a": 0}] * 200], "row 2: over"),
        ([[0] * 2000], "row group 1: over"),
    ],
    ids=range(3),
)
def test_limits(tmp_path, monkeypatch, questions, message):
    monkeypatch.setattr(parquet, "MOST_MARKS", 100)
    monkeypatch.setattr(parquet, "_MOST_ITEMS", 1000)
    pq.write_table(pa.table({"question": questions}), tmp_path / "a.parquet")
    with pytest.raises(UserError, match=message):
        read(tmp_path / "a.parquet")
