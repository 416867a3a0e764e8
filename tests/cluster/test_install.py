"""scripts/install in a copy of the checkout, with stand-ins for Python and nvidia-smi."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

PYTHON = f"""#!/bin/sh
case $1 in
-c) exec {sys.executable} -c "import sys; sys.version_info = (3, $MINOR); $2";;
*) echo "$*" >>calls; mkdir -p .venv/bin; [ -e .venv/bin/python ] || cp "$0" .venv/bin/python;;
esac
"""


@pytest.fixture
def install(tmp_path):
    for name in ("scripts/install", "pyproject.toml", "constraints.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    for name, text in {"python3": PYTHON, "nvidia-smi": '#!/bin/sh\necho "$GPU"\n'}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    def call(**variables):
        """The status, what it said, and what it asked of Python."""
        (tmp_path / "calls").write_text("")
        environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "MINOR": "11"} | variables
        script = tmp_path / "scripts/install"
        ended = subprocess.run([script], env=environment, capture_output=True, text=True)
        return ended.returncode, ended.stderr, (tmp_path / "calls").read_text()

    return call


@pytest.mark.parametrize(("minor", "status"), [("10", 2), ("11", 0), ("13", 0), ("14", 2)])
def test_the_python_is_checked(install, minor, status):
    assert install(MINOR=minor)[0] == status


@pytest.mark.parametrize(
    ("gpu", "cause"), [("535.104.05, 8.0", "driver 580"), ("580.65.06, 7.0", "capability is 7.0")]
)
def test_a_gpu_that_pypis_torch_cannot_use_is_found_before_the_download(install, gpu, cause):
    status, said, calls = install(GPU=gpu)
    assert (status, calls) == (2, "")
    assert cause in said and "TORCH_BUILD=cu126" in said
    status, said, calls = install(GPU=gpu, TORCH_BUILD="cu126")
    assert (status, "Warning" in said) == (0, False)
    assert "--index-url https://download.pytorch.org/whl/cu126 torch==2.13.0+cu126" in calls
    assert install(GPU=gpu) == (0, "", "")


def test_only_pypi_is_asked_by_default_and_another_build_starts_afresh(install):
    status, _, calls = install(GPU="580.65.06, 9.0")
    assert (status, "index-url" in calls, "--clear" in calls) == (0, False, False)
    assert "venv --clear" in install(TORCH_BUILD="cpu")[2]
