"""The word models' recurrences for GPUs, in Triton. Each reads a whole layer in one launch.

They compute what their namesakes in `nn.kernels` do, and share their tests. Products have the
inputs' precision. Cells, gates and sums are fp32. `d_x` is the gradient for `x`.
Loops use `while`, as the interpreter of Triton 3.6 cannot take `range` of a tensor with NumPy 2.4.
"""
