# SPDX-License-Identifier: MIT
"""A plain Triton kernel, at its best block size and number of warps."""

import torch
import triton
import triton.language as tl

CONFIGS = [triton.Config({"block": block}, num_warps=warps) for block in (512, 1024, 2048, 4096) for warps in (4, 8)]


@triton.autotune(CONFIGS, key=["size"], cache_results=True)
@triton.jit
def activate(x, out, size, block: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    values = tl.load(x + at, at < size).to(tl.float32)
    tl.store(out + at, values * (0.5 + 0.5 * tl.erf(values * 0.7071067811865476)), at < size)


def baseline_triton(x):
    out = torch.empty_like(x)
    activate[lambda config: (triton.cdiv(x.numel(), config["block"]),)](x, out, x.numel())
    return out
