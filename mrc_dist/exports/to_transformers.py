"""`mrc export --format transformers`."""

from importlib import import_module
from pathlib import Path
from typing import Any, cast

import torch

from mrc_dist.errors import UserError
from mrc_dist.exports import samples
from mrc_dist.exports.card import CARD, card
from mrc_dist.exports.destination import publish, require_empty
from mrc_dist.exports.eligibility import encoder_origins
from mrc_dist.nn.adapters import adapter_weights, lora_config
from mrc_dist.nn.devices import as_tensors
from mrc_dist.nn.encoder import Encoder, Tokens
from mrc_dist.saved_models.loading import Opened, opened
from mrc_dist.saved_models.origins import Name, Origin
from mrc_dist.store import storage
from mrc_dist.tasks.inputs.published import QA_CLASS, Published, generator_inputs
from mrc_dist.tasks.inputs.tokens import collate_inputs
from mrc_dist.text import hub
from mrc_dist.text.tokenizer import EncoderInput, Tokenizer

_ROUNDING = 1e-3


def export(name: Name, folder: str, adapter: bool = False) -> str:
    """Returns the name of the class that loads it. Adapters are merged, unless `adapter`."""
    require_empty(folder)
    origin, *others = encoder_origins(name, "transformers", takes_custom=False)
    if others:
        cause = f"it is an ensemble of {len(others) + 1}"
        raise _unfit(name, cause, f"Name one member, such as {origin.location}, or distil them")
    with opened(origin, trust_code=False) as model, storage.scratch() as draft, hub.quiet():
        with torch.random.fork_rng(devices=[]):
            if adapter:
                theirs = _save_adapter(name, origin, draft)
            published = _published(name, model.without_adapters())
        if not adapter:
            hub.save(published.network, Path(draft))
            theirs = _loaded(name, published, draft)
        tokenizer = Tokenizer(model.assets, published.generates)
        _save_tokenizer(model.assets, published, tokenizer.longest, draft)
        _check(name, published, theirs, tokenizer, draft)
        if embedding := published.embedding:
            longest = min(embedding.longest or tokenizer.longest, tokenizer.longest)
            embedding._replace(longest=longest).publish(
                Path(draft), published.network.config.hidden_size
            )
        Path(draft, CARD).write_text(card(origin, model.config, published, adapter), "utf-8")
        publish(Path(draft), folder)
    if adapter:
        return "PeftModel"
    return "SentenceTransformer" if published.embedding else published.auto_class


def _save_adapter(name: Name, origin: Origin, folder: str) -> Any:
    """Returns the model that PEFT makes of it, and of the weights that were frozen."""
    from peft import PeftModel, get_peft_model

    with opened(origin, trust_code=False) as model:
        flat, rank = model.config.flat(), model.config.model.adapter_rank
        if not rank or flat["model.encoder_layers"]:
            raise UserError(
                f"--adapter needs a model that was trained with model.lora, on all of its "
                f"encoder's layers. Export {name} without it."
            )
        (encoder,) = (one for one in model.model.modules() if isinstance(one, Encoder))
        trained = adapter_weights(encoder.network)
        published = _published(name, model.without_adapters(merge=False))
    network = published.network
    network.name_or_path = network.config._name_or_path = flat["model.encoder"]
    heads = [] if published.generates else _heads(network)
    wrapped = get_peft_model(network, lora_config(network, rank, modules_to_save=heads or None))
    network.base_model.load_state_dict(trained, strict=False)
    wrapped.save_pretrained(folder, save_embedding_layers=False)  # "auto" would ask the hub
    return PeftModel.from_pretrained(wrapped.unload(), folder).eval()


def _heads(network: Any) -> list[str]:
    """The modules that were trained whole."""
    if network.base_model is network:
        return []
    heads = [name for name, child in network.named_children() if [*child.parameters()]]
    if getattr(network.base_model, "pooler", None) and not hasattr(network, "qa_outputs"):
        heads.append("pooler")
    return [name for name in heads if name != network.base_model_prefix]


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


def _loaded(name: Name, published: Published, folder: str) -> Any:
    """As its user would."""
    network, report = getattr(hub.transformers(), published.auto_class).from_pretrained(
        folder, trust_remote_code=False, output_loading_info=True
    )
    if report["missing_keys"]:
        raise _unfit(name, f"it looks for the weight {min(report['missing_keys'])}")
    return network


@torch.no_grad()
def _check(name: Name, published: Published, network: Any, ours: Tokenizer, folder: str) -> None:
    theirs = hub.transformers().AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    for texts in samples.PAIRS:
        first, second = (text[: ours.longest // 4] for text in texts)  # so that neither is cut
        if published.generates:
            pair = EncoderInput(ours.encode(second)[0], 0, 0)
            ids = theirs(second.strip(), add_special_tokens=False, return_tensors="pt")["input_ids"]
            output = network(**generator_inputs(network, ids))
        else:
            pair = ours.pair(ours.encode(first)[0], ours.encode(second)[0])
            output = network(**theirs(first, second, return_tensors="pt"))
        expected = published.logits(cast(Tokens, as_tensors(collate_inputs([pair]))))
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
