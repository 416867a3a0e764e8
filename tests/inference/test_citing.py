import pytest

from mrc_dist.cli.counts import unread_lines
from mrc_dist.cli.showing import show_answers
from mrc_dist.inference.citing import cited
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.tasks.answers import Located


def test_equal_answers_merge_and_each_source_indexes_its_own_file(tmp_path, capsys):
    files = {
        "a.md": "索道全\r\n长2340\r\n米。",
        "b.md": "\n索道全长２３４０米。",
        "c.md": "据说索道有2340米长",
        "d.md": "旧索道只有900米",
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())
    corpus = Corpus([str(tmp_path)], "utf-8")
    corpus.update()
    passages = sorted(corpus.search("索道", 3))
    given = [("2340米", 0.35, 0, 4, 9), ("2340米", 0.2, 1, 5, 10), ("900米", 0.4, 2, 5, 9)]
    merged, other = cited([Located(*one) for one in given], passages, corpus)
    assert (merged["answer"], other["answer"]) == ("2340米", "900米")
    assert merged["probability"] == pytest.approx(0.55)
    assert merged["context"] == "索道全长2340米。"
    assert merged["sources"][0].items() < merged.items()
    there = [files[one["file"][-4:]][one["start"] : one["end"]] for one in merged["sources"]]
    assert there == ["2340\r\n米", "２３４０米", "2340米"]
    show_answers([merged, other])
    assert capsys.readouterr().out.count("also") == 2


def test_the_sources_are_bounded_and_counted(tmp_path, capsys):
    notice = "The ferry leaves the north pier at nine, and the ferry is back by noon.\n\n"
    (tmp_path / "a.md").write_text(notice * 700)
    corpus = Corpus([str(tmp_path)], "utf-8")
    corpus.update()
    (answer,) = cited([Located("nine", 1.0, 0, 35, 39)], corpus.search("ferry", 1), corpus)
    assert (len(answer["sources"]), answer["source_count"]) == (50, 700)
    show_answers([answer])
    shown = capsys.readouterr().out
    assert f"and {699 - shown.count('also')} more" in shown


def test_the_terminal_shows_headings_and_unread_files(tmp_path, capsys):
    (tmp_path / "a.md").write_text("# Owls\n\nThey hunt mice.")
    for name in ("b.png", "c.png"):
        (tmp_path / name).touch()
    corpus = Corpus([str(tmp_path)], "utf-8")
    corpus.update()
    show_answers(cited([Located("mice", 1.0, 0, 16, 20)], corpus.search("mice", 1), corpus))
    assert 'a.md, under "Owls", characters 18 to 22' in capsys.readouterr().out
    total, cause = unread_lines(corpus.unread)
    assert (total, cause.split()[0]) == ("2 files were not read:", "2")
