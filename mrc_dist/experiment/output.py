"""An output folder as the driver sees it: its cells, its runs, and the data that each uses."""

from mrc_dist.config.loading import Experiment
from mrc_dist.experiment import repair
from mrc_dist.experiment.registry import Registry, is_done
from mrc_dist.experiment.watcher import Watcher
from mrc_dist.prepare import identity
from mrc_dist.prepare.preparation import Preparation
from mrc_dist.store import layout, storage
from mrc_dist.store.lease import Lease
from mrc_dist.training.run import Run


class Output:
    """An experiment whose output folder this driver holds."""

    def __init__(self, experiment: Experiment, lease: Lease, prefix: str) -> None:
        self.lease, self._prefix = lease, prefix
        self.registry = Registry(experiment)
        self.url = self.registry.output
        self.cells = [self.registry.place(cell) for cell in experiment.cells]
        self.preparations: list[Preparation] = []
        self.runs_by_cell: dict[str, list[Run]] = {}  # by its path

    @property
    def runs(self) -> list[Run]:
        return [run for runs in self.runs_by_cell.values() for run in runs]

    def plan(self, keep_earlier_data: bool, watcher: Watcher) -> None:
        """Choose each run's prepared data. What is damaged is discarded, which may change that."""
        checked: set[str] = set()
        while True:
            self._choose_data(keep_earlier_data)
            folders = {
                f for preparation in self.preparations for f in preparation.stages.folders.values()
            }
            if not repair.discard_damaged(sorted(folders - checked), watcher.say):
                break
            checked |= folders
        seeds = ((placed, seed) for placed in self.cells for seed in placed.files)
        for (placed, seed), preparation in zip(seeds, self.preparations, strict=True):
            placed.record(seed, preparation.stages.folders)
        if any(preparation.stages.kept for preparation in self.preparations):
            watcher.say(
                f"{self.url} keeps its data as another version of mrc-dist read it, so that its "
                "runs agree. Another output would train on the files as this version reads them."
            )

    def _choose_data(self, keep_earlier_data: bool) -> None:
        self.preparations = []
        for placed in self.cells:
            runs = self.runs_by_cell[placed.path] = []
            keeps = keep_earlier_data or any(map(identity.any_gone, placed.files.values()))
            earlier = placed.prepared if keeps else None
            for seed, files in placed.files.items():
                preparation = Preparation(placed.cell.config, files, seed, earlier)
                path = layout.run_path(placed.path, seed)
                run = Run(
                    name=self._prefix + (path if len(self.cells) > 1 else storage.name(path)),
                    folder=self.url.run(path),
                    config=placed.cell.config,
                    seed=seed,
                    data=preparation.target,
                    lease=self.lease,
                    hashes=identity.provenance(files),
                )
                self.preparations.append(preparation)
                runs.append(run)

    def unfinished(self) -> list[Run]:
        """Includes the runs that failed, so they are tried again."""
        runs, done = [], storage.read_each(is_done, [run.folder for run in self.runs])
        for run, finished in zip(self.runs, done, strict=True):
            if not finished:
                runs.append(run)
            else:  # it may have been killed while cleaning up
                run.folder.clean_up()
        return runs
