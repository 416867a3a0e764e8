"""The limits of docs/memory.md, on a BERT with a 36th of BERT-base's weights in its proportions."""

from concurrent.futures import ProcessPoolExecutor

import pytest

from scripts.benchmarks import large, stand_in
from tests.support.ranks import forkserver

BERT = {
    "vocab_size": 5087,
    "hidden_size": 128,
    "num_attention_heads": 2,
    "intermediate_size": 512,
    "max_position_embeddings": 85,
}


@pytest.fixture(scope="module")
def sizes():
    """Measured in a process of its own, which has no real process group."""
    with ProcessPoolExecutor(1, forkserver()) as process:

        def measure(size, rank, **resources):
            dotted = {f"resources.{key}": value for key, value in resources.items()}
            return process.submit(stand_in.measure, BERT, dotted, size, rank).result()

        yield measure


def test_one_worker_holds_little_besides_weights_gradient_and_moments(sizes):
    assert 4 <= sizes(1, 0, accumulation=2)["training"] <= 4.3


@pytest.mark.slow
def test_stage_2_never_holds_the_whole_gradient(sizes):
    peaks = sizes(8, 1, zero_stage=2, accumulation=2)
    assert 1.375 <= peaks["training"] <= 1.9
    assert max(peaks["saving"], peaks["resuming"]) <= 0.3


def test_stage_3_never_holds_the_whole_model(sizes):
    peaks = sizes(8, 0, zero_stage=3, precision="bf16")
    assert 0.5 <= peaks["scoring"] <= peaks["training"] <= 0.85
    assert max(peaks["saving"], peaks["resuming"]) <= 1.0


@pytest.mark.slow
@pytest.mark.parametrize(("name", "gigabytes"), zip(large.SIMULATED, (80, 24), strict=True))
def test_a_model_of_7b_fits_its_gpus_and_its_estimate(tmp_path, name, gigabytes):
    with ProcessPoolExecutor(1, forkserver()) as process:
        found = process.submit(
            large.simulate, large.LLAMA_7B, large.SIMULATED[name], tmp_path
        ).result()
    assert found["built"] < 4 * found["weights"] * 0.6  # no rank has held it whole
    assert found["built"] < found["training"] < found["estimate"] < 0.9 * gigabytes * 1e9
    assert found["estimate"] < 1.3 * found["training"]
