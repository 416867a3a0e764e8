import io
from functools import partial

import pypdfium2
import pytest
from PIL import Image
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import SimpleDocTemplate, Table

from mrc_dist.documents.document import Unreadable
from mrc_dist.retrieval.corpus import Corpus
from tests.support.documents import CHINESE, document, drawn, picture, read, texts


@pytest.fixture
def no_ocr(monkeypatch):
    monkeypatch.setattr("mrc_dist.documents.pdf.reader.find_spec", lambda _: None)


def turn(canvas):
    canvas.transform(0, 1, -1, 0, 800, 0)


def white(canvas):
    canvas.setFillColorRGB(1, 1, 1)


def row(y, *cells, font="Courier"):
    return [(text, 50 + 150 * n, y, 10, font) for n, text in enumerate(cells) if text]


def tabled(rows, *style, widths=100):
    table = Table(rows, widths, style=[("FONT", (0, 0), (-1, -1), CHINESE), *style])
    SimpleDocTemplate(file := io.BytesIO()).build([table])
    return file.getvalue()


GRID = ("GRID", (0, 0), (-1, -1), 0.5, "black")
STRIKE = partial(Canvas.line, x1=74, y1=603, x2=86, y2=603)
UNDERLINE = partial(Canvas.line, x1=74, y1=598, x2=86, y2=598)
PAGES = {
    "overprinted": ([("Pay 25.", 50, 600), ("Pay 25.", 50.3, 600)], "Pay 25."),
    "each twice": (
        [(one, 50 + 10 * n + d, 600) for n, one in enumerate("票价五元") for d in (0, 0.3)],
        "票价五元",
    ),
    "overlapping": ([("1234", 50, 600), ("5678", 51, 603)], "1234 5678"),
    "accent": ([("Ko", 50, 600), ("¨", 56, 600), ("ln", 62, 600)], "Köln"),
    "exponent": ([("10", 50, 600), ("-3", 62, 604, 7)], "10^-3"),
    "outside": (["Seen.", ("Unseen.", 900, 600)], "Seen."),
    "white": (["Seen.", white, "Unseen."], "Seen."),
    "white on black": (
        [lambda canvas: canvas.rect(0, 0, 800, 800, fill=1), white, "Seen."],
        "Seen.",
    ),
    "struck": (["Pay 2025.", STRIKE], "Pay 25."),
    "underlined": (["Pay 2025.", UNDERLINE], "Pay 2025."),
    "currency": ([("Fare", 50, 600), ("$", 150, 600), ("5", 200, 600)], "Fare | $ 5"),
    "item": ([("(a)", 50, 600), ("No dogs.", 100, 600)], "(a) No dogs."),
    "line end": (
        [("两条船都是去年新造的，它们的编号是1005", 50, 600), ("2005两个。", 50, 588)],
        "两条船都是去年新造的，它们的编号是1005 2005两个。",
    ),
    "leader": (["Soup " + "." * 30 + " 4"], "Soup | 4"),
}


@pytest.mark.parametrize(("page", "shown"), PAGES.values(), ids=PAGES)
def test_a_page_is_read_as_it_is_shown(page, shown):
    assert texts("a.pdf", drawn(page)) == [shown]


@pytest.mark.parametrize(("turned", "rotation"), [([], 0), ([turn], 0), ([], 90), ([turn], 270)])
def test_a_paragraph_runs_on_over_a_header_and_each_place_keeps_its_page(turned, rotation):
    def page(number, *lines):
        return [*turned, *lines, ("Harbour guide", 50, 740), (f"Sheet {number + 6}", 300, 40)]

    file = pypdfium2.PdfDocument(
        drawn(
            page(1, "The harbour is busy in June. The har-", "bour master runs a small and well-"),
            page(2, "kept office beside the old lighthouse.", "It opens at nine."),
        )
    )
    for one in file:
        one.set_rotation(rotation)
    file.save(content := io.BytesIO())
    (passage,) = read("a.pdf", content.getvalue())
    assert passage.text == (
        "The harbour is busy in June. The harbour master runs a small and well-kept office "
        "beside the old lighthouse. It opens at nine."
    )
    pages = [passage.place(passage.text.index(word))["page"] for word in ("well", "kept")]
    assert pages == [1, 2]


def test_what_only_resembles_a_header_or_a_footer_stays():
    def page(n):
        table = [*row(700, "Boat", "Fare", "Seats"), *row(688, "Gull", f"{n}5", "9")]
        return [(f"Ticket {70 + n}", 50, 750, 16), *table, ("It is valid for a day.", 50, 60)]

    passages = read("a.pdf", drawn(*map(page, (1, 2, 3))))
    assert {one.page: one.heading for one in passages} == {n: f"Ticket 7{n}" for n in (1, 2, 3)}
    for text in "| Seats: 9", "It is valid for a day.":
        assert sum(text in one.text for one in passages) == 3


def test_columns_of_prose_and_of_a_table_without_rules():
    left = ["Boats for hire are moored along the", "eastern quay, and must be brought in"]
    table = [
        *row(500, "项目", "金额"),
        *row(488, "1.船票", "120"),
        *row(476, "2.押金"),
        *row(464, "3.茶", "8"),
    ]
    passages = read("a.pdf", drawn([*left, ("by dusk.", 400, 600), ("Fares", 50, 530, 14), *table]))
    assert [(one.heading, one.text) for one in passages] == [
        (None, " ".join([*left, "by dusk."])),
        (
            "Fares",
            "Fares\n\n项目 | 金额\n项目: 1.船票 | 金额: 120\n项目: 2.押金\n项目: 3.茶 | 金额: 8",
        ),
    ]


