"""Reads `resources.deepspeed`, and refuses whatever would not work with training's engine.

DeepSpeed ignores a key that it does not know or use, and many that it does use would undo what
training/zero.py relies on. So only the listed keys pass, and a test trains with each.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, TypeAdapter, ValidationError

from mrc_dist.config import hints, values
from mrc_dist.errors import UserError
from mrc_dist.settings import Config, Count, Flat, Natural, Positive
from mrc_dist.store import storage

KEY = "resources.deepspeed"
_ZERO = "zero_optimization."
_PREFETCH, _LIVE = f"{_ZERO}stage3_prefetch_bucket_size", f"{_ZERO}stage3_max_live_parameters"
_SEQUENTIAL = f"{_ZERO}stage3_allgather_sequential"
_SCATTER, _MULTI_RANK = f"{_ZERO}reduce_scatter", f"{_ZERO}use_multi_rank_bucket_allreduce"
_OFFLOADS = (f"{_ZERO}offload_optimizer", f"{_ZERO}offload_param")
_OF_EXCHANGES = ("communication_data_type", "prescale_gradients", "gradient_predivide_factor")
_ANY_STAGE = (0, 1, 2, 3)
# Each key's type, and the ZeRO stages at which it works.
PASSED: dict[str, tuple[Any, tuple[int, ...]]] = {
    "communication_data_type": (Literal["fp32", "bf16"], _ANY_STAGE),  # fp16 would underflow
    "prescale_gradients": (bool, (0,)),
    "gradient_predivide_factor": (Positive, (0,)),
    "dump_state": (bool, _ANY_STAGE),
    "wall_clock_breakdown": (bool, _ANY_STAGE),
    "memory_breakdown": (bool, _ANY_STAGE),
    f"{_ZERO}reduce_bucket_size": (Annotated[Count, Field(le=10**10)], (1, 2, 3)),
    _SCATTER: (bool, (1, 2, 3)),
    f"{_ZERO}contiguous_gradients": (bool, (1, 2, 3)),
    _MULTI_RANK: (bool, (1, 2)),
    f"{_ZERO}round_robin_gradients": (bool, (2,)),
    f"{_ZERO}overlap_comm": (bool, (2,)),
    f"{_ZERO}stage3_max_reuse_distance": (Natural, (3,)),
    f"{_ZERO}stage3_use_all_reduce_for_fetch_params": (bool, (3,)),
    _SEQUENTIAL: (bool, (3,)),
    _PREFETCH: (Natural, (3,)),
    _LIVE: (Natural, (3,)),
}
# Keys and sections, by what to tell the user. The first that holds a key counts.
_REFUSED = {
    "set train.batch_size instead": "train_batch_size train_micro_batch_size_per_gpu",
    "set resources.accumulation instead": "gradient_accumulation_steps",
    "set train.clip instead": "gradient_clipping",
    "set resources.zero_stage instead": f"{_ZERO}stage",
    "set resources.precision instead": "fp16 bf16 bfloat16 amp torch_autocast data_types",
    "it is always AdamW; set train.lr and train.weight_decay instead": "optimizer",
    "set train.schedule and train.warmup instead": "scheduler",
    "set model.gradient_checkpointing instead": "activation_checkpointing",
    "set train.log_every instead": "steps_per_print",
    "TensorBoard's files are always written; for more, set trackers": (
        "tensorboard wandb comet csv_monitor"
    ),
    "set a range of resources.workers instead": "elasticity",
    "mrc-dist writes checkpoints and models itself; see train.checkpoint_minutes": (
        f"checkpoint {_ZERO}stage3_gather_16bit_weights_on_model_save"
    ),
    "set resources.offload instead": f"{_ZERO}cpu_offload {_OFFLOADS[0]}",
    "weights are not offloaded; set resources.zero_stage=3 or model.lora instead": (
        f"aio {_OFFLOADS[1]}"
    ),
    "mrc-dist sets it itself": (
        f"timers {_ZERO}sub_group_size {_ZERO}compute_grad_norm {_ZERO}memory_efficient_linear "
        f"{_ZERO}stage3_param_persistence_threshold"
    ),
    "it has no effect here": (
        f"comms_logger {_ZERO}allgather_partitions {_ZERO}allgather_bucket_size"
    ),
    "it cannot see into our kernels; wall_clock_breakdown times each step": "flops_profiler",
}
_REASONS = {key: reason for reason, keys in _REFUSED.items() for key in keys.split()}


def is_within(key: str, section: str = KEY) -> bool:
    return f"{key}.".startswith(f"{section}.")


def read(given: Flat, configs: Sequence[Config]) -> Flat:
    """DeepSpeed's nested settings. `given` has `KEY`, and dotted keys that change parts of it."""
    flat = dict(_leaves(_mapping(given.get(KEY))))
    for key in sorted(given.keys() - {KEY}):
        name = key.removeprefix(f"{KEY}.")
        flat = {old: value for old, value in flat.items() if not is_within(old, name)}
        flat.update(_leaves({name: given[key]}))
    nested: dict[str, Any] = {}
    faults = {}
    for key, value in flat.items():
        refused = next((one for one in _REASONS if is_within(key, one)), None)
        if value == "auto" and (refused or key in PASSED):  # transformers' "the trainer decides"
            continue
        if refused in _OFFLOADS and flat.get(f"{refused}.device") == "none":
            continue
        if refused:
            faults[refused] = _REASONS[refused]
            continue
        if key not in PASSED:
            meant = hints.nearest(key, [*_REASONS, *PASSED], likeness=0.8)
            hint = f"did you mean {meant}" if meant else "docs/memory.md lists the keys that are"
            faults[key] = f"it is not supported; {hint}"
            continue
        try:
            value = TypeAdapter(PASSED[key][0]).validate_python(value)
        except ValidationError as error:
            faults[key] = f"it cannot be {value!r:.50}. {error.errors()[0]['msg']}"
        if needs := _unmet(key, flat, configs):
            faults[key] = f"it works only with {needs}"
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    if faults:
        lines = "".join(f"\n  {key}: {fault}." for key, fault in faults.items())
        raise UserError(f"{KEY} has keys that cannot be passed on. Remove or correct them:{lines}")
    return nested


