"""One few-shot run as a transformers script: trainer_script.py ENCODER TRAIN DEV STEPS FOLDER"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from mrc_dist.cli.training import collect_less
from scripts.files import Row, read_lines

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


def features(tokenizer: "PreTrainedTokenizerBase", path: str) -> Iterator[tuple[Row, list[str]]]:
    _, *lines = read_lines(Path(path))
    for line, asked in ((one, asked) for one in lines for asked in one["qas"]):
        cut = tokenizer(
            asked["question"], line["context"], max_length=384, truncation="only_second"
        )
        places = [
            cut.char_to_token(c, sequence_index=1)
            for c in asked["detected_answers"][0]["char_spans"][0]
        ]
        start, end = (0, 0) if None in places else places
        yield dict(cut, start_positions=start, end_positions=end), asked["answers"]


def main(encoder: str, train: str, dev: str, steps: str, folder: str) -> None:
    """With the process settings of `mrc run`, of which the first must precede the imports."""
    collect_less()
    import transformers
    from scipy.special import softmax

    from mrc_dist.nn.devices import tune_cpu, tune_products
    from mrc_dist.tasks.extractive.scorer import english
    from mrc_dist.tasks.spans import best_span

    tune_cpu()
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    options = {"per_device_train_batch_size": 12, "per_device_eval_batch_size": 32}
    trainer = transformers.Trainer(
        transformers.AutoModelForQuestionAnswering.from_pretrained(encoder),
        transformers.TrainingArguments(folder, max_steps=int(steps), save_strategy="no", **options),
        train_dataset=[inputs for inputs, _ in features(tokenizer, train)],
        processing_class=tokenizer,
    )
    tune_products(trainer.model)
    trainer.train()
    questions, total = list(features(tokenizer, dev)), 0.0
    scores = trainer.predict([inputs for inputs, _ in questions]).predictions
    for (inputs, answers), start, end in zip(questions, *scores, strict=True):
        _, first, last = best_span(softmax(start), softmax(end), 10)
        answer = tokenizer.decode(inputs["input_ids"][first : last + 1])
        total += max(english(answer, one)[0] for one in answers)
    print(100 * total / len(questions))


if __name__ == "__main__":
    main(*sys.argv[1:])
