"""Gives what earlier releases stored the present form, as it is read. No file is changed.

No other module knows an earlier format. Format 1 grew from release to release under one number, so
each step adds only what is missing. What this module says of format 1 must never follow the code.
"""

import io
import json
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import product
from typing import TYPE_CHECKING, Any

from mrc_dist.store import layout, storage
from mrc_dist.store.schemas import FORMAT, NO_CHECKSUM, UNANSWERABLE, PreparedNames

if TYPE_CHECKING:
    import numpy as np

Json = dict[str, Any]

_LANGUAGES = ("[\u4e00-\u9fa5]", "[A-Za-z]+")


def json_file(url: str, content: Json) -> Any:
    if content["format"] == 1:
        folder, _, name = url.rpartition("/")
        if step := _FROM_FORMAT_1.get(name):
            step(content, folder)
    return content | {"format": FORMAT}


def example(fields: Json) -> Any:
    """One of shards with `old_examples`. In extractive, the question told the language."""
    reference = fields.get("reference") or {}
    if (question := reference.pop("question", None)) is not None:
        characters, words = (len(re.findall(one, question)) for one in _LANGUAGES)
        reference.setdefault("in_chinese", characters >= max(words, 1))
    return fields


def question_hashes(hashes: "np.ndarray") -> "np.ndarray":
    """Where no passages were hashed, each question is taken to have another."""
    import numpy as np

    if hashes.ndim == 2:
        return hashes
    return np.column_stack([hashes, np.arange(1, len(hashes) + 1, dtype=np.uint64)])


def analysis_totals(task: str, totals: "np.ndarray") -> "np.ndarray":
    """Those of multidoc lacked the two counts of yes/no questions."""
    import numpy as np

    lacks_counts = task == "multidoc" and totals.shape[-1] == 16
    return np.pad(totals, [(0, 0), (0, 0), (0, 2)]) if lacks_counts else totals


def unrecorded_names(cell: Mapping[str, Any], inputs: Mapping[str, Any]) -> PreparedNames:
    """Those that format 1 gave a cell's prepared folders. They are found without a registry too."""
    seeds = cell["seeds"] if cell["config"]["task"] in _TASKS else []
    return {str(seed): _prepared(dict(cell), seed, dict(inputs)) for seed in seeds}


def _unknown(paths: Iterable[str]) -> dict[str, str]:
    """The first release took no checksums, and listed no files."""
    return {path: NO_CHECKSUM for path in paths if not path.startswith(".")}


def _manifest(manifest: Json, folder: str) -> None:
    if "notes" in manifest and "files" not in manifest:
        manifest["files"] = _unknown(storage.names(folder))
    elif "labelled" in manifest:
        manifest.setdefault("files", _unknown([layout.QUESTION_HASHES]))
        manifest["old_examples"] = True
    elif folder.rpartition("/")[0].endswith(f"/{layout.PROBABILITIES}"):
        manifest.setdefault("answers", NO_CHECKSUM)


def _model(model: Json, folder: str) -> None:
    if "files" not in model:
        names = {layout.WEIGHTS, *storage.names(folder)} - {layout.MODEL_SETTINGS}
        model["files"] = _unknown(sorted(names))


def _result(result: Json, folder: str) -> None:
    if result["status"] == "done":
        result.setdefault("files", _unknown([layout.METRICS]))


def _results(results: Json, folder: str) -> None:
    for cell in results["cells"]:
        for run in cell["runs"]:
            _result(run, folder)


def _ensemble(ensemble: Json, folder: str) -> None:
    if "scores" in ensemble and "files" not in ensemble:
        files = [*layout.ANALYSES, *map(layout.predictions_name, ensemble["scores"])]
        if storage.names(f"{folder}/{ensemble['members'][0]}/{layout.PROBABILITIES}/test"):
            there = [name for name in storage.names(folder) if name.startswith(layout.SUBMISSION)]
            files += [layout.predictions_name("test"), *(there or [layout.SUBMISSION])]
        ensemble["files"] = _unknown(files)


