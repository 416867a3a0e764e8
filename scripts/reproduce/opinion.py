"""The opinion paper's comparisons, on DuReader-yesno."""

from mrc_dist.evaluation.comparing_outputs import compare
from mrc_dist.store.schemas import CellResult, Gain, metrics
from scripts.reproduce.tables import mean_of, print_cells, print_table, with_interval
from scripts.runs import Overrides
from scripts.work import Work

ABLATION: Overrides = {
    "data.vector_epochs": 20,
    "model.embedding": 64,
    "model.hidden": 48,
    "model.layers": 3,
    "model.embedding_dropout": 0.3,
    "train.batch_size": 64,
    "train.lr": 2e-3,
    "train.epochs": 5,
    "train.schedule": "linear",
    "train.keep": "last",
}


def opinion_readers(work: Work) -> None:
    """The stacked BiLSTM beside its four rivals."""
    cells = _train(work, "opinion/readers", {})
    folders = [f"{work.folder}/opinion/readers/{cell['path']}" for cell in cells]
    rows = []
    for cell, folder in zip(cells, folders, strict=True):
        difference = compare(folders[0], folder)["pairs"][0]["differences"]["all"]
        scores = mean_of(cell, "dev", "accuracy"), metrics(cell["ensemble"]["dev"])["accuracy"]
        gain = Gain(difference=difference["difference"], interval=difference["interval"])
        against = with_interval(gain) if folder != folders[0] else ""
        rows.append((f"`{cell['settings']['reader']}`", *scores, against))
    print_table(("reader", "accuracy", "ensemble", "against `stacked`"), rows)


def opinion_transformer(work: Work) -> None:
    """The paper's BERT baseline."""
    settings = {"train.epochs": 1, "resources.precision": "bf16"}
    print_cells(_train(work, "opinion/transformer", settings), "dev", "accuracy")


def opinion_ablation(work: Work) -> None:
    """The paper's ablation."""
    print_cells(_train(work, "opinion/ablation", ABLATION), "dev", "accuracy")


def _train(work: Work, recipe: str, settings: Overrides) -> list[CellResult]:
    files = {f"data.{one}": work.public(f"opinion/yesno.{one}.json*") for one in ("train", "dev")}
    return work.train(recipe, recipe, files | {"data.test": []} | settings)
