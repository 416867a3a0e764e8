"""The tasks. Each is a folder, of which generic code imports three modules, each only when needed.

schema.py has the config and loads at once. task.py has data and scoring. network.py needs torch.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from mrc_dist.settings import Config

if TYPE_CHECKING:
    from mrc_dist.tasks.interface import Task
    from mrc_dist.tasks.network import Network

TASKS = tuple(sorted(path.parent.name for path in Path(__file__).parent.glob("*/task.py")))


def config_type(task: str) -> type[Config]:
    return import_module(f"{__name__}.{task}.schema").TaskConfig


def task_named(task: str) -> "Task":
    """Its type parameters are erased. That is safe, since a task gets only its own examples."""
    return import_module(f"{__name__}.{task}.task").TASK


def network_for(config: Config, assets: Path) -> "Network":
    return import_module(f"{__name__}.{config.task}.network").TaskNetwork(config, assets)
