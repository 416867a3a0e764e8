from unittest import mock

import pytest
import yaml

from mrc_dist.launch.placement import Node
from mrc_dist.launch.ray.kinds import Kind, read_kinds, with_startable
from mrc_dist.launch.ray.launcher import RayLauncher

CONFIG = {
    "provider": {"type": "aws"},
    "max_workers": 3,
    "head_node_type": "head",
    "available_node_types": {
        "head": {"resources": {"CPU": 0}},
        "gpu": {"resources": {"CPU": 8, "GPU": 1, "accelerator_type:A10G": 1}, "max_workers": 9},
    },
}
GPU = Kind("gpu", 8, 1, most=3, accelerator="A10G")
STAMP = "2026-01-01 00:00:00,000\tINFO autoscaler.py:1 -- "


def v1(config):
    return f"{STAMP}StandardAutoscaler: {config}\n{STAMP}more\n"


def v2(config):
    return f"{STAMP}Using Autoscaling Config: \n{yaml.safe_dump(config)}\n{STAMP}more: {{\n"


@pytest.mark.parametrize("record", [v1, v2])
def test_the_last_config_counts_even_in_a_rotated_log(tmp_path, record):
    (tmp_path / "monitor.log").write_text(f"{STAMP}more\n")
    (tmp_path / "monitor.log.1").write_text(record(CONFIG | {"max_workers": 1}) + record(CONFIG))
    assert read_kinds(tmp_path) == [GPU]


UNHELPFUL = [None, "", v1(CONFIG)[:90], v2([1]), v2(CONFIG | {"provider": {"type": "readonly"}})]


@pytest.mark.parametrize("text", UNHELPFUL)
def test_without_a_real_autoscalers_log_the_capacity_is_what_is_up(tmp_path, text):
    if text is not None:
        (tmp_path / "logs").mkdir()
        (tmp_path / "logs/monitor.log").write_text(text)
    head = {"NodeID": "1", "NodeManagerAddress": "head", "Alive": True, "Labels": {}}
    head["Resources"] = {"CPU": 2, "node:__internal_head__": 1}
    head["RayletSocketName"] = f"{tmp_path}/sockets/raylet"
    launcher = RayLauncher()
    launcher.one_machine, launcher.ray = False, mock.Mock(nodes=lambda: [head])
    launcher.ray.get_runtime_context().get_node_id.return_value = "1"
    assert launcher.capacity() == [Node("head", 2, 0, id="1")]


@pytest.mark.parametrize("known_by", [{"group": "gpu"}, {"accelerator": "A10G"}])
def test_a_node_that_is_up_counts_against_its_kind(known_by):
    nodes = [Node("a", 8, 1, **known_by), Node("b", 8, 1, accelerator="T4")]
    assert [node.up for node in with_startable(nodes, [GPU])] == [True, True, False, False]
