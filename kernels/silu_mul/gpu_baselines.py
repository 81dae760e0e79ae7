# SPDX-License-Identifier: MIT
"""A plain Triton kernel, at its best block size and number of warps."""

import torch
import triton
import triton.language as tl

CONFIGS = [triton.Config({"block": block}, num_warps=warps) for block in (512, 1024, 2048, 4096) for warps in (4, 8)]


@triton.autotune(CONFIGS, key=["size"], cache_results=True)
@triton.jit
def activate(gate, up, out, size, block: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    gates, factors = tl.load(gate + at, at < size).to(tl.float32), tl.load(up + at, at < size).to(tl.float32)
    tl.store(out + at, gates * tl.sigmoid(gates) * factors, at < size)


def baseline_triton(gate, up):
    out = torch.empty_like(gate)
    activate[lambda config: (triton.cdiv(gate.numel(), config["block"]),)](gate, up, out, gate.numel())
    return out
