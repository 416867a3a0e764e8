"""`mrc export --format onnx`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from mrc_dist.confidence.calibration import Calibration
from mrc_dist.errors import UserError
from mrc_dist.exports import samples
from mrc_dist.exports.destination import member_of, publish, require_empty, write_ensemble
from mrc_dist.exports.eligibility import encoder_origins
from mrc_dist.exports.onnx.tracing import write_encoder, write_heads
from mrc_dist.inference.member import Member
from mrc_dist.prepare.conversion import Conversion
from mrc_dist.saved_models.folder import finish_model
from mrc_dist.saved_models.graphs import Graphs
from mrc_dist.saved_models.loading import Opened, opened
from mrc_dist.saved_models.origins import Name, identified
from mrc_dist.store import checksums, storage
from mrc_dist.store.folders import ModelFolder
from mrc_dist.tasks import network_for
from mrc_dist.tasks.interface import Forward
from mrc_dist.tasks.schema import Batch, Probabilities

_ROUNDING = 1e-3  # the most by which any output may differ from torch's, absolutely or relatively
_INT8_ROUNDING = 0.2  # and in int8, the most for the mean of each question's largest difference


def export(
    name: Name, folder: str, int8: bool, trust_code: bool, calibration: Calibration | None = None
) -> list[float]:
    """For each member, the most by which a probability differed from torch's in the check."""
    require_empty(folder)
    origins, differences = encoder_origins(name, "ONNX"), []
    with storage.scratch() as draft:
        for number, origin in enumerate(origins, 1):
            with opened(origin, trust_code) as model:
                target = Path(member_of(draft, number))
                differences.append(_write_member(origin.location, model, target, int8))
        write_ensemble(draft, len(origins), calibration, identified(name)[1])
        publish(Path(draft), folder)
    return differences


class _Recording(NamedTuple):
    batches: list[Batch]
    outputs: list[np.ndarray]  # by batch
    probabilities: list[Probabilities]  # by question


def _write_member(name: str, opened: Opened, folder: Path, int8: bool) -> float:
    if opened.config.model.generates:
        with _refusing(name):
            raise ValueError("it is generative")
    config, assets, model = opened = opened.without_adapters()
    network = network_for(config, assets)
    in_torch = network.forward_on(model, torch.device("cpu"))
    batches = _recording(opened, in_torch, samples.TRACED).batches
    expected = _recording(opened, in_torch, samples.CHECKED)
    folder.mkdir()
    with _refusing(name):
        write_heads(network, model, batches, folder)
        write_encoder(model, batches, folder, int8=False)  # first, or rounding could hide a fault
        found = _recording(opened, Graphs(folder), samples.CHECKED)
        for ours, theirs in zip(found.outputs, expected.outputs, strict=True):
            if ours.shape != theirs.shape or not np.allclose(ours, theirs, _ROUNDING, _ROUNDING):
                raise ValueError("its outputs differ from torch's")
        if int8:
            write_encoder(model, batches, folder, int8=True)
            found = _recording(opened, Graphs(folder), samples.CHECKED)
    differences = list(map(_difference, found.probabilities, expected.probabilities))
    if int8 and not (mean := np.mean(differences)) <= _INT8_ROUNDING:
        raise UserError(
            f"In int8, the probabilities of {name} differ from torch's by {mean:.2g} on average. "
            "Nothing was written. Leave out --int8."
        )
    graphs = checksums.of(str(folder), checksums.files_in(folder))
    finish_model(ModelFolder(folder), config, assets, graphs)
    return max(differences)


def _recording(opened: Opened, forward: Forward, questions: samples.Questions) -> _Recording:
    batches, outputs = [], []

    def recorded(batch: Batch) -> np.ndarray:
        batches.append(batch)
        outputs.append(forward(batch))
        return outputs[-1]

    member = Member(opened.config, opened.assets, recorded)
    records = samples.records(opened.config, questions)
    examples = list(Conversion(member.preparer, False).eval_examples(records))
    return _Recording(batches, outputs, member.predictor()(examples))


def _difference(one: Probabilities, other: Probabilities) -> float:
    return float(np.max([np.abs(one[key] - other[key]).max(initial=0) for key in one]))


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, MemoryError):
        raise
    except Exception as error:  # torch, onnx and ONNX Runtime each have classes of their own
        cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
        raise UserError(
            f"ONNX cannot hold {name}: {cause}. Nothing was written. Distil it into a built-in "
            f"model on an encoder of BERT's kind: train that with train.teacher={name} "
            "(docs/distilling.md)."
        ) from error
