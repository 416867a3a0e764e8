from hypothesis import given
from hypothesis import strategies as st

from mrc_dist.retrieval.corpus import PASSAGE_CHARACTERS, Corpus, passages_of


@given(
    st.lists(st.sampled_from(["中" * 70, "word ", "。", "\r\n", "\n\n", " ", "x" * 600])).map(
        "".join
    )
)
def test_passages_cover_the_text(text):
    parts = [text[start:end] for start, end in passages_of(text)]
    assert "".join("".join(parts).split()) == "".join(text.split())
    assert all(0 < len(part) <= PASSAGE_CHARACTERS for part in parts)


def test_only_changed_files_are_read_again_and_unreadable_ones_are_counted(tmp_path, monkeypatch):
    files = {
        "a.txt": "北京的秋天很短",
        "b.md": "上海的雨季很长",
        "c.txt": "广州",
        "d.pdf": "",
        ".e": "",
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode("gb18030" if name == "c.txt" else "utf-8-sig"))
    Corpus([str(tmp_path)], "utf-8").update()
    (tmp_path / "a.txt").write_text('南京的停车场 "OR" NEAR(', "utf-8")
    read, add = [], Corpus._add
    monkeypatch.setattr(Corpus, "_add", lambda *args: read.append(args[2]) or add(*args))
    corpus = Corpus([str(tmp_path)], "utf-8")
    corpus.update()
    assert (read, corpus.files, len(corpus.unread)) == ([f"{tmp_path}/a.txt"], 2, 2)
    assert "--encoding" in corpus.unread[f"{tmp_path}/c.txt"]
    assert corpus.search("北京", 5) == []
    assert len(corpus.search("怎么停车", 5)) == 1
    assert [hit.file[-4:] for hit in corpus.search('上海的 雨季" OR', 5)] == ["b.md", ".txt"]
    (tmp_path / "b.md").unlink()
    corpus.update()
    assert corpus.search("上海", 5) == []
