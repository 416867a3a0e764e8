"""Compiles each kernel as the recipes launch it, without a GPU, and checks what it needs of one."""

import re
import subprocess
import tempfile
from itertools import product
from unittest import mock

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from mrc_dist.nn.gpu_kernels import matching, recurrence
from mrc_dist.nn.padding import Sequences

WIDTHS = (16, 24, 32, 64, 150, 256)
SHARED_BYTES = 99 * 1024  # of sm_86 and sm_89, which have the least
_TYPES = {torch.bfloat16: "bf16", torch.float32: "fp32", torch.int32: "i32", torch.int64: "i64"}
# In Triton's IR, an addition or a product of matrices whose result has 16 bits.
_SHORT_SUM = re.compile(r"(arith\.(add|sub)f|math\.fma|tt\.atomic_rmw|tt\.dot) .*f16>? loc\(")


class Compiler:
    """Takes a kernel's place."""

    def __init__(self, kernel, architecture):
        self._kernel, self._target = kernel, GPUTarget("cuda", architecture, 32)

    def __getitem__(self, grid):
        return self._compile

    def _compile(self, *arguments, num_warps, **constants):
        kinds = [f"*{_TYPES[one.dtype]}" if torch.is_tensor(one) else "i32" for one in arguments]
        aligned = {(n,): [["tt.divisibility", 16]] for n, kind in enumerate(kinds) if "*" in kind}
        names = self._kernel.arg_names
        signature = dict(zip(names, kinds + ["constexpr"] * len(constants), strict=True))
        source = ASTSource(self._kernel, signature, constants, aligned)
        compiled = triton.compile(source, self._target, {"num_warps": num_warps})
        with tempfile.NamedTemporaryFile() as file:
            file.write(compiled.asm["cubin"])
            file.flush()
            command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
            (spilled,) = re.findall(r"STACK:(\d+)", subprocess.check_output(command, text=True))
        case = f"{self._kernel}, sm_{self._target.arch}, {set(kinds)}, {constants}"
        assert not _SHORT_SUM.search(compiled.asm["ttir"]), f"{case} adds in 16 bits"
        assert spilled == "0", f"{case} spills {spilled} bytes"
        assert compiled.metadata.shared <= SHARED_BYTES, f"{case} needs {compiled.metadata.shared}"
        print(case, "fits")


def launch(hidden, dtype):
    sequences = Sequences(np.array([1]), torch.device("cpu"))

    def leaf(*shape, dtype=torch.float32):
        return torch.zeros(shape, dtype=dtype, requires_grad=True)

    inputs, weights = leaf(1, 2, 4 * hidden, dtype=dtype), leaf(2, 4 * hidden, hidden)
    recurrence.Recurrence.apply(inputs, weights, sequences).sum().backward()
    inputs, weights = leaf(1, 2, 5 * hidden, dtype=dtype), leaf(2, hidden, 5 * hidden)
    fixed = weights, leaf(2, hidden), inputs[None], torch.tensor([1])
    matching.Matching.apply(inputs, sequences, *fixed).sum().backward()


def compilers(module, architecture):
    kernels = {name: getattr(module, name) for name in ("_forward", "_backward")}
    return mock.patch.multiple(module, **{n: Compiler(k, architecture) for n, k in kernels.items()})


if __name__ == "__main__":
    for architecture in (80, 90):
        with compilers(recurrence, architecture), compilers(matching, architecture):
            for hidden, dtype in product(WIDTHS, (torch.bfloat16, torch.float32)):
                launch(hidden, dtype)
