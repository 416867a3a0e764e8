import gzip
import io
import json
import pickle
import runpy
import sys
import tarfile
import tracemalloc
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
import webdataset

import mrc_dist
from mrc_dist.errors import BadRecord, UserError
from mrc_dist.formats import tars
from mrc_dist.formats.rows import read_rows
from mrc_dist.settings import DataSettings
from mrc_dist.shards.dataset import Dataset
from mrc_dist.store import patterns, storage
from mrc_dist.tasks import TASKS, task_named
from tests.support import ROOT, SAMPLES, arguments, read_lines, write_lines

ROWS = [{"question": f"问题 {n}?", "context": f"It is {n}.", "answer": str(n)} for n in range(5)]


def write_shards(folder, rows, each=2, suffix="tar", **options):
    """As a user would. Returns their brace pattern."""
    names = f"{folder}/part-%03d.{suffix}"
    with webdataset.ShardWriter(names, maxcount=each, verbose=0, **options) as writer:
        for number, row in enumerate(rows):
            writer.write({"__key__": f"v1.0/问/{number}", "json": row, "cls": 1, "txt": "more"})
    return f"{folder}/part-{{000..{(len(rows) - 1) // each:03d}}}.{suffix}"


def write_tar(path, files):
    with tarfile.open(path, "w") as tar:
        for name, content in files:
            content = content if isinstance(content, bytes) else json.dumps(content).encode()
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def values(path, encoding="utf-8", columns={}):  # noqa: B006
    return [record.value() for record in read_rows(str(path), encoding, columns)]


def read_as(task, pattern):
    records = task_named(task).files.all_records(patterns.matching([str(pattern)]), DataSettings())
    return [record.value() for record in records]


def prepared(mrc, output, recipe, settings):
    """The bytes of every prepared shard, by split."""
    ended = mrc("prepare", recipe, "--inline", *arguments(settings | {"output": output}))
    assert ended.status == 0, ended.err
    shards = output.glob("prepared/*/*.tar")
    return sorted((path.parent.name.partition("-")[0], path.read_bytes()) for path in shards)


@pytest.mark.parametrize("task", TASKS)
def test_shards_are_prepared_like_json_lines(mrc, small, task, tmp_path):
    recipe, settings = small(task)
    rows = read_lines(settings["data.train"])
    rows = [{k: v for k, v in row.items() if k != "id" and not k.endswith("_id")} for row in rows]
    lines, shards = {}, {}
    for split, part in {"train": [*rows, rows[0]], "dev": rows[:3], "test": rows[3:]}.items():
        (tmp_path / split).mkdir()
        lines[f"data.{split}"] = write_lines(tmp_path / f"{split}.jsonl", part)
        shards[f"data.{split}"] = write_shards(tmp_path / split, part)
    expected = prepared(mrc, tmp_path / "lines", recipe, settings | lines)
    assert len(expected) >= 3
    assert prepared(mrc, tmp_path / "shards", recipe, settings | shards) == expected


def test_shards_are_answered_and_scored_like_json_lines(mrc, trained, tiny, tmp_path):
    lines = tiny["data.dev"]
    shards = write_shards(tmp_path, read_lines(lines), each=4)
    results = []
    for questions in (lines, shards):
        assert mrc("predict", trained, questions, "-o", tmp_path / "out").status == 0
        scores = mrc_dist.evaluate(tmp_path / "out", questions)
        results.append((read_lines(tmp_path / "out"), scores))
    assert results[0] == results[1]
    assert len(results[0][0]) == 9


@pytest.mark.parametrize(
    ("task", "rows"),
    [
        ("selection", [{"question": "q", "answer": text, "label": text == "a"} for text in "abc"]),
        ("selection", [{"question": text, "answer": text * 2} for text in "abc"]),
        ("extractive", [*ROWS[:2], {"question": "q", "context": "c", "answers": []}]),
    ],
    ids=["a question's rows", "an FAQ", "a last shard without answers"],
)
def test_it_does_not_matter_where_the_writer_began_a_shard(task, rows, tmp_path):
    expected = read_as(task, write_lines(tmp_path / "all.jsonl", rows))
    assert read_as(task, write_shards(tmp_path, rows)) == expected


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [("tar.gz", None), ("tgz", None), ("tar", True), ("tar.bz2", None), ("tar.xz", None)],
)
def test_compressed_shards(suffix, compress, tmp_path):
    pattern = write_shards(tmp_path, ROWS, suffix=suffix, compress=compress)
    assert read_as("opinion", pattern) == ROWS


