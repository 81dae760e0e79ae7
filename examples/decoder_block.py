# SPDX-License-Identifier: MIT
"""A Llama-style decoder block with torch's operations and with a workspace's kernels: outputs, then end-to-end time.

python examples/decoder_block.py [--tokens 256] [--dim 1024] [--dtype f32] [--ops rms_norm,silu_mul] [--json]
"""

import argparse
import json
import random
import statistics
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import torch
from torch.nn import functional

import qx.torch
from qx.base.errors import QxError

HEAD_DIM, HEADS_PER_KV_HEAD, EPS = 128, 4, 1e-5
# The dtype, and the largest error that is allowed, as a share of the output's root mean square.
DTYPES = {"f32": (torch.float32, 1e-4), "bf16": (torch.bfloat16, 1e-1)}
ROUNDS, CALLS = 7, 5


def rms_norm(x, weight, eps):
    return functional.rms_norm(x, weight.shape, weight, eps)


def fused_add_rms_norm(x, residual, weight, eps):
    x.copy_(rms_norm(residual.add_(x), weight, eps))


def rope(x, cos, sin):
    (first, second), cos, sin = x.chunk(2, -1), cos[:, None], sin[:, None]
    return torch.cat((first * cos - second * sin, second * cos + first * sin), -1).to(x.dtype)


def attention(query, key, value):
    heads_first = (each.transpose(0, 1)[None] for each in (query, key, value))
    return functional.scaled_dot_product_attention(*heads_first, is_causal=True, enable_gqa=True)[0].transpose(0, 1)


def silu_mul(gate, up):
    return functional.silu(gate) * up


TORCH_OPS = {function.__name__: function for function in (rms_norm, fused_add_rms_norm, rope, attention, silu_mul)}


def block(ops, weights, x, cos, sin):
    """The projections are torch's on every side."""
    tokens, residual = len(x), x.clone()
    x = ops.rms_norm(x, weights.attention_norm, EPS)
    query, key, value = (functional.linear(x, each).view(tokens, -1, HEAD_DIM) for each in weights.projections)
    x = ops.attention(ops.rope(query, cos, sin), ops.rope(key, cos, sin), value)
    x = functional.linear(x.reshape(tokens, -1), weights.out)
    ops.fused_add_rms_norm(x, residual, weights.mlp_norm, EPS)
    x = ops.silu_mul(functional.linear(x, weights.gate), functional.linear(x, weights.up))
    return residual + functional.linear(x, weights.down)


def make_arguments(tokens, dim, rounded_to, dtype, device):
    """The same values at every call, whatever `dtype` holds them."""
    generator = torch.Generator().manual_seed(0)

    def draw(*shape, scale=None):
        values = torch.randn(shape, generator=generator) * (scale or shape[-1] ** -0.5)
        return values.to(rounded_to).to(device, dtype)

    kv_dim, hidden = dim // HEADS_PER_KV_HEAD, dim * 7 // 2
    weights = SimpleNamespace(
        attention_norm=draw(dim, scale=1),
        projections=[draw(dim, dim), draw(kv_dim, dim), draw(kv_dim, dim)],
        out=draw(dim, dim),
        mlp_norm=draw(dim, scale=1),
        gate=draw(hidden, dim),
        up=draw(hidden, dim),
        down=draw(dim, hidden),
    )
    angles = torch.outer(torch.arange(tokens), 10_000 ** -(torch.arange(0, HEAD_DIM, 2) / HEAD_DIM)).to(device)
    return weights, draw(tokens, dim, scale=1), angles.cos(), angles.sin()


def median_ms(sides, device):
    """The sides take turns in random order. The first call of a turn is not counted."""
    samples = {name: [] for name in sides}
    for _ in range(ROUNDS):
        for name in random.sample(list(sides), len(sides)):
            for call in range(1 + CALLS):
                started = time.perf_counter()
                sides[name]()
                torch.get_device_module(device).synchronize()
                samples[name] += [time.perf_counter() - started] * bool(call)
    return {name: 1e3 * statistics.median(times) for name, times in samples.items()}


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workspace", type=Path, default=Path(__file__).parent.parent)
    parser.add_argument("--tokens", type=int, default=256)
    parser.add_argument("--dim", type=int, default=1024)
    parser.add_argument("--dtype", choices=DTYPES, default="f32")
    parser.add_argument("--ops", type=lambda text: text.split(","), default=list(TORCH_OPS), help="those to replace")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.tokens < 1 or options.dim < 1 or options.dim % (HEAD_DIM * HEADS_PER_KV_HEAD):
        parser.error(f"--tokens is from 1, and --dim a multiple of {HEAD_DIM * HEADS_PER_KV_HEAD}")
    if not set(options.ops) <= TORCH_OPS.keys():
        parser.error(f"--ops takes some of {','.join(TORCH_OPS)}")
    return options


@torch.no_grad()
def main():
    options, device = parse_options(), "xpu" if torch.xpu.is_available() else "cpu"
    loaded = qx.torch.load(options.workspace, list(TORCH_OPS))
    theirs = SimpleNamespace(**TORCH_OPS)
    ours = SimpleNamespace(**TORCH_OPS | {name: getattr(loaded, name) for name in options.ops})
    dtype, tolerance = DTYPES[options.dtype]
    arguments = make_arguments(options.tokens, options.dim, dtype, dtype, device)
    compiled = torch.compile(block, fullgraph=True, dynamic=False)
    sides = {
        "torch": lambda: block(theirs, *arguments),
        "torch, compiled": lambda: compiled(theirs, *arguments),
        "qx": lambda: block(ours, *arguments),
        "qx, compiled": lambda: compiled(ours, *arguments),
    }

    exact = block(theirs, *make_arguments(options.tokens, options.dim, dtype, torch.float64, "cpu"))
    size = exact.square().mean().sqrt()
    errors = {name: float((side().cpu() - exact).abs().max() / size) for name, side in sides.items()}
    if wrong := [name for name, error in errors.items() if not error <= tolerance]:
        sys.exit(f"{' and '.join(wrong)}: off from the fp64 block by more than {tolerance}: {errors}")

    times = median_ms(sides, device)
    if options.json:
        print(json.dumps({"device": device, "ops": options.ops, "median_ms": times, "errors": errors}, indent=2))
        return
    print(f"{options.tokens} tokens of width {options.dim}, {options.dtype}, on {device}; qx runs {options.ops}")
    for name, time_ms in times.items():
        print(f"  {name:<16} {time_ms:8.2f} ms  {times['torch'] / time_ms:5.2f}x  error {errors[name]:.1e}")


if __name__ == "__main__":
    try:
        main()
    except QxError as error:
        sys.exit(str(error))
