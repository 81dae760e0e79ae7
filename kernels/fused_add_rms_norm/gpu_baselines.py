# SPDX-License-Identifier: MIT
"""A plain Triton kernel with one program for each row, at its best number of warps."""

import triton
import triton.language as tl

CONFIGS = [triton.Config({}, num_warps=warps) for warps in (2, 4, 8, 16, 32)]


@triton.autotune(CONFIGS, key=["rows", "dim"], restore_value=["x", "residual"], cache_results=True)
@triton.jit
def normalize(x, residual, weight, rows, dim, eps, block: tl.constexpr):
    columns = tl.arange(0, block)
    inside, at = columns < dim, tl.program_id(0).to(tl.int64) * dim + columns
    totals = tl.load(x + at, inside, 0.0).to(tl.float32) + tl.load(residual + at, inside, 0.0).to(tl.float32)
    weights = tl.load(weight + columns, inside).to(tl.float32)
    tl.store(residual + at, totals, inside)
    tl.store(x + at, totals * tl.rsqrt(tl.sum(totals * totals) / dim + eps) * weights, inside)


def baseline_triton(x, residual, weight, rows, dim, eps):
    normalize[(rows,)](x, residual, weight, rows, dim, eps, triton.next_power_of_2(dim))
    return x, residual
