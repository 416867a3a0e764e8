import csv
import datetime
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrc_dist.errors import UserError
from mrc_dist.formats import tables
from mrc_dist.formats.fields import cell_list
from mrc_dist.prepare.conversion import Conversion
from mrc_dist.tasks import TASKS, task_named
from tests.support import config_of, write_lines

CLEAN = 'question,context,answer\n多少,"共42个, ""约""",42\n谁,他;她,他\n'
ROWS = [
    {"question": "多少", "context": '共42个, "约"', "answer": "42"},
    {"question": "谁", "context": "他;她", "answer": "他"},
]


def read(path, encoding="utf-8", **columns):
    return [record.value() for record in tables.records(str(path), encoding, columns)]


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
    assert cell_list(cell) == items


def test_a_misspelt_column_is_refused(mrc, tmp_path):
    (tmp_path / "a.csv").write_text("question,answer,right\nq,a,0\n")
    given = [f"data.train={tmp_path}/a.csv", "data.columns={label: rihgt}", f"output={tmp_path}"]
    assert "has no column for label" in mrc("prepare", "selection/demo", *given).err


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CLEAN.encode("gb18030"), "line 2: this is not utf-8 text. Set data.encoding"),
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


cells = st.text("a中,;\"' |\n=").map(lambda text: f"x{text}y")


@given(rows=st.lists(st.tuples(cells, cells), min_size=1), separator=st.sampled_from(",;\t"))
def test_any_text_survives_a_table(tmp_path_factory, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("question", "answer"), *rows])
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.getvalue().encode())
    assert [tuple(row.values()) for row in read(path)] == rows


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