def _analysis(analysis: Json, folder: str) -> None:
    """An answer was right from a score of 50, but in selection by the third of three totals."""
    if all("right" in sample for sample in analysis["samples"]):
        return
    import numpy as np

    cell = folder.rpartition("/")[0]
    lines = map(json.loads, storage.read(f"{cell}/{layout.ANALYSIS_QUESTIONS}").splitlines())
    totals = np.load(io.BytesIO(storage.read(f"{cell}/{layout.ANALYSIS_TOTALS}")))[:, -1]
    right = {
        line["id"]: bool(row[2]) if len(row) == 3 else line["score"] >= 50
        for line, row in zip(lines, totals, strict=False)
    }
    for sample in analysis["samples"]:
        sample["right"] = right[sample["id"]]


def _registry(registry: Json, folder: str) -> None:
    cells, inputs = registry["cells"], registry["inputs"]
    for cell in cells:
        _name_files(cell, inputs)
        cell["prepared"] = unrecorded_names(cell, inputs)
        cell.pop("reading_code", None)
    registry["unpinned"] = sorted({name for cell in cells for name in _unpinned(cell)})


def _unpinned(cell: Json) -> list[str]:
    config = cell["config"]
    keys = ["train.teacher", *["model.encoder"] * _uses_encoder(config)]
    return [config[key] for key in keys if config.get(key) and key not in cell["files"]]


def _uses_encoder(config: Json) -> bool:
    may = config["task"] in ("extractive", "selection")
    return bool(config.get("model.encoder")) and (may or config["model.type"] in _ON_ENCODERS)


def _name_files(cell: Json, inputs: Json) -> None:
    """Files were known by their hash alone, though a name may change how one is read."""
    files = cell["files"]
    for pattern, documents in inputs.items():
        if pattern.endswith("/**") and files.get("data.corpus") == [one[1] for one in documents]:
            files["data.corpus"] = [f"{one[1]} {storage.name(one[0])}" for one in documents]
    if "reading_code" not in cell:
        urls = {file[1]: file[0] for matched in reversed(inputs.values()) for file in matched}
        questions = [files.get(f"data.{split}", []) for split in ("train", "dev", "test")]
        for hashes in [*questions, *cell["train_by_seed"].values()]:
            named = ((one, _read_as(cell["config"]["task"], urls.get(one, ""))) for one in hashes)
            hashes[:] = [f"{one} {read_as}".rstrip() for one, read_as in named]


def _read_as(task: str, url: str) -> str:
    """DuReader's source, or for InsuranceQA's coded questions the files that decode them."""
    folder, _, name = url.rpartition("/")
    if task == "multidoc":
        return next((source for source in ("search", "zhidao") if source in name.lower()), "")
    if task != "selection" or ".json" in name or not storage.exists(f"{folder}/vocabulary"):
        return ""
    coded = f"InsuranceQA.label2answer.{'raw' if '.raw.' in name else 'token'}.encoded.gz"
    beside = (f"{folder}/{one}" for one in ("vocabulary", "answers.label.token_idx", coded))
    return " ".join([name, *map(storage.digest, [*filter(storage.exists, beside)][:2])])


def _prepared(cell: Json, seed: int, inputs: Json) -> dict[str, list[str]]:
    """No names were recorded. Each was a hash of some settings, a source and the code's version."""
    config, task = cell["config"], cell["config"]["task"]
    values = config | cell["files"]
    values["data.train"] = cell["train_by_seed"].get(str(seed), values["data.train"])
    forms: list[Json] = [{}]
    if corpus := cell["files"].get("data.corpus"):  # with the documents' names, or without
        forms.append({"data.corpus": [one.partition(" ")[0] for one in corpus]})

    def names(kind: str, keys: list[str], source: object, train: str = "") -> list[str]:
        found = []
        for code, form in product(cell.get("reading_code", [""]), forms):
            known = values | form | {"data.train": train}
            parts = [task, {key: known[key] for key in keys}, source, *filter(None, [code])]
            found.append(f"{kind}-{storage.fingerprint(parts)}")
        return list(dict.fromkeys(found))

    def converted(kind: str, split: str) -> list[str]:
        files = values[f"data.{split}"] or values["data.train"]
        keys = _example_keys(config, training=split == "train")
        keys += ["data.holdout"] * (split != "test" and not values["data.dev"])
        return names(kind, keys, [one.partition(" ")[::2] for one in files])

    stages = {"train": converted("train", "train"), UNANSWERABLE: converted("withheld", "dev")}
    stages |= {split: converted("questions", split) for split in ("dev", "test")}
    train = stages["train"]
    if values["data.train"]:
        if config["data.shots"] and "%shots%" not in str(config["data.train"]):
            train = [name for one in train for name in names("sample", ["data.shots"], [one, seed])]
            stages["sample"] = train
        if config.get("data.augment"):
            train = [name for one in train for name in names("refined", [], one)]
            stages["augmented"] = train
    keys, starts = _asset_keys(values), _starts(values, inputs)
    start = starts[(seed - 1) % len(starts)] if starts else None
    return stages | {"assets": [n for one in train for n in names("assets", keys, start, one)]}


