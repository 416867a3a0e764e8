"""Finds the sums that a GPU would round to 16 bits after each term.

A CPU makes most of them in fp32, so their results would not show it. Matrix products, `sum` and
`softmax` are not among them: a GPU too rounds those only at the end.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

FEW = 10  # terms are harmless: a tensor gets a gradient from each layer that reads it
_SHORT = (torch.bfloat16, torch.float16)
_SCATTERS = ("index_add", "index_put", "_index_put_impl", "put", "scatter_add", "scatter_reduce")
_SCANS = ("cumsum", "logcumsumexp")
_LOOKUPS = ("embedding_dense_backward", "_embedding_bag_backward", "_embedding_bag_dense_backward")
_ADDS = ("add", "sub", "addcmul", "addcdiv", "addmm", "baddbmm", "lerp")


class ShortSums(TorchDispatchMode):
    """`most` is the longest chain of such roundings, within one operator or through a loop."""

    def __init__(self):
        super().__init__()
        self.most, self.operator = 0, None
        self._chains = WeakIdKeyDictionary()  # by storage, so that views share theirs

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        options = options or {}
        result = operator(*arguments, **options)
        name = operator.overloadpacket.__name__.rstrip("_")
        if outputs := _short_storages(result):
            chain = _roundings(name, operator, arguments, options)
            if chain or name == "mul":  # as in a recurrence, which scales its sum at each word
                chain += max(
                    (self._chains.get(s, 0) for s in _short_storages(arguments)), default=0
                )
                self._chains.update(dict.fromkeys(outputs, chain))
            if chain > self.most:
                self.most, self.operator = chain, name
        return result


def _short_storages(values):
    tensors = (value for value in tree_leaves(values) if isinstance(value, torch.Tensor))
    return [tensor.untyped_storage() for tensor in tensors if tensor.dtype in _SHORT]


def _roundings(name, operator, arguments, options):
    """The most terms that the operator adds to one number."""
    if name in _SCATTERS:
        target, *others = arguments
        ones = [torch.ones(o.shape) if _is_real(o) else o for o in others]
        counts = operator(torch.zeros(target.shape), *ones, **options)
        return int(counts.max()) if counts.numel() else 0
    if name in _SCANS:
        return arguments[0].shape[arguments[1]]
    if name in _LOOKUPS:
        return int(arguments[1].flatten().bincount().max())
    if name == "native_layer_norm_backward":  # on a CPU. A GPU's autocast gives it fp32.
        return arguments[0][..., 0].numel()
    if name == "mkldnn_rnn_layer":
        return len(arguments[0])
    return int(name in _ADDS)


def _is_real(value):
    return isinstance(value, torch.Tensor) and value.is_floating_point()
