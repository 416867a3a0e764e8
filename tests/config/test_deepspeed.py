import json

import pytest

from mrc_dist.config.loading import load_experiments, split_arguments
from mrc_dist.errors import UserError

ZERO = "resources.deepspeed.zero_optimization"
BUCKET = {"zero_optimization": {"reduce_bucket_size": 500_000}}
FOR_TRANSFORMERS = {
    "bf16": {"enabled": "auto"},
    "optimizer": {"params": {"lr": "auto", "betas": "auto"}},
    "zero_optimization": {
        "overlap_comm": True,
        "reduce_bucket_size": "auto",
        "offload_optimizer": {"device": "none", "pin_memory": True},
    },
    "gradient_accumulation_steps": "auto",
    "train_batch_size": "auto",
}


def passed(*arguments, config="demo"):
    (experiment,) = load_experiments(*split_arguments([str(config), *arguments]))
    (settings,) = {json.dumps(cell.config.resources.deepspeed) for cell in experiment.cells}
    return json.loads(settings)


@pytest.fixture
def file(tmp_path):
    def holding(content):
        text = content if isinstance(content, str) else json.dumps(content, indent="\t")
        (tmp_path / "ds.json").write_text(text, "utf-8-sig", newline="\r\n")
        return f"resources.deepspeed={tmp_path}/ds.json"

    return holding


def test_a_file_a_mapping_and_a_dotted_key_say_the_same(file, tmp_path):
    for given in (
        file('{"zero_optimization":{"reduce_bucket_size":5e5}}'),
        f"resources.deepspeed={json.dumps(BUCKET)}",
        f"{ZERO}.reduce_bucket_size=5e5",
        f"{ZERO}={{reduce_bucket_size: 500000}}",
    ):
        assert passed(given, "resources.workers=2", "sweep.train.lr=[1,2]") == BUCKET
    config = tmp_path / "mine.yaml"
    config.write_text(f"extends: demo\nresources: {{zero_stage: 3, deepspeed: {BUCKET}}}")
    assert passed(config=config) == BUCKET
    assert passed("resources.deepspeed=null", config=config) == {}


def test_auto_leaves_the_choice_to_us(file):
    found = passed(file(FOR_TRANSFORMERS), "resources.zero_stage=2")
    assert found == {"zero_optimization": {"overlap_comm": True}}


def test_dotted_keys_change_and_remove_parts_of_a_file(file):
    given = file({"optimizer": {"type": "Lamb"}, "zero_optimization": {"reduce_scatter": True}})
    changes = [f"{ZERO}.reduce_scatter=false", "resources.deepspeed.optimizer=null"]
    found = passed(*changes, given, "resources.zero_stage=1")
    assert found == {"zero_optimization": {"reduce_scatter": False}}


def test_the_command_line_replaces_a_configs_dotted_keys(file, tmp_path):
    config = tmp_path / "mine.yaml"
    config.write_text(f"extends: demo\nresources.zero_stage: 2\n{ZERO}.reduce_bucket_size: 111")
    assert passed(file(BUCKET), config=config) == BUCKET
    assert passed("resources.deepspeed=null", "resources.zero_stage=0", config=config) == {}


def test_all_faults_come_in_one_message_before_any_work(mrc, file, tmp_path):
    faults = {"fp16": {"enabled": "auto", "hysteresis": 2, "loss_scale": 0}, "gradient_clipping": 1}
    given = file(faults | {"zero_optimization": {"stage": 2}, "wandb": {"enabled": True}})
    ended = mrc("run", "demo", given, f"output={tmp_path}/out", "--inline")
    assert (ended.status, (tmp_path / "out").exists()) == (2, False)
    causes = {
        "fp16": "resources.precision",
        "gradient_clipping": "train.clip",
        "zero_optimization.stage": "resources.zero_stage",
        "wandb": "trackers",
    }
    for line, (key, cause) in zip(ended.err.splitlines()[1:], causes.items(), strict=True):
        assert line.startswith(f"  {key}:") and cause in line


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (f"{ZERO}.reduce_buket_size=auto", "did you mean zero_optimization.reduce_bucket_size"),
        ("resources.deepspeed.overlap_comm=true", "did you mean zero_optimization.overlap_comm"),
        (f"{ZERO}.zero_quantized_weights=true", "not supported; docs/memory.md"),
        (f"{ZERO}=true", "not supported"),
        (
            f"{ZERO}.use_multi_rank_bucket_allreduce=true {ZERO}.reduce_scatter=false "
            "resources.zero_stage=1",
            "reduce_scatter=true",
        ),
        (f"{ZERO}.offload_optimizer.device=cpu", "set resources.offload instead"),
        (f"{ZERO}.offload_param.device=cpu", "weights are not offloaded"),
        (f"{ZERO}.allgather_bucket_size=2e8", "no effect here"),
        (f"{ZERO}.reduce_bucket_size=9", "only with resources.zero_stage=1 or 2 or 3"),
        (f"{ZERO}.reduce_bucket_size=0 resources.workers=2", "cannot be '0'"),
        (f"{ZERO}.overlap_comm=true resources.zero_stage=3", "only with resources.zero_stage=2"),
        (f"{ZERO}.stage3_max_live_parameters=9 resources.zero_stage=3", "on an encoder"),
        (
            f"{ZERO}.stage3_prefetch_bucket_size=9 resources.zero_stage=3 model.type=transformer "
            "model.encoder=bert",
            "stage3_allgather_sequential=false",
        ),
        ("resources.deepspeed.communication_data_type=bf16", "resources.workers above 1"),
        ("resources.deepspeed.communication_data_type=fp16 resources.workers=2", "'bf16'"),
        (f"sweep.{ZERO}.reduce_bucket_size=[1,2]", "cannot be swept"),
        ("resources.deepspeed=absent.json", "absent.json, which cannot be read"),
        ("resources.deepspeed=[1]", "a mapping, or the path"),
        ("deepspeed=ds.json", "Did you mean resources.deepspeed"),
    ],
)
def test_what_is_refused(overrides, message):
    with pytest.raises(UserError, match=message):
        passed(*overrides.split())


@pytest.mark.parametrize(
    ("text", "message"), [('{\n"a": 1\n"b": 2}', "line 3"), ("[]", "no JSON"), ("", "no JSON")]
)
def test_a_bad_file_is_named(file, text, message):
    with pytest.raises(UserError, match=f"ds.json.*{message}"):
        passed(file(text))


def test_the_listing_holds_the_settings_instead_of_the_file(mrc, file, tmp_path):
    listed = mrc("config", "demo", file(BUCKET), "resources.zero_stage=1", "trackers=mlflow").out
    (tmp_path / "ds.json").unlink()
    (tmp_path / "listed.yaml").write_text(listed, "utf-8")
    assert passed(config=tmp_path / "listed.yaml") == BUCKET
    assert "trackers: [mlflow]" in listed