def test_a_folder_that_tar_packed_is_read_with_columns_and_an_encoding(tmp_path):
    text = json.dumps({"Frage": "问题"}, ensure_ascii=False, indent=1).encode("gb18030")
    others = [("README", b"x"), ("__meta__/a.json", b"x"), ("./d/._a.json", b"\0\5")]
    files = [*others, ("./d/a.JSON", text)]
    path = write_tar(tmp_path / "a.tar", files)
    assert values(path, "gb18030", {"question": "Frage"}) == [{"Frage": "问题", "question": "问题"}]
    with pytest.raises(UserError, match=r"a\.tar, sample \./d/a: this is not utf-8 text"):
        values(path)


def test_nothing_is_run_or_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "trap"), "w")

    files = [("a.json", ROWS[0]), ("a.pyd", pickle.dumps(Trap()))]
    assert values(write_tar(tmp_path / "a.tar", files)) == ROWS[:1]
    with pytest.raises(UserError, match="No file matches"):
        read_as("opinion", f"pipe:touch {tmp_path}/trap # .tar")
    assert not (tmp_path / "trap").exists()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_no_cut_loses_a_sample_unnoticed(pack, tmp_path):
    write_shards(tmp_path, ROWS[:3], each=3)
    path = tmp_path / "part-000.tar"
    whole = pack(path.read_bytes())
    last = len(whole.rstrip(b"\0")) if pack is bytes else len(whole) - 1
    for size in {*range(1, last, 256 if pack is bytes else 7), *range(512, last + 512, 512)}:
        path.write_bytes(whole[: min(size, len(whole) - 1)])
        with pytest.raises(UserError, match=r"part-000\.tar is.* cut off or damaged"):
            values(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tar: b"", "the file is empty"),
        (lambda tar: bytes(10240), "has no samples"),
        (lambda tar: b'{"question": "q"}\n' * 99, "is no tar file"),
        (lambda tar: tar.replace(b"2.json", b"X.json"), "after sample 0, cut off or damaged"),
        (lambda tar: tar + tar, "goes on after its end"),
        (lambda tar: gzip.compress(tar)[:-8] + bytes(8), "cut off or damaged"),
    ],
)
def test_a_shard_that_is_not_whole_is_refused(change, message, tmp_path):
    path = write_tar(tmp_path / "a.tar", [(f"{n}.json", row) for n, row in enumerate(ROWS)])
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(UserError, match=rf"a\.tar.*{message}"):
        values(path)


def test_a_sample_without_json_is_a_bad_record_and_further_json_is_counted(tmp_path):
    names = ["a.txt", "b.1.json", "c.json", "c.2.json", "d.json", "e.png"]
    path = write_tar(tmp_path / "a.tar", [(name, ROWS[0]) for name in names])
    a, b, c, d, e = read_rows(str(path), "utf-8", {})
    for record, cause in [(a, r"only \.txt"), (b, "first dot"), (e, r"only \.png")]:
        with pytest.raises(BadRecord, match=rf"has no \.json field .*{cause}"):
            record.value()
    assert (e.where, c.value(), d.note) == (f"{path}, sample e", ROWS[0], "")
    assert "further .json" in c.note
    with pytest.raises(UserError, match=r"holds a\.json twice"):
        values(write_tar(path, [("a.json", row) for row in ROWS]))


def test_our_own_shards_are_refused_by_name(trained):
    shards = list(trained.glob("prepared/*/*.tar"))
    assert len(shards) >= 3
    for path in shards:
        with pytest.raises(UserError, match="is a shard that mrc-dist prepared"):
            values(path)


