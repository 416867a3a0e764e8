"""Matrix products inside numba's kernels, which are many and small.

A BLAS copies the right matrix into its own layout at every call, and oneDNN compiles code for every
shape. A recurrence multiplies a few rows by the same matrix at each step, so that is most of their
time. Here the matrix is laid out once, as *panels* of WIDTH columns, and no shape is compiled.
"""

from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from mrc_dist.nn.kernels.running import F32, compiled

_, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()  # what numba compiles for
# A tile of sums fills three quarters of the vector registers.
ROWS, WIDTH = 6, 64 if "+avx512f" in _FEATURES else 16
_ARRAYS = ("sums", "left", "panel")


@intrinsic(prefer_literal=True)
def _tile(typing: Any, rows: Any, sums: Any, left: Any, panel: Any) -> Any:
    """sums[:rows] += left[:rows] @ panel. It is in LLVM's terms, as numba has no vector type."""

    def generate(context: Any, code: Any, signature: Any, values: Any) -> None:
        vector, index = ir.VectorType(ir.FloatType(), WIDTH), ir.IntType(64)
        first_lane = ir.VectorType(ir.IntType(32), WIDTH)(None)
        arrays = {
            name: (kind, context.make_array(kind)(context, code, value))
            for name, kind, value in zip(_ARRAYS, signature.args[1:], values[1:], strict=True)
        }

        def address(name: str, row: Any, column: Any) -> Any:
            return cgutils.get_item_pointer(context, code, *arrays[name], [row, column])

        def row_address(name: str, row: Any) -> Any:
            return code.bitcast(address(name, row, index(0)), vector.as_pointer())

        totals = [cgutils.alloca_once_value(code, vector(None)) for _ in range(rows.literal_value)]
        with cgutils.for_range(code, code.extract_value(arrays["left"][1].shape, 1)) as depth:
            right = code.load(row_address("panel", depth.index), align=4)
            for row, total in enumerate(totals):
                factor = code.load(address("left", index(row), depth.index))
                factors = code.insert_element(vector(None), factor, index(0))
                factors = code.shuffle_vector(factors, factors, first_lane)
                term = code.fmul(factors, right, flags=["contract"])
                code.store(code.fadd(code.load(total), term, flags=["contract"]), total)
        for row, total in enumerate(totals):
            place = row_address("sums", index(row))
            code.store(code.fadd(code.load(place, align=4), code.load(total)), place, align=4)

    return numba.void(rows, sums, left, panel), generate


@partial(compiled, signature="f4[:, :, ::1](i8, i8)")
def new_panels(depth: int, columns: int) -> F32:
    """Zeros for a (depth, columns) matrix. Rows begin where cache lines do."""
    count = -(-columns // WIDTH)
    spare = np.zeros(count * depth * WIDTH + 16, np.float32)
    start = -np.int64(spare.ctypes.data) % 64 // 4
    return spare[start : start + count * depth * WIDTH].reshape(count, depth, WIDTH)


@compiled
def panels_of(matrix: F32) -> F32:
    panels = new_panels(*matrix.shape)
    for k in range(len(matrix)):
        for p in range(len(panels)):
            part = matrix[k][p * WIDTH : (p + 1) * WIDTH]
            for j in range(len(part)):
                panels[p, k, j] = part[j]
    return panels


@partial(compiled, signature="void(f4[:, :], f4[:, :], f4[:, ::1])")
def _add_panel(sums: F32, left: F32, panel: F32) -> None:
    row = 0
    while row + ROWS <= len(sums):
        _tile(ROWS, sums[row:], left[row:], panel)
        row += ROWS
    if row + 3 <= len(sums):
        _tile(3, sums[row:], left[row:], panel)
        row += 3
    if row + 2 == len(sums):
        _tile(2, sums[row:], left[row:], panel)
    elif row + 1 == len(sums):
        _tile(1, sums[row:], left[row:], panel)


@partial(compiled, signature="void(f4[:, ::1], f4[:, :], f4[:, :, ::1])")
def add_product(sums: F32, left: F32, panels: F32) -> None:
    """sums += left @ the matrix that `panels` holds."""
    for p in range(len(panels)):
        first, count = p * WIDTH, sums.shape[1] - p * WIDTH
        if count >= WIDTH:
            _add_panel(sums[:, first:], left, panels[p])
        else:
            spare = np.zeros((len(sums), WIDTH), np.float32)
            _add_panel(spare, left, panels[p])
            for i in range(len(sums)):
                rest = sums[i, first:]
                for j in range(count):
                    rest[j] += spare[i, j]
