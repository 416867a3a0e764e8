"""Holds a run to the same model's run on the CPU, in fp32 and without ZeRO."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

import mrc_dist
from scripts.files import Row, read_lines
from scripts.gpu_check import waits
from scripts.gpu_check.models import STEPS, Case
from scripts.gpu_check.report import Failed
from scripts.gpu_check.runs import train
from scripts.reader import PreparedReader

# As shares of the CPU's largest loss and largest gradient norm. cuDNN rounds fp32 to TF32, which
# has as few digits as fp16.
LOSS_TOLERANCE = {"fp32": 0.004, "fp16": 0.004, "bf16": 0.02}
NORM_TOLERANCE = {"fp32": 0.05, "fp16": 0.05, "bf16": 0.2}
PROBABILITY_TOLERANCE = 0.01  # as a share of the probability
_NO_GRADIENT = 1e-5  # as a share of the model's largest


@dataclass(frozen=True)
class Reference:
    case: Case
    losses: list[float]
    norms: list[float]
    start: dict[str, np.ndarray]
    moves: dict[str, float]  # how far each weight that has a gradient ends from its start

    def __str__(self) -> str:
        losses = f"the loss goes from {self.losses[0]:.3f} to {self.losses[-2]:.3f}"
        return f"{losses}, and {len(self.moves)} weights move"


@dataclass(frozen=True)
class Agreement:
    loss: float
    norm: float
    waits: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"losses within {self.loss:.2%} and gradient norms within {self.norm:.2%}"


def make_reference(folder: Path, model: str) -> Reference:
    case = Case(folder, model, label="on the CPU")
    untrained = replace(case, label="untrained", overrides={"train.max_steps": 0})
    lines = train(case.recipe, case.settings)
    sizes = _gradient_sizes(case)
    idle = {name for name, size in sizes.items() if size < _NO_GRADIENT}
    learning = sizes.keys() - idle
    train(untrained.recipe, untrained.settings)
    start = _weights(untrained)
    moves = {name: far for name, far in _moves(case, start).items() if name in learning}
    # A softmax ignores a bias that shifts all its inputs alike, so only rounding moves that.
    still = [name for name in idle if not name.endswith("bias")]
    if still := still + [name for name, far in moves.items() if not far]:
        raise Failed(f"these weights do not learn: {', '.join(still)}")
    losses, norms = ([line[key] for line in lines] for key in ("loss", "gradient_norm"))
    return Reference(case, losses, norms, start, moves)


def _gradient_sizes(case: Case) -> dict[str, float]:
    """For each weight that is trained, as a share of the largest, in its best batch."""
    reader = PreparedReader(case.recipe, case.settings)
    torch.manual_seed(1)
    model = reader.build(pretrained=True).train()
    trained, shares = {n: w for n, w in model.named_parameters() if w.requires_grad}, []
    for examples in reader.batches(2):  # only some have a yes/no question
        model.zero_grad()
        reader.losses(model, reader.collate(examples, 0), 0)["loss"].backward()
        sizes = [0 if w.grad is None else w.grad.abs().max().item() for w in trained.values()]
        shares.append(np.divide(sizes, max(sizes)))
    return dict(zip(trained, np.max(shares, axis=0), strict=True))


def _weights(case: Case) -> dict[str, np.ndarray]:
    stored = load_file(case.run_folder / "model" / "model.safetensors")
    return {name: weight.numpy().copy() for name, weight in stored.items()}


def _moves(case: Case, start: dict[str, np.ndarray]) -> dict[str, float]:
    return {name: float(np.linalg.norm(end - start[name])) for name, end in _weights(case).items()}


def check_training(case: Case, reference: Reference) -> Agreement:
    with waits.counted(case.run_folder / "metrics.jsonl", case.device) as seen:
        lines = train(case.recipe, case.settings)
    return replace(compare(case, lines, reference), waits=waits.per_step(seen, STEPS))


def compare(case: Case, lines: list[Row], reference: Reference) -> Agreement:
    """`lines` are the run's metrics. Raises Failed with every difference that is too large."""
    losses = [line["loss"] for line in lines]
    norms = [line.get("gradient_norm", np.nan) for line in lines]  # none where fp16 overflowed
    found = Agreement(distance(losses, reference.losses), distance(norms, reference.norms))
    problems = []
    if not found.loss <= LOSS_TOLERANCE[case.precision]:
        problems.append(f"the losses are {shown(losses)}; the CPU's are {shown(reference.losses)}")
    if not found.norm <= NORM_TOLERANCE[case.precision]:
        problems.append(f"the norms are {shown(norms)}; the CPU's are {shown(reference.norms)}")
    moves = _moves(case, reference.start)
    if slow := [name for name, far in reference.moves.items() if not moves[name] > far / 2]:
        problems.append(f"these moved less than half as far as on the CPU: {', '.join(slow)}")
    stored = read_lines(case.output / "main" / "predictions.dev.jsonl")
    try:
        _compare_answers(stored, _predict(case, case.device))
    except Failed as error:
        problems.append(f"between the run's own evaluation and its saved model, {error}")
    if problems:
        raise Failed("\n".join(problems))
    return found


def check_prediction(reference: Reference, device: str) -> str:
    """The model that the CPU trained, loaded onto the device."""
    stored = read_lines(reference.case.output / "main" / "predictions.dev.jsonl")
    return _compare_answers(_predict(reference.case, device), stored)


def _predict(case: Case, device: str) -> list[Row]:
    return mrc_dist.load(case.output, device=device).predict(case.questions)


def _compare_answers(found: list[Row], expected: list[Row]) -> str:
    """Where two answers are as good as tied, rounding may choose the other."""
    pairs = list(zip(found, expected, strict=True))
    same = sum(one["answer"] == other["answer"] for one, other in pairs)
    apart = np.max([abs(one["probability"] / other["probability"] - 1) for one, other in pairs])
    said = f"{same} of {len(pairs)} answers are the same, with probabilities within {apart:.2%}"
    if same < len(pairs) - 1 or not apart <= PROBABILITY_TOLERANCE:
        raise Failed(said)
    return said


def distance(found: list[float], expected: list[float]) -> float:
    """The largest difference, as a share of the largest expected value. A NaN stays."""
    if len(found) != len(expected):
        return np.inf
    return float(np.abs(np.subtract(found, expected)).max() / np.abs(expected).max())


def shown(values: list[float]) -> str:
    return " ".join(f"{value:.4g}" for value in values)
