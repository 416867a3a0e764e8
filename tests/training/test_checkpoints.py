from itertools import pairwise

import pytest

from mrc_dist.settings import TrainSettings
from mrc_dist.training.checkpoints import Timer
from mrc_dist.training.schedule import Schedule


@pytest.mark.parametrize("step_seconds", [0.05, 5])
@pytest.mark.parametrize(("size", "cost"), [(1e6, 0.01), (1.8e9, 4), (1.8e9, 60), (3e10, 100)])
def test_by_default_checkpoints_take_under_3_percent_of_the_time(step_seconds, size, cost):
    settings = TrainSettings()
    schedule, timer = Schedule(settings, 10**9), Timer(settings.checkpoint_minutes, size, now=0)
    now, step, times = 0.0, 0, []
    while len(times) < 4:
        now, step = now + step_seconds, step + 1
        if now > timer.due_at or schedule.saves(step):
            times.append(now)
            now += cost
            timer.saved(now, cost)
    for earlier, later in pairwise(times):
        assert cost / 0.03 < later - earlier < 70 + 52 * cost
