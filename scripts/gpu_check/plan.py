"""Which checks run when, in which processes, and for how long at most."""

import os
import time
import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import torch

from scripts.gpu_check import (
    agreement,
    gradients,
    machine,
    models,
    ranks,
    resume,
    sizes,
    speed,
    waits,
)
from scripts.gpu_check.models import Case
from scripts.gpu_check.report import Report, T
from scripts.gpu_check.workers import Limits, Pool

# When each phase must end, and how long one of its checks may take, as shares of the time limit.
_PHASES = {"references": (0.35, 0.25), "checks": (0.62, 0.19), "speed": (0.96, 0.2)}
_MOST_WORKERS = 8
_VARIABLES = {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
_NO_GPU = _VARIABLES | {"CUDA_VISIBLE_DEVICES": ""}
# The package comes first, as in any run: it sets variables that torch reads when it is imported.
_MODULES = ("mrc_dist", "scripts.gpu_check.agreement", "transformers.models.bert.modeling_bert")


Checks = dict[str, Callable[[], object]]  # by name
References = dict[str, agreement.Reference]  # by model


def why_no_gpu() -> str | None:
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return None
    if not torch.version.cuda:
        return f"torch {torch.__version__} is built without CUDA."
    return " ".join([f"torch {torch.__version__} finds no GPU.", *(str(w.message) for w in said)])


class Plan:
    def __init__(self, folder: Path, device: str, small: bool, minutes: float) -> None:
        self.folder, self.device, self.small = folder, device, small
        self.report, self.started, self.seconds = Report(), time.monotonic(), 60 * minutes
        self.on_gpu = device == "cuda"
        self.toys = small or not self.on_gpu
        self.precisions: Sequence[str] = models.PRECISIONS
        if self.on_gpu and not torch.cuda.is_bf16_supported(including_emulation=False):
            self.report.say("This GPU has no bf16, so bf16 is not checked.")
            self.precisions = ("fp32", "fp16")

    def run(self, parts: Collection[str], names: list[str]) -> bool:
        """Whether every check passed."""
        (self.folder / "logs").mkdir(parents=True)
        if "ranks" in parts and self.on_gpu and torch.cuda.device_count() < 2:
            self.report.say("There is one GPU, so NCCL between ranks is not checked.")
            parts = set(parts) - {"ranks"}
        variables = _VARIABLES if self.on_gpu else _NO_GPU
        with ExitStack() as stack:  # all processes start now, so that their imports overlap
            beside = stack.enter_context(ThreadPoolExecutor(1))
            pool = cpus = stack.enter_context(self._pool(self.device, variables))
            if self.on_gpu:
                cpus = stack.enter_context(self._pool("cpu", _NO_GPU))
            if "ranks" in parts:
                pair = stack.enter_context(closing(ranks.Pair(self.folder, variables, _MODULES)))
            hardware = self.report.check("machine", partial(machine.describe, self.device))
            references = self._references(cpus, parts, names)
            if self.on_gpu:
                cpus.close()
            two_ranks = "ranks" in parts and beside.submit(self._two_ranks, pair, references)
            self._one_rank(pool, parts, names, references)
            if two_ranks:
                two_ranks.result()
            if "speed" in parts:
                self._speed(pool, names, hardware)
        self.report.say(f"\n{self.report.summary()}")
        if not self.on_gpu:
            self.report.say("The CPU stood in for a GPU, so this proves nothing about one.")
        return not self.report.failed

    def _pool(self, name: str, variables: dict[str, str]) -> closing[Pool]:
        size = min(max(len(os.sched_getaffinity(0)) // 2, 1), _MOST_WORKERS)
        return closing(Pool(size, self.folder / "logs" / name, variables, _MODULES))

    def _limits(self, phase: str) -> Limits:
        ends, each = _PHASES[phase]
        return Limits(each * self.seconds, self.started + ends * self.seconds)

    def _cases(self, cases: Callable[..., list[Case]], names: Collection[str]) -> list[Case]:
        return cases(self.folder, names, self.device, self.precisions, self.small)

    def _references(self, cpus: Pool, parts: Collection[str], names: list[str]) -> References:
        """One whose CPU run fails has that failure, and no further check."""
        limits, checks = self._limits("references"), Checks()
        cpus.check(self.report, {"inputs": partial(models.write_inputs, self.folder)}, limits)
        if "models" not in parts:
            paired = {c.model for c in self._cases(ranks.cases, names)} if "ranks" in parts else ()
            names = [name for name in names if name in paired]
        for name in names:
            checks[f"{name} on the CPU"] = partial(agreement.make_reference, self.folder, name)
        if "speed" in parts:
            checks["encoder to time"] = partial(sizes.write_encoder, self.folder, self.toys)
        found = cpus.check(self.report, checks, limits).values()
        return {one.case.model: one for one in found if isinstance(one, agreement.Reference)}

    def _one_rank(
        self, pool: Pool, parts: Collection[str], names: list[str], references: References
    ) -> None:
        checks, cases = Checks(), self._cases(models.cases, references) if "models" in parts else []
        if "resume" in parts:
            checks["kill and resume"] = partial(resume.check, self.folder, self.device)
        for name in names if "gradients" in parts else ():
            given = self.folder, name, self.device, self.precisions, self.toys
            checks[f"{name}'s gradient"] = partial(gradients.check, *given)
        for name, reference in references.items() if cases else ():
            checks[f"{name} predicts"] = partial(agreement.check_prediction, reference, self.device)
        for case in cases:
            checks[str(case)] = partial(agreement.check_training, case, references[case.model])
        found = pool.check(self.report, checks, self._limits("checks"))
        seen = {n: one.waits for n, one in found.items() if isinstance(one, agreement.Agreement)}
        for name in references if self.on_gpu else ():
            # Offloading waits for each copy to the host.
            counted = [
                c for c in cases if c.model == name and not c.overrides.get("resources.offload")
            ]
            if own := [(case, seen[str(case)]) for case in counted if str(case) in seen]:
                self.report.check(f"{name}'s waits in a step", partial(waits.check, own))

    def _two_ranks(self, pair: ranks.Pair, references: References) -> None:
        for case in self._cases(ranks.cases, references):
            check = partial(pair.check, case, references[case.model], self._limits("checks"))
            self.report.check(str(case), check)
        pair.close()

    def _speed(self, pool: Pool, names: list[str], hardware: str | None) -> None:
        """One process has the machine to itself."""
        worker, *others = pool.workers
        for other in others:
            other.close()
        precision = "bf16" if self.on_gpu and "bf16" in self.precisions else "fp32"

        def measured(
            function: Callable[[speed.Trial], T], what: str, rows: Iterable[str]
        ) -> dict[str, T]:
            found = {}
            for name in (name for name in rows if name in names):
                trial = speed.Trial(self.folder, name, self.device, precision, self.toys)
                work = partial(worker.call, partial(function, trial), self._limits("speed"))
                found[name] = self.report.check(f"{name}'s {what}", work)
            return {name: one for name, one in found.items() if one}

        speeds = measured(speed.measure, "speed", speed.ROWS)
        recurrent = models.RECURRENT if machine.suits_triton(self.device) else ()
        alternatives = measured(speed.measure_alternatives, "alternatives", recurrent)
        text = "At toy sizes, which say nothing about speed" if self.toys else "On made-up text"
        self.report.say(f"\n{speed.table(speeds, alternatives)}")
        self.report.say(f"\n{text}, in {precision}. {hardware}.")
