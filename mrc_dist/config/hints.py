"""Messages for a key or a value that a config cannot have, each with the likeliest remedy."""

import difflib
from collections.abc import Collection

from pydantic import JsonValue

from mrc_dist.config.values import resolved
from mrc_dist.tasks import TASKS, config_type

# What transformers, DeepSpeed and other trainers call our keys. The first that a task has counts.
_OTHER_NAMES = {
    "output": "output_dir out_dir save_dir",
    "seeds": "seed random_seed",
    "trackers": "report_to logger loggers mlflow",
    "data.train": "train_file train_path",
    "data.dev": "val valid validation validation_file dev_file eval_file",
    "data.test": "test_file",
    "data.window_pieces": "max_seq_length max_length max_len",
    "data.passage_words": "max_seq_length max_length max_len",
    "model.answer_length": "max_seq_length max_length max_len",
    "data.window_advance": "doc_stride stride",
    "model.answer_pieces": "max_answer_length",
    "model.answer_words": "max_answer_length",
    "model.encoder": "model_name_or_path model_name pretrained backbone",
    "model.hidden": "hidden_size hidden_dim",
    "model.embedding": "embedding_size embedding_dim embed_size",
    "model.layers": "num_layers",
    "model.encoder_layers": "num_layers",
    "train.lr": "learning_rate learningrate learn_rate",
    "train.epochs": "num_train_epochs num_epochs max_epochs n_epochs",
    "train.max_steps": "steps num_steps total_steps",
    "train.batch_size": "bs batch train_batch_size per_device_train_batch_size",
    "train.clip": "max_grad_norm grad_clip gradient_clipping gradient_clip_val",
    "train.schedule": "scheduler lr_scheduler lr_scheduler_type",
    "train.warmup": "warmup_ratio warmup_steps warmup_proportion",
    "train.patience": "early_stopping early_stopping_patience",
    "train.eval_every": "eval_steps eval_strategy evaluation_strategy",
    "train.log_every": "logging_steps",
    "train.checkpoint_every": "save_steps",
    "resources.accumulation": "gradient_accumulation_steps accumulate_grad_batches",
    "resources.precision": "fp16 bf16 amp mixed_precision",
    "resources.workers": "num_workers num_gpus gpus world_size",
    "resources.gpus_per_worker": "device devices use_gpu cuda",
}


def unknown_key(key: str, where: str, task: str, known: Collection[str]) -> str:
    """`where` follows the key, as in " in my.yaml"."""
    if owners := [other for other in TASKS if key in config_type(other).dotted_fields()]:
        return (
            f"{key}{where} is a setting of {' and '.join(owners)}, but the task is {task}. "
            "`mrc recipes` lists the recipes, of which each task has its own."
        )
    meant = nearest(key, known)
    hint = f"Did you mean {meant}?" if meant else "`mrc config CONFIG` lists the settings."
    return f"{key}{where} is not a setting. {hint}"


def nearest(key: str, known: Collection[str], likeness: float = 0.7) -> str | None:
    """A misplaced or misspelt key, or one that another trainer calls so. Sections break ties."""
    key = key.lower().replace("-", "_").lstrip("_")
    spellings: dict[str, list[str]] = {}
    for one in known:
        spellings.setdefault(one.rpartition(".")[2], []).append(one)
    for one in filter(known.__contains__, _OTHER_NAMES):
        for name in _OTHER_NAMES[one].split():
            spellings.setdefault(name, [one])
    names = difflib.get_close_matches(key.rpartition(".")[2], spellings, n=1, cutoff=likeness)
    # If no name is alike, the letters may still be right, as in train.rl.
    meant = spellings[names[0]] if names else [one for one in known if sorted(one) == sorted(key)]
    return difflib.get_close_matches(key, meant, n=1, cutoff=0)[0] if meant else None


def for_several_values(key: str, value: JsonValue, takes_list: bool, can_be_swept: bool) -> str:
    """A sentence to add, with a space before it, if `value` was probably meant as several."""
    if isinstance(value, str) and "," in value:
        items: list[JsonValue] = [part.strip() for part in value.strip("[]").split(",")]
    elif isinstance(value, list) and not takes_list:
        items = [resolved(item, as_text=True) for item in value]
    else:
        return ""
    listed = f"[{', '.join(map(str, items)):.200}]"
    if takes_list:
        return f" A list needs brackets: '{key}={listed}'."
    return f" To try each value, sweep the key: 'sweep.{key}={listed}'." if can_be_swept else ""
