"""What holds for every kind of file, and `mrc passages`."""

import json
import random
from functools import partial
from pathlib import Path

import pytest
from reportlab.lib.pdfencrypt import StandardEncryption

from mrc_dist.documents import reading
from mrc_dist.documents.document import Unreadable
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.store import storage
from scripts.pages import write_article
from tests.support import read_lines
from tests.support.documents import drawn, picture, read, zipped


def corpus_of(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    corpus = Corpus([str(folder)], "utf-8")
    corpus.update()
    return corpus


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
    for suffix in "txt", "md", "html", "docx", "pdf":
        write_article(path := tmp_path / f"a.{suffix}", "Ferries", paragraphs)
        found[suffix] = read(path.name, path.read_bytes())
        assert [one.text for one in found[suffix]] == [one.text for one in found["txt"]]
        assert {one.heading for one in found[suffix]} == {None if suffix == "txt" else "Ferries"}
    assert found["pdf"][0].page == 1 < found["pdf"][-1].page
    assert found["docx"][0].page is None


def test_unreadable_files_are_counted_by_cause_and_stop_nothing(tmp_path):
    whole = drawn(["An owl hunts at night."])
    old = bytes.fromhex("d0cf11e0")
    faulty = {
        "locked.pdf": (drawn(["owl"], encrypt="secret"), "encrypted"),
        "blank.pdf": (drawn([]), "no text"),
        "old.pptx": (old, "old format"),
        "cut.xlsx": (b"PK", "damaged"),
        "open.csv": (b'a,b\n"owl,2', "quote"),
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
    half = partial(picture, height=400)
    read = {
        "whole.PDF": whole,
        "owned.pdf": drawn(["owl two"], encrypt=StandardEncryption("", "owner", canCopy=0)),
        "part.pdf": drawn(
            [half, "A lark sings. " * 5], ["An owl is here. " * 5], [half, "A wren sings. " * 5]
        ),
        "z.HTM": b"<font>" * 1500 + b"owl four",
    }
    files = {name: content for name, (content, _) in faulty.items()} | read | {"~$open.docx": b"x"}
    causes = {name: cause for name, (_, cause) in faulty.items()} | {
        "part.pdf, pages 1, 3": "pictures"
    }
    for corpus in corpus_of(tmp_path, files), corpus_of(tmp_path, {}):  # read, and remembered
        assert corpus.files == len(read)
        assert corpus.unread.keys() == {f"{tmp_path}/{name}" for name in causes}
        assert all(cause in corpus.unread[f"{tmp_path}/{name}"] for name, cause in causes.items())
        pages = {Path(found.file).name: found.page for found in corpus.search("owls", 9)}
        assert pages == {"whole.PDF": 1, "owned.pdf": 1, "part.pdf": 2, "z.HTM": None}


def test_a_crash_or_a_missing_library_costs_only_its_file(tmp_path, monkeypatch):
    (tmp_path / "pypdfium2.py").write_text("import os; os.abort()")
    (tmp_path / "anydoc.py").write_text("raise ImportError(name='anydoc')")
    monkeypatch.syspath_prepend(tmp_path)
    (folder := tmp_path / "documents").mkdir()
    corpus = corpus_of(folder, {"a.pdf": b"", "b.docx": b"", "c.html": b"owl"})
    assert corpus.files == 1
    assert "damaged" in corpus.unread[f"{folder}/a.pdf"]
    assert "library anydoc" in corpus.unread[f"{folder}/b.docx"]
    monkeypatch.undo()
    assert "damaged" in corpus_of(folder, {}).unread[f"{folder}/b.docx"]  # it was tried again


def test_a_file_that_is_too_large_is_not_opened(tmp_path):
    with (tmp_path / "a.pdf").open("wb") as file:
        file.truncate(200_000_001)
    with pytest.raises(Unreadable, match="more than 200,000,000 bytes"):
        reading.content_of(file.name, storage.stamp(file.name))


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


def test_the_command_shows_each_passage_in_its_place(mrc, tmp_path):
    (tmp_path / "a.md").write_text(
        "# Port\n\n## Fares\n\nTwo euros.\x1b[2J\n\n## Hours\n\nAt nine."
    )
    (tmp_path / "b.pdf").write_bytes(drawn([], ["The pier is closed."]))
    (tmp_path / "c.csv").write_text("Boat,Seats\nGull,12")
    (tmp_path / "d.docx").write_text("nothing of the kind")
    ended = mrc("passages", tmp_path)
    assert ended.status == 0 and "\x1b" not in ended.out
    for place in 'a.md, under "Port > Hours", characters', "b.pdf, page 2,", "c.csv, row 2,":
        assert f"{tmp_path}/{place}" in ended.out
    assert f"Not read: {tmp_path}/d.docx: it is damaged" in ended.err
    fares, hours, pier, _, boat = map(
        json.loads, mrc("passages", tmp_path, "--json").out.splitlines()
    )
    assert (hours["text"], hours["headings"]) == ("Hours\n\nAt nine.", ["Port", "Hours"])
    assert (fares["next"], hours["previous"], hours["next"]) == (
        hours["start"],
        fares["start"],
        None,
    )
    assert (pier["page"], boat["row"], boat["text"]) == (2, 2, "Boat: Gull | Seats: 12")
    assert mrc("passages", tmp_path / "d.docx").status == 2


def test_a_sheet_of_questions_does_not_answer_itself(mrc, tmp_path, trained):
    (tmp_path / "guide.txt").write_text("鹤岩镇的门票是四十元。")
    (sheet := tmp_path / "asked.csv").write_text("question,answers\n鹤岩镇门票多少钱,四十元")
    ended = mrc("predict", trained, sheet, "--corpus", tmp_path, "-o", tmp_path / "p.jsonl")
    assert "it holds the questions" in ended.err
    (line,) = read_lines(tmp_path / "p.jsonl")
    assert "guide.txt" in str(line) and "asked.csv" not in str(line["sources"])
