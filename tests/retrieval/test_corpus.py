import errno
import os
import threading
import unicodedata
from unittest import mock

import pytest

from mrc_dist.documents.reading import DocumentReader
from mrc_dist.errors import UserError
from mrc_dist.retrieval.corpus import Corpus, readable_files
from mrc_dist.store import storage


def corpus_of(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    corpus = Corpus([str(folder)], "utf-8")
    corpus.update()
    return corpus


def found(corpus, question, count=5):
    return [storage.name(passage.file) for passage in corpus.search(question, count)]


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
    read, reads = [], DocumentReader.read
    monkeypatch.setattr(DocumentReader, "read", lambda *args: read.append(args[1]) or reads(*args))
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


def test_searches_go_on_while_files_are_read_and_find_each_step(tmp_path, monkeypatch):
    corpus, seen, read = corpus_of(tmp_path, {"a.txt": "red fox"}), [], DocumentReader.read

    def search_and_read(*arguments):
        seen.append(sorted(found(corpus, "fox")))  # it would wait for ever within a transaction
        return read(*arguments)

    monkeypatch.setattr(DocumentReader, "read", search_and_read)
    monkeypatch.setattr("mrc_dist.retrieval.corpus._STEP_CHARACTERS", 10)
    monkeypatch.setattr("mrc_dist.retrieval.corpus.usable_threads", lambda: 1)
    for name in "bcd":
        (tmp_path / f"{name}.txt").write_text(f"fox {name * 2}")
    corpus.update()
    assert seen == [["a.txt"], ["a.txt"], ["a.txt", "b.txt", "c.txt"]]
    assert len(found(corpus, "fox")) == corpus.files == 4


def test_files_are_read_on_all_cores_and_progress_is_told(tmp_path, monkeypatch):
    read, together, told, lines = DocumentReader.read, threading.Barrier(3), threading.Event(), []

    def meeting(*arguments):
        together.wait(60)
        told.wait(60)
        return read(*arguments)

    monkeypatch.setattr(DocumentReader, "read", meeting)
    monkeypatch.setattr("mrc_dist.retrieval.corpus.usable_threads", lambda: 3)
    for name in "abc":
        (tmp_path / f"{name}.txt").write_text(f"fox {name * 2}")
    corpus = Corpus([str(tmp_path)], "utf-8")
    corpus.update(lambda line: lines.append(line) or told.set())
    assert lines[0] == "reading documents: 0 of 3 files"
    assert found(corpus, "fox") == ["a.txt", "b.txt", "c.txt"]


@pytest.mark.parametrize(
    ("written", "asked"),
    [
        ("房间号是４０２１。", "4021"),
        ("连接ＵＳＢ接口", "usb"),
        ("an X-ray room", "xray"),
        (unicodedata.normalize("NFD", "Nîmes is warm"), "NÎMES"),
        ("Łódź is cold", "lodz"),
        ("die Straße", "STRASSE"),
        ("Καλημέρα", "ΚΑΛΗΜΕΡΑ"),
        (unicodedata.normalize("NFD", "서울"), "서울"),
        ("ｶﾞｽ", "ガス"),
        ("a ﬁne lan\u00adtern", "lantern"),
        ("tea\u200bkettle", "kettle"),
        ("Brightco™ lamps", "brightco"),
        ("图 书 馆 在 东 边", "图书馆"),
        ("图书馆在东边", "图 书 馆"),
        ("图书\n馆在东边", "图书馆"),
        ("这一台机器是去年才买来的\n新机器，它的型号是KX9\n00系列", "kx900"),
        ("使用deep\nlearning方法", "learning"),
        ("圖書館在東邊", "图书馆"),
        ("the KX-500", "kx500"),
        ("ZT900", "ZT 900"),
        ("1,000 euros", "1000"),
        ("max_retries", "maxretries"),
        ("more infor-\r\nmation", "information"),
    ],
)
def test_what_is_the_same_to_a_person_is_found(tmp_path, reads_here, written, asked):
    files = {"a.txt": written, "b.txt": written + "\n\n", "other.txt": "Nothing else. 其他 άλλη"}
    assert found(corpus_of(tmp_path, files), asked) == ["a.txt"]
    assert found(corpus_of(tmp_path, files | {"a.txt": asked, "b.txt": ""}), written) == ["a.txt"]


@pytest.mark.parametrize(
    ("asked", "right", "others"),
    [
        ("firmware 5.4", "Firmware v5.4 came in May", ["Firmware v4.5", "Firmware 5, part 4"]),
        ("3.2.1", "release 3.2.1 of it", ["release 1.2.3", "release 2.1.3"]),
        ("KX500", "The KX-500 weighs 7", ["The ZT-500", "The KX-300"]),
        ("ZT-900", "The ZT900 weighs 9", ["The KX900", "The ZT100"]),
        ("the C++ course", "The C++ course is here", ["The C course", "The C# course"]),
        ("the C# course", "The C# course is here", ["The C course", "The C++ course"]),
        ("the C course", "The C course is here", ["The C# course", "The C++ course"]),
        ("茶多少钱？", "绿茶十元", ["咖啡八元"]),
        ("猫", "猫咪在睡觉", ["小狗在睡觉"]),
        ("warrenty", "The warranty is long", ["The war"]),
        ("registratoin", "Registrations close", ["A register"]),
        ("planet", "The planet is far away", ["The planes"]),
    ],
)
def test_the_passage_that_was_meant_comes_first(tmp_path, reads_here, asked, right, others):
    fillers = {f"{n}.txt": f"Filler {n}{n}x" for n in "abcdefg"}
    files = {f"o{n}.txt": text for n, text in enumerate(others)} | {"z.txt": right} | fillers
    assert found(corpus_of(tmp_path, files), asked, 1) == ["z.txt"]


def test_a_short_word_is_never_taken_for_another(tmp_path):
    assert found(corpus_of(tmp_path, {"a.txt": "The bike costs 200000"}), "bake 200001") == []


def test_copies_crowd_nothing_out_and_outlive_each_other(tmp_path):
    notice = "The ferry leaves the north pier at nine, and the ferry is back by noon."
    files = {"a.md": f"{notice}\n\n" * 300, "b.md": notice.replace(" at ", "\r\nat\xa0")}
    corpus = corpus_of(tmp_path, files | {"c.md": "A later ferry goes on Sundays " + "only " * 20})
    assert found(corpus, "ferry", 2) == ["a.md", "c.md"]
    assert len(corpus.view.copies(corpus.search("ferry", 1)[0], 400)[0]) == 301
    assert found(corpus_of(tmp_path, {"a.md": ""}), "ferry") == ["b.md", "c.md"]
    assert found(corpus_of(tmp_path, {"a.md": "lot 1 23", "b.md": "lot 12 3"}), "lot pier") == [
        "a.md",
        "b.md",
    ]


def test_a_withheld_file_takes_its_copies_with_it(tmp_path):
    files = {"a.md": "an owl", "b.md": "An owl", "c.md": "a barn owl hunts", "d.md": "a lark"}
    corpus = corpus_of(tmp_path, files)
    best, other = corpus.search("owl", 5)
    assert best.score > other.score > 0
    assert corpus.search("owl", 1, without=[f"{tmp_path}/b.md"]) == [other]


def test_links_are_followed_once_and_faults_stop_nothing(tmp_path, monkeypatch):
    root, scandir = tmp_path / "root", os.scandir
    corpus_of(tmp_path, dict.fromkeys(["root/z/a.md", "root/shut/b.md", "outside/c.md"], "owl"))
    links = {"a": "z", "a.md": "z/a.md"}
    faulty = {"out": "../outside"} | {
        "z/up": "..",
        "above": "..",
        "self": "self",
        "gone.md": "nowhere",
    }
    for name, target in (links | faulty).items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe.txt")

    def refusing(path):  # permissions would not stop a test that runs as root
        if str(path).endswith("shut"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    corpus = corpus_of(root, {})
    assert readable_files(str(root)) == [f"{root}/z/a.md"]
    assert corpus.files == 1
    assert corpus.unread.keys() == {f"{root}/{name}" for name in [*faulty, "shut", "pipe.txt"]}
    assert readable_files(f"{root}/a.md") == [f"{root}/a.md"]
    assert readable_files(f"{root}/self") == readable_files(f"{root}/missing") == []
    with pytest.raises(UserError, match=r"no document .* Permission denied"):
        corpus_of(root / "shut", {})


def test_listing_asks_the_disk_once_for_each_file(tmp_path):
    corpus_of(tmp_path, {f"a/b/{number}.md": "owl" for number in range(200)})
    with (
        mock.patch("os.stat", wraps=os.stat) as stat,
        mock.patch("os.lstat", wraps=os.lstat) as link,
    ):
        assert len(readable_files(str(tmp_path))) == 200
    assert 200 < stat.call_count + link.call_count < 250


DAMAGES = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "flipped": lambda path: path.write_bytes(bytes(byte ^ 1 for byte in path.read_bytes())),
}


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
@pytest.mark.parametrize("name", ["*.store", "meta.json", "words.json"])
def test_a_damaged_index_is_built_again(tmp_path, monkeypatch, reads_here, damage, name):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    corpus = corpus_of(tmp_path / "birds", {"a.md": "a grey heron", "b.md": "a swift"})
    expected = corpus.search("heron", 3)
    damage(next(storage.cache_folder("index").rglob(name)))
    corpus = corpus_of(tmp_path / "birds", {})
    assert corpus.search("heron", 3) == expected != []
    damage(next(storage.cache_folder("index").rglob(name)))  # under a corpus that is in use
    corpus.update()
    assert corpus.search("heron", 3) == expected
