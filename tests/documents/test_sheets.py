"""Excel and CSV, and which row of any table names its columns."""

import datetime

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font

from mrc_dist.documents.tables import Cell, pieces_of_table
from tests.support.documents import read, saved


def test_a_row_has_its_sheet_number_and_names_and_only_what_is_seen():
    book = openpyxl.Workbook()
    (sheet := book.active).title = "Boats"
    rows = [["Summer"], [], ["Boat", "Fare", None, "Cost"], [None, "Adult", "Child"]]
    rows += [["Gull", 5, 0.5, 1], ["Tern", None, 3, 1], ["Sunk", 1, 1], [], ["Pier", "Opens"]]
    for row in [*rows, ["North", datetime.date(2031, 5, 1)]]:
        sheet.append(row)
    for area in "A3:A4", "B3:C3", "B5:B6":
        sheet.merge_cells(area)
    sheet["C5"].number_format, sheet["C6"].font = "0%", Font(strike=True)
    sheet.column_dimensions["D"].hidden = sheet.row_dimensions[7].hidden = True
    book.create_sheet("Draft").append(["Secret"])
    book["Draft"].sheet_state = "hidden"
    book.create_sheet("Notes").append(["Pay on board."])
    assert {(one.sheet, one.row): one.text for one in read("a.xlsx", saved(book))} == {
        ("Boats", 1): "Summer",
        ("Boats", 3): "Boat | Fare",
        ("Boats", 4): "Boat | Adult | Child",
        ("Boats", 5): "Boat: Gull | Fare Adult: 5 | Fare Child: 50%",
        ("Boats", 6): "Boat: Tern | Fare Adult: 5",
        ("Boats", 9): "Pier | Opens",
        ("Boats", 10): "Pier: North | Opens: 2031-05-01",
        ("Notes", 1): "Pay on board.",
    }


def test_only_a_bold_row_ends_a_bold_headers_table_and_struck_digits_go():
    book = openpyxl.Workbook()
    fare = CellRichText(TextBlock(InlineFont(strike=True), "9"), "8")
    rows = [
        ["For", "Ada", "By"],
        ["Boat", "Fare", "Pier"],
        ["Gull", 5, "N"],
        [],
        ["Tern", "ask", "S"],
    ]
    for row in [*rows, ["Skua", fare, "E"], ["Bag", "5 kg", "9 kg"], ["Hold", 1, 2]]:
        book.active.append(row)
    for cell in (*book.active[2], *book.active[7]):
        cell.font = Font(bold=True)
    found = {one.row: one.text for one in read("a.xlsx", saved(book))}
    assert (found[6], found[8]) == (
        "Boat: Skua | Fare: 8 | Pier: E",
        "Bag: Hold | 5 kg: 1 | 9 kg: 2",
    )


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("above", ["", "Our boats\n\n", "Our boats,,\n,,\n"])
def test_a_csv_file_as_people_save_it(separator, above):
    text = f'{above}Boat,Pier,Seats\nGull,"North\nside",9\n\nTern,,6\n'.replace(",", separator)
    assert [(one.row - above.count("\n"), one.text) for one in read("a.csv", text)[-2:]] == [
        (2, "Boat: Gull | Pier: North side | Seats: 9"),
        (4, "Boat: Tern | Seats: 6"),
    ]


@pytest.mark.parametrize(
    ("rows", "last"),
    [
        ("Boat,Seats/Gull,9", "Boat: Gull | Seats: 9"),
        ("Boat,2030,2031/Gull,9,8", "Boat: Gull | 2030: 9 | 2031: 8"),
        (
            "Boat,Fare,,Seats,Pier/,Adult,Child,,/Gull,5,3,9,N",
            "Boat: Gull | Fare Adult: 5 | Fare Child: 3 | Seats: 9 | Pier: N",
        ),
        ("Term,Meaning/Aft,Behind", "Term: Aft | Meaning: Behind"),
        (
            "姓名,部门,电话,住址/李四,船务,22,码头",
            "姓名: 李四 | 部门: 船务 | 电话: 22 | 住址: 码头",
        ),
        ("Adults,40/Children,20", "Children | 20"),
        ("Colour,red/Hull,oak", "Hull | oak"),
        ("Owner,Ada/Rent,90 euros", "Rent | 90 euros"),
        ("甲方,东港,乙方,西港/代表,张三,代表,李四", "代表 | 张三 | 代表 | 李四"),
        ("船,1月,2月/海鸥,9,8", "船: 海鸥 | 1月: 9 | 2月: 8"),
        ("Gull,9,8/Tern,,6", "Tern | - | 6"),
        ("姓名,李四,性别,男/部门,船务,电话,22", "部门 | 船务 | 电话 | 22"),
    ],
)
def test_values_and_the_fields_of_a_form_name_no_columns(rows, last):
    grid = [[*map(Cell, row.split(","))] for row in rows.split("/")]
    assert [piece.text for _, piece in pieces_of_table(grid)][-1] == last
