import io
import random
import runpy
import zipfile
from pathlib import Path

import pytest
from docx import Document
from PIL import Image
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from mrc_dist.documents import docx, html, pdf, reading
from mrc_dist.documents.document import Unreadable
from mrc_dist.documents.passages import placed_passages
from mrc_dist.documents.text import read_text
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.store import storage

write_article = runpy.run_path(str(Path(__file__).parents[2] / "scripts/pages.py"))["write_article"]
PICTURE = None  # a page of `drawn`


def passages(document):
    return [passage for passage, _ in placed_passages("a", document)]


def corpus_of(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    corpus = Corpus([str(folder)], "utf-8")
    corpus.update()
    return corpus


def drawn(*pages, turned=False, **options):
    """A page is lines of text, or of (text, x, y, size), or PICTURE."""
    canvas = Canvas(file := io.BytesIO(), pagesize=(800, 800), **options)
    for page in pages:
        if turned:
            canvas.transform(0, 1, -1, 0, 800, 0)
        if page is PICTURE:
            canvas.drawImage(ImageReader(Image.new("L", (8, 8))), 0, 0, 800, 800)
        for n, line in enumerate(page or [("Scanned with an app", 50, 20, 8)]):
            text, x, y, size = (line, 50, 600 - 12 * n, 10) if isinstance(line, str) else line
            canvas.setFont("Courier", size)
            canvas.drawString(x, y, text)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zip:
        for name, content in parts.items():
            zip.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("words", "space", "stop"),
    [
        ("a ferry leaves the northern pier at 9:30 with R&D <crates>", " ", ". "),
        ("渡船 每天 早上 从 北码头 出发 ， 载着 货物", "", "。"),
    ],
)
def test_an_article_gives_the_same_passages_in_every_format(tmp_path, words, space, stop):
    draw = random.Random(0)

    def sentence():
        return space.join(draw.choices(words.split(), k=draw.randint(20, 30))).capitalize() + stop

    paragraphs = ["".join(sentence() for _ in range(draw.randint(2, 9))).strip() for _ in range(16)]
    found = {}
    for suffix, read in {
        "txt": read_text,
        "html": html.read,
        "docx": docx.read,
        "pdf": pdf.read,
    }.items():
        write_article(path := tmp_path / f"a.{suffix}", "Ferries", paragraphs)
        found[suffix] = passages(read(path.read_bytes(), "utf-8"))
        assert [one.text for one in found[suffix]] == [one.text for one in found["txt"]]
        assert {one.heading for one in found[suffix]} == {None if suffix == "txt" else "Ferries"}
    assert found["pdf"][0].page == 1 < found["pdf"][-1].page
    assert found["docx"][0].page is None


@pytest.mark.parametrize("turned", [False, True])
def test_a_paragraph_runs_on_over_a_header_and_each_place_keeps_its_page(turned):
    def page(number, *lines):
        return [*lines, ("Harbour guide", 50, 740, 10), (f"Sheet {number + 6}", 300, 40, 10)]

    content = drawn(
        page(1, "The harbour is busy in June. The har-", "bour master runs a small and well-"),
        page(2, "kept office beside the old lighthouse.", "It opens at nine."),
        turned=turned,
    )
    (passage,) = passages(pdf.read(content, "utf-8"))
    assert passage.text == (
        "The harbour is busy in June. The harbour master runs a small and well-kept office "
        "beside the old lighthouse. It opens at nine."
    )
    assert [passage.page_at(passage.text.index(word)) for word in ("well", "kept")] == [1, 2]


def test_a_pdfs_columns_tables_and_headings():
    left = ["Boats for hire are moored along the", "eastern quay, and must be brought in"]
    rows = [("Adults", 50, 500), ("40", 200, 500), ("Children", 50, 488), ("20", 200, 488)]
    second = [("by dusk.", 400, 600, 10), ("Fares", 50, 530, 14)]
    document = pdf.read(drawn([*left, *second, *((*cell, 10) for cell in rows)]), "utf-8")
    assert [(one.heading, one.text) for one in passages(document)] == [
        (None, " ".join([*left, "by dusk."])),
        ("Fares", "Fares\n\nAdults | 40\nChildren | 20"),
    ]


