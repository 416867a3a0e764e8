"""The search beside tantivy and an exact search, and embedders beside sentence-transformers."""

import os
import random
import re
import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import tantivy

from mrc_dist.inference.searching import Search
from mrc_dist.nn.devices import tune_cpu
from mrc_dist.retrieval import meaning
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.shards.dataset import Dataset
from mrc_dist.tasks.selection.schema import SelectionTrain
from scripts.benchmarks.exports import in_int8
from scripts.benchmarks.tools import Lines, apart, in_turns, mrc, peak_bytes, timed
from scripts.files import read_lines, write_lines
from scripts.runs import config_of, logged
from scripts.search import articles, legal_questions, write_documents

_TOP, _IN_A_FILE, _WIDTH = 20, 100, 384
_WARM_UP = 2  # steps


def _claims(data: Path) -> list[str]:
    return [row["question"] for row in read_lines(data / "scifact/test.jsonl")]


def _write_passages(data: Path, folder: Path, count: int) -> Path:
    """Each is three sentences of SciFact's abstracts, drawn at random. The index is new too."""
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    text = " ".join(row["text"] for row in read_lines(data / "scifact/abstracts.jsonl.gz"))
    sentences = [
        one for one in re.split(r"(?<=\.)\s+", text) if 60 < len(one) < 300 and "\n" not in one
    ]
    draw = random.Random(0)
    for number in range(count // _IN_A_FILE):
        path = folder / "documents" / "ab"[number % 2] / f"{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n\n".join(" ".join(draw.sample(sentences, 3)) for _ in range(_IN_A_FILE)))
    return folder / "documents"


def _opened(folder: Path) -> Corpus:
    corpus = Corpus([str(folder)], "utf-8")
    corpus.update()
    return corpus


def _milliseconds(search: Callable[[str], object], questions: list[str]) -> float:
    return 1000 * timed(lambda: [*map(search, questions)])[0] / len(questions)


def _plain_tantivy(texts: list[str], folder: Path) -> Callable[[str], object]:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("text", stored=True, tokenizer_name="en_stem", index_option="freq")
    folder.mkdir()
    index = tantivy.Index(builder.build(), str(folder))
    with index.writer(num_threads=1) as writer:
        for text in texts:
            writer.add_document(tantivy.Document(text=text))
    index.reload()
    searcher = index.searcher()

    def search(question: str) -> object:
        query = index.parse_query(" ".join(re.findall(r"[a-z0-9]+", question.lower())), ["text"])
        return [searcher.doc(at)["text"] for _, at in searcher.search(query, _TOP, False).hits]

    return search


def words(data: Path, folder: Path, questions: int = 300, passages: int = 100_000) -> Lines:
    documents, asked = _write_passages(data, folder, passages), _claims(data)[:questions]
    seconds, corpus = timed(_opened, documents)
    texts = [passage.text for passage in corpus.view.passages()]
    yield f"{len(texts):,} passages were read and indexed in {seconds:.0f} s"

    def ours(path: Path) -> float:
        """Opened anew, so that it knows no question's terms."""
        return _milliseconds(partial(_opened(path).search, count=_TOP), asked)

    theirs = partial(_milliseconds, _plain_tantivy(texts, folder / "plain"), asked)
    sides = theirs, partial(ours, documents), partial(ours, documents / "a")
    plain, whole, half = np.median(in_turns(3, *sides), axis=1)
    yield f"tantivy {plain:.2f} ms a question; ours {whole:.2f} ms, {whole / plain:.2f} of that"
    yield f"in a folder that holds half of them: {half:.2f} ms"
    (documents / "new.txt").write_text("A new file.")
    yield f"a new file takes {timed(corpus.update)[0]:.1f} s"
    (documents / "a/0.txt").write_text("A changed file.")
    yield f"a changed one, with the erasing of its old text, {timed(corpus.update)[0]:.1f} s"


class _MadeUp:
    """Random vectors, whose nearest neighbours are the hardest to tell from the rest."""

    name = identity = version = "made up"
    word_weight, model = 0.5, None

    def of_passages(self, texts: list[str]) -> np.ndarray:
        return np.array([*map(self.of_question, texts)])

    def of_question(self, text: str) -> np.ndarray:
        draw = np.random.default_rng([zlib.crc32(text.encode()), len(text)])
        vector = draw.standard_normal(_WIDTH, np.float32)
        return vector / np.linalg.norm(vector)


def _searched(documents: Path, questions: list[str]) -> tuple[float, float, int, list[set[int]]]:
    """The seconds to open, a question's milliseconds, the peak memory, and what was found."""

    def opened() -> meaning.FusedSearch:
        (search := meaning.FusedSearch(_opened(documents), _MadeUp())).update()
        return search

    opening, search = timed(opened)
    seconds, found = timed(lambda: [search.search(question, _TOP) for question in questions])
    entries = [{passage.entry for passage in passages} for passages in found]
    return opening, 1000 * seconds / len(questions), peak_bytes(os.getpid()), entries


