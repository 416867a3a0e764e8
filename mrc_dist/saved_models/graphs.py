"""Runs an ONNX export's network, without torch.

The encoder's graph reads one sequence, and a head's graph turns a whole batch's states into what
`Network.outputs` gives. So nothing is padded, the sequences share the CPUs, and int8's scales,
which follow the values that they meet, depend on no other sequence.
"""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import cast

import numpy as np
import onnxruntime

from mrc_dist.store import layout
from mrc_dist.tasks.schema import Batch, TextBatch
from mrc_dist.threads import usable_threads

STATES = "states"  # the encoder's output, and a head's input
_FATAL = 4  # its other log lines repeat what it raises


def head_name(batch: Batch) -> str:
    """A task whose batches are of several kinds tells them apart by a text."""
    return "-".join(["head", *(text for text in batch.values() if isinstance(text, str))]) + ".onnx"


class Graphs:
    """A `Forward`, which is safe from any thread."""

    def __init__(self, folder: Path) -> None:
        self._encoder = _session(folder / layout.ENCODER_GRAPH, folder / layout.ENCODER_WEIGHTS)
        self._heads = {path.name: _session(path) for path in folder.glob("head*.onnx")}
        ctypes.CDLL(None).malloc_trim(0)  # the weights were copied, and then packed anew

    def __call__(self, batch: Batch) -> np.ndarray:
        if "tokens" in batch:
            batch = {**batch, STATES: self._states(batch)}
        head = self._heads[head_name(batch)]
        return head.run(None, {one.name: batch[one.name] for one in head.get_inputs()})[0]

    def _states(self, batch: Batch) -> np.ndarray:
        texts = cast(TextBatch[np.ndarray], batch)
        sequences = np.split(texts["tokens"], texts["token_lengths"].cumsum()[:-1])
        with ThreadPoolExecutor(usable_threads()) as threads:
            return np.concatenate(list(threads.map(self._read, sequences)))

    def _read(self, tokens: np.ndarray) -> np.ndarray:
        return self._encoder.run(None, {"tokens": tokens})[0]


def _has_vnni() -> bool:
    return "vnni" in Path("/proc/cpuinfo").read_text()


def _session(path: Path, weights: Path | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # each graph would have a pool, and idle pools spin
    options.enable_mem_pattern = False  # it would keep a plan for every length
    options.log_severity_level = _FATAL
    # On x86 without VNNI, int8's sums overflow unless this is set. With VNNI it halves the speed.
    if not _has_vnni():
        options.add_session_config_entry("session.x64quantprecision", "1")
    if weights and weights.exists():
        # It copies them from memory. From the file it would map them, and they could change.
        mapped = np.memmap(weights, mode="r")
        options.add_external_initializers_from_files_in_memory(
            [weights.name], [mapped], [len(mapped)]
        )
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
