"""A model's ONNX graphs, traced from the code that trains it.

It uses torch's TorchScript exporter, which follows shapes that depend on the lengths in a batch.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from mrc_dist.exports.onnx.layers import OneSequence, TracedLSTM
from mrc_dist.exports.onnx.quantizing import quantize
from mrc_dist.nn.devices import as_tensors
from mrc_dist.nn.encoder import Encoder, Tokens
from mrc_dist.nn.lstm import LSTM
from mrc_dist.saved_models.graphs import STATES, head_name
from mrc_dist.store import layout, storage
from mrc_dist.tasks.network import Network
from mrc_dist.tasks.schema import Batch

_OPSET = 17


@torch.no_grad()
def write_encoder(model: nn.Module, batches: Sequence[Batch], folder: Path, int8: bool) -> None:
    """Its weights lie beside it, since a graph's own file holds at most 2 GB."""
    encoder = _encoder_of(model)
    texts = [cast(Tokens, as_tensors(batch)) for batch in batches if "tokens" in batch]
    if int8:
        quantize(encoder, texts)
    reader = OneSequence(encoder, masks=not all(text["tokens"][:, 2].all() for text in texts))
    first = texts[0]["tokens"][: texts[0]["token_lengths"][0]]
    with storage.scratch() as scratch:  # torch spreads a large graph over many files
        _trace(reader, {"tokens": first}, Path(scratch, layout.ENCODER_GRAPH))
        graph = onnx.load(Path(scratch, layout.ENCODER_GRAPH))
    path, weights = folder / layout.ENCODER_GRAPH, folder / layout.ENCODER_WEIGHTS
    weights.unlink(missing_ok=True)  # it would be added to
    onnx.save(graph, path, save_as_external_data=True, location=weights.name)
    _name_each_use(graph.graph)
    onnx.save(graph, path)


def _name_each_use(graph: onnx.GraphProto) -> None:
    """Without VNNI, ONNX Runtime converts each product's int8 weights, and fails on shared ones.

    The names of a shared weight all point to the same bytes of the weights' file.
    """
    stored, used = {weight.name: weight for weight in graph.initializer}, set()
    for number, node in enumerate(graph.node):
        if node.op_type == "DynamicQuantizeMatMul":
            if (name := node.input[1]) in used:
                graph.initializer.append(stored[name])
                graph.initializer[-1].name = node.input[1] = f"{name}.{number}"
            used.add(name)


@torch.no_grad()
def write_heads(network: Network, model: nn.Module, batches: Sequence[Batch], folder: Path) -> None:
    """One for each kind of batch. Afterwards only the model's encoder is of use."""
    for name, module in list(model.named_modules()):
        if isinstance(module, LSTM):
            model.set_submodule(name, TracedLSTM(module))
    for name, batch in {head_name(batch): batch for batch in batches}.items():
        inputs = {k: torch.from_numpy(v) for k, v in batch.items() if isinstance(v, np.ndarray)}
        if "tokens" in batch:
            inputs[STATES] = _encoder_of(model)(as_tensors(batch))
        _trace(_Head(network, model, batch, list(inputs)), inputs, folder / name)


def _encoder_of(model: nn.Module) -> Encoder:
    return next(module for module in model.modules() if isinstance(module, Encoder))


class _Head(nn.Module):
    """`Network.outputs`, with the encoder's states as a further input."""

    def __init__(self, network: Network, model: nn.Module, batch: Batch, names: list[str]) -> None:
        super().__init__()
        self.model, self._network, self._batch, self._names = model, network, batch, names

    def forward(self, *arrays: Tensor) -> Tensor:
        inputs, encoder = dict(zip(self._names, arrays, strict=True)), _encoder_of(self.model)
        encoder.forward = lambda batch: inputs[STATES]  # type: ignore[method-assign]
        outputs = self._network.outputs(self.model, {**self._batch, **inputs})
        del encoder.forward
        return outputs


def _trace(module: nn.Module, inputs: dict[str, Tensor], path: Path) -> None:
    axes = {name: {n: f"{name}_{n}" for n in range(one.dim())} for name, one in inputs.items()}
    # The exporter switches its log on, and would print the whole graph before an error.
    module.register_forward_hook(lambda *_: torch._C._jit_set_onnx_log_enabled(False))
    # It warns of whatever may not hold for other inputs. The export's check finds what does not.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            str(path),
            input_names=list(inputs),
            output_names=["output"],
            dynamic_axes=axes,
            opset_version=_OPSET,
            dynamo=False,
        )