def _starts(values: Json, inputs: Json) -> list[str]:
    """The folders of the models that `train.init_from` stood for, each where it first was."""
    hashes, folders = set(values["train.init_from"] or []), dict[str, str]()
    for pattern, files in inputs.items():
        if pattern.endswith("/*") and files and hashes >= {file[1] for file in files}:
            folders.setdefault(repr([file[1] for file in files]), pattern.removesuffix("/*"))
    return list(folders.values())


def _keys(section: str, names: str) -> list[str]:
    return [f"{section}.{name}" for name in names.split()]


_TASKS = ("multidoc", "opinion", "extractive", "selection")
_ON_ENCODERS = ("transformer", "frozen")
_SEGMENTER = _keys("data", "segmenter clean dictionary text_encoding")
_VECTORS = _keys(
    "data", "text_encoding min_count vectors vector_corpus vector_epochs vector_threads"
)
_NOT_OF_A_START = {
    "opinion": "blocks heads",
    "multidoc": "gradient_checkpointing encoder_layers average decode rank_prior document_loss "
    "yesno_head window_overlap",
}


def _example_keys(config: Json, training: bool) -> list[str]:
    task, get = config["task"], config.get
    keys = _keys("data", "encoding columns corpus text_encoding skip_bad_records")
    taught = training and bool(get("train.teacher")) and config["train.max_steps"] != 0
    optional = {"train.teacher": taught, "data.unlabelled": taught}
    if task == "multidoc":
        keys += _keys("data", "max_documents passage_words question_words")
        keys += ["model.encoder", "data.clean"] if _uses_encoder(config) else _SEGMENTER
        optional |= {
            key: training and get(key) for key in _keys("model", "rank_prior document_loss")
        }
        optional |= {
            "data.train_passages": training,
            "data.dev_passages": not training or taught or get("model.yesno_head", False),
            "data.labels": training and get("data.labels") == "all",
            "model.features": config["model.type"] != "transformer",
            "model.yesno_head": get("model.yesno_head", False),
        }
    elif task == "extractive":
        keys += ["model.encoder", "data.question_pieces", "data.recurring_spans"]
        if training or config["data.recurring_spans"]:
            keys += ["data.window_pieces", "data.window_advance", "model.type"]
        optional["data.passages"] = get("data.passages", 3) != 3
        optional["data.empty_windows"] = training and get("data.empty_windows") is not None
    elif task == "opinion":
        keys += [*_SEGMENTER, "data.passage_words", "data.question_words"]
    else:
        optional["data.negatives"] = training
    return keys + [key for key, counts in optional.items() if counts]


def _asset_keys(values: Json) -> list[str]:
    task = values["task"]
    if _uses_encoder(values):
        keys = [
            "model.encoder",
            *["model.encoder_layers"] * bool(values.get("model.encoder_layers")),
        ]
        keys += ["data.train"] * (task == "multidoc" or values.get("model.abstain") == "auto")
    else:
        keys = ["data.train", "model.embedding", *_VECTORS]
        keys += {"opinion": ["model.tokens"], "selection": _SEGMENTER}.get(task, [])
    if values["train.init_from"]:
        left_out = _keys(
            "model", _NOT_OF_A_START.get(task, "gradient_checkpointing encoder_layers")
        )
        keys += [key for key in values if key.startswith("model.") and key not in left_out]
        keys.append("train.init_from")
    return keys + ["model.code"] * ("model.code" in values)


_FROM_FORMAT_1: dict[str, Callable[[Json, str], None]] = {
    layout.MANIFEST: _manifest,
    layout.MODEL_SETTINGS: _model,
    layout.RESULT: _result,
    layout.RESULTS: _results,
    layout.ENSEMBLE: _ensemble,
    storage.name(layout.ANALYSIS): _analysis,
    layout.REGISTRY: _registry,
    layout.REGISTRY_COPY: _registry,
}
