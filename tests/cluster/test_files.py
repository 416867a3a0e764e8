import gzip
import json
import shlex
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from mrc_dist.config.loading import load_experiments, split_arguments
from mrc_dist.launch.ray.kinds import Kind, read_kinds
from mrc_dist.libraries import PYTHONS
from scripts.jobs import Job
from tests.support import REAL, ROOT, real_data

CLUSTER = ROOT / "cluster"


def read(name):
    return yaml.safe_load((CLUSTER / name).read_text())


def test_the_launcher_file_fits_rays_schema():
    schema = Path(find_spec("ray").origin).with_name("autoscaler") / "ray-schema.json"
    jsonschema.validate(read("launcher.yaml"), json.loads(schema.read_text()))
    assert read("launcher.yaml")["auth_mode"] == "token"


@pytest.mark.parametrize("role", ["head", "worker"])
@pytest.mark.parametrize(("process", "starts"), [("bash", True), ("raylet", False)])
def test_a_second_ray_up_leaves_a_running_ray_alone(tmp_path, role, process, starts):
    (tmp_path / "7").mkdir()
    (tmp_path / "7/comm").write_text(f"{process}\n")
    (command,) = read("launcher.yaml")[f"{role}_start_ray_commands"]
    script = 'ray() { echo "$1"; }; ' + command.replace("/proc", str(tmp_path))
    ended = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (0, "start\n" if starts else "")


def closed(schema):
    """Kubernetes would drop a misspelt field without a word."""
    if not isinstance(schema, dict):
        return schema
    strict = {"additionalProperties": False} if "properties" in schema else {}
    return strict | {key: closed(value) for key, value in schema.items()}


@real_data
def test_the_rayjob_fits_kuberays_schema():
    text = gzip.decompress((REAL / "schemas/ray.io_rayjobs.yaml.gz").read_bytes())
    definition = yaml.load(text, yaml.CSafeLoader)  # in Python it takes 8 seconds
    versions = {v["name"]: v for v in definition["spec"]["versions"]}
    jsonschema.validate(read("rayjob.yaml"), closed(versions["v1"]["schema"]["openAPIV3Schema"]))


def test_the_rayjob_is_authenticated_and_its_command_parses():
    spec = read("rayjob.yaml")["spec"]
    assert spec["rayClusterSpec"]["authOptions"] == {"mode": "token"}
    assert (
        f"ray=={spec['rayClusterSpec']['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()
    )
    (experiment,) = load_experiments(*split_arguments(shlex.split(spec["entrypoint"])[4:]))
    assert experiment.config.output.startswith("s3://")


def requirements(path):
    lines = path.read_text().splitlines()
    parsed = (Requirement(line) for line in lines if not line.startswith("#"))
    return {canonicalize_name(requirement.name): requirement for requirement in parsed}


def test_the_requirements_are_the_packages_pins_but_leave_ray_and_torch_to_the_cluster():
    listed, pins = (requirements(ROOT / f) for f in ("cluster/requirements.txt", "constraints.txt"))
    own = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    own = {canonicalize_name(r.name): r for r in map(Requirement, own)}
    wanted = {name: pins[name] for name in {*own, "pandas"} - {"ray"}} | {"torch": own["torch"]}
    assert {n: r.specifier for n, r in listed.items()} == {
        n: r.specifier for n, r in wanted.items()
    }


@pytest.mark.parametrize("python", ["3.9", "3.10", *PYTHONS, "3.14"])
def test_on_another_python_nothing_is_installed_so_that_the_job_can_say_why(python):
    for requirement in requirements(CLUSTER / "requirements.txt").values():
        assert requirement.marker.evaluate({"python_version": python}) == (python in PYTHONS)


def test_the_runtime_environment_holds_the_pins_themselves():
    """Ray reuses an environment whose description is the same."""
    script = "import sys, yaml, ray.runtime_env as r; "
    script += "print(r.RuntimeEnv(**yaml.safe_load(sys.stdin)).serialize())"
    text = (CLUSTER / "runtime_env.yaml").read_bytes()
    sent = subprocess.check_output([sys.executable, "-c", script], input=text, cwd=ROOT)
    pins = (CLUSTER / "requirements.txt").read_text().splitlines()
    assert json.loads(sent)["pip"]["packages"] == pins


def test_shellcheck():
    scripts = [CLUSTER / "slurm.sh", ROOT / ".ci/run"]
    scripts += [p for p in (ROOT / "scripts").iterdir() if p.is_file() and not p.suffix]
    assert subprocess.run([Path(sys.executable).with_name("shellcheck"), *scripts]).returncode == 0


def test_the_slurm_job_ends_with_the_runs_status(tmp_path):
    """Slurm's commands are stand-ins, and so is the Python that would start Ray."""
    folder = tmp_path / ".venv/bin"
    folder.mkdir(parents=True)
    for name, body in {
        "scontrol": "echo a; echo b",
        "srun": f'echo "$RAY_AUTH_TOKEN $*" >>{tmp_path}/started; exec sleep 60',
        "python": 'case $1 in -c) echo secret;; -) sleep 1;; -m) echo "$*"; exit 7;; esac',
    }.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    slurm = {"SLURM_JOB_ID": "1", "SLURM_JOB_NODELIST": "a,b", "SLURM_CPUS_PER_TASK": "2"}
    with Job("env", "-C", tmp_path, CLUSTER / "slurm.sh", "demo", environment=slurm) as job:
        assert (job.finish(), job.output) == (7, "-m mrc_dist run demo\n")
    head, second = sorted((tmp_path / "started").read_text().splitlines())
    assert head.startswith("secret") and "--head --port=20001" in head
    assert "--include-dashboard=true --dashboard-host=127.0.0.1" in head
    assert "--cpus-per-task=2" in head and "--cpus-per-task=2" in second
    assert second.startswith("secret") and "--address=a:20001" in second


def test_the_launchers_workers_start_from_none_and_see_their_gpus():
    config = read("launcher.yaml")
    head, gpu = config["available_node_types"].values()
    assert (head["resources"], gpu["min_workers"]) == ({"CPU": 0}, 0)
    assert "--gpus=all" in config["docker"]["worker_run_options"]


LOG_AS_KUBERAY = """
import json, sys
from ray.autoscaler._private.kuberay import autoscaling_config as kuberay
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig
cluster = {"metadata": {"name": "a", "namespace": "b"}, "spec": json.load(sys.stdin)}
config = kuberay._derive_autoscaling_config_from_ray_cr(cluster)
print("2026-01-01 00:00:00 INFO Using Autoscaling Config: ")
print(AutoscalingConfig(config, skip_content_hash=True).dump())
print("2026-01-01 00:00:01 INFO the next record: {")
"""


def test_the_rayjobs_gpu_pods_are_known_before_one_is_up(tmp_path):
    spec = read("rayjob.yaml")["spec"]["rayClusterSpec"]
    assert spec["enableInTreeAutoscaling"]
    assert spec["workerGroupSpecs"][0]["minReplicas"] == 0
    with (tmp_path / "monitor.log").open("w") as log:
        command = [sys.executable, "-c", LOG_AS_KUBERAY]
        subprocess.run(command, input=json.dumps(spec), stdout=log, text=True, check=True)
    assert read_kinds(tmp_path) == [Kind("gpu", cpus=4, gpus=1, most=5)]
