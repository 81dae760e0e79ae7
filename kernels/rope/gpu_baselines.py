# SPDX-License-Identifier: MIT
"""A plain Triton kernel with one program for some heads of a token, at its best number of heads and warps."""

import torch
import triton
import triton.language as tl

CONFIGS = [triton.Config({"together": heads}, num_warps=warps) for heads in (8, 16, 32) for warps in (2, 4, 8)]


@triton.autotune(CONFIGS, key=["tokens", "heads", "half"], cache_results=True)
@triton.jit
def turn(x, cos, sin, out, tokens, heads, half, block: tl.constexpr, together: tl.constexpr):
    token, columns = tl.program_id(0).to(tl.int64), tl.arange(0, block)[None, :]
    head = tl.program_id(1) * together + tl.arange(0, together)[:, None]
    inside, at = (head < heads) & (columns < half), (token * heads + head) * 2 * half + columns
    first, second = tl.load(x + at, inside).to(tl.float32), tl.load(x + at + half, inside).to(tl.float32)
    cosines = tl.load(cos + token * half + columns, columns < half)
    sines = tl.load(sin + token * half + columns, columns < half)
    tl.store(out + at, first * cosines - second * sines, inside)
    tl.store(out + at + half, second * cosines + first * sines, inside)


def baseline_triton(x, cos, sin, tokens, heads, head_dim):
    out, half = torch.empty_like(x), head_dim // 2
    launch = turn[lambda config: (tokens, triton.cdiv(heads, config["together"]))]
    launch(x, cos, sin, out, tokens, heads, half, triton.next_power_of_2(half))
    return out
