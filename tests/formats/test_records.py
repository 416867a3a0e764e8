import gzip
import json
import tracemalloc
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mrc_dist.errors import BadRecord, UserError
from mrc_dist.formats import json_text
from mrc_dist.formats.records import json_records
from mrc_dist.formats.rows import read_rows

VALUES = [{"text": "一\u2028二"}, {"text": "三"}]
LINES = "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in VALUES)


def read(path, encoding="utf-8"):
    return [record.value() for record in json_records(str(path), encoding)]


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        LINES.rstrip(),
        "\ufeff" + LINES.replace("\n", "\r\n"),
        "\n" + LINES.replace("\n", "\n \n"),
        json.dumps(VALUES),
        json.dumps(VALUES, indent=2),
        "\n".join(json.dumps(value, indent=2) for value in VALUES),
    ],
)
def test_ways_of_saving_give_the_same_records(tmp_path, text):
    (tmp_path / "a.json").write_bytes(text.encode())
    assert read(tmp_path / "a.json") == VALUES


def test_gzip_is_read_and_a_cut_one_refused(tmp_path):
    path = tmp_path / "a.json.gz"
    path.write_bytes(gzip.compress(LINES.encode()))
    assert read(path) == VALUES
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(UserError, match="cut off or damaged"):
        read(path)


def test_another_encoding_names_the_line_and_the_key(tmp_path):
    path = tmp_path / "a.json"
    path.write_bytes(("{}\n" + LINES).encode("gb18030"))
    with pytest.raises(UserError, match=r"line 2: this is not utf-8 text.*data\.encoding"):
        read(path)
    assert read(path, "gb18030") == [{}, *VALUES]


def outcomes(path, encoding="utf-8"):
    """Each record's value, or why it can be skipped."""
    found = []
    for record in json_records(str(path), encoding):
        try:
            found.append(record.value())
        except BadRecord as error:
            found.append(str(error))
    return found


WHOLE = {"id": -1.5, "text": '雨 "{a}"\\é😀', "more": [{"ok": True}, None]}


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
@pytest.mark.parametrize("ascii_only", [False, True])
@pytest.mark.parametrize(("before", "after"), [(0, 1), (0, 3), (1, 1), (2, 0)])
def test_a_line_cut_at_any_byte_is_one_bad_record(tmp_path, encoding, ascii_only, before, after):
    line = json.dumps(WHOLE, ensure_ascii=ascii_only).encode(encoding)
    for size in range(1, len(line)):
        lines = [line] * before + [line[:size]] + [line] * after
        (tmp_path / "a.jsonl").write_bytes(b"\n".join(lines))
        found = outcomes(tmp_path / "a.jsonl", encoding)
        assert "cut off" in found.pop(before), line[:size]
        assert found == [WHOLE] * (before + after)


def test_other_cuts_leave_the_whole_lines(tmp_path):
    whole = LINES.encode()
    half = '{"text": "四'.encode()[:-1]
    for content, encoding, bad in [
        (whole + half + whole, "utf-8", 2),  # a writer died, and another appended
        ('四"}\n'.encode()[1:] + whole, "utf-8", 0),
        (whole + b"\0" * 9, "utf-8", 2),
        ((LINES + '{"text').encode("utf-16")[:-1], "utf-16", 2),
    ]:
        (tmp_path / "a.jsonl").write_bytes(content)
        found = outcomes(tmp_path / "a.jsonl", encoding)
        assert isinstance(found.pop(bad), str)
        assert found[:2] == VALUES