def test_a_bold_total_names_no_columns():
    table = [*row(500, "Total", "9.5", "7", font="Courier-Bold"), *row(488, "Gull", "4", "3")]
    assert texts("a.pdf", drawn(table)) == ["Total | 9.5 | 7\nGull | 4 | 3"]


def test_a_ruled_table_with_merged_and_wrapped_cells():
    rows = [["船", "票价", "收入"], ["海鸥", "5", "-\n1,234,56\n7.89"], ["燕鸥", "", "12\n3,400"]]
    (text,) = texts("a.pdf", tabled(rows, GRID, ("SPAN", (1, 1), (1, 2))))
    assert text.splitlines()[1:] == [
        "船: 海鸥 | 票价: 5 | 收入: -1,234,567.89",
        "船: 燕鸥 | 票价: 5 | 收入: 12 3,400",
    ]


LEVELS = [(kind, (0, 0), (-1, -1), 0.5, "black") for kind in ("LINEABOVE", "LINEBELOW")]
SIDES = [(kind, (0, 0), (-1, -1), 0.5, "black") for kind in ("LINEBEFORE", "BOX")]
SOME_LEVELS = [("LINEBELOW", (0, n), (-1, n), 0.5, "black") for n in (0, 5, 9)]


@pytest.mark.parametrize(
    "style",
    [[GRID], [], [*LEVELS, ("LINEAFTER", (0, 0), (0, -1), 0.5, "black")], [*SIDES, *SOME_LEVELS]],
    ids=["grid", "bare", "open", "some rows"],
)
def test_a_tables_names_follow_it_over_the_pages(style):
    rows = [["Rope", "Metres"], *([f"No. {n}", f"{n + 100}"] for n in range(60))]
    passages = read("a.pdf", tabled(rows, *style))
    lines = [line for one in passages for line in one.text.splitlines()]
    assert lines[1:] == [f"Rope: {name} | Metres: {length}" for name, length in rows[1:]]
    assert passages[-1].place(passages[-1].end - 1)["page"] == 2


def test_a_merged_cell_runs_on_over_the_end_of_a_page():
    def page(*rows):
        lines = [partial(Canvas.rect, x=40, y=560, width=450, height=60)]
        lines += [partial(Canvas.grid, xlist=[190, 340, 490], ylist=[620, 600, 580, 560])]
        return [*lines, *(one for n, cells in enumerate(rows) for one in row(606 - 20 * n, *cells))]

    first = page(("Pier", "Boat", "Fare"), ("North", "Gull", "5"), ("", "Tern", "6"))
    first.append(partial(Canvas.line, x1=40, y1=600, x2=190, y2=600))
    second = page(("", "Skua", "ask"), ("", "Auk", "7"), ("", "Loon", "8"))
    assert texts("a.pdf", drawn(first, second))[0].endswith("Pier: North | Boat: Loon | Fare: 8")


def test_scans_nonsense_and_form_fields_are_reported(no_ocr):
    scan = [picture, ("Scanned with an app", 50, 20)]
    form = ["Your name:", lambda canvas: canvas.acroForm.textfield(value="Ada")]
    boxes = [
        *row(600, "Tea", "Milk"),
        *(partial(Canvas.rect, x=x, y=598, width=9, height=9) for x in (38, 188)),
    ]
    missed = document(
        "a.pdf", drawn(["An owl."], scan, ["#$%&'(*+,-/:;<=>?@" * 4], form, boxes)
    ).missed
    assert {" ".join(cause.split()[:3]): pages for cause, pages in missed.items()} == {
        "it is scanned": [2],
        "its fonts do": [3],
        "form fields, drawn": [4, 5],
    }
    with pytest.raises(Unreadable, match="scanned"):
        read("a.pdf", drawn(scan))


@pytest.mark.slow
def test_a_scan_is_read_by_ocr_even_askew_and_on_its_side(tmp_path):
    lines = [("The ferry leaves the north pier at nine.", 50, 700, 18, "Helvetica")]
    for n, cells in enumerate(
        [("Boat", "Fare", "Seats"), ("Gull", "15", "90"), ("Tern", "", "60")]
    ):
        lines += [(text, x, y, 18, "Helvetica") for text, x, y, *_ in row(570 - 40 * n, *cells)]
    grid = partial(Canvas.grid, xlist=[40, 190, 340, 490], ylist=[600, 560, 520, 480])
    scan = pypdfium2.PdfDocument(drawn([*lines, grid]))[0].render(scale=2).to_pil()
    scan.rotate(91.5, Image.Resampling.BICUBIC, fillcolor="white").save(tmp_path / "a.pdf")
    corpus = Corpus([str(tmp_path)], "utf-8")
    corpus.update()
    (passage,) = corpus.search("ferry", 1)
    assert passage.text.startswith(lines[0][0])
    assert passage.text.endswith("Boat: Gull | Fare: 15 | Seats: 90\nBoat: Tern | Seats: 60")
    assert (passage.page, corpus.unread) == (1, {})
