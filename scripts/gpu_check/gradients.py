"""Holds a whole gradient, on passages of real length, to that of torch's own kernels in fp32.

Tiny runs hide a sum that rounds at every word, and use only one program of our kernels' teams.
"""

import torch

from mrc_dist.config.loading import load_experiments
from mrc_dist.experiment.driver import prepare_experiments
from mrc_dist.experiment.watcher import Watcher
from mrc_dist.nn.devices import to_device, tune_gpu
from mrc_dist.nn.recurrent import choose_kernels
from mrc_dist.training.optimizer import Counters
from scripts.benchmarks.bare import prepared
from scripts.gpu_check import sizes
from scripts.gpu_check.machine import suits_triton
from scripts.gpu_check.report import Failed
from scripts.reader import ALL_LOSSES

SIZES = {
    "mixed": (sizes.MIXED, {}),
    "best": (sizes.MIXED, ALL_LOSSES),
    "match_lstm": (sizes.MATCH_LSTM, {}),
    "multidoc_r_net": (sizes.MIXED, {"model.type": "r_net"}),
    "stacked": (sizes.STACKED, {}),
    "opinion_match_lstm": (sizes.STACKED, {"model.type": "match_lstm"}),
}
TOLERANCE = {"fp32": 0.02, "fp16": 0.02, "bf16": 0.1}  # as a share of a weight's gradient's norm
_DTYPES = {"fp32": None, "fp16": torch.float16, "bf16": torch.bfloat16}
_LOSS_SCALE = Counters.loss_scale  # a run's first
_NEGLIGIBLE = 1e-3  # of the whole gradient's norm. A smaller one is held to that much.


def check(folder, name, device, precisions, small):
    (size, own), folder = SIZES[name], folder / "gradients" / name
    settings = sizes.settings(size, folder, None, small, batches=1) | own | {"model.dropout": 0}
    prepare_experiments(load_experiments([size.recipe], settings), True, Watcher())
    _, reader, (examples,) = prepared(size.recipe, folder / "prepared", 1, settings)
    tune_gpu()
    torch.manual_seed(1)
    model = reader.build(pretrained=True).to(device).train()
    batch = to_device(reader.collate(examples, 0), torch.device(device))

    def gradient(kernels, precision):
        choose_kernels(model, kernels, torch.device(device))
        with torch.autocast(device, _DTYPES[precision], enabled=precision != "fp32"):
            loss = reader.losses(model, batch, 0)["loss"] / len(examples)
        names, weights = zip(*model.named_parameters(), strict=True)
        return dict(zip(names, torch.autograd.grad(_LOSS_SCALE * loss, weights), strict=True))

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        expected = gradient("auto", "fp32")
    said, wrong = [], []
    for kernels in ("auto", "triton") if suits_triton(device) else ("auto",):
        errors = {kind: worst_error(gradient(kernels, kind), expected) for kind in precisions}
        shares = (f"{error:.2%} in {precision}" for precision, (error, _) in errors.items())
        said.append(f"{', '.join(shares)} with kernels={kernels}")
        wrong += [name for kind, (error, name) in errors.items() if not error <= TOLERANCE[kind]]
    if wrong:
        raise Failed(f"{', '.join(dict.fromkeys(wrong))} is off by {'; '.join(said)}")
    return f"every weight within {'; '.join(said)}"


def worst_error(found, expected):
    """The largest relative error, of the whole or of a weight, and its name. A NaN wins.

    A bias counts only in the whole. Below a softmax its terms nearly cancel, leaving the rounding.
    """
    pairs = {name: (found[name] - own, own) for name, own in expected.items()}
    norms = {name: torch.stack([part.norm() for part in pair]) for name, pair in pairs.items()}
    whole = torch.stack(list(norms.values())).norm(dim=0)
    norms = {name: pair for name, pair in norms.items() if not name.endswith("bias")}
    apart, size = torch.stack([whole, *norms.values()]).T
    error, place = (apart / size.maximum(_NEGLIGIBLE * whole[1])).max(0)
    return error.item(), ["the whole", *norms][place]
