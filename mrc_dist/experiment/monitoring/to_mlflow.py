"""The program that sends MLflow what it lacks of some rows, in rounds, until its input closes.

tracking.py starts it with MLflow's telemetry off, and shows the user what it prints.
"""

import os
import pickle
import select
import sys
import time
import uuid
from contextlib import redirect_stdout
from typing import Any

from mrc_dist.errors import UserError
from mrc_dist.experiment.monitoring.rows import Outcome, Row, Scalar, as_name
from mrc_dist.store import layout, schemas, storage
from mrc_dist.store.json_files import JsonFile

_ROUND_SECONDS = 15
_EXPERIMENT = "MLFLOW_EXPERIMENT_NAME"
_ID = "mrc.id"  # a tag
_LONGEST_PARAM = 500  # characters, on older servers
_STATUS = {"done": "FINISHED", "failed": "FAILED", "running": "RUNNING", "stopped": "KILLED"}


class Sender:
    def __init__(self) -> None:
        import mlflow  # here, so that a broken install is reported like any other failure

        self._client, self._entities = mlflow.MlflowClient(), mlflow.entities
        self._finished: set[str] = set()
        self._sent: dict[str, dict[str, int]] = {}  # by MLflow's run, then by tag: the last step

    def send(self, row: Row, last_round: bool) -> None:
        if row.folder in self._finished or not (row.is_run or last_round):
            return
        ended = row.outcome()  # before the curves, which are whole once there is an outcome
        points = row.curves()
        if not (ended or points):
            return
        outcome = ended or Outcome("stopped" if last_round else "running", row.settings, {})
        params = {as_name(k): str(v)[:_LONGEST_PARAM] for k, v in outcome.settings.items()}
        run = self._run(row, params, points[0].time if points else time.time())
        if run.info.lifecycle_stage == "active":  # or else the user has deleted it
            self._update(run, params, points, outcome)
        if outcome.status == "done":
            self._finished.add(row.folder)

    def _run(self, row: Row, params: dict[str, str], started: float) -> Any:
        """Settings may be corrected before the first checkpoint, and then make another run."""
        client, tag = self._client, _id_of(row.folder)
        name = os.environ.get(_EXPERIMENT) or storage.name(row.output)
        known = client.get_experiment_by_name(name)
        if known and known.lifecycle_stage != "active":
            raise UserError(f"Restore the deleted experiment {name}, or set {_EXPERIMENT}.")
        experiment = known.experiment_id if known else client.create_experiment(name)
        anywhere = self._entities.ViewType.ALL
        for run in client.search_runs([experiment], f"tags.`{_ID}` = '{tag}'", anywhere):
            if all(run.data.params.get(key, params[key]) == params[key] for key in row.fixed):
                return run
        tags = {_ID: tag, "mrc.folder": storage.without_secrets(row.folder)}
        return client.create_run(experiment, int(1000 * started), tags, row.path)

    def _update(
        self, run: Any, params: dict[str, str], points: list[Scalar], outcome: Outcome
    ) -> None:
        """MLflow forgets nothing, so a step that is trained again keeps its first value."""
        client, run_id, status = self._client, run.info.run_id, _STATUS[outcome.status]
        final = [Scalar(tag, 0, time.time(), value) for tag, value in outcome.scores.items()]
        final = [point for point in final if run.data.metrics.get(point.tag) != point.value]
        if run.info.status == status == "FINISHED" and not final:
            return
        sent = self._sent.pop(run_id, None) or {  # after a failure, MLflow is asked again
            tag: max(metric.step for metric in client.get_metric_history(run_id, tag))
            for tag in {point.tag for point in points} & run.data.metrics.keys()
        }
        new = [point for point in points if point.step > sent.get(point.tag, -1)]
        client.log_batch(
            run_id,
            [
                self._entities.Metric(p.tag, p.value, int(1000 * p.time), p.step)
                for p in new + final
            ],
            [self._entities.Param(k, v) for k, v in params.items() if k not in run.data.params],
            synchronous=True,
        )
        self._sent[run_id] = sent | {point.tag: point.step for point in new}
        if status == "RUNNING":
            client.update_run(run_id, status)
        else:
            client.set_terminated(run_id, status, int(1000 * points[-1].time) if points else None)


def _id_of(folder: str) -> str:
    """It moves with the folder, and goes when the user deletes a run to train it anew."""
    file = JsonFile(f"{folder}/{layout.TRACKING}", schemas.TrackingRecord)
    if not (record := file.read_if_intact()):
        file.write(record := schemas.TrackingRecord(id=uuid.uuid4().hex))
    return record["id"]


def main() -> int:
    rows, sender = pickle.load(sys.stdin.buffer), None
    pause, failing = 0, False
    while True:
        last_round = bool(select.select([sys.stdin], [], [], pause)[0])
        try:
            with redirect_stdout(sys.stderr):
                sender = sender or Sender()
                for row in rows:
                    sender.send(row, last_round)
            failing = False
        except Exception as error:
            if not failing:
                cause = storage.without_secrets(" ".join(str(error).split()))
                print(f"Sending to MLflow failed, and the work goes on: {cause:.300}", flush=True)
            failing = True
        if last_round:
            return int(failing)
        pause = _ROUND_SECONDS


if __name__ == "__main__":
    sys.exit(main())
