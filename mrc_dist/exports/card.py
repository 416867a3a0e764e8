"""The model card of a folder for transformers. Like any export, it holds no path and no example."""

import json

from mrc_dist.saved_models.folder import stored_settings
from mrc_dist.saved_models.origins import Origin
from mrc_dist.settings import Config
from mrc_dist.store import schemas
from mrc_dist.tasks.inputs.published import CLASSIFIER, QA_CLASS, Published

CARD = "README.md"

_TEMPLATE = """---
library_name: {library}
pipeline_tag: {pipeline}
tags:
- mrc-dist
---

# A `{kind}` model of the `{task}` task

Exported by mrc-dist, which checked that transformers gives the same logits.

```python
{imports}from transformers import AutoTokenizer, {auto_class}

tokenizer = AutoTokenizer.from_pretrained(folder)
model = {loading}
output = {calling}
```

{usage}

## Scores

{scores}

## Settings

```yaml
{settings}
```
"""


def card(origin: Origin, config: Config, published: Published, adapter: bool = False) -> str:
    pipeline = "text-ranking" if published.network.config.num_labels == 1 else "text-classification"
    if published.embedding:
        pipeline = "sentence-similarity"
    loading = f"{published.auto_class}.from_pretrained(folder)"
    if adapter:
        base = json.dumps(stored_settings(config)["model.encoder"], ensure_ascii=False)
        labels = f", num_labels={published.network.config.num_labels}" * (
            published.auto_class == CLASSIFIER
        )
        beneath = f"{published.auto_class}.from_pretrained({base}{labels})"
        loading = f"PeftModel.from_pretrained({beneath}, folder)"
    calling = 'model(**tokenizer(first, second, truncation=True, return_tensors="pt"))'
    if published.generates:
        pipeline, calling = (
            "text-generation",
            'model.generate(**tokenizer(prompt, return_tensors="pt"))',
        )
    # An empty key may be one whose path was left out.
    settings = {k: v for k, v in stored_settings(config).items() if v not in (None, [])}
    for key in config.unread():
        settings.pop(key, None)
    if origin.is_pretrained:  # it was not trained here
        settings = {k: v for k, v in settings.items() if not k.startswith("train.")}
    return _TEMPLATE.format(
        pipeline="question-answering" if published.auto_class == QA_CLASS else pipeline,
        library="sentence-transformers" if published.embedding else "transformers",
        imports="from peft import PeftModel\n" * adapter,
        loading=loading,
        calling=calling,
        kind=config.model.type,
        task=config.task,
        auto_class=published.auto_class,
        usage=published.usage,
        scores=_scores(origin),
        settings="\n".join(
            f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in settings.items()
        ),
    )


def _scores(origin: Origin) -> str:
    run = None if origin.is_pretrained else origin.folder.run
    result = run.result.read() if run else None
    rows = [
        f"| {split} | {result[split]['questions']:,} | {metric} | {value:.2f} |"
        for split in schemas.SCORED_SPLITS
        if result and split in result
        for metric, value in schemas.metrics(result[split]).items()
    ]
    if not (result and rows):
        return "None are recorded. A run's folder has them, where it was given labelled questions."
    note = "They are of mrc-dist's own reading and decoding, and another's may differ."
    if result.get("selected_on_dev"):
        note += " The weights were chosen on dev."
    return "\n".join(
        ["| split | questions | metric | score |", "|---|---|---|---|", *rows, "", note]
    )
