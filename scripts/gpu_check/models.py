"""Every built-in model at a tiny size, and the runs that are made of each."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from scripts.files import SAMPLES
from scripts.gpu_check.machine import suits_triton
from scripts.reader import ALL_LOSSES, other_models, tiny_settings
from scripts.runs import Overrides

PRECISIONS = ("fp32", "bf16", "fp16")
STAGES = (0, 1, 2, 3)
RECURRENT = ("mixed", "stacked", "match_lstm")  # on which Triton's kernels are trained and timed
QUESTIONS, STEPS = 11, 6  # in batches of 6 and 5

_RECIPES = {"multidoc": "demo", "extractive": "fewshot/demo"}
_ENCODER: Overrides = {"model.encoder": ...}
_SORTED: Overrides = {"data.train_passages": "sorted", "data.dev_passages": "sorted"}
# No pair reaches the hinge's corner, where rounding would decide.
_SMOOTH: Overrides = {"model.margin": 2.0}
_TRITON: tuple[str, Overrides] = "Triton", {"resources.kernels": "triton"}
_OFFLOAD: tuple[str, Overrides] = "offloaded", {"resources.offload": True}
_FAST: Overrides = {"train.lr": 0.015}  # for a loss that falls within the few steps
_LORA: Overrides = {"model.lora": 4} | _FAST
_CHECKPOINTING = {"model.gradient_checkpointing": True}

# A task, a model.type, and further settings. A model that is not listed gets none.
# A generative one is named by its family.
MODELS: dict[str, tuple[str, str, Overrides]] = {
    "mixed": ("multidoc", "mixed", {}),
    "best": ("multidoc", "mixed", ALL_LOSSES),
    "bidaf": ("multidoc", "bidaf", {}),
    "match_lstm": ("multidoc", "match_lstm", _SORTED),
    "qanet": ("multidoc", "qanet", {"model.blocks": 1, "model.heads": 2}),
    "reader": ("multidoc", "transformer", _ENCODER),
    "stacked": ("opinion", "stacked", {"model.tokens": "word_character_pos"}),
    "opinion_qanet": ("opinion", "qanet", {"model.blocks": 1, "model.heads": 2}),
    "classifier": ("opinion", "transformer", _ENCODER),
    "span": ("extractive", "span", _ENCODER),
    "qass": ("extractive", "qass", _ENCODER),
    "calibrated": ("extractive", "calibrated", _ENCODER | {"model.gates": 3}),
    "adapted": ("extractive", "span", _ENCODER | _LORA),
    "bart": ("extractive", "generative", _ENCODER | _FAST | {"model.answer_pieces": 8}),
    "llama": ("multidoc", "generative", _ENCODER | _LORA | {"model.answer_words": 8}),
    "siamese": ("selection", "siamese", _SMOOTH),
    "bert_lstm": ("selection", "siamese", _ENCODER | _SMOOTH | {"train.lr": 2e-3}),
    "cross_encoder": ("selection", "cross_encoder", _ENCODER),
}
for task, kind, needs_encoder in other_models({entry[:2] for entry in MODELS.values()}):
    MODELS[f"{task}_{kind}"] = (task, kind, _ENCODER if needs_encoder else {})
GENERATORS = [name for name, (_, kind, _) in MODELS.items() if kind == "generative"]
CHECKPOINTED = [
    n for n, (_, kind, own) in MODELS.items() if kind == "stacked" or ... in own.values()
]


def write_inputs(folder: Path) -> str:
    """The first questions of each task's sample, and an encoder for them."""
    from scripts.gpu_check.encoders import TINY, save_encoder, save_generator

    for task in {task for task, _, _ in MODELS.values()}:
        lines = (SAMPLES / f"{task}.train.jsonl").read_bytes().splitlines(keepends=True)
        (folder / f"{task}.jsonl").write_bytes(b"".join(lines[:QUESTIONS]))
    save_encoder(folder / "encoder", sizes=TINY | {"num_hidden_layers": 2})
    for family in GENERATORS:
        save_generator(folder / family, family)
    return f"{QUESTIONS} questions a task, and a BERT, a BART and a Llama of two layers"