def test_unreadable_files_are_counted_by_cause_and_stop_nothing(tmp_path):
    whole = drawn(["An owl hunts at night."])
    old = bytes.fromhex("d0cf11e0")
    faulty = {
        "locked.pdf": (drawn(["owl"], encrypt="secret"), "encrypted"),
        "scan.pdf": (drawn(PICTURE, PICTURE), "scanned"),
        "cut.pdf": (whole[:300], "damaged"),
        "empty.pdf": (b"", "damaged"),
        "locked.docx": (old + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
        "old.docx": (old, "old format"),
        "sheet.docx": (zipped({"xl/workbook.xml": "<a/>"}), "damaged"),
        "bomb.docx": (zipped({"word/document.xml": b" " * 20_000_001}), "unpacks"),
        "app.html": (b"<script>owl()</script>", "no text"),
        "empty.html": (b"", "no text"),
        "binary.html": (b"owl\0\xff", "not utf-8"),
        "deep.html": (b"<div>" * 3000 + b"owl", "nested"),
    }
    read = {
        "whole.PDF": whole,
        "owned.pdf": drawn(["owl two"], encrypt=StandardEncryption("", "owner", canCopy=0)),
        "part.pdf": drawn(PICTURE, ["owl three"], PICTURE),
        "z.HTM": b"<font>" * 1500 + b"owl four",
    }
    files = {name: content for name, (content, _) in faulty.items()} | read | {"~$open.docx": b"x"}
    causes = {name: cause for name, (_, cause) in faulty.items()} | {"part.pdf, pages 1, 3": "scan"}
    for corpus in corpus_of(tmp_path, files), corpus_of(tmp_path, {}):  # read, and remembered
        assert corpus.files == len(read)
        assert corpus.unread.keys() == {f"{tmp_path}/{name}" for name in causes}
        assert all(cause in corpus.unread[f"{tmp_path}/{name}"] for name, cause in causes.items())
        pages = {Path(found.file).name: found.page for found in corpus.search("owls", 9)}
        assert pages == {"whole.PDF": 1, "owned.pdf": 1, "part.pdf": 2, "z.HTM": None}


def test_a_crash_or_a_missing_library_costs_only_its_file(tmp_path, monkeypatch):
    (tmp_path / "pypdfium2.py").write_text("import os; os.abort()")
    (tmp_path / "mammoth.py").write_text("raise ImportError(name='mammoth')")
    monkeypatch.syspath_prepend(tmp_path)
    (folder := tmp_path / "documents").mkdir()
    corpus = corpus_of(folder, {"a.pdf": b"", "b.docx": b"", "c.html": b"owl"})
    assert corpus.files == 1
    assert "damaged" in corpus.unread[f"{folder}/a.pdf"]
    assert "library mammoth" in corpus.unread[f"{folder}/b.docx"]
    monkeypatch.undo()
    assert "damaged" in corpus_of(folder, {}).unread[f"{folder}/b.docx"]  # it was tried again


def test_a_file_that_is_too_large_is_not_opened(tmp_path):
    with (tmp_path / "a.pdf").open("wb") as file:
        file.truncate(200_000_001)
    with pytest.raises(Unreadable, match="more than 200,000,000 bytes"):
        reading.DocumentReader("utf-8").read(file.name, storage.stamp(file.name))


def test_words_headings_lists_and_tables():
    document = Document()
    document.add_heading("Harbour", 0)
    document.add_heading("Fares")
    document.add_paragraph("Bring:")
    for item in "a coat", "a <map>":
        document.add_paragraph(item, "List Bullet")
    cells = document.add_table(2, 2)._cells
    for cell, text in zip(cells, ["Adults", "40", "Children", "20"], strict=True):
        cell.text = text
    document.save(file := io.BytesIO())
    (passage,) = passages(docx.read(file.getvalue(), "utf-8"))
    assert passage.heading == "Fares"
    assert (
        passage.text
        == "Harbour\n\nFares\n\nBring:\n- a coat\n- a <map>\n\nAdults | 40\nChildren | 20"
    )


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        (
            "<p>A <b>bo</b>ld\n  R&amp;D<!-- no --> team<p>Next<br>line",
            "A bold R&D team\n\nNext\nline",
        ),
        ("<title>no</title><style>no</style><script>'<p>no'</script>yes<p hidden>no", "yes"),
        ("<nav>no</nav><div class='top navbar'>no</div>yes<footer>no</footer>", "yes"),
        ("<header><h1>Yes<a href='#y'>¶</a></h1></header><article><footer>too", "Yes\n\ntoo"),
        ("<table><tr><th>a<th><p>b<p>c<tr><td><td>4</table>end", "a | b c\n- | 4\n\nend"),
        ("<table><tr><td><h2>a</h2>b<td>c</table>", "a\n\nb\n\nc"),
        ("<ol start=3><li><p>a<ul><li>b</ul><li>c</ol>d", "3. a\n- b\n4. c\n\nd"),
        ("<p>图书\n  馆有10<sup>6</sup>本", "图书馆有10^6本"),
        ("<pre>a\n  b</pre></body></html><p>after", "a\n  b\n\nafter"),
        ("<?xml version='1.0'?><html><script src='a'/><p>yes</p></html>", "yes"),
    ],
    ids=range(10),
)
def test_what_a_page_shows_is_read(markup, text):
    assert html.read(markup.encode(), "utf-8").text == text