def fused(data: Path, folder: Path, questions: int = 100, passages: int = 1_000_000) -> Lines:
    documents, asked = _write_passages(data, folder, passages), _claims(data)[:questions]
    seconds, corpus = timed(_opened, documents)
    meaning.FusedSearch(corpus, embedder := _MadeUp()).update()
    view, entries = corpus.view, corpus.view.rows["entry"].copy()
    yield f"{len(entries):,} passages were read and indexed in {seconds:.0f} s"
    opening, milliseconds, peak, found = apart(_searched, documents, asked)
    parts = (view.fetch(part.tolist()).values() for part in np.array_split(entries, 100))
    exact = np.concatenate([embedder.of_passages([one.titled for one in part]) for part in parts])

    def exactly(question: str) -> set[int]:
        bm25 = {id: one.score for id, one in meaning.words_for_fusion(view, question)[1].items()}
        return {*meaning.fused(entries, exact @ embedder.of_question(question), bm25, 0.5, _TOP)}

    seconds, expected = timed(lambda: [*map(exactly, asked)])
    share = np.mean([len(one & other) / _TOP for one, other in zip(found, expected, strict=True)])
    each, size = 1000 * seconds / len(asked), exact.nbytes / 1e9
    yield f"exact, in 32 bits: {each:.0f} ms, with {size:.2f} GB of vectors"
    yield f"ours: {milliseconds:.0f} ms, {peak / 1e9:.2f} GB in all, {share:.1%} of its passages"
    yield f"it opens in {opening:.1f} s"


def _our_embedding(model: str, documents: Path, cache: Path) -> tuple[float, float]:
    """The seconds to read and index the files, and to embed and store their passages."""
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
    os.environ["XDG_CACHE_HOME"] = str(cache)
    tune_cpu()
    (search := Search("cpu")).search("A claim.", min(documents.iterdir()), embedder=model)
    reading, corpus = timed(search.corpus, [documents], "utf-8")
    return reading, timed(search.over, corpus, 1, model, None)[0]


def _their_embedding(model: str, texts: list[str], batch: int) -> float:
    from sentence_transformers import SentenceTransformer

    (loaded := SentenceTransformer(model, device="cpu")).encode(texts[:2])
    return timed(loaded.encode, texts, batch_size=batch)[0]


def embedding(
    data: Path, folder: Path, model: str = "intfloat/e5-small-v2", passages: int = 1500
) -> Lines:
    abstracts = read_lines(data / "scifact/abstracts.jsonl.gz")[: passages // 2]
    documents = write_documents(folder / "documents", abstracts, "id")
    texts = [passage.titled for passage in _opened(documents).view.passages()]
    theirs = min(apart(_their_embedding, model, texts, batch) for batch in (8, 32))
    yield f"sentence-transformers: {len(texts) / theirs:.1f} passages/s, on {len(texts):,}"
    for kind, name in {"fp32": model, "int8": in_int8(model, folder)}.items():
        reading, seconds = apart(_our_embedding, name, documents, folder / f"cache-{kind}")
        yield f"ours in {kind}: {len(texts) / seconds:.1f} passages/s, {theirs / seconds:.2f}×"
        yield f"with reading and indexing the files: {theirs / (reading + seconds):.2f}×"


def _their_training(model: str, examples: list[SelectionTrain], steps: int, folder: Path) -> float:
    """Examples a second, with the recipe's batch, lengths, dropout and one hard negative each."""
    import datasets
    import sentence_transformers as library
    import transformers
    from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *given: object, **named: object) -> None:
            times.append(time.perf_counter())

    config, times = config_of("search", {}), list[float]()
    dropouts = dict.fromkeys(["hidden_dropout_prob", "attention_probs_dropout_prob"], 0.0)
    loaded = library.SentenceTransformer(model, device="cpu", config_kwargs=dropouts)
    loaded.max_seq_length = config.flat()["model.answer_length"]
    rows = [
        {"a": one["question_text"], "b": one["right"], "c": one["wrong"][0]} for one in examples
    ]
    size = config.train.batch_size
    library.SentenceTransformerTrainer(
        loaded,
        library.SentenceTransformerTrainingArguments(
            str(folder),
            max_steps=steps,
            per_device_train_batch_size=size,
            save_strategy="no",
            report_to="none",
        ),
        datasets.Dataset.from_list(rows),
        loss=MultipleNegativesRankingLoss(loaded),
        callbacks=[Clock()],
    ).train()
    return size * (steps - _WARM_UP) / (times[-1] - times[_WARM_UP - 1])


def embedder_training(data: Path, folder: Path, model: str = "", steps: int = 10) -> Lines:
    model = model or str(config_of("search", {}).flat()["model.encoder"])
    settings = {
        "data.train": write_lines(folder / "train.jsonl", legal_questions(data, "train")),
        "data.corpus": articles(data, folder / "articles"),
        "model.encoder": model,
        "train.max_steps": steps,
        "train.score_start": False,
        "train.log_every": 1,
        "output": (output := folder / "out"),
    }
    mrc("run", "search", "--inline", settings=settings)
    seconds, examples = (logged(output, name) for name in ("seconds", "examples"))
    ours = (examples[-1] - examples[_WARM_UP - 1]) / (seconds[-1] - seconds[_WARM_UP - 1])
    prepared = Dataset[SelectionTrain](str(next(output.glob("prepared/train-*"))))
    theirs = apart(
        _their_training, model, [one for one in prepared if one["wrong"]], steps, folder / "theirs"
    )
    yield f"sentence-transformers {theirs:.1f} examples/s; ours {ours:.1f}, {ours / theirs:.2f}×"
