"""A run of two steps on a config's first records, with which `mrc doctor` proves that it trains."""

from collections.abc import Iterator
from itertools import islice

from mrc_dist.config.loading import Experiment
from mrc_dist.formats.records import Record
from mrc_dist.inference.teacher import teach
from mrc_dist.prepare.files import patterns_of, urls_of
from mrc_dist.prepare.identity import InputFile
from mrc_dist.prepare.preparation import Listener, Preparation
from mrc_dist.settings import Config, Flat
from mrc_dist.store.schemas import Prepared

STEPS = 2  # only the second step has Adam's state in memory
_RECORDS = 200
_DEV_RECORDS = 16


def distinct_models(experiment: Experiment) -> dict[str, Config]:
    """One cell for each model type and encoder that it sweeps, by their names."""
    models = {}
    for config in (cell.config for cell in experiment.cells):
        encoder = config.flat().get("model.encoder") if config.model.uses_encoder else None
        models[f"{config.model.type} on {encoder}" if encoder else config.model.type] = config
    return models


def shortened(config: Config, folder: str) -> Config:
    """The same model, batch and resources, with all that it writes in `folder`."""
    changes: Flat = {
        "output": folder,
        "seeds": [config.seeds[0]],
        "data.cache": None,
        "train.min_steps": STEPS,
        "train.max_steps": min(STEPS, config.train.max_steps or STEPS),
        "train.eval_every": "end",
        "train.keep": "last",
        "train.patience": None,
        "train.save_model": False,
        "resources.retries": 0,
    }
    if not config.needs_training_data:
        changes["train.max_steps"] = 0
    if config.data.draws_sample:
        changes["data.shots"] = None
    flat = config.flat()
    if flat.get("data.vectors") == "word2vec":  # it would read all of data.vector_corpus
        changes["data.vectors"] = "random"
    return type(config).from_flat(flat | changes)


class _FirstRecords(Preparation):
    def records(self, urls: list[str], training: bool = False) -> Iterator[Record]:
        is_train = urls == self.urls("train")
        count = max(_RECORDS, STEPS * self.config.train.batch_size) if is_train else _DEV_RECORDS
        return islice(super().records(urls, training), count)


def prepare(config: Config) -> Prepared:
    """Files are identified by name here, since hashing would read all of them."""
    seed = config.seeds[0]
    urls = {
        key: [url for pattern in patterns for url in urls_of(key, pattern)]
        for key, patterns in patterns_of(config, seed).items()
    }
    urls["data.test"] = []
    urls["data.dev"] = urls["data.dev"] or urls["data.train"]  # too few to hold some out
    files = {key: [InputFile(url, url) for url in urls[key]] for key in urls}
    preparation = _FirstRecords(config, files, seed)
    preparation.run(map, Listener(), teach)
    return preparation.target