@dataclass(frozen=True)
class Case:
    """One run of one model. A model's runs share their prepared data."""

    folder: Path
    model: str
    device: str = "cpu"
    precision: str = "fp32"
    stage: int = 0
    checkpointing: bool = False
    label: str = ""  # tells apart the runs that differ in `overrides` or in their workers
    overrides: Overrides = field(default_factory=dict)

    def __str__(self) -> str:
        words = [self.model, self.precision, f"ZeRO-{self.stage}"]
        words += ["checkpointing" if self.checkpointing else "", self.label]
        return ", ".join(filter(None, words))

    @property
    def recipe(self) -> str:
        task = MODELS[self.model][0]
        return _RECIPES.get(task, f"{task}/demo")

    @property
    def questions(self) -> Path:
        return self.folder / f"{MODELS[self.model][0]}.jsonl"

    @property
    def output(self) -> Path:
        return self.folder / "runs" / str(self).replace(", ", "-").replace(" ", "-")

    @property
    def run_folder(self) -> Path:
        return self.output / "main" / "seed-1"

    @property
    def settings(self) -> Overrides:
        task, kind, own = MODELS[self.model]
        settings = {
            "output": str(self.output),
            "seeds": [1],
            "data.train": str(self.questions),
            "data.dev": str(self.questions),
            "data.test": [],
            "data.cache": str(self.folder / "prepared" / self.model),
            "model.type": kind,
            "model.dropout": 0,  # devices draw different random numbers
            "train.batch_size": 6,
            "train.epochs": STEPS // 2,
            "train.min_steps": 0,
            "train.lr": 5e-3 if ... in own.values() or kind == "qanet" else 0.02,
            "train.schedule": "constant",
            "train.warmup": 0,
            "train.clip": 1.0,
            "train.keep": "last",
            "train.eval_every": "end",
            "train.log_every": 1,
            "train.checkpoint_every": 1000,
            "resources.cpus_per_worker": 1,
            "resources.gpus_per_worker": int(self.device == "cuda"),
            "resources.precision": self.precision,
            "resources.zero_stage": self.stage,
        }
        if task == "extractive":
            settings["data.shots"] = None
        settings |= tiny_settings(task)
        encoder = self.folder / (self.model if self.model in GENERATORS else "encoder")
        settings |= {k: str(encoder) if v is ... else v for k, v in own.items()}
        return settings | (_CHECKPOINTING if self.checkpointing else {}) | self.overrides


def cases(
    folder: Path, models: Collection[str], device: str, precisions: Sequence[str], small: bool
) -> list[Case]:
    """Each model at each precision and stage. With `small`, the models take those in turn."""
    layouts = [(precision, stage) for stage in STAGES for precision in precisions]
    lower = [(precisions[1], stage) for stage in STAGES]
    found = []
    for number, model in enumerate(MODELS):
        chosen = [layouts[5 * number % len(layouts)]] if small else layouts
        found += [Case(folder, model, device, *layout) for layout in chosen]
    for number, model in enumerate(CHECKPOINTED):
        chosen = [lower[-number % len(lower)]] if small else lower
        found += [Case(folder, model, device, *layout, checkpointing=True) for layout in chosen]
    for model, layout in product(GENERATORS, lower[2:3] if small else lower[1:]):
        found.append(Case(folder, model, device, *layout, False, *_OFFLOAD))
    if suits_triton(device):
        for model, layout in product(RECURRENT, lower[:1] if small else layouts):
            found.append(Case(folder, model, device, *layout, model == "stacked", *_TRITON))
    # By stage, so that one that hangs cannot take the time of those below it.
    return sorted((case for case in found if case.model in models), key=lambda case: case.stage)
