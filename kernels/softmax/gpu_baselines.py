# SPDX-License-Identifier: MIT
"""A plain Triton kernel with one program for each row, at its best number of warps."""

import torch
import triton
import triton.language as tl

CONFIGS = [triton.Config({}, num_warps=warps) for warps in (2, 4, 8, 16, 32)]


@triton.autotune(CONFIGS, key=["rows", "dim"], cache_results=True)
@triton.jit
def normalize(x, out, rows, dim, block: tl.constexpr):
    columns = tl.arange(0, block)
    inside, at = columns < dim, tl.program_id(0).to(tl.int64) * dim + columns
    values = tl.load(x + at, inside, float("-inf")).to(tl.float32)
    powers = tl.exp(values - tl.max(values))
    tl.store(out + at, powers / tl.sum(powers), inside)


def baseline_triton(x, rows, dim):
    out = torch.empty_like(x)
    normalize[(rows,)](x, out, rows, dim, triton.next_power_of_2(dim))
    return out
