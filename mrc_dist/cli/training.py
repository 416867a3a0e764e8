"""The commands that take configs."""

import atexit
import gc
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from mrc_dist import libraries
from mrc_dist.cli.text import plain, warn
from mrc_dist.errors import Halted, UserError

if TYPE_CHECKING:
    from mrc_dist.config.loading import Experiment

_CONFIGS = "CONFIG... [KEY=VALUE]..."
Configs = Annotated[
    list[str], typer.Argument(metavar=_CONFIGS, help="YAML files or recipes, then overrides.")
]
Inline = Annotated[bool, typer.Option("--inline", help="Work in this process, without Ray.")]


def collect_less() -> None:
    """Libraries make a million objects that live to the end. Looking through them takes seconds."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def _experiments(arguments: list[str], inline: bool = False) -> list["Experiment"]:
    from mrc_dist.config.loading import load_experiments, split_arguments

    collect_less()
    libraries.require_for_training(inline)
    experiments = load_experiments(*split_arguments(arguments))
    for experiment in experiments:
        warn(*experiment.warnings)
    return experiments


def run(
    configs: Configs,
    plan_only: Annotated[bool, typer.Option("--dry-run", help="Only print the plan.")] = False,
    inline: Inline = False,
) -> None:
    """Prepare, train, average and score. Run it again to continue."""
    experiments = _experiments(configs, inline)  # first, so that a config error comes quickly
    from mrc_dist.cli import progress, showing

    if plan_only:
        from mrc_dist.checks.dry_run import dry_run

        for plan in dry_run(experiments, inline):
            showing.show_dry_run(plan)
        return
    from mrc_dist.confidence.calibration import read_calibration
    from mrc_dist.experiment.driver import Unmended, run_experiments
    from mrc_dist.store import storage
    from mrc_dist.store.folders import OutputFolder

    damage = None
    try:
        with progress.watching() as watcher:
            all_results = run_experiments(experiments, inline, watcher)
    except Unmended as error:
        all_results, damage = error.results, error
    for experiment, results in zip(experiments, all_results, strict=True):
        showing.show_results(experiment.config.output, results)
        first, *others = results["cells"]
        folder = OutputFolder(storage.resolve(experiment.config.output)).cell(first["path"])
        if first["ensemble"] and not others and (calibration := read_calibration(folder)):
            showing.show_calibration(calibration)
    if damage:
        raise damage
    if not all(cell["complete"] for results in all_results for cell in results["cells"]):
        raise Halted("Some runs failed. The same command tries them again.")


def prepare(configs: Configs, inline: Inline = False) -> None:
    """Only write the shards, and say what was kept, repaired and dropped."""
    experiments = _experiments(configs, inline)
    from mrc_dist.cli import progress
    from mrc_dist.experiment.driver import prepare_experiments

    with progress.watching(summaries_are_results=True) as watcher:
        prepare_experiments(experiments, inline, watcher)


def config(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="CONFIG [KEY=VALUE]...", help="A YAML file or a recipe, then overrides."
        ),
    ],
) -> None:
    """Print every setting as YAML that runs, with where it came from."""
    from mrc_dist.config.listing import listing
    from mrc_dist.config.loading import load_experiments, split_arguments

    names, overrides = split_arguments(arguments)
    if len(names) > 1:
        raise UserError(f"Name one config, not {len(names)}. An override is written KEY=VALUE.")
    (experiment,) = load_experiments(names, overrides)
    warn(*experiment.warnings)
    print(plain("\n".join(listing(experiment))))


def recipes() -> None:
    """List the recipes, each with its purpose."""
    from mrc_dist.cli.console import console, table
    from mrc_dist.config.recipes import purpose, recipe_names

    rows = ([name, purpose(name)] for name in recipe_names())
    console(sys.stdout).print(table(["recipe", "purpose"], rows, left=2))


def doctor(
    configs: Annotated[list[str] | None, typer.Argument(metavar=f"[{_CONFIGS}]")] = None,
) -> None:
    """Check the cluster, and train a config's model for two steps on each kind of node."""
    libraries.require_for_training()
    experiments = _experiments(configs) if configs else []
    from mrc_dist.checks.doctor import examine
    from mrc_dist.cli import showing

    if not showing.show_findings(examine(experiments)):
        raise typer.Exit(1)
