"""serving/: the small install and its image."""

import json
import re
import shlex
import signal
import subprocess
import sys
import tarfile
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import mrc_dist
from mrc_dist import libraries
from mrc_dist.errors import UserError
from scripts.gpu_check.encoders import save_encoder
from scripts.jobs import Job
from scripts.pages import write_article
from tests.support import ROOT, SAMPLES, read_lines
from tests.support.embedders import save_embedder
from tests.support.servers import client_of, served
from tests.test_stored import assert_same

DOCUMENTS = SAMPLES / "guide/documents"
DOCKERFILE = (ROOT / "serving/Dockerfile").read_text()
INSTALL = "pip install -c constraints.txt ./serving"


def project(folder):
    return tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]


def test_it_is_the_same_package_with_some_of_its_libraries():
    small, full = project("serving"), project(".")
    for key in ("name", "dynamic", "requires-python", "scripts"):
        assert small[key] == full[key]
    assert set(small["dependencies"]) < set(full["dependencies"])
    assert f"/{INSTALL}\n" in (ROOT / "docs/install.md").read_text()


def test_a_missing_library_is_named_but_a_missing_module_of_ours_is_a_bug():
    with pytest.raises(UserError, match="needs no_such_library, which"), libraries.explained():
        import no_such_library.part  # noqa: F401
    with pytest.raises(ModuleNotFoundError), libraries.explained():
        import mrc_dist.no_such_module  # noqa: F401


def instruction(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.M)


def test_the_image_is_not_root_and_starts_only_with_a_token(mrc, monkeypatch):
    assert instruction("USER") == ["1000"]
    assert INSTALL in instruction("RUN")[0].replace(" --no-cache-dir", "")
    assert all((ROOT / line.split()[0]).exists() for line in instruction("COPY"))
    monkeypatch.delenv("MRC_TOKEN", raising=False)
    _, *arguments = json.loads(*instruction("ENTRYPOINT")) + json.loads(*instruction("CMD"))
    ended = mrc(*arguments)
    assert (ended.status, "MRC_TOKEN" in ended.err) == (2, True)


def test_the_images_health_check_needs_no_token(trained):
    _, *check = json.loads(instruction("HEALTHCHECK")[0].partition("CMD")[2])
    app = mrc_dist.asgi_app(mrc_dist.load(trained, device="cpu"), token="sesame")
    with served(app) as client:
        check[-1] = check[-1].replace("8000", str(client.base_url.port))
        assert subprocess.run([sys.executable, *check]).returncode == 0
        check[-1] = check[-1].replace("/health", "/metrics")
        assert subprocess.run([sys.executable, *check]).returncode == 1


# Runs each command of its input, and prints their statuses and output. One process saves time.
COMMANDS = """
import contextlib, io, json, sys
import mrc_dist
from mrc_dist.cli.main import main

def ended(command):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        with contextlib.redirect_stderr(io.StringIO()) as err:
            try:
                eval(command) if isinstance(command, str) else main(command)
            except SystemExit as exit:
                return exit.code, out.getvalue(), err.getvalue()
            except ValueError as error:
                return 2, "", f"{error}\\n"

print(json.dumps([ended(command) for command in json.load(sys.stdin)]))
"""


class Environment:
    """A virtual environment that sees nothing of this one, nor of the checkout."""

    def __init__(self, folder):
        self.folder, self.python = folder, [folder / "bin/python", "-I"]
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        (self.packages,) = folder.glob("lib/python*/site-packages")

    def install(self):
        """Compiling every module would take longer than the rest of the test."""
        command = [*self.python, "-m", *shlex.split(INSTALL), "--no-compile", "--quiet"]
        ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr

    def megabytes(self):
        """On disk, with the bytecode that was left out, which is up to 1.2 times its source."""
        sizes = {path: path.lstat().st_blocks * 512 for path in self.folder.rglob("*")}
        sources = (p for p in sizes if p.suffix == ".py" and p.parent / "__pycache__" not in sizes)
        return (sum(sizes.values()) + 1.2 * sum(map(sizes.get, sources))) / 1e6

    def versions(self):
        found = metadata.distributions(path=[str(self.packages)])
        return {canonicalize_name(one.name): one.version for one in found}

    def borrow(self, name):
        """As `pip install NAME` would, but with links to this environment's files."""
        if canonicalize_name(name) in self.versions():
            return
        found = metadata.distribution(name)
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (self.packages / top).exists():
                (self.packages / top).symlink_to(found.locate_file(top))
        for needed in map(Requirement, found.requires or []):
            if not needed.marker or needed.marker.evaluate({"extra": ""}):
                self.borrow(needed.name)

    def run(self, *commands):
        """A list is a command of `mrc`, and a string is Python."""
        given = json.dumps(commands, default=str)
        command = [*self.python, "-c", COMMANDS]
        return json.loads(subprocess.check_output(command, input=given, text=True))


