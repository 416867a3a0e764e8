"""`mrc export --format transformers`."""

from importlib import import_module
from pathlib import Path
from typing import cast

import torch

from mrc_dist.errors import UserError
from mrc_dist.exports import samples
from mrc_dist.exports.card import CARD, card
from mrc_dist.exports.destination import publish, require_empty
from mrc_dist.exports.eligibility import encoder_origins
from mrc_dist.nn.devices import as_tensors
from mrc_dist.nn.encoder import Tokens
from mrc_dist.saved_models.loading import Opened, opened
from mrc_dist.saved_models.origins import Name
from mrc_dist.store import storage
from mrc_dist.tasks.inputs.published import QA_CLASS, Published
from mrc_dist.tasks.inputs.tokens import collate_inputs
from mrc_dist.text import hub
from mrc_dist.text.tokenizer import Tokenizer

_ROUNDING = 1e-3


def export(name: Name, folder: str) -> str:
    """Returns the name of the class that loads it."""
    require_empty(folder)
    origin, *others = encoder_origins(name, "transformers", takes_custom=False)
    if others:
        cause = f"it is an ensemble of {len(others) + 1}"
        raise _unfit(name, cause, f"Name one member, such as {origin.location}, or distil them")
    with opened(origin, trust_code=False) as model, storage.scratch() as draft, hub.quiet():
        with torch.random.fork_rng(devices=[]):
            published = _published(name, model)
        tokenizer = Tokenizer(model.assets)
        hub.save(published.network, Path(draft))
        _save_tokenizer(model.assets, published, tokenizer.longest, draft)
        _check(name, published, tokenizer, draft)
        if embedding := published.embedding:
            longest = min(embedding.longest or tokenizer.longest, tokenizer.longest)
            embedding._replace(longest=longest).publish(
                Path(draft), published.network.config.hidden_size
            )
        Path(draft, CARD).write_text(card(origin, model.config, published), "utf-8")
        publish(Path(draft), folder)
    return "SentenceTransformer" if published.embedding else published.auto_class


def _published(name: Name, model: Opened) -> Published:
    settings = model.config.model
    convert = getattr(import_module(settings.module()), "publish", None)
    if convert is None:
        raise _unfit(name, f"it has no class for model.type={settings.type}")
    try:
        return convert(model.model)
    except ValueError as error:
        raise _unfit(name, str(error).partition("\n")[0].rstrip(".")) from error


def _save_tokenizer(assets: Path, published: Published, longest: int, folder: str) -> None:
    """By default it gives the network what our collators do."""
    has_segments = getattr(published.network.config, "type_vocab_size", 0) > 1
    inputs = ["input_ids", *(["token_type_ids"] if has_segments else []), "attention_mask"]
    hub.transformers().AutoTokenizer.from_pretrained(
        assets, trust_remote_code=False, model_input_names=inputs, model_max_length=longest
    ).save_pretrained(folder)


@torch.no_grad()
def _check(name: Name, published: Published, ours: Tokenizer, folder: str) -> None:
    """Loads the folder as its user would."""
    library = hub.transformers()
    theirs = library.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    network, report = getattr(library, published.auto_class).from_pretrained(
        folder, trust_remote_code=False, output_loading_info=True
    )
    if report["missing_keys"]:
        raise _unfit(name, f"it looks for the weight {min(report['missing_keys'])}")
    for texts in samples.PAIRS:
        first, second = (text[: ours.longest // 4] for text in texts)  # so that neither is cut
        pair = ours.pair(ours.encode(first)[0], ours.encode(second)[0])
        expected = published.logits(cast(Tokens, as_tensors(collate_inputs([pair]))))
        output = network(**theirs(first, second, return_tensors="pt"))
        if published.auto_class == QA_CLASS:
            found = torch.cat([output.start_logits, output.end_logits]).T
        else:
            found = output.last_hidden_state[0] if published.embedding else output.logits
        if found.shape != expected.shape or not found.allclose(expected, atol=_ROUNDING):
            raise _unfit(name, "its tokenizer and network give other logits than this model")


def _unfit(name: Name, cause: str, remedy: str = "Distil it") -> UserError:
    return UserError(
        f"transformers cannot hold {name}: {cause}. {remedy} into a model that fits: train a "
        f"model.type of span, transformer, cross_encoder or embedder with train.teacher={name} "
        "(docs/distilling.md). Or try --format onnx."
    )
