"""Each run's state, read from the output alone, so from any machine that can see it."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from mrc_dist import lease, storage
from mrc_dist.errors import UserError
from mrc_dist.layout import PROGRESS, REGISTRY, RESULT, run_path


def status(folder: str) -> list[dict[str, Any]]:
    """Of the experiment in `folder`, or of those directly inside it."""
    folder = storage.resolve(folder)
    outputs = [folder]
    if not storage.exists(f"{folder}/{REGISTRY}"):
        outputs = [f"{folder}/{name}" for name in storage.names(folder)]
    found = [(url, storage.read_document(f"{url}/{REGISTRY}")) for url in outputs]
    if not any(registry for _, registry in found):
        raise UserError(f"{folder} holds no experiment. Name the `output` of an `mrc run`.")
    return [_experiment(url, registry) for url, registry in found if registry]


def _experiment(output: str, registry: dict[str, Any]) -> dict[str, Any]:
    _, holder = lease.current(output)
    if holder:
        lives = lease.holder_lives(holder)
        recent = time.time() - holder["renewed"] < lease.EXPIRY_SECONDS
        holder = holder if lives or (lives is None and recent) else None
    paths = [run_path(cell["path"], seed) for cell in registry["cells"] for seed in cell["seeds"]]
    with ThreadPoolExecutor(16) as threads:
        runs = list(threads.map(partial(_run, output, holder["token"] if holder else None), paths))
    driver = holder and {"host": holder["host"], "pid": holder["pid"]}
    return {"output": output, "driver": driver, "runs": runs}


def _run(output: str, token: str | None, path: str) -> dict[str, Any]:
    if result := storage.read_document(f"{output}/{path}/{RESULT}"):
        steps = result.get("steps")
        shown = {"step": steps, "steps": steps, "error": result.get("error")}
        return {"path": path, "state": result["status"], **shown}
    progress = storage.read_document(f"{output}/{path}/{PROGRESS}")
    if progress is None:
        return {"path": path, "state": "waiting" if token else "not started"}
    if progress["token"] != token:
        shown = {"step": progress["saved_step"], "steps": progress["steps"]}
        return {"path": path, "state": "waiting" if token else "stopped", **shown}
    shown = {key: progress[key] for key in ("step", "steps", "loss", "speed", "seconds_left")}
    return {"path": path, "state": "running", **shown, "age": time.time() - progress["time"]}
