import shutil
import subprocess

import pytest

needs_namespaces = pytest.mark.skipif(
    not (shutil.which("ip") and shutil.which("unshare"))
    or bool(subprocess.run(["unshare", "--net", "--mount", "true"]).returncode),
    reason="needs iproute2, and the right to use it",
)
