import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mrc_dist.shards import plan

shard_sizes = st.lists(st.integers(1, 90), min_size=1, max_size=5)


@given(shard_sizes, st.integers(1, 40), st.integers(1, 9))
def test_each_example_comes_once_an_epoch_on_any_number_of_ranks(sizes, batch_size, ranks):
    total, bounds = sum(sizes), plan.block_bounds(sizes)
    steps, lengths = plan.steps_per_epoch(total, batch_size), np.arange(total) % 7
    batches = plan.global_batches(bounds, 3, batch_size, steps, 2 * steps)
    parts = [part for batch in batches for part in plan.split_by_length(batch, lengths, ranks)]
    assert sorted(np.concatenate(parts)) == list(range(total))


@given(shard_sizes, st.integers(0, 29))
def test_a_step_does_not_depend_on_where_reading_began(sizes, start):
    bounds = plan.block_bounds(sizes)
    whole = [batch.tolist() for batch in plan.global_batches(bounds, 1, 16, 0, 30)]
    rest = [batch.tolist() for batch in plan.global_batches(bounds, 1, 16, start, 30)]
    assert rest == whole[start:]


def test_the_order_follows_seed_and_epoch_and_never_changes():
    """Stored checkpoints continue in this order."""
    bounds = plan.block_bounds([6, 4])
    assert plan.epoch_order(bounds, 1, 0).tolist() == [6, 2, 5, 9, 3, 7, 8, 1, 4, 0]
    assert plan.epoch_order(bounds, 1, 1).tolist() != plan.epoch_order(bounds, 1, 0).tolist()
    assert plan.epoch_order(bounds, 2, 0).tolist() != plan.epoch_order(bounds, 1, 0).tolist()


def test_ranks_get_similar_lengths():
    lengths = np.arange(32)
    assert {lengths[part].sum() for part in plan.split_by_length(lengths, lengths, 4)} == {124}
