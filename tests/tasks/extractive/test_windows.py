from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mrc_dist.formats import squad
from mrc_dist.tasks import task_named
from mrc_dist.tasks.extractive.windows import windows
from mrc_dist.text.tokenizer import Tokenizer
from scripts.gpu_check.encoders import save_encoder
from tests.support import REAL, config_of, parts, real_data, train, weights, write_lines

NARROW = {"data.window_pieces": 30, "data.question_pieces": 22}


@given(asked=st.integers(0, 22), pieces=st.integers(0, 90), advance=st.integers(1, 40))
def test_windows_cover_every_piece(encoder, asked, pieces, advance):
    config = config_of("fewshot/demo", NARROW | {"data.window_advance": advance})
    found = windows(config, Tokenizer(lambda: encoder), np.ones(asked, int), np.arange(pieces))
    assert {n for window in found for n in range(window.first, window.stop)} == set(range(pieces))
    for window in found:
        assert len(window.input.ids) <= 30
        assert window.input.ids[window.input.start : -1].tolist() == [*range(*window[2:])]


@real_data
@pytest.mark.parametrize(
    ("file", "name", "questions"),
    [
        ("squad/dev.jsonl.gz", "google/bert_uncased_L-2_H-128_A-2", 10507),
        ("cmrc2018/cmrc2018_dev.json", "google-bert/bert-base-chinese", 3219),
    ],
)
@pytest.mark.parametrize("every", [20, pytest.param(1, marks=pytest.mark.slow)])
def test_gold_positions_decode_to_the_fewest_pieces_that_cover_the_text(
    file, name, questions, every
):
    config = config_of("fewshot/demo", {"model.encoder": name})
    task = task_named("extractive")
    preparer, counts = task.preparer(config, None), Counter()
    records = list(task.files.records(str(REAL / file), config.data))
    assert len(records) == questions
    checked = 0
    for record in records[::every]:
        question = squad.SquadQuestion.read(record.value())
        start, end = question.locate(Counter()) or (0, 0)
        ids, offsets = preparer.tokenizer.encode(question.context)
        for number, example in enumerate(preparer.train_examples(record, counts)):
            if example["span"]:
                first, last = offsets[np.add(example["span"], 128 * number)].tolist()
                assert first[1] > start and last[0] < end
                assert not question.context[start : first[0]].strip()
                assert not question.context[last[1] : end].strip()
                assert example["ids"][0] == ids[128 * number]
                checked += 1
    assert checked >= 0.99 * questions / every
    assert sum(count for reason, count in counts.items() if "dropped" in reason) <= 5


def test_an_answer_in_a_late_window_is_found_and_an_absent_one_is_not(tmp_path, small):
    recipe, settings = small("extractive")
    context = "the town is " * 15 + "Market the town"
    rows = [
        {"id": 1, "question": "a", "context": context, "answer": "Market"},
        {"id": 2, "question": "a", "context": "the town is", "is_impossible": True},
    ]
    path = str(write_lines(tmp_path / "rows.jsonl", rows))
    own = NARROW | {"data.train": path, "data.dev": path, "model.abstain": "auto"}
    own |= {"data.test": None, "train.min_steps": 60, "train.lr": 0.01, "model.dropout": 0}
    cell = train(tmp_path, settings, own, recipe=recipe)
    assert (cell["ensemble"]["dev"]["exact_match"], cell["ensemble"]["dev"]["questions"]) == (
        100,
        2,
    )


def test_a_users_special_tokens_are_text(encoder):
    assert 3 not in Tokenizer(lambda: encoder).encode("the [SEP] town")[0]


def test_qass_gives_splinters_logits(tmp_path, small):
    import transformers

    folder = save_encoder(tmp_path / "splinter", "Splinter", "ForQuestionAnswering")
    recipe, settings = small("extractive")
    own = {"model.encoder": folder, "model.type": "qass", "model.own_head": True}
    reader, _, examples, questions = parts(tmp_path, recipe, settings, own)
    batch = reader.collate(examples[:1], seed=0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = tokenizer(questions[0]["question_text"], questions[0]["context"], return_tensors="pt")
    ids = ids["input_ids"]
    assert ids[0].equal(batch["tokens"][:, 0])
    splinter = transformers.SplinterForQuestionAnswering.from_pretrained(folder)
    theirs = splinter(ids, attention_mask=(ids != tokenizer.sep_token_id).long())
    expected = torch.stack([theirs.start_logits, theirs.end_logits], dim=-1)[batch["allowed"]]
    ours = reader.build(pretrained=True).eval()(batch)[:, 0][batch["allowed"]]
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)


def test_an_untrained_run_uses_the_checkpoints_head_and_needs_no_training_data(tmp_path, small):
    import transformers

    folder = save_encoder(tmp_path / "qa", head="ForQuestionAnswering")
    own = {"model.encoder": folder, "data.dev": small("extractive")[1]["data.dev"]}
    assert train(tmp_path, own, {"train.max_steps": 0}, recipe="fewshot/span")["complete"]
    theirs = transformers.BertForQuestionAnswering.from_pretrained(folder).qa_outputs.weight
    assert weights(tmp_path)["head.weight"].equal(theirs)
