"""Makes a release's archive for tests/test_stored.py, in the folder that it is started in.

Run it once for each new format, and pack that folder as `tests/stored/format-N.tar.xz`. It uses
only the commands, so that it can also run under an earlier release, named by PYTHONPATH.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import transformers
import yaml

SAMPLES = Path(__file__).parents[2] / "configs/samples"
# The command, interrupted before its third step.
STOPPING = """
from mrc_dist.cli.main import main
from mrc_dist.training.engine import Engine
steps, step = iter([Engine.step] * 2), Engine.step
def interrupt(*arguments): raise KeyboardInterrupt
Engine.step = lambda *arguments: next(steps, interrupt)(*arguments)
main()
"""
TRAINING = {
    "train": {"max_steps": 4, "batch_size": 4, "checkpoint_every": 2, "log_every": 1, "lr": 0.01},
    "resources": {"cpus_per_worker": 1, "gpus_per_worker": 0},
}
WORDS = {"segmenter": "rjieba", "min_count": 1, "vectors": "random"}
SMALL = {"dropout": 0, "embedding": 4, "hidden": 2}


def mrc(*arguments):
    subprocess.run([sys.executable, "-m", "mrc_dist", *arguments], check=True)


def sample(name, count):
    lines = (SAMPLES / f"{name}.jsonl").read_text("utf-8").splitlines(keepends=True)[:count]
    Path(f"{name}.jsonl").write_text("".join(lines), "utf-8")
    return f"{name}.jsonl"


def configure(name, task, data, model, train=(), **more):
    config = TRAINING | {"task": task, "output": name, "data": data, "model": model, **more}
    config["train"] = config["train"] | dict(train)
    Path(f"{name}.yaml").write_text(yaml.safe_dump(config))
    return f"{name}.yaml"


def stopped(config):
    """Beside the output, the losses that each seed would have gone on to."""
    subprocess.run([sys.executable, "-c", STOPPING, "run", config, "--inline"])
    output = shutil.copytree(Path(config).stem, "rest")
    mrc("run", config, "--inline", f"output={output}")
    logs = sorted(Path(output).glob("main/seed-*/metrics.jsonl"))
    losses = [[json.loads(line)["loss"] for line in log.open()] for log in logs]
    Path(config).with_suffix(".losses.json").write_text(json.dumps(losses))
    shutil.rmtree(output)


def checkpoint(folder, head, **settings):
    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *".,?", *letters]
    tokens += [f"##{letter}" for letter in letters]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 8, "vocab_size": len(tokens), "initializer_range": 0.3}
    sizes |= {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    head(transformers.BertConfig(**sizes, **settings)).save_pretrained(folder)
    return f"./{folder}"


def answer(model, questions, *options):
    mrc("predict", model, questions, "-o", f"{model}.answers.jsonl", *options)


def finished_output():
    counts = {"train": 12, "dev": 55, "test": 3}
    data = {split: sample(f"multidoc.{split}", count) for split, count in counts.items()}
    config = configure("finished", "multidoc", data | WORDS, SMALL, seeds=[1, 2])
    mrc("run", config, "--inline")
    answer("finished", data["test"])
    mrc("export", "finished", "export")
    answer("export", data["test"])
    again = {"train": data["train"], "dev": data["train"], "shots": 8} | WORDS
    stopped(configure("warm", "multidoc", again, SMALL, {"init_from": "finished"}, seeds=[1, 2]))


def with_encoders():
    reader = checkpoint("reader", transformers.BertForQuestionAnswering)
    reranker = checkpoint("reranker", transformers.BertForSequenceClassification, num_labels=1)
    lines = Path(sample("extractive.dev", 60)).read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    Path("documents").mkdir()
    for number in range(4):
        texts = dict.fromkeys(row["context"] for row in rows[number::4])
        Path(f"documents/towns-{number}.txt").write_text("\n\n".join(texts))
    # A calibration counts only distinct questions.
    asked = (
        {"question": f"{row['question']} {row['id']}", "answer": row["answer"]} for row in rows
    )
    Path("asked.jsonl").write_text("".join(json.dumps(row) + "\n" for row in asked))
    few, model = sample("extractive.train", 8), {"type": "span", "encoder": reader, "dropout": 0}
    data = {"train": "asked.jsonl", "holdout": 0.1, "corpus": "documents"}
    stopped(configure("stopped", "extractive", data, model))
    data = {"train": few, "dev": few}
    mrc("run", configure("student", "extractive", data, model, {"teacher": reader}), "--inline")
    answer("student", few)
    search = ["--corpus", "documents", "--reranker", reranker]
    mrc("calibrate", "student", "asked.jsonl", "-o", "calibrated", *search)
    answer("calibrated", "asked.jsonl", *search)
    mrc("export", "calibrated", "onnx", "--format", "onnx")
    answer("onnx", "asked.jsonl", *search)
    mrc("export", "student", "for-transformers", "--format", "transformers")
    answer("for-transformers", few)


def auto():
    """It follows `with_encoders`. `auto-2.tar.xz` has only what this leaves and reads."""
    from mrc_dist.text.embedding import Embedding

    embedder = checkpoint("embedder", transformers.BertModel)
    Embedding(longest=128).publish(Path(embedder), 8)
    parts = ["--reader=./reader", "--reranker=./reranker", f"--embedder={embedder}"]
    mrc("calibrate", "auto", "asked.jsonl", "--corpus=documents", *parts, "-o", "careful")
    mrc("export", "careful", "careful-onnx")
    for model in ("careful", "careful-onnx"):
        answer(model, "asked.jsonl", "--corpus=documents")
        lines = [*map(json.loads, (path := Path(f"{model}.answers.jsonl")).open())]
        kept = (
            {key: line[key] for key in ("id", "answer", "probability", "confidence")}
            for line in lines
        )
        path.write_text("".join(json.dumps(line) + "\n" for line in kept))  # without any path


def generative():
    """`generative-2.tar.xz` has the two exports, their questions and their answers."""
    from scripts.gpu_check.encoders import save_generator

    for family, task, own in [
        ("bart", "extractive", {"answer_pieces": 8}),
        ("llama", "multidoc", {"answer_words": 8, "lora": 2}),
    ]:
        questions = shutil.move(sample(f"{task}.train", 3), f"{family}.jsonl")
        encoder = save_generator(Path(f"{family}-checkpoint").absolute(), family)
        model = {"type": "generative", "encoder": encoder} | own
        config = configure(f"{family}-run", task, {"train": questions, "dev": questions}, model)
        mrc("run", config, "--inline")
        mrc("export", f"{family}-run", family)
        answer(family, questions)


if __name__ == "__main__":
    finished_output()
    with_encoders()
    auto()
    generative()
