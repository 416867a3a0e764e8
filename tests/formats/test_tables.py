import csv
import datetime
import io

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mrc_dist.errors import BadRecord, UserError
from mrc_dist.formats.fields import cell_list
from mrc_dist.formats.records import CellText
from mrc_dist.formats.rows import read_rows
from mrc_dist.prepare.conversion import Conversion
from mrc_dist.tasks import TASKS, task_named
from tests.support import arguments, config_of, write_lines

CLEAN = 'question,context,answer\n多少,"共42个, ""约""",42\n谁,他;她,他\n'
ROWS = [
    {"question": "多少", "context": '共42个, "约"', "answer": "42"},
    {"question": "谁", "context": "他;她", "answer": "他"},
]


def read(path, encoding="utf-8", **columns):
    return [record.value() for record in read_rows(str(path), encoding, columns)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", CLEAN),
        ("a.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("a.csv", CLEAN.replace("question,context,answer", " Question , CONTEXT,Answer,,")),
        ("a.csv", "Questions of May,,\n\n" + CLEAN.replace("\n", "\n,,\n\n")),
        ("a.csv", CLEAN + "question,context,answer\n"),
        ("a.csv", 'sep=;\nquestion;context;answer\n多少;"共42个, ""约""";42\n谁;"他;她";他'),
        ("a.tsv", 'question\tcontext\tanswer\n多少\t共42个, "约"\t42\n谁\t他;她\t他\n'),
    ],
)
def test_ways_of_saving_give_the_clean_files_rows(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read(tmp_path / name) == ROWS


def test_a_workbook_with_a_title_numbers_and_other_names(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["notes, with no header"])
    sheet = book.create_sheet()
    for row in (
        ["五月"],
        [],
        ["问题", "Context", "答案"],
        ["多少", '共42个, "约"', 42.0],
        ["几成", "a", 0.15],
    ):
        sheet.append(row)
    sheet["C5"].number_format = "0%"
    book.save(tmp_path / "a.xlsx")
    rows = read(tmp_path / "a.xlsx", question="问题", answer="答案")
    assert rows == [ROWS[0], {"question": "几成", "context": "a", "answer": "15%"}]


@pytest.mark.parametrize(
    ("value", "form", "shown"),
    [
        (3.5, "0.00", "3.50"),
        (10, "000", "010"),
        (1 / 3, "0.0%", "33.3%"),
        (1200, "#,##0", "1,200"),
        (datetime.time(8, 30), "h:mm", "8:30"),
        (datetime.datetime(2024, 5, 1), 'm"月"d"日"', "5月1日"),
        (45413, 31, "2024年5月1日"),
    ],
)
def test_cells_read_as_shown_and_merged_ones_serve_each_row(tmp_path, value, form, shown):
    book = openpyxl.Workbook()
    for row in (["question", "context", "answer"], ["a", "both", "x"], ["b", None, value]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.active["C3"].number_format = str(form)
    if isinstance(form, int):
        book.active["C3"]._style.numFmtId = form
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx")[1] == {"question": "b", "context": "both", "answer": shown}


@pytest.mark.parametrize(
    ("cell", "items"),
    [('[ "a", "b" ]', ["a", "b"]), ("['a']", ["a"]), ("[1]", ["[1]"]), ("[注]", ["[注]"])],
)
def test_lists_in_cells(cell, items):
    assert cell_list(CellText(cell)) == items


def test_a_misspelt_column_is_refused(mrc, tmp_path):
    (tmp_path / "a.csv").write_text("question,answer,right\nq,a,0\n")
    given = [f"data.train={tmp_path}/a.csv", "data.columns={label: rihgt}", f"output={tmp_path}"]
    assert "has no column for label" in mrc("prepare", "selection/demo", *given).err


def test_a_renamed_field_may_be_empty_in_the_first_row(mrc, tmp_path, small):
    recipe, settings = small("extractive")
    rows = [{"question": "谁", "context": "甲乙", "answer": "乙", "at": at} for at in (None, 1)]
    settings = settings | {"data.columns": {"answer_start": "at"}, "output": tmp_path / "out"}
    settings["data.train"] = write_lines(tmp_path / "rows.jsonl", rows)
    assert mrc("prepare", recipe, *arguments(settings), "--inline").status == 0


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CLEAN.encode("gb18030"), "line 2: .*not utf-8.*data.encoding"),
        ("a.csv", "问题,答案\na,b".encode(), "data.columns"),
        ("a.csv", b"question,answer\n", "no row under the header"),
        ("a.csv", b'question,answer\n"a,b\nc,d\n', "line 2: a quote is left open"),
        ("a.csv", b"question,answer\na,b,c\n", "more cells than the header"),
        ("a.csv", b"question,answer\na,b\n```\n", "only one cell"),
        ("a.xlsx", b"question,answer", "is no xlsx workbook"),
    ],
)
def test_faults_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        read(tmp_path / name)


