import datetime
import zipfile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mrc_dist.errors import UserError
from mrc_dist.formats import workbooks
from mrc_dist.formats.rows import read_rows

MAY = datetime.datetime(2023, 5, 7)
SHEET = "xl/worksheets/sheet1.xml"
SHOWN = [
    (2.75, "0.##", "2.75"),
    (8.25, '0.0"万"', "8.3万"),
    (-0.5, "0", "-1"),
    (1.005, "0.00", "1.01"),
    (0.045, "0%", "5%"),
    (9876543, "#,###", "9,876,543"),
    (2600000, '0.0,,"M"', "2.6M"),
    (-12, "#,##0_);[Red](#,##0)", "(12)"),
    (1500, "[$¥-804]#,##0.00", "¥1,500.00"),
    (1500, "[$-804]0.0", "1500.0"),
    (1500, 44, "$1,500.00"),
    (12345, "0.00E+00", "1.23E+04"),
    (1.75, "# ?/?", "1 3/4"),
    (60, 'General"克"', "60克"),
    (2125550123, "000-000-0000", "212-555-0123"),
    (123456789012345, "General", "123456789012345"),
    (0.00002, "General", "0.00002"),
    (0.1 + 0.2, "@", "0.3"),
    (False, "General", "FALSE"),
    ("#DIV/0!", "0.00", "#DIV/0!"),
    ("007", "0.00", "007"),
    ("a_x000D_\nb_x0041_", "General", "a\r\nb_x0041_"),
    (MAY, None, "2023-05-07"),
    (MAY.replace(hour=9), "YYYY-MM-DD HH:MM:SS", "2023-05-07 09:00:00"),
    (MAY, 14, "2023-05-07"),
    (MAY, r"[$-F800]dddd\,\ mmmm\ dd\,\ yyyy", "2023-05-07"),
    (MAY, "[$-409]d mmmm yyyy;@", "7 May 2023"),
    (MAY.replace(hour=9), 'm"月"d"日" h:mm', "5月7日 9:00"),
    (datetime.time(15, 5), "h:mm AM/PM", "3:05 PM"),
    (datetime.time(15, 5), 32, "15时05分"),
    (datetime.timedelta(hours=26), "[h]:mm", "26:00"),
    (10**12, 14, "1000000000000"),
]


def read(path):
    return [record.value() for record in read_rows(str(path), "utf-8", {})]


def saved(path, rows, old="", new="", part=SHEET):
    """A workbook of the rows, with `new` for `old` in one part's XML."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    assert old in parts[part]
    parts[part] = parts[part].replace(old, new, 1)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return path


@pytest.mark.parametrize("saving", ["usual", "1904", "iso"])
def test_cells_read_as_excel_shows_them(tmp_path, saving):
    book = openpyxl.Workbook(iso_dates=saving == "iso")
    if saving == "1904":
        book.epoch = openpyxl.utils.datetime.MAC_EPOCH
    book.active.append(["question", "answer"])
    for row, (value, form, _) in enumerate(SHOWN, 2):
        book.active.append(["q", value])
        cell = book.active.cell(row, 2)
        cell.number_format = str(form or cell.number_format)
        if isinstance(form, int):
            cell._style.numFmtId = form
    book.save(tmp_path / "a.xlsx")
    assert [row["answer"] for row in read(tmp_path / "a.xlsx")] == [row[2] for row in SHOWN]


@pytest.mark.timeout(120)  # the larger has 17 billion cells
@pytest.mark.parametrize("area", ["B2:B1048576", "B2:XFD1048576"])
def test_a_vast_merged_range_costs_nothing(tmp_path, area):
    rows = [["question", "context"], ["a", "both"], ["b"], [None, "hidden"]]
    merged = f'</sheetData><mergeCells><mergeCell ref="{area}"/></mergeCells>'
    path = saved(tmp_path / "a.xlsx", rows, "</sheetData>", merged)
    assert read(path) == [{"question": question, "context": "both"} for question in "ab"]


def test_a_note_beside_the_table_is_no_part_of_it(tmp_path):
    path = saved(tmp_path / "a.xlsx", [["question"], {"A": "a", "XFD": "checked"}])
    assert read(path) == [{"question": "a"}]


@pytest.mark.parametrize(
    ("part", "old", "new", "message"),
    [
        (SHEET, "<v>1</v>", "<f>1+1</f>", "sheet Sheet, cell A2: .*no stored value"),
        (SHEET, "<v>1</v>", "<v>one</v>", "is damaged"),
        (SHEET, "</sheetData>", "", "is damaged"),
        (SHEET, "<worksheet", '<!DOCTYPE a [<!ENTITY b "c">]><worksheet', "is damaged"),
        (SHEET, "</sheetData>", "<row/>" * 60_000 + "</sheetData>", "50,000 XML elements"),
        (SHEET, "</row>", "<c/>" * 45_000 + "<c" + " " * 300_000 + "/></row>", "besides its rows"),
        ("xl/styles.xml", "</fonts>", "<font/>" * 6000 + "</fonts>", "besides its rows"),
    ],
    ids=range(7),
)
def test_faults_and_limits_are_named(tmp_path, monkeypatch, part, old, new, message):
    monkeypatch.setattr(workbooks, "_MOST_NODES", 50_000)
    monkeypatch.setattr(workbooks, "_MOST_HELD", 5000)
    with pytest.raises(UserError, match=message):
        read(saved(tmp_path / "a.xlsx", [["question"], [1]], old, new, part))


texts = st.text("a中 ,\"'<&\t\n", max_size=6).map(lambda text: f"{text}x{text}")


@settings(max_examples=15)
@given(rows=st.lists(st.tuples(st.integers(-(10**14), 10**14), texts), min_size=1, max_size=5))
def test_what_openpyxl_writes_reads_back(tmp_path_factory, rows):
    path = saved(tmp_path_factory.getbasetemp() / "any.xlsx", [["question", "context"], *rows])
    assert read(path) == [{"question": str(number), "context": text} for number, text in rows]
