# SPDX-License-Identifier: MIT
"""A plain Triton kernel with one program for each row, at its best number of warps."""

import torch
import triton
import triton.language as tl

CONFIGS = [triton.Config({}, num_warps=warps) for warps in (2, 4, 8, 16, 32)]


@triton.autotune(CONFIGS, key=["rows", "dim"], cache_results=True)
@triton.jit
def normalize(x, weight, out, rows, dim, eps, block: tl.constexpr):
    columns = tl.arange(0, block)
    inside, at = columns < dim, tl.program_id(0).to(tl.int64) * dim + columns
    values = tl.load(x + at, inside, 0.0).to(tl.float32)
    weights = tl.load(weight + columns, inside).to(tl.float32)
    tl.store(out + at, values * tl.rsqrt(tl.sum(values * values) / dim + eps) * weights, inside)


def baseline_triton(x, weight, rows, dim, eps):
    out = torch.empty_like(x)
    normalize[(rows,)](x, weight, out, rows, dim, eps, triton.next_power_of_2(dim))
    return out
