"""Word and PowerPoint."""

import io

import docx
import pptx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import XmlPart
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from tests.support.documents import document, read, saved, texts


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def element(tag, content, attributes=""):
    return parse_xml(f"<w:{tag} {nsdecls('w', 'm', 'r')} {attributes}>{content}</w:{tag}>")


def check_box(content):
    data = f"<w:ffData><w:checkBox>{content}</w:checkBox></w:ffData>"
    return (
        f'<w:r><w:fldChar w:fldCharType="begin">{data}</w:fldChar></w:r>'
        "<w:r><w:instrText>FORMCHECKBOX</w:instrText></w:r>"
        '<w:r><w:fldChar w:fldCharType="end"/></w:r>'
    )


RUBY = f"<w:ruby><w:rt>{run('liú')}</w:rt><w:rubyBase>{run('浏')}</w:rubyBase></w:ruby>"
RUNS = {
    "field": (f'<w:fldSimple w:instr="DATE">{run("May")}</w:fldSimple>', "May"),
    "struck": (run("3", "<w:strike/>") + run("4", "<w:dstrike/>") + run("5"), "5"),
    "hidden": (run("3", "<w:vanish/>") + run("5", '<w:vanish w:val="0"/>'), "5"),
    "changes": (
        f"<w:del><w:r><w:delText>3</w:delText></w:r></w:del><w:ins>{run('5')}</w:ins>",
        "5",
    ),
    "break": (run("3") + '<w:r><w:br w:type="page"/></w:r>' + run("5"), "3\n5"),
    "exponent": (run("10") + run("-3", '<w:vertAlign w:val="superscript"/>'), "10^-3"),
    "equation": ("<m:oMath><m:r><m:t>x=5</m:t></m:r></m:oMath>", "x=5"),
    "boxes": (check_box("<w:checked/>") + check_box('<w:default w:val="0"/>'), "☒☐"),
    "symbol": ('<w:r><w:sym w:font="Symbol" w:char="F0B3"/></w:r>', "≥"),
    "font": (run("ü", '<w:rFonts w:ascii="Wingdings"/>'), "✓"),
    "placeholder": (
        f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{run('Type')}</w:sdtContent></w:sdt>",
        "",
    ),
    "ruby": (f"<w:r>{RUBY}</w:r>", "浏"),
}


@pytest.mark.parametrize(("markup", "shown"), RUNS.values(), ids=RUNS)
def test_a_run_is_read_as_it_is_shown(markup, shown):
    word = docx.Document()
    word.element.body.insert(0, element("p", run("(") + markup + run(")")))
    assert texts("a.docx", saved(word)) == [f"({shown})"]


def test_headings_numbers_lists_and_merged_cells():
    word = docx.Document()
    word.styles.add_style("Own", WD_STYLE_TYPE.PARAGRAPH).base_style = word.styles["Heading 2"]
    word.add_heading("Harbour")
    word.add_paragraph("Rules", "Own")
    for text, style in ("No dogs.", "List Number"), ("Ever.", None), ("No fires.", "List Number"):
        word.add_paragraph(text, style)
    word.add_paragraph("Fares", "Own")
    table = word.add_table(3, 3)
    for n, text in enumerate(["Boat", "Fare", "Seats", "Gull", "5", "9", "Tern", "", "6"]):
        table.cell(*divmod(n, 3)).text = text
    table.cell(1, 1).merge(table.cell(2, 1))
    passages = read("a.docx", saved(word))
    assert "1. No dogs.\n\nEver.\n\n2. No fires." in "\n\n".join(one.text for one in passages)
    assert passages[-1].headings == ["Harbour", "Fares"]
    assert passages[-1].text.endswith("\nBoat: Tern | Fare: 5 | Seats: 6")


def test_chinese_numbers_stay_chinese():
    word = docx.Document()
    for level in word.part.numbering_part.element.iter(qn("w:lvl")):
        level.find(qn("w:numFmt")).set(qn("w:val"), "chineseCountingThousand")
        level.find(qn("w:lvlText")).set(qn("w:val"), "第%1条")
    for _ in range(110):
        word.add_paragraph("船须按时回港。", "List Number")
    headings = [one.heading for one in read("a.docx", saved(word))]
    assert [headings[n - 1] for n in (1, 12, 20, 105, 110)] == [
        f"第{number}条" for number in ("一", "十二", "二十", "一百零五", "一百一十")
    ]


def test_a_footnote_stays_under_its_heading():
    word = docx.Document()
    word.add_heading("Gull")
    word.add_paragraph("It has 9")._p.append(
        element("r", '<w:footnoteReference w:id="2"/><w:t>2</w:t>')
    )
    word.add_heading("Tern")
    notes = element("footnotes", f'<w:footnote w:id="2"><w:p>{run("Seats.")}</w:p></w:footnote>')
    part = XmlPart(
        PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, notes, word.part.package
    )
    word.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    assert texts("a.docx", saved(word)) == ["Gull\n\nIt has 9 2\nSeats.", "Tern"]


def test_a_chart_gives_its_values_as_they_are_shown():
    deck, data = pptx.Presentation(), CategoryChartData(number_format="0%")
    data.categories = ["North"]
    data.add_series("Share", [0.35])
    deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_chart(
        XL_CHART_TYPE.PIE, 0, 0, 9, 9, data
    )
    assert texts("a.pptx", saved(deck))[0].endswith("North | Share: 35%")


def test_what_is_embedded_or_only_a_picture_is_reported():
    word = docx.Document()
    word.add_paragraph("Rules")
    Image.new("L", (8, 8)).save(picture := io.BytesIO(), "PNG")
    word.add_picture(picture, width=5_000_000)
    word.element.body.insert(0, element("altChunk", "", 'r:id="rId99"'))
    embedded, pictures = document("a.docx", saved(word)).missed
    assert "embedded" in embedded and "pictures" in pictures


def test_slides_keep_their_numbers_past_empty_and_hidden_ones():
    deck = pptx.Presentation()
    for title, text in ("Fares", "Five euros"), ("", ""), ("Draft", "Four euros"), ("", "By card"):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, text
    deck.slides[2].notes_slide.notes_text_frame.text = "Not yet"
    deck.slides[2].element.set("show", "0")
    assert [(one.page, one.heading, one.text) for one in read("a.pptx", saved(deck))] == [
        (1, "Fares", "Fares\n\n- Five euros"),
        (4, None, "- By card"),
    ]
