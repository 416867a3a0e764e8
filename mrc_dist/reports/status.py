"""Each run's state, read from the output alone, so from any machine that can see it."""

import time
from functools import partial
from typing import Required, TypedDict

from mrc_dist.errors import Damaged, UserError
from mrc_dist.store import layout, lease, schemas, storage
from mrc_dist.store.folders import OutputFolder


class RunStatus(TypedDict, total=False):
    path: Required[str]
    state: Required[str]
    step: int | None
    steps: int | None
    error: str | None
    loss: float | None
    speed: float | None
    seconds_left: float | None
    age: float  # seconds since its last report


class ExperimentStatus(TypedDict):
    output: str
    driver: dict[str, str | int] | None  # host and pid
    runs: list[RunStatus]


def status(folder: str) -> list[ExperimentStatus]:
    """The status of the experiment in `folder`, or of those directly inside it."""
    folder = storage.resolve(folder)
    outputs, names = [folder], storage.names(folder)
    if layout.REGISTRY not in names and layout.REGISTRY_COPY not in names:
        outputs = [f"{folder}/{name}" for name in names]
    experiments = []
    for output in map(OutputFolder, outputs):
        if registry := output.read_registry():
            experiments.append(_experiment(output, registry["cells"]))
    if not experiments:
        raise UserError(f"{folder} holds no experiment. Name the `output` of an `mrc run`.")
    return experiments


def _experiment(output: OutputFolder, cells: list[schemas.RegistryCell]) -> ExperimentStatus:
    _, holder = lease.current(output)
    token = None
    driver: dict[str, str | int] | None = None
    if holder:
        alive = lease.holder_lives(holder)
        if alive is None:  # it is on another machine
            alive = time.time() - holder["renewed"] < lease.EXPIRY_SECONDS
        if alive:
            token, driver = holder["token"], {"host": holder["host"], "pid": holder["pid"]}
    paths = [layout.run_path(cell["path"], seed) for cell in cells for seed in cell["seeds"]]
    runs = storage.read_each(partial(_run, output, token), paths)
    return {"output": output, "driver": driver, "runs": runs}


def _run(output: OutputFolder, token: str | None, path: str) -> RunStatus:
    """`token` is the live driver's, if there is one."""
    try:
        result = output.run(path).result.read()
    except Damaged as damage:
        return RunStatus(path=path, state="damaged", error=str(damage))
    if result:
        steps, error = result.get("steps"), result.get("error")
        return RunStatus(path=path, state=result["status"], step=steps, steps=steps, error=error)
    progress = output.run(path).progress.read_if_intact()
    if progress is None:
        return RunStatus(path=path, state="waiting" if token else "not started")
    if progress["token"] != token:  # left by an earlier driver
        state = "waiting" if token else "stopped"
        return RunStatus(
            path=path, state=state, step=progress["saved_step"], steps=progress["steps"]
        )
    return RunStatus(
        path=path,
        state="running",
        step=progress["step"],
        steps=progress["steps"],
        loss=progress["loss"],
        speed=progress["speed"],
        seconds_left=progress["seconds_left"],
        age=time.time() - progress["time"],
    )
