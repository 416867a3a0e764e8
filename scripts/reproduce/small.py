"""The tables of small models on English data."""

from scripts import make_distractors
from scripts.make_distractors import squad_questions
from scripts.reproduce.published import small_squad
from scripts.reproduce.tables import print_cells
from scripts.runs import Overrides
from scripts.work import MINILM, SPLINTER, TINY_BERT, Work


def readers(work: Work) -> None:
    """The multi-document readers, on excerpts of SQuAD."""
    folder = work.folder / "readers"
    make_distractors.main(work.public("squad/dev.jsonl*"), folder)
    files = {f"data.{split}": folder / f"{split}.jsonl" for split in ("train", "dev")}
    print_cells(work.train("dureader/readers", "readers/run", files), "dev", "rouge_l", "bleu_4")


def fewshot(work: Work) -> None:
    """The three heads on a two-layer BERT, before and after pre-training."""
    work.public("squad/fewshot/*")
    passages = dict.fromkeys(
        " ".join(question.context.split())
        for sample in sorted(work.data.glob("squad/fewshot/*.jsonl*"))
        for question in squad_questions(sample)
    )
    text = work.folder / "fewshot/passages.txt"
    text.parent.mkdir(parents=True, exist_ok=True)
    text.write_text("\n\n".join(passages), "utf-8")
    plain = {"model.encoder": TINY_BERT}
    settings = {"data.train": text, "train.epochs": 6, "train.lr": 5e-4, "model.dropout": 0}
    settings["resources.precision"] = "bf16"
    work.train("fewshot/pretrain", "fewshot/pretrain", plain | settings)
    pretrained = {"model.encoder": work.folder / "fewshot/pretrain", "model.own_head": True}
    settings = {
        "data.train": work.data / SPLINTER,
        "data.dev": small_squad(work),
        "sweep.encoder": [{"name": "plain"} | plain, {"name": "pretrained"} | pretrained],
    }
    print_cells(work.train("fewshot/small", "fewshot/small", settings), "dev", "f1")


def selection(work: Work) -> None:
    """BERT-LSTM and the cross-encoder on WikiQA, each beside its untrained encoder."""
    untrained: Overrides = {"train.max_steps": 0}
    pooling = untrained | {"model.encoder": MINILM, "model.lstm": False, "model.attention": False}
    bert_lstm = {"model.encoder": MINILM, "train.epochs": 3, "model.negatives": 2}
    cross_encoder: Overrides = {"train.epochs": 2, "model.negatives": 3}
    for recipe, name, settings in (
        ("bert_lstm", "pooling", pooling),
        ("bert_lstm", "bert_lstm", bert_lstm),
        ("cross_encoder", "untrained", untrained),
        ("cross_encoder", "cross_encoder", cross_encoder),
    ):
        print(name)
        _on_wikiqa(work, recipe, name, settings | {"resources.precision": "bf16"})


def selection_ablation(work: Work) -> None:
    """BERT-LSTM's eight variants."""
    settings = {"model.encoder": MINILM, "model.hidden": 64, "model.embedding": 64}
    settings |= {"model.negatives": 2, "data.segmenter": "rjieba", "train.epochs": 1}
    _on_wikiqa(work, "ablation", "ablation", settings)


def _on_wikiqa(work: Work, recipe: str, name: str, settings: Overrides) -> None:
    files = {f"data.{s}": work.public(f"wikiqa/WikiQA-{s}.t*") for s in ("train", "dev", "test")}
    settings = files | {"seeds": [1], "train.batch_size": 16} | settings
    cells = work.train(f"selection/{recipe}", f"selection/{name}", settings)
    print_cells(cells, "test", "map", "mrr")
