import json
import socket
import sys
import time
from contextlib import contextmanager, suppress
from unittest.mock import Mock

import boto3
import pytest
import s3fs
from aiobotocore.httpsession import AIOHTTPSession
from webdataset import ShardWriter

import mrc_dist
from mrc_dist.errors import UserError
from mrc_dist.store import checksums, patterns, storage
from mrc_dist.store.json_files import JsonFile
from scripts import s3
from scripts.jobs import Job, wait_for
from tests.support import arguments, logged, read_lines


@contextmanager
def serving(failing):
    """An S3 server that fails that share of its requests, and its port."""
    with Job(sys.executable, "-m", "scripts.s3", "127.0.0.1", 0, failing) as job:
        yield job, wait_for(lambda: job.output.partition("listening on ")[2].strip())


def use_port(port, monkeypatch):
    for name, value in s3.environment("127.0.0.1", port).items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture(scope="module")
def shared_port():
    with serving(0) as (_, port):
        yield port


@pytest.fixture
def server(shared_port, monkeypatch):
    use_port(shared_port, monkeypatch)


@pytest.fixture
def unreliable_server(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with serving(0.05) as (job, port):
        use_port(port, monkeypatch)
        yield job


@pytest.fixture(params=["local", "s3"])
def folder(request, tmp_path):
    if request.param == "local":
        return str(tmp_path)
    request.getfixturevalue("server")
    return f"s3://bucket/{tmp_path.name}"


def test_a_file_appears_whole_or_not_at_all_and_exclusively_if_asked(folder):
    storage.write(f"{folder}/a", b"old", exclusive=True)
    with pytest.raises(ZeroDivisionError), storage.writing(f"{folder}/a") as file:
        file.write(b"new" * (1 // 0))
    with pytest.raises(FileExistsError):
        storage.write(f"{folder}/a", b"second", exclusive=True)
    assert (storage.names(folder), storage.read(f"{folder}/a")) == (["a"], b"old")


def test_names_that_look_like_globs_are_only_names(folder):
    for name in ("run[1]", "run1"):
        storage.write(f"{folder}/{name}/inner/a[b]", name.encode())
    assert storage.read(f"{folder}/run[1]/inner/a[b]") == b"run[1]"
    with storage.local_copy(f"{folder}/run[1]") as copy:
        assert (copy / "inner/a[b]").read_bytes() == b"run[1]"
    storage.remove(f"{folder}/run[1]")
    assert storage.names(folder) == ["run1"]


@pytest.mark.parametrize("root", ["s3a://bucket/folder", "memory://folder"])
def test_any_name_of_a_store_is_kept_and_copied_within_the_scratch_folder(root, request):
    if root.startswith("s3a"):
        request.getfixturevalue("server")
    storage.write(f"{root}/inner/a", b"a")
    for found in (patterns.glob(f"{root}/*/a"), storage.stamps(root)):
        (url,) = found
        assert url.partition(":")[0] == root.partition(":")[0]
        assert storage.read(url) == b"a"
    with storage.local_copy(root) as folder, storage.local_copy(f"{root}/inner/a") as file:
        assert (folder / "inner/a").read_bytes() == file.read_bytes() == b"a"
    storage.remove(root)
    assert not storage.exists(f"{root}/inner/a")


def test_a_store_that_is_down_is_an_error_not_an_absent_file(monkeypatch):
    monkeypatch.setattr(storage, "PATIENCE", 0)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        use_port(str(not_listening.getsockname()[1]), monkeypatch)
        with pytest.raises(OSError, match="s3://bucket/a: Could not connect"):
            storage.exists("s3://bucket/a")


@pytest.fixture
def pauses(monkeypatch):
    """Those between attempts, which then take no time."""
    slept = []
    monkeypatch.setattr(storage, "time", Mock(monotonic=time.monotonic, sleep=slept.append))
    return slept


def read_as_a_stream(url):
    with storage.open_binary(url) as file:
        return file.read()


CALLS = {
    "read": lambda url: storage.read(f"{url}/in/a"),
    "range": lambda url: storage.read(f"{url}/in/a", 0, 1),
    "stream": lambda url: read_as_a_stream(f"{url}/in/a"),
    "write": lambda url: storage.write(f"{url}/in/a", b"a"),
    "large write": lambda url: storage.write(f"{url}/large", bytes(1_000_000)),
    "names": lambda url: storage.names(f"{url}/in"),
    "match": lambda url: patterns.matching([f"{url}/*/a", f"{url}/{{in,on}}/a"]),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_store_that_hangs_gets_three_requests_within_our_patience(call, monkeypatch, pauses):
    monkeypatch.setattr(storage, "TIMEOUT", 0.2)
    monkeypatch.setattr(storage, "PATIENCE", 1.5)  # of which the pauses take 1.1
    with socket.create_server(("127.0.0.1", 0)) as silent:
        use_port(str(silent.getsockname()[1]), monkeypatch)
        storage._filesystem("s3://bucket").connect()  # making a client takes longer than that
        with pytest.raises(OSError, match=r"s3://bucket/\S+: (Read timeout|The store does not)"):
            CALLS[call]("s3://bucket")
        silent.setblocking(False)
        requests = 0
        with suppress(BlockingIOError):
            while silent.accept()[0].close() is None:
                requests += 1
    assert (requests, pauses) == (3, [0.5, pytest.approx(0.6, abs=0.05)])


def test_a_store_that_keeps_refusing_is_asked_for_half_a_minute(monkeypatch, pauses):
    with serving(1) as (job, port):
        use_port(port, monkeypatch)
        with pytest.raises(OSError, match="Reduce your request rate"):
            storage.read("s3://bucket/a", 0, 1)
        assert wait_for(lambda: job.output.count("503\n") >= len(pauses) + 1)
        assert job.output.count("503\n") == len(pauses) + 1 <= 7
    assert 15 < sum(pauses) <= 30


@pytest.mark.parametrize("call", CALLS)
def test_no_single_failed_request_changes_a_result(call, server, monkeypatch, pauses):
    for name in ("in/a", "on/a"):
        storage.write(f"s3://bucket/retried/{name}", b"a")
    count, failing = 0, None

    async def send(*arguments, real=AIOHTTPSession.send):
        nonlocal count
        count += 1
        if count == failing:
            raise ConnectionResetError
        return await real(*arguments)

    monkeypatch.setattr(AIOHTTPSession, "send", send)
    expected, requests = CALLS[call]("s3://bucket/retried"), count
    for failing in range(1, requests + 1):  # noqa: B007
        count = 0
        assert CALLS[call]("s3://bucket/retried") == expected
    assert pauses


@pytest.mark.parametrize("slash", ["/", ""])
def test_the_markers_of_folders_are_no_files(slash, server, tmp_path):
    root, client = f"s3://bucket/{tmp_path.name}", boto3.client("s3")
    for name in ("/", f"/in{slash}", "/empty/"):
        client.put_object(Bucket="bucket", Key=tmp_path.name + name, Body=b"")
    files = [f"{root}/a", f"{root}/in/b"]
    for url in files:
        storage.write(url, b"")
    assert (storage.names(root), storage.names(f"{root}/empty")) == (["a", "empty", "in"], [])
    assert patterns.glob(f"{root}/**") == sorted(storage.stamps(root)) == files
    assert patterns.glob(f"{root}/*") == patterns.glob(f"{root}/**/a") == files[:1]
    with storage.local_copy(root) as copy:
        assert checksums.files_in(copy) == ["a", "in/b"]
    storage.remove(root)
    assert not storage.exists(root)


def test_a_model_and_shards_are_read_from_folders_that_a_console_made(
    server, trained, tiny, tmp_path
):
    model, questions = trained / "main/seed-1/model", read_lines(tiny["data.test"])
    for key in ("made/", "made/model/", "made/shards/"):
        boto3.client("s3").put_object(Bucket="bucket", Key=key, Body=b"")
    with ShardWriter(f"{tmp_path}/%d.tgz", maxcount=2, verbose=0) as writer:
        for number, question in enumerate(questions):
            writer.write({"__key__": str(number), "json": question})
    storage.upload(model, "s3://bucket/made/model")
    storage.upload(tmp_path, "s3://bucket/made/shards")
    remote = mrc_dist.load("s3://bucket/made/model")
    expected = mrc_dist.load(model).predict(questions)
    assert remote.predict("s3://bucket/made/shards/{0..1}.tgz") == expected
    with pytest.raises(UserError, match=r"No file matches s3://bucket/made/shards/2\.tgz"):
        remote.predict("s3://bucket/made/shards/{0..9999}.tgz")


@pytest.mark.slow
def test_a_run_on_an_unreliable_store_equals_a_local_one(
    mrc, unreliable_server, tiny, trained, tmp_path
):
    with open(tiny["data.train"], "rb") as file:
        storage.write("s3://bucket/data/train.jsonl", file.read())
    settings = tiny | {"data.train": "s3://bucket/data/*.jsonl", "output": "s3://bucket/out"}
    ended = mrc("run", "demo", "--inline", *arguments(settings), "train.checkpoint_every=7")
    assert ended.status == 0, ended.err
    assert unreliable_server.output.count("503") > 5
    assert list((tmp_path / "cache/mrc-dist/blocks").iterdir())
    run = "main/seed-1"
    with storage.local_copy("s3://bucket/out") as copy:
        assert logged(copy) == logged(trained)
        assert not (copy / run / "checkpoints").exists()
    remote, local = mrc_dist.load("s3://bucket/out"), mrc_dist.load(trained / run)
    questions = read_lines(tiny["data.test"])
    assert remote.predict(questions) == local.predict(questions)
    (experiment,) = json.loads(mrc("status", "s3://bucket/out", "--json").out)["experiments"]
    assert [(r["path"], r["state"], r["step"]) for r in experiment["runs"]] == [(run, "done", 20)]


def test_a_draft_appears_under_its_late_name_or_leaves_nothing(tmp_path):
    published, abandoned = storage.Draft(str(tmp_path)), storage.Draft(str(tmp_path))
    for draft in (published, abandoned):
        with open(draft.path, "wb") as file:
            file.write(b"whole")
    published.publish(f"{tmp_path}/named")
    del draft, abandoned
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("named", b"whole")]


def test_no_flipped_bit_of_a_document_goes_unnoticed(tmp_path):
    path, content = tmp_path / "document.json", {"members": ["种子-1"], "scores": {"f1": 61.25}}
    (file := JsonFile(str(path), dict)).write(content)
    whole, stored = path.read_bytes(), file.read()
    assert stored.items() > content.items()
    for bit in range(8 * len(whole)):
        flipped = bytearray(whole)
        flipped[bit // 8] ^= 1 << bit % 8
        path.write_bytes(flipped)
        with suppress(UserError):
            assert file.read() == stored
    path.write_bytes(json.dumps(stored, indent=4).replace("\n", "\r\n").encode())
    assert file.read() == stored
