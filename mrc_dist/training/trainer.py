"""The training loop. Every rank runs it, and takes the same branches at the same steps."""

import math
import time
from contextlib import closing
from dataclasses import dataclass, field, replace

from mrc_dist.errors import RunError
from mrc_dist.shards.dataset import Dataset
from mrc_dist.store import schemas
from mrc_dist.tasks.interface import Collator
from mrc_dist.tasks.schema import EvalExample
from mrc_dist.training import fragments
from mrc_dist.training.checkpoints import Checkpoint, State
from mrc_dist.training.engine import Engine, Step
from mrc_dist.training.evaluation import Evaluation, Evaluator
from mrc_dist.training.feed import feed
from mrc_dist.training.fragments import Fragment
from mrc_dist.training.pace import Pace
from mrc_dist.training.ranks import Ranks
from mrc_dist.training.reporter import Reporter
from mrc_dist.training.run import Run
from mrc_dist.training.schedule import Schedule


@dataclass
class Trainer:
    run: Run
    ranks: Ranks
    collator: Collator
    datasets: dict[str, Dataset[EvalExample]]
    engine: Engine
    evaluator: Evaluator
    reporter: Reporter
    state: State = field(default_factory=State)
    best: dict[str, Fragment] = field(default_factory=dict)  # in the leader's host memory
    pace: Pace = field(default_factory=Pace)

    def __post_init__(self) -> None:
        self.schedule = Schedule(self.run.config.train, len(self.datasets["train"]))

    def fit(self) -> bool:
        """Train to the end and return True, or stop at a checkpoint because the driver asks."""
        state, schedule = self.state, self.schedule
        if self.run.config.train.score_start and state.step == 0 and schedule.steps:
            self._evaluate()
        steps = feed(self.run, self.datasets["train"], self.collator, self.ranks, state.step)
        with closing(steps):
            while state.step < schedule.steps and not self._out_of_patience():
                started = time.perf_counter()
                batches = next(steps)
                state.waited += time.perf_counter() - started
                state.step += 1
                # Rank 0's checkpoint and stop flags travel in the same all-reduce as the losses.
                flags = [self.reporter.checkpoint_due, self.reporter.stop_requested]
                step = self.engine.step(batches, schedule.lr(state.step), flags)
                save, stop = step.flags
                self._record(step, batches.examples, time.perf_counter() - started)
                if schedule.evaluates(state.step):
                    self._evaluate()
                if save or stop or schedule.saves(state.step):
                    self.reporter.save(self.checkpoint())
                if stop:
                    return False
        if state.step < schedule.steps:
            self.reporter.send(
                f"stopping early at step {state.step} of {schedule.steps}, since dev has not "
                f"improved after step {state.best_step} (train.patience)"
            )
        return True

    def _out_of_patience(self) -> bool:
        patience = self.run.config.train.patience
        return patience is not None and self.state.evaluations_since_best >= patience

    def _record(self, step: Step, examples: int, seconds: float) -> None:
        state, losses, norm = self.state, step.losses, step.norm
        loss = losses["loss"]
        bad_gradient = not math.isfinite(norm) and not self.engine.adam.may_overflow
        if bad_gradient or not math.isfinite(loss):
            raise RunError(
                f"At step {state.step} the loss is {loss:.4g} and the gradient's norm {norm:.4g}. "
                "Try a lower train.lr, train.clip=1 or resources.precision=fp32."
            )
        state.examples += examples
        state.seconds += seconds
        self.pace.add(examples, seconds)
        speed, left = self.pace.speed, self.pace.seconds_for(self.schedule.steps - state.step)
        progress = replace(self.reporter.progress, activity="training", step=state.step)
        self.reporter.update(replace(progress, loss=loss, speed=speed, seconds_left=left))
        if self.schedule.logs(state.step):
            measured = {"lr": self.schedule.lr(state.step), "examples_per_second": speed}
            if math.isfinite(norm):
                measured["gradient_norm"] = norm
            totals = {"examples": state.examples, "seconds": state.seconds, "waited": state.waited}
            self.reporter.log(
                state.step,
                line=losses | totals | measured,
                scalars={f"train/{name}": value for name, value in (losses | measured).items()},
            )

    def _evaluate(self) -> None:
        state = self.state
        self.reporter.update(replace(self.reporter.progress, activity="scoring dev"))
        evaluation = self.evaluator(self.datasets["dev"], self.reporter.update)
        score = self.log_dev(evaluation)
        if state.step == 0:
            state.before = evaluation.scores
        elif state.before and (state.after is None or score > self._first_metric(state.after)):
            state.after = evaluation.scores
        state.evaluations_since_best += 1
        if state.best_score is None or score > state.best_score:
            state.best_score, state.best_step, state.evaluations_since_best = score, state.step, 0
            if self.keeps_best and self.ranks.leader:
                self.best = fragments.on_host(self.engine.weights(), reuse=self.best)
            elif self.keeps_best:
                fragments.send_to_leader(self.engine.weights())

    @property
    def keeps_best(self) -> bool:
        """Whether the leader holds the best weights, to be restored at the end."""
        return self.run.config.train.keep == "best" and self.state.best_step is not None

    def log_dev(self, evaluation: Evaluation) -> float:
        """Returns the metric by which weights are chosen."""
        assert evaluation.scores is not None, "preparation refuses a dev split without labels"
        metrics, values = self.evaluator.scorer.metrics, schemas.metrics(evaluation.scores)
        self.reporter.scored(self.state.step, {metric: values[metric] for metric in metrics})
        self.reporter.log(
            self.state.step,
            scalars={f"dev/{metric}": values[metric] for metric in metrics},
            texts={"dev/answers": evaluation.samples},
        )
        return self._first_metric(evaluation.scores)

    def _first_metric(self, scores: schemas.Scores) -> float:
        return schemas.metrics(scores)[self.evaluator.scorer.metrics[0]]

    def checkpoint(self) -> Checkpoint:
        """A view of the run as it is now. Nothing is copied."""
        engine = self.engine
        return Checkpoint(
            self.state, engine.adam.counters, engine.weights(), engine.moments(), self.best
        )

    def restore(self, checkpoint: Checkpoint) -> None:
        """Only the leader's `checkpoint` need have tensors."""
        self.state = checkpoint.state
        self.engine.set_weights(checkpoint.weights)
        self.engine.set_optimizer(checkpoint.moments, checkpoint.counters)
        self.best = fragments.on_host(checkpoint.best, reuse={})
