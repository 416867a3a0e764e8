"""Our training and `Trainer`'s, each in a process, taking turns step by step."""

import os
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any
from unittest import mock

import numpy as np
import torch

from mrc_dist.settings import Config
from mrc_dist.shards import plan
from mrc_dist.text import hub
from scripts.benchmarks.bare import run_stack
from scripts.benchmarks.tools import SPAWN, peak_bytes
from scripts.files import Row
from scripts.runs import Overrides

EndStep = Callable[[], None]


def _serve(pipe: Connection, train: Callable[[EndStep], None]) -> None:
    """In a side's process: reports each step's seconds, then waits to be asked for the next."""
    since = time.perf_counter()

    def end_step() -> None:
        nonlocal since
        pipe.send(time.perf_counter() - since)
        pipe.recv()
        since = time.perf_counter()

    train(end_step)
    pipe.send(peak_bytes(os.getpid()))


class Side:
    """A process that has taken its first step. `advance` gives the seconds of each further one,
    and after the last the peak of its resident bytes."""

    def __init__(self, train: Callable[[EndStep], None]) -> None:
        self._pipe, theirs = SPAWN.Pipe()
        self._process = SPAWN.Process(target=_serve, args=(theirs, train))
        self._process.start()
        theirs.close()
        self._pipe.recv()

    def advance(self) -> float:
        self._pipe.send(None)
        return self._pipe.recv()

    def close(self) -> None:
        self._process.terminate()
        self._process.join()


def our_steps(
    recipe: str, settings: Overrides, batches: list[np.ndarray], end_step: EndStep
) -> None:
    """A whole inline run, which then scores two questions and saves its model."""
    with mock.patch.object(plan, "global_batches", lambda *_: iter(batches)):
        run_stack(recipe, settings, end_step)


def train_in_order(
    network: Any, config: Config, windows: list[Row], end_step: EndStep, **options: object
) -> None:
    library = hub.transformers()
    library.logging.set_verbosity_error()
    from transformers import Trainer, TrainerCallback

    torch.set_num_threads(int(config.resources.cpus_per_worker))

    class InOrder(Trainer):
        def _get_train_sampler(self, *_: object) -> torch.utils.data.Sampler[int]:
            return torch.utils.data.SequentialSampler(windows)

    class Turns(TrainerCallback):
        def on_step_end(self, *_: object, **__: object) -> None:
            end_step()

    arguments = library.TrainingArguments(
        f"{config.output}-trainer",
        per_device_train_batch_size=config.train.batch_size,
        num_train_epochs=1,
        learning_rate=config.train.lr,
        optim="adamw_torch_fused",
        save_strategy="no",
        disable_tqdm=True,
        use_cpu=True,
    )
    trainer = InOrder(network, arguments, train_dataset=windows, callbacks=[Turns], **options)
    trainer.remove_callback(library.PrinterCallback)
    trainer.train()