def test_the_docs_example_reads_our_shards_as_training_does(trained, capsys, monkeypatch):
    folders = trained.glob("prepared/questions-*")
    folder = max(folders, key=lambda path: len(Dataset(str(path))))  # dev
    monkeypatch.setattr(sys, "argv", ["read_shards.py", str(folder)])
    script = runpy.run_path(str(ROOT / "docs/examples/read_shards.py"), run_name="__main__")
    expected = list(Dataset(str(folder)))
    assert capsys.readouterr().out.count("\n") == len(expected) == 9
    assert {"id", "question_text", "length", "reference", "positions"} <= expected[0].keys()
    np.testing.assert_equal(list(script["examples"](folder)), expected)


def test_a_tar_does_not_pass_for_text(mrc, tmp_path):
    path = write_tar(tmp_path / "a.tar", [("a.json", {"id": 1, "answer": "a"})])
    assert "must be a text file" in mrc("evaluate", path, SAMPLES / "opinion.dev.jsonl").err


def test_memory_follows_neither_the_shard_nor_its_other_fields(tmp_path, monkeypatch):
    row = {"question": "q", "candidates": ["a" * 5000], "labels": [1]}
    files = [("0.mp4", bytes(3_000_000)), *((f"{n}.json", row) for n in range(600))]
    urls = [str(write_tar(tmp_path / "a.tar", files))]
    tracemalloc.start()
    try:
        count = sum(1 for _ in task_named("selection").files.all_records(urls, DataSettings()))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (count, peak < 2_000_000) == (600, True)
    monkeypatch.setattr(tars, "LONGEST_VALUE", 4000)
    with pytest.raises(UserError, match=r"0\.json has over 4,000 bytes"):
        values(urls[0])


@pytest.mark.timeout(120)
def test_braces_name_files_in_order_and_each_must_be_there(tmp_path):
    for name in ("a8", "a9", "a10", "b9", "{a,b}9", "odd{"):
        (tmp_path / name).touch()

    def names(pattern):
        return [storage.name(url) for url in patterns.matching([f"{tmp_path}/{pattern}"])]

    assert names("a{8..10}") == ["a8", "a9", "a10"]
    assert names("{b,a}*9") == ["b9", "a9"]
    assert names("{a,b}9") == names("{a,b}*") == ["{a,b}9"]
    assert names("odd{") == ["odd{"]
    with pytest.raises(UserError, match=r"matches \S*/b8, which is part of \S*/\{a,b\}\{8..9\}"):
        names("{a,b}{8..9}")
    with pytest.raises(UserError, match=r"No file matches \S*/a\{8..9\.$"):
        names("a{8..9")
    for pattern in ("a{0..99999999999999}", "a{0..999}{0..999}{0..999}"):
        with pytest.raises(UserError, match="spans more than 100,000 files"):
            names(pattern)


def test_a_shard_that_has_gone_since_the_last_run_is_named(mrc, tiny, tmp_path):
    pattern = write_shards(tmp_path, read_lines(tiny["data.train"])[:6])
    settings = tiny | {"data.train": pattern, "output": tmp_path / "out", "train.max_steps": 1}
    assert mrc("run", "demo", "--inline", *arguments(settings)).status == 0
    (tmp_path / "part-001.tar").unlink()
    for path in (tmp_path / "out").glob("prepared/train-*/manifest.json"):
        path.unlink()
    assert "part-001.tar" in mrc("prepare", "demo", "--inline", *arguments(settings)).err


def test_a_signed_address_is_known_by_its_path(tmp_path):
    write_shards(tmp_path, ROWS, each=5)
    (tmp_path / "rows.jsonl.gz").write_bytes(gzip.compress(b"".join(map(storage.to_json, ROWS))))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        for name in ("part-000.tar", "rows.jsonl.gz"):
            rows = read_as("extractive", f"http://127.0.0.1:{server.server_port}/{name}?sig=a/b")
            assert [row["answer"] for row in rows] == list("01234")
        server.shutdown()