cells = st.text("a中,;\"' |\t\r\n=\\", max_size=8)


@settings(max_examples=200)
@given(
    rows=st.lists(st.tuples(cells, cells), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    name=st.sampled_from(["any.csv", "any.tsv"]),
)
def test_any_text_survives_a_table(tmp_path_factory, rows, separator, line_end, quoting, name):
    rows = [
        (f"{context}x{context}", f"x{answer}y".replace("\r", ""), "q") for context, answer in rows
    ]
    written = []
    for row in [("context", "answer", "question"), *rows]:
        text = io.StringIO()  # Python quotes both kinds of line end only if it ends rows with both
        csv.writer(text, delimiter=separator, quoting=quoting).writerow(row)
        written.append(text.getvalue().removesuffix("\r\n") + line_end)
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes("".join(written).encode())
    try:
        found = read(path)
    except UserError as error:  # right only if the bytes are also a whole table without quoting
        assert "may open a cell of several lines" in str(error)
        assert {line.count("\t") for line in "".join(written).splitlines()} == {2}
    else:
        assert [tuple(row.values()) for row in found] == rows
        assert {type(cell) for row in found for cell in row.values()} == {CellText}


@pytest.mark.parametrize("name", ["a.tsv", "a.csv"])
@pytest.mark.parametrize(
    ("text", "answers"),
    [
        ('a\t"Hours:\nMon\t9"\nb\t"the ""Oak"""\n', ["Hours:\nMon\t9", 'the "Oak"']),
        ('a\t"Hours:\nMon\t9"\nb\t"one\ntwo"\n', ["Hours:\nMon\t9", "one\ntwo"]),
        ('a\t"Mon\t9"\nb\t5" disk\n', ["Mon\t9", '5" disk']),
        ('a\t"Yes, sir"\nb\tno\n', ["Yes, sir", "no"]),
        ('a\t"Oak" is a pub\nb\t"Elm"\n', ['"Oak" is a pub', '"Elm"']),
        ('a\t"Oak\nb\tno\n', ['"Oak', "no"]),
        ('a\t"Oak\nb\t5"\nc\tthe "Elm"\n', ['"Oak', '5"', 'the "Elm"']),
        ('a\t"Oak"\nb\tthe "Elm"\n', ['"Oak"', 'the "Elm"']),
        ('"a\t5"\n', ['5"']),
    ],
)
def test_quoting_follows_the_file(tmp_path, name, text, answers):
    (tmp_path / name).write_text("question\tanswer\n" + text)
    assert [row["answer"] for row in read(tmp_path / name)] == answers


def test_a_quote_that_may_be_either_is_named_and_both_remedies_work(tmp_path):
    def answers(text):
        (tmp_path / "a.tsv").write_text(text)
        return [row["answer"] for row in read(tmp_path / "a.tsv")]

    with pytest.raises(UserError, match="line 2, column 2: this quote"):
        answers('question\tanswer\na\t"Oak\nb\t5"\n')
    assert answers('"question"\t"answer"\na\t"Oak\nb\t5"\n') == ["Oak\nb\t5"]
    assert answers('question\tanswer\na\t"""Oak"\nb\t5"\n') == ['"Oak', '5"']


@pytest.mark.parametrize(
    ("text", "context", "answer"),
    [
        ("question,context,answer,answer_start\nq,  an oak , oak,4\n", "  an oak ", " oak"),
        ('question,context,answer\r\nq,"an\r\noak", "an\r\noak"\r\n', "an\r\noak", "an\r\noak"),
        ("question, context, answer\nq, an oak, oak\n", "an oak", "oak"),
        ('question,context,answer\nq, "an oak, too", oak\n', "an oak, too", "oak"),
    ],
)
def test_offsets_count_a_contexts_own_characters(tmp_path, text, context, answer):
    (tmp_path / "a.csv").write_bytes(text.encode())
    (row,) = read(tmp_path / "a.csv")
    assert (row["context"], row["answer"]) == (context, answer)


def test_a_single_column_may_hold_commas(tmp_path):
    (tmp_path / "a.csv").write_text('question\nWell, who?\n"And,\nwhy?"\n')
    assert read(tmp_path / "a.csv") == [{"question": "Well, who?"}, {"question": "And,\nwhy?"}]


@pytest.mark.parametrize("last", ["谁,他,她".encode()[:-1], '谁,"他'.encode()])
def test_a_cut_last_row_can_be_skipped(tmp_path, last):
    (tmp_path / "a.csv").write_bytes(CLEAN.encode() + last)
    *whole, cut = read_rows(str(tmp_path / "a.csv"), "utf-8", {})
    assert [record.value() for record in whole] == ROWS
    assert (cut.place, type(cut.body)) == ("line 4", BadRecord)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("question,a\n" + "," * 30_000, "line 2: a row of over 20,000 cells"),
        ("question,a\n" + f'"{"a" * 4_000_000}\n",' * 3, "line 2: a row of over 10,000,000 char"),
        ("question" + ",documents" * 2000, "more than 2,000 columns"),
        ("question,a\n" + ",\n" * 200, "over 100 empty rows"),
    ],
    ids=["cells", "characters", "names", "rows"],
)
def test_a_tables_limits(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr("mrc_dist.formats.tables.MOST_EMPTY_LINES", 100)
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        read(tmp_path / "a.csv")


FIELDS = "id question context documents passage options answer answers label candidates labels qas"
values = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.sampled_from(["", "the 镇", "Yes", '["a"']),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["text", "paragraphs", "answer_start", "question"]), inner
        )
    ),
    max_leaves=4,
)