def _mapping(given: JsonValue) -> Flat:
    """A file is read here, so neither the workers nor a stored config need it."""
    if isinstance(given, str) and given:
        try:
            content = storage.read(url := storage.resolve(given), 0, values.MAX_SIZE + 1)
        except OSError as error:
            raise UserError(f"{KEY} names {given}, which cannot be read: {error}") from None
        if not isinstance(given := values.read_yaml(content, url), dict):
            raise UserError(f"{KEY} names {url}, which holds no JSON object.")
    if not isinstance(given, dict | None):
        raise UserError(f"{KEY} should be a mapping, or the path of a JSON file.")
    return given or {}


def _leaves(mapping: Flat, prefix: str = "") -> Iterator[tuple[str, JsonValue]]:
    """Under dotted keys. A null stands for a key that is not given."""
    for key, value in mapping.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", values.resolved(value, as_text=False)


def _unmet(key: str, flat: Flat, configs: Sequence[Config]) -> str | None:
    """The setting without which the key would have no effect, or a wrong one."""
    resources, stages = configs[0].resources, PASSED[key][1]
    workers = resources.worker_range[1]
    if resources.stage_on(workers) not in stages:
        return f"resources.zero_stage={' or '.join(map(str, stages))}"
    if key in _OF_EXCHANGES and workers == 1:
        return "resources.workers above 1"
    if key in (_PREFETCH, _LIVE) and not any(config.model.uses_encoder for config in configs):
        return "a model on an encoder"
    if key == _MULTI_RANK and str(flat.get(_SCATTER)).lower() == "false":
        return f"{_SCATTER}=true"
    if key == _PREFETCH and str(flat.get(_SEQUENTIAL)).lower() != "false":
        return f"{_SEQUENTIAL}=false"
    return None