def test_a_cut_gzip_gives_its_whole_lines(tmp_path):
    values = [{"n": n**5} for n in range(3000)]
    packed = gzip.compress("\n".join(map(json.dumps, values)).encode())
    (tmp_path / "a.jsonl.gz").write_bytes(packed[: len(packed) // 2])
    *whole, cut = outcomes(tmp_path / "a.jsonl.gz")
    assert len(whole) > 1000 and whole == values[: len(whole)]
    assert "cut off" in cut


@pytest.mark.parametrize("saved_as", ["gb18030", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("indent", [None, 1])
def test_a_wrong_encoding_is_never_skipped_as_a_cut(tmp_path, saved_as, indent):
    text = json.dumps({"text": "café"}, ensure_ascii=False, indent=indent)
    (tmp_path / "a.json").write_bytes(f"{text}\n{text}".encode(saved_as))
    with pytest.raises(UserError, match="this is not utf-8 text"):
        outcomes(tmp_path / "a.json")


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1\n, "b": [{"c": 2}]}',
        '{"a": 1, "b": [\n{"c": 2}\n]}',
        '{"a": 1, "b": [\n{"c": 2}]}',
        '{\n"a":\n1,\n"b": [{"c": 2}]}',
        '[\n{"a": 1, "b": [{"c": 2}]}\n]',
    ],
)
def test_a_document_may_break_its_lines_anywhere(tmp_path, text):
    (tmp_path / "a.jsonl").write_text(text)
    assert read(tmp_path / "a.jsonl") == [{"a": 1, "b": [{"c": 2}]}]


@pytest.mark.parametrize("block", [4, 1000])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'[\n{"a": 1},\n\n {"a" 2}, {}, {}, {}]', r"line 4: this is not JSON .*column 7\)"),
        (b'[\n{"a": 1}\n{"a": 2}]', r"line 3: this is not JSON .*column 1\)"),
        (b'[\n{"a": 1},\n{"a": tr', "line 3: the JSON is cut off"),
        (b'[\n{"a": 1}\n', "the JSON is cut off"),
        (b'[{"a": 1},]', "line 1: this is not JSON"),
        (b'{\n "a": 1,\n "b": "\xe9\x9b', "line 3: .*inside a character"),
        (b"\n[ ]", "line 2: the list is empty"),
        (b"[" * 100_000, "line 1: the JSON is nested too deeply"),
    ],
    ids=range(8),
)
def test_a_documents_fault_is_placed(tmp_path, monkeypatch, block, content, message):
    monkeypatch.setattr("mrc_dist.formats.records._BLOCK", block)
    (tmp_path / "a.json").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read(tmp_path / "a.json")


texts = st.text('a雨😀 ,:[]{}"\\\r\n\0\x85\u2028', max_size=6)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_subnormal=False, allow_nan=False)
    | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=60)
@given(
    rows=st.lists(st.dictionaries(texts, values, min_size=1, max_size=3), min_size=1, max_size=4),
    as_array=st.booleans(),
    indent=st.sampled_from([None, 0, 2, "\t"]),
    ascii_only=st.booleans(),
    line_end=st.sampled_from(["\n", "\r\n"]),
    block=st.integers(1, 40),
)
def test_what_json_writes_reads_back(
    tmp_path_factory, rows, as_array, indent, ascii_only, line_end, block
):
    parts = [rows] if as_array else rows
    text = "\n".join(json.dumps(part, indent=indent, ensure_ascii=ascii_only) for part in parts)
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_text(text, "utf-8", newline=line_end)
    with mock.patch("mrc_dist.formats.records._BLOCK", block):
        assert read(path) == rows


def test_a_large_array_is_not_held(tmp_path):
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(b"[" + b"{}," * 5_000_000 + b"{}]", 1))
    tracemalloc.start()
    first = next(json_records(str(tmp_path / "a.json.gz"), "utf-8"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (first.place, first.value()) == ("line 1, item 1", {})
    assert peak < 12_000_000


@pytest.fixture
def low_limits(monkeypatch):
    monkeypatch.setattr(json_text, "MOST_MARKS", 100)
    monkeypatch.setattr(json_text, "LONGEST_VALUE", 1000)
    monkeypatch.setattr("mrc_dist.formats.records._BLOCK", 10)
    monkeypatch.setattr("mrc_dist.formats.records.MOST_EMPTY_LINES", 100)


@pytest.mark.parametrize("indent", [None, 1])
def test_a_squad_file_past_the_limit_is_read_by_article(tmp_path, low_limits, indent):
    articles = [{"title": str(n), "paragraphs": []} for n in range(100)]
    whole = {"version": "v2, or so", "data": articles, "terms": ["free"]}
    (tmp_path / "a.json").write_text(json.dumps(whole, indent=indent))
    assert read(tmp_path / "a.json") == [{"data": [article]} for article in articles]
    places = [row.place for row in read_rows(str(tmp_path / "a.json"), "utf-8", {})]
    assert places == [f"line 1, data[{n}]" for n in range(100)]


@pytest.mark.parametrize(
    "value",
    [
        {"question": [0] * 200},
        {"question": "a" * 2000},
        {str(n): n for n in range(200)},
        {"data": [[[]] * 200]},
    ],
    ids=range(4),
)
@pytest.mark.parametrize("form", ["{}", "[{}]", "{{}}\n{}\n"])
def test_a_value_past_the_limits_is_refused(tmp_path, low_limits, value, form):
    (tmp_path / "a.json").write_text(form.format(json.dumps(value)))
    with pytest.raises(UserError, match="the record has more than"):
        read(tmp_path / "a.json")


def test_endless_empty_lines_are_refused(tmp_path, low_limits):
    (tmp_path / "a.json").write_text("{}" + "\n" * 200)
    with pytest.raises(UserError, match="line 2: over 100 empty lines"):
        read(tmp_path / "a.json")
