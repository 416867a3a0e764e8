"""Generative readers against PEFT with `Trainer`, and against `generate`.

As for encoders, the other side has our process settings, and the sides take turns.
"""

from contextlib import closing
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import cast

import numpy as np
import torch

import mrc_dist
from mrc_dist.nn.devices import tune_cpu
from mrc_dist.tasks.inputs.prompts import AnswerBatch
from mrc_dist.text import hub
from scripts.benchmarks.tools import Lines, apart, in_turns, mrc, squad, timed
from scripts.benchmarks.turns import EndStep, Side, our_steps, train_in_order
from scripts.files import Row, write_lines
from scripts.reader import PreparedReader
from scripts.reproduce.generative import f1_of, free_reader
from scripts.runs import Overrides, config_of
from scripts.work import SMOLLM

RECIPE = "fewshot/lora"


def settings_on(data: Path, folder: Path, model: str, steps: int) -> Overrides:
    """Of a run on CPUs, with a dev set of two."""
    questions = squad(data)
    return {
        "data.train": write_lines(folder / "train.jsonl", questions),
        "data.dev": write_lines(folder / "dev.jsonl", questions[:2]),
        "data.shots": None,
        "data.cache": folder / "cache",
        "model.encoder": model,
        "seeds": [1],
        "output": folder / "run",
        "train.max_steps": steps,
        "resources.gpus_per_worker": 0,
    }


def _theirs(settings: Overrides, examples: list[Row], end_step: EndStep) -> None:
    from peft import LoraConfig, get_peft_model

    tune_cpu()
    library, config = hub.transformers(), config_of(RECIPE, settings)
    network = library.AutoModelForCausalLM.from_pretrained(
        settings["model.encoder"], dtype="float32", use_cache=False
    )
    rank = cast(int, config.model.adapter_rank)
    adapters = LoraConfig(
        task_type="CAUSAL_LM", r=rank, lora_alpha=2 * rank, target_modules="all-linear"
    )
    tokenizer = library.AutoTokenizer.from_pretrained(settings["model.encoder"])
    collator = library.DataCollatorForSeq2Seq(tokenizer)
    train_in_order(
        get_peft_model(network, adapters), config, examples, end_step, data_collator=collator
    )


def lora(data: Path, folder: Path, model: str = SMOLLM, steps: int = 6) -> Lines:
    """Both get the same batches. With few examples, there are none of like length to group."""
    settings = settings_on(data, folder, model, 1 + steps)
    settings["resources.cpus_per_worker"] = torch.get_num_threads()
    mrc("prepare", RECIPE, "--inline", settings=settings)
    reader = PreparedReader(RECIPE, settings)
    batch = cast(AnswerBatch, reader.collate(list(reader.dataset), 0))
    examples = [
        {"input_ids": [*begun, *answer], "labels": [-100] * len(begun) + answer}
        for (_, begun), answer in zip(batch["prompts"], batch["answers"], strict=True)
    ]
    lengths, size = (
        np.array([len(one["labels"]) for one in examples]),
        reader.config.train.batch_size,
    )
    drawn = np.random.RandomState(0).permutation(len(lengths))[: (1 + steps) * size]
    batches = drawn.reshape(-1, size)
    with (
        closing(Side(partial(our_steps, RECIPE, settings, [*batches]))) as ours,
        closing(Side(partial(_theirs, settings, [examples[n] for n in drawn]))) as theirs,
    ):
        seconds, their_seconds = map(sum, in_turns(steps, ours.advance, theirs.advance))
        peak, their_peak = ours.advance(), theirs.advance()
    read = lengths[batches[1:]]
    padding = read.max(1).mean() / read.mean() - 1
    yield f"{model}: {read.size} examples of {read.mean():.0f} tokens on average"
    theirs_spent = f"{their_seconds / steps:.2f} s a step, {their_peak / 1e9:.2f} GB"
    yield f"  Trainer: {theirs_spent}, {padding:.0%} padding"
    yield (
        f"  ours: {seconds / steps:.2f} s, {their_seconds / seconds:.2f}×; "
        f"{peak / 1e9:.2f} GB, {peak / their_peak:.2f} of its memory"
    )


def _answers(model: str, parts: list[list[Row]]) -> list[list[tuple[float, list[str]]]]:
    tune_cpu()
    loaded = mrc_dist.load(model, device="cpu")

    def ours(rows: list[Row]) -> list[str]:
        return [line["answer"] for line in loaded.predict(rows)]

    sides = ours, free_reader(model)
    for side in sides:
        side(parts[0][:1])
    return in_turns(len(parts), *(map(timed, repeat(side), parts).__next__ for side in sides))


def quoting(data: Path, folder: Path, model: str = SMOLLM, questions: int = 32) -> Lines:
    """Each question has a passage of its own, so we gain nothing from sharing one."""
    rows = list({row["context"]: row for row in squad(data)}.values())[:questions]
    parts = [rows[: len(rows) // 2], rows[len(rows) // 2 :]]
    speeds = []
    for name, turns in zip(("ours", "generate"), apart(_answers, model, parts), strict=True):
        speeds.append(len(rows) / sum(seconds for seconds, _ in turns))
        f1 = f1_of([*chain(*(answers for _, answers in turns))], rows)
        yield f"{name}: {speeds[-1]:.2f} questions/s, with F1 {f1:.1f} on {len(rows)} questions"
    yield f"we are {speeds[0] / speeds[1]:.2f}×"