@pytest.mark.parametrize(
    ("head", "text", "written", "given"),
    [
        ("<meta charset=gb2312>", "喆的书", "gbk", "utf-8"),
        ("<META content='text/html; charset=ISO-8859-1'>", "“café”", "cp1252", "utf-8"),
        ("<meta charset=gbk>", "图书馆", "utf-8", "utf-8"),
        ("<meta charset=hex>", "圖書館", "big5", "big5"),
        ("", "图书馆", "utf-16", "utf-8"),
    ],
)
def test_a_pages_encoding(head, text, written, given):
    assert html.read(f"{head}<p>{text}".encode(written), given).text == text


def test_markdowns_headings_begin_passages():
    text = "---\ntitle: Port\n---\n\n# Guide\n\n## **Fares** ##\nCheap.\n"
    text += "```\n# code\n```\n\nHours\r\n---\r\nNine."
    document = read_text(text.encode(), "utf-8")
    assert document.title.strip() == "Port"
    assert [(one.heading, one.text[-5:]) for one in passages(document)[1:]] == [
        ("Fares", "e\n```"),
        ("Hours", "Nine."),
    ]


def test_stems_names_titles_and_headings_find_a_passage(tmp_path):
    filler = "This paragraph is long enough to be a passage that stands by itself.\n\n"
    files = {
        "kettle_7.md": f"{filler}It was repaired twice.",
        "b.txt": f"Toasters\n\n{filler}It was repaired once.",
        "c.md": f"{filler}# Ovens\n## Care\n{filler}It was repaired often.",
        "d.md": "# Hobs\nWhat? WHO knows.",
    }
    corpus = corpus_of(tmp_path, {name: text.encode() for name, text in files.items()})
    for thing, answer in {"kettles": "twice.", "toaster": "once.", "oven": "often."}.items():
        assert corpus.search(f"What repairs did the {thing} get?", 1)[0].text.endswith(answer)
    assert corpus.search("What is 7?", 9) == corpus.search("is", 9)
    assert [found.heading for found in corpus.search("WHO speaks?", 9)] == ["Hobs"]
    (tmp_path / "b.txt").unlink()  # its title leaves the passage that it shared
    assert corpus_of(tmp_path, {}).search("toaster", 9) == []