@pytest.mark.slow
def test_the_small_install_in_a_clean_environment(mrc, tmp_path, monkeypatch, trained, tiny_auto):
    small = Environment(tmp_path / "small")
    small.install()
    assert small.megabytes() < 600
    installed = small.versions()
    assert not installed.keys() & {"torch", "ray", "deepspeed", "gensim", "transformers"}
    pins = (line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines()[1:])
    pinned = {(canonicalize_name(name), version) for name, version in pins}
    assert {name for name, _ in installed.items() - pinned} <= {"mrc-dist", "pip", "setuptools"}

    monkeypatch.chdir(tmp_path)
    with tarfile.open(ROOT / "tests/stored/format-1.tar.xz") as archive:
        archive.extractall(filter="data")
    save_encoder(tmp_path / "checkpoint", head="ForQuestionAnswering")
    assert mrc("export", "checkpoint", "onnx", "--format=onnx").status == 0
    save_embedder(tmp_path / "embedder", save_encoder(tmp_path / "encoder"))
    assert mrc("export", "embedder", "int8", "--format=onnx", "--int8").status == 0
    assert mrc("export", tiny_auto, "all", "--int8").status == 0
    rows, question = SAMPLES / "extractive.dev.jsonl", "鹤岩镇门票多少钱"
    Path("kinds").mkdir()
    for suffix in "md", "html", "docx", "pdf":
        write_article(Path(f"kinds/a.{suffix}"), "Owls", ["An owl hunts at night."])
    working = [
        ["predict", "onnx", rows, "--top=2", "-o", "answers"],
        ["ask", "onnx", question, DOCUMENTS, "--json"],
        ["ask", "all", question, DOCUMENTS, "--json"],
        ["passages", "kinds", "--json"],
        ["passages", DOCUMENTS, "--question", "門票", "--embedder=int8", "--json"],
        ["evaluate", "answers", rows, "--json"],
        ["status", trained, "--json"],
        ["compare", trained, trained, "--json"],
    ]
    expected = [list(mrc(*command)) for command in working]
    answers = Path("answers").replace("expected").read_bytes()
    assert small.run(*working) == expected
    assert Path("answers").read_bytes() == answers

    Path("rows.parquet").touch()
    lacking = [
        ("torch", ["run", "demo"]),
        ("torch", ["prepare", "demo"]),
        ("torch", ["doctor"]),
        ("torch", ["ask", trained, question, DOCUMENTS]),
        ("torch", ["ask", "auto", question, DOCUMENTS]),
        ("torch", ["serve", "checkpoint", "--port=0"]),
        ("torch", ["export", "checkpoint", "new"]),
        ("", ["export", "checkpoint", "new", "--format=onnx"]),
        ("", ["export", "checkpoint", "new", "--format=transformers"]),
        ("scikit-learn", ["calibrate", "onnx", rows, "-o", "new"]),
        ("pyarrow", ["predict", "onnx", "rows.parquet", "-o", "new"]),
        ("torch", ["passages", "kinds", "--question=owl", "--embedder=embedder"]),
        ("torch", "mrc_dist.run('demo')"),
        ("torch", "mrc_dist.load('checkpoint')"),
        ("torch", "mrc_dist.load('onnx').ask('a', 'expected', reranker='selection/export')"),
        ("pyarrow", "mrc_dist.load('onnx').predict('rows.parquet')"),
        ("pyarrow", "mrc_dist.evaluate('answers', 'rows.parquet')"),
    ]
    before = set(tmp_path.iterdir())
    results = small.run(*(command for _, command in lacking))
    for (library, command), (status, _, said) in zip(lacking, results, strict=True):
        assert (status, said.count("\n")) == (2, 1), command
        assert library in said and "pip install -c constraints.txt ." in said, command
    assert set(tmp_path.iterdir()) == before

    own = ["env", "-u", "PYTHONPATH", "-C", tmp_path, small.folder / "bin/mrc"]
    assert b"serve" in subprocess.check_output([*own, "--help"])
    with Job(*own, "serve", "onnx", DOCUMENTS, "--port=0") as job:
        job.until(lambda: "Ctrl-C" in job.output)
        with client_of(re.search(r"http://\S+", job.output)[0]) as client:
            found = client.post("/ask", json={"question": question}).json()
            assert found == json.loads(expected[1][1])
            assert client.get("/").status_code == 200
        job.process.send_signal(signal.SIGTERM)
        assert job.finish() == 0

    small.borrow("torch")
    recurrent = ["multidoc", "opinion"]
    *results, (status, _, said) = small.run(
        *(["predict", f"{t}/export", f"{t}/rows.jsonl", "-o", f"{t}/now"] for t in recurrent),
        ["ask", "checkpoint", question, DOCUMENTS],
    )
    assert [status for status, _, _ in results] == [0, 0], results
    for task in recurrent:
        assert_same(read_lines(f"{task}/now"), read_lines(f"{task}/answers.jsonl"))
    assert (status, "needs transformers" in said) == (2, True)
