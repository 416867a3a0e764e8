"""Generative readers on Splinter's five samples of 16, scored on 544 of SQuAD's dev questions."""

from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mrc_dist.saved_models.loading import opened
from mrc_dist.saved_models.origins import origins_of
from mrc_dist.store.schemas import CellResult, metrics
from mrc_dist.tasks.extractive.collator import ExtractiveCollator
from mrc_dist.tasks.extractive.schema import TaskConfig
from mrc_dist.tasks.extractive.scorer import english
from mrc_dist.text import hub
from scripts.files import Row, mrqa_questions, read_lines, write_lines
from scripts.reproduce.published import small_squad
from scripts.reproduce.tables import mean_of, print_table, spread
from scripts.work import SPLINTER, Work

UNLABELLED = 2000


def generative(work: Work) -> None:
    """BART, held to quoting."""
    _print_runs(_bart(work))


def generative_free(work: Work) -> None:
    """The same weights with transformers' `generate`, which may write anything."""
    cell, questions = _bart(work), mrqa_questions(read_lines(small_squad(work)))
    rows = []
    for run in cell["runs"]:
        written = free_reader(f"{work.folder}/generative/{run['path']}")(questions)
        pairs = list(zip(written, questions, strict=True))
        spans = 100 * np.mean([answer in row["context"] for answer, row in pairs])
        rows.append((run["seed"], metrics(run["dev"])["f1"], f1_of(written, questions), spans))
        print(rows[-1], flush=True)
    means = ("mean", *(spread(column) for column in list(zip(*rows, strict=True))[1:]))
    print_table(("seed", "quoting", "free", "free answers that are spans, %"), [*rows, means])


def generative_lora(work: Work) -> None:
    """SmolLM2-360M with adapters."""
    _print_runs(work.train("fewshot/lora", "lora", _files(work))[0])


def generative_student(work: Work) -> None:
    """MiniLM on the first sample alone, and with the questions that its BART labels."""
    _, *passages = read_lines(work.public("squad/dev.jsonl*"))
    others = mrqa_questions([row for number, row in enumerate(passages) if number % 20])
    asked = [{key: row[key] for key in ("question", "context")} for row in others[::4][:UNLABELLED]]
    settings = _files(work) | {"seeds": [42], "data.shots": 16, "model.abstain": False}
    settings |= {"model.answer_pieces": 30, "train.eval_every": "end", "train.keep": "last"}
    taught = {
        "train.teacher": f"{work.folder}/generative/{_bart(work)['runs'][0]['path']}",
        "data.unlabelled": write_lines(work.folder / "unlabelled.jsonl", asked),
    }
    (alone,) = work.train("distil", "student-alone", settings | {"train.min_steps": 60})
    (student,) = work.train("distil", "student", settings | taught)
    rows = [("alone", mean_of(alone, "dev", "f1")), ("taught", mean_of(student, "dev", "f1"))]
    print_table(("MiniLM", "F1"), rows)


def _files(work: Work) -> dict[str, object]:
    return {"data.train": work.data / SPLINTER, "data.dev": small_squad(work)}


def _bart(work: Work) -> CellResult:
    return work.train("fewshot/generative", "generative", _files(work))[0]


def _print_runs(cell: CellResult) -> None:
    names = "f1", "exact_match"
    rows = [(r["seed"], *(metrics(r["dev"])[name] for name in names)) for r in cell["runs"]]
    mean = "mean", *(mean_of(cell, "dev", name) for name in names)
    ensemble = "ensemble", *(metrics(cell["ensemble"]["dev"])[name] for name in names)
    print_table(("seed", "F1", "EM"), [*rows, mean, ensemble])


def f1_of(answers: list[str], questions: list[Row]) -> float:
    pairs = zip(answers, questions, strict=True)
    return 100 * float(np.mean([max(english(a, one)[0] for one in q["answers"]) for a, q in pairs]))


def free_reader(name: str | Path) -> Callable[[list[Row]], list[str]]:
    """`generate` on a model's own prompts, with its beams, batch size and longest answer."""
    with opened(origins_of(name)[0]) as model:
        config, assets, quoter = model.without_adapters()
        assert isinstance(config, TaskConfig)
        collator = ExtractiveCollator(config, assets)
    network: Any = quoter.get_submodule("encoder.network")
    tokenizer = collator.inputs.tokenizer
    is_pair = network.config.is_encoder_decoder

    def batches(prompts: list[tuple[list[int], list[int]]]) -> Iterator[list[int]]:
        """Of like length. BART's decoder cannot be padded, so its prompts must be equally long."""
        kinds = [len(begun) * is_pair for _, begun in prompts]
        for kind in set(kinds):
            alike = [number for number, own in enumerate(kinds) if own == kind]
            alike.sort(key=lambda number: sum(map(len, prompts[number])))
            size = config.train.eval_batch_size // config.model.beams
            yield from (alike[first : first + size] for first in range(0, len(alike), size))

    @torch.no_grad()
    def answers(questions: list[Row]) -> list[str]:
        assert collator.prompter
        texts = (
            [tokenizer.encode(q[key])[0] for key in ("question", "context")] for q in questions
        )
        batch = collator.prompter.quotes([tokenizer.pair(*pair) for pair in texts])
        prompts, found = [(read, begun) for read, begun in batch["prompts"]], [""] * len(questions)
        options = hub.transformers().GenerationConfig(
            num_beams=config.model.beams,
            max_new_tokens=config.model.answer_pieces,
            early_stopping=True,
            no_repeat_ngram_size=0,
            eos_token_id=batch["stop"],
            pad_token_id=batch["stop"],
            decoder_start_token_id=prompts[0][1][0],
        )
        network.generation_config = options
        for numbers in batches(prompts):
            rows = [torch.tensor(prompts[number][not is_pair]) for number in numbers]
            side = "right" if is_pair else "left"
            ids = torch.nn.utils.rnn.pad_sequence(rows, True, -1, side)
            begun = torch.tensor([prompts[number][1] for number in numbers]) if is_pair else ids
            inputs = {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long()}
            written = network.generate(**inputs, **{"decoder_input_ids": begun} if is_pair else {})
            for number, row in zip(numbers, written[:, begun.shape[1] :].tolist(), strict=True):
                found[number] = tokenizer.text_of([*takewhile(batch["stop"].__ne__, row)]).strip()
        return found

    return answers
