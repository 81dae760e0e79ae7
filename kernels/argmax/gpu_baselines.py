# SPDX-License-Identifier: MIT
"""A plain Triton kernel with one program for each row, at its best block size and number of warps."""

import torch
import triton
import triton.language as tl

CONFIGS = [triton.Config({"block": block}, num_warps=warps) for block in (4096, 8192, 16384) for warps in (16, 32)]


@triton.autotune(CONFIGS, key=["rows", "dim"], cache_results=True)
@triton.jit
def search(x, index, rows, dim, block: tl.constexpr):
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, block)
    peaks, starts = tl.full([block], float("-inf"), tl.float32), tl.zeros([block], tl.int32)
    for start in range(0, dim, block):
        values = tl.load(x + row * dim + start + columns, start + columns < dim, float("-inf")).to(tl.float32)
        starts = tl.where(values > peaks, start, starts)
        peaks = tl.maximum(values, peaks)
    tl.store(index + row, tl.min(tl.where(peaks == tl.max(peaks), starts + columns, dim)))


def baseline_triton(x, rows, dim):
    index = x.new_empty(rows, dtype=torch.int64)
    search[(rows,)](x, index, rows, dim)
    return index
