"""Lets Triton's interpreter run programs that wait for each other."""

import multiprocessing
from contextlib import contextmanager
from unittest import mock

import torch
from triton.runtime.interpreter import InterpretedFunction, interpreter_builder

from scripts.jobs import PATIENCE


@contextmanager
def side_by_side():
    """Each place along a grid's first axis gets its own process. A GPU needs no such help."""
    if torch.cuda.is_available():
        yield
        return
    with (
        mock.patch.object(InterpretedFunction, "run", _run),
        mock.patch("mrc_dist.nn.gpu_kernels.recurrence._IN_TEAMS", True),
    ):
        yield


def _run(kernel, *arguments, grid, run=InterpretedFunction.run, **options):
    for argument in arguments:
        if isinstance(argument, torch.Tensor):
            argument.detach().share_memory_()

    def one(place):
        builder = interpreter_builder
        builder.set_grid_dim = lambda *_: setattr(builder, "grid_dim", grid)
        builder.set_grid_idx = lambda _, *rest: setattr(builder, "grid_idx", (place, *rest))
        run(kernel, *arguments, grid=(1, *grid[1:]), **options)

    fork = multiprocessing.get_context("fork")
    team = [fork.Process(target=one, args=[place], daemon=True) for place in range(grid[0])]
    assert len(team) > 1
    for process in team:
        process.start()
    for process in team:
        process.join(PATIENCE)
        assert process.exitcode == 0
