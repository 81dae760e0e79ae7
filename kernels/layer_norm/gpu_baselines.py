# SPDX-License-Identifier: MIT
"""A plain Triton kernel with one program for each row, at its best number of warps."""

import torch
import triton
import triton.language as tl

CONFIGS = [triton.Config({}, num_warps=warps) for warps in (2, 4, 8, 16, 32)]


@triton.autotune(CONFIGS, key=["rows", "dim"], cache_results=True)
@triton.jit
def normalize(x, weight, bias, out, rows, dim, eps, block: tl.constexpr):
    columns = tl.arange(0, block)
    inside, at = columns < dim, tl.program_id(0).to(tl.int64) * dim + columns
    values = tl.load(x + at, inside, 0.0).to(tl.float32)
    weights, biases = tl.load(weight + columns, inside).to(tl.float32), tl.load(bias + columns, inside).to(tl.float32)
    centred = tl.where(inside, values - tl.sum(values) / dim, 0.0)
    tl.store(out + at, centred * tl.rsqrt(tl.sum(centred * centred) / dim + eps) * weights + biases, inside)


def baseline_triton(x, weight, bias, rows, dim, eps):
    out = torch.empty_like(x)
    normalize[(rows,)](x, weight, bias, out, rows, dim, eps, triton.next_power_of_2(dim))
    return out
