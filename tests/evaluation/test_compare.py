import json

import pytest

import mrc_dist
from tests.support import read_lines, train, write_lines


def test_two_experiments(mrc, tmp_path, tiny, trained):
    def compared(a, b):
        return json.loads(mrc("compare", a, b, "--json").out)["pairs"][0]

    same = compared(trained, trained / "main")
    assert (same["differences"]["all"]["interval"], same["flipped"]) == ([0, 0], [])
    backwards = write_lines(tmp_path / "backwards.jsonl", read_lines(tiny["data.dev"])[::-1])
    better = {"data.dev": backwards, "data.train": backwards, "train.epochs": 40, "train.lr": 0.03}
    better |= {"train.eval_every": "end", "data.test": None}
    cell = train(tmp_path / "b", tiny, better)
    pair = compared(trained, tmp_path / "b")
    overall = pair["differences"]["all"]
    assert overall["b"] == pytest.approx(cell["mean"]["dev"]["rouge_l"], abs=1e-4)
    assert 0 < overall["interval"][0] < overall["difference"] < overall["interval"][1]
    assert "type ENTITY" in pair["differences"]
    assert "b" in {question["right"] for question in pair["flipped"]}
    train(tmp_path / "c", tiny, {"data.dev": tiny["data.train"], "train.max_steps": 0})
    assert "different dev sets" in mrc("compare", trained, tmp_path / "c").err


def overall(ended):
    assert ended.status == 0, ended.err
    return json.loads(ended.out)["pairs"][0]["differences"]["all"]


def test_an_outside_system_beside_ours(mrc, tmp_path, tiny, trained):
    ours, dev = trained / "main/predictions.dev.jsonl", tiny["data.dev"]
    analysed = read_lines(trained / "main/analysis/dev.jsonl")
    perfect = [{"question_id": q["id"], "answers": q["references"][:1]} for q in analysed]
    theirs = write_lines(tmp_path / "theirs.json", perfect[:0:-1])  # without the first
    found = overall(mrc("compare", ours, theirs, dev, "--json"))
    assert found["a"] == pytest.approx(mrc_dist.evaluate(ours, dev)["rouge_l"])
    assert found["b"] == pytest.approx(100 * 8 / 9)
    assert found["interval"][0] < found["difference"] < found["interval"][1]
    assert overall(mrc("compare", ours, ours, dev, "--json"))["interval"] == [0, 0]
    spans = [{"id": q["id"], "answer": q["answer"], "start": 0} for q in analysed]
    same = overall(mrc("compare", ours, write_lines(tmp_path / "spans", spans), dev, "--json"))
    assert same["a"] == same["b"] == found["a"]
    printed = mrc("compare", ours, theirs, dev).out
    assert "theirs.json lacks 1 of the questions" in printed
    assert "Only B is right" in printed
    assert "ensemble" not in printed
    assert max(len(line) for line in printed.splitlines() if str(tmp_path) not in line) <= 100


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("cell file dev", "is a folder"),
        ("file file", "and then their references"),
        ("cell cell --task=opinion", "for reading references"),
        ("file file test", "No id in"),
    ],
)
def test_mistakes(mrc, tiny, trained, given, message):
    paths = {"cell": trained / "main", "file": trained / "main/predictions.dev.jsonl"}
    paths |= {"dev": tiny["data.dev"], "test": tiny["data.train"]}
    ended = mrc("compare", *(paths.get(word, word) for word in given.split()))
    assert (ended.status, message in ended.err) == (2, True)


def test_a_ranking_is_right_only_if_its_first_candidate_is(mrc, tmp_path):
    rows = [{"id": 1, "question": "q", "candidates": ["a", "b"], "labels": [1, 0]}]
    files = [
        write_lines(tmp_path / name, [{"id": 1, "answer": "", "probabilities": shares}])
        for name, shares in {"first": [0.6, 0.4], "second": [0.4, 0.6]}.items()
    ]
    ended = mrc("compare", *files, write_lines(tmp_path / "dev.jsonl", rows), "--json")
    assert (overall(ended)["a"], overall(ended)["b"]) == (100, 50)
    (flipped,) = json.loads(ended.out)["pairs"][0]["flipped"]
    assert [flipped[key] for key in ("right", "a", "b")] == ["a", "candidate 0", "candidate 1"]


@pytest.mark.parametrize("with_ids", [True, False])
def test_two_tasks_on_the_same_questions(mrc, tmp_path, small, with_ids):
    rows = [
        {"question": "Who came?", "context": f"Then {name} came by.", "answer": name}
        | ({"id": name} if with_ids else {})
        for name in ("Ann", "Bob", "Cy", "Dee")
    ]
    path = write_lines(tmp_path / "rows.jsonl", rows)
    files = {"data.train": path, "data.dev": path, "data.test": None}
    cells = {}
    for task in ("multidoc", "extractive"):
        recipe, settings = small(task)
        cells[task] = train(tmp_path / task, settings, files, recipe=recipe)
    a, b = tmp_path / "multidoc", tmp_path / "extractive"
    found = overall(mrc("compare", a, b, "--json"))
    assert found["b"] == pytest.approx(cells["extractive"]["ensemble"]["dev"]["f1"])
    assert overall(mrc("compare", b, a, "--json"))["difference"] == -found["difference"]
    assert "scored as in extractive" in mrc("compare", a, b).out
    if with_ids:
        answers = [folder / "main/predictions.dev.jsonl" for folder in (a, b)]
        assert found["a"] == pytest.approx(
            mrc_dist.evaluate(answers[0], path, task="extractive")["f1"]
        )
        assert overall(mrc("compare", *answers, path, "--json"))["a"] == pytest.approx(found["a"])
    else:
        fewer = {"data.dev": write_lines(tmp_path / "fewer.jsonl", rows[1:])}
        train(tmp_path / "fewer", settings, files, fewer, recipe=recipe)
        assert "different dev sets" in mrc("compare", a, tmp_path / "fewer").err
