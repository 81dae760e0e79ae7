# SPDX-License-Identifier: MIT
"""The product from the vendor's library, which torch calls, and the rest in one Triton kernel."""

import torch
import triton
import triton.language as tl

CONFIGS = [triton.Config({"block": block}, num_warps=warps) for block in (512, 1024, 2048, 4096) for warps in (4, 8)]


@triton.autotune(CONFIGS, key=["size"], restore_value=["d"], cache_results=True)
@triton.jit
def finish(d, c, bias, size, n: tl.constexpr, activation: tl.constexpr, alpha, beta, block: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    values = alpha * tl.load(d + at, at < size).to(tl.float32) + tl.load(bias + at % n).to(tl.float32)
    values += beta * tl.load(c + at, (at < size) & (beta != 0), 0.0).to(tl.float32)
    if activation == 1:
        values = tl.where(values < 0, 0.0, values)
    if activation == 2:
        values *= 0.5 + 0.5 * tl.erf(values * 0.7071067811865476)
    tl.store(d + at, values, at < size)


def baseline_vendor(a, b, c, bias, m, n, trans_a, trans_b, activation, alpha, beta):
    d = torch.mm(a.T if trans_a else a, b.T if trans_b else b)
    finish[lambda config: (triton.cdiv(m * n, config["block"]),)](d, c, bias, m * n, n, activation, alpha, beta)
    return d