@pytest.mark.parametrize("task", TASKS)
@given(
    odd=st.dictionaries(st.sampled_from(FIELDS.split()), values, max_size=3), training=st.booleans()
)
def test_odd_records_give_examples_or_a_message(tmp_path_factory, small, task, odd, training):
    config, declared = config_of(*small(task)), task_named(task)
    conversion = Conversion(declared.preparer(config, None), skip_bad_records=False)
    convert = conversion.train_examples if training else conversion.eval_examples
    record = {"question": "镇", "context": "Yes", "answer": "Yes"} | odd
    path = write_lines(tmp_path_factory.getbasetemp() / "odd.jsonl", [record])
    try:
        examples = list(convert(declared.files.records(str(path), config.data)))
    except UserError as error:
        assert f"{path}, line 1" in str(error)
    else:
        assert all(example["length"] >= 0 and example["id"] != "" for example in examples)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            '{"question": "a", "context": "' + "a" * 5_000_001 + '"}',
            "more than 5,000,000 characters",
        ),
        ('{"question": "a", "documents": [' + '"a",' * 1000 + '"a"]}', "more than 1,000 documents"),
        ('{"question": "a", "x": ' + "[" * 40 + "]" * 40 + "}", "more than 32 deep"),
        ('{"question": "a", "x": ' + "[" * 100_000 + "}", "nested too deeply"),
    ],
    ids=["long", "documents", "deep", "endless"],
)
def test_limits(mrc, tmp_path, line, message):
    (tmp_path / "a.jsonl").write_text(line)
    ended = mrc("prepare", "demo", f"data.train={tmp_path}/a.jsonl", f"output={tmp_path}/out")
    assert ended.status == 2
    assert message in ended.err
