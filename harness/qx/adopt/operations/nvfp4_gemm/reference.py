# SPDX-License-Identifier: MIT
"""Rows times the transpose of an NVFP4 matrix, from the format's definition."""

import torch


def make_inputs(generator, dtype, n, k):
    # Positive E4M3 scales, from the subnormals up to 2.
    return {
        "packed": torch.randint(0, 256, (n, k // 2), generator=generator, dtype=torch.uint8),
        "scales": torch.randint(1, 65, (n, k // 16), generator=generator, dtype=torch.uint8),
    }


def _codes(packed):
    return torch.stack([packed & 15, packed >> 4], -1).flatten(-2)


def _minifloat(codes, exponent_bits, fraction_bits, dtype):
    sign = (codes >> (exponent_bits + fraction_bits)).to(dtype)
    exponent = ((codes >> fraction_bits) % 2**exponent_bits).to(dtype)
    fraction = (codes % 2**fraction_bits).to(dtype) / 2**fraction_bits
    bias = 2 ** (exponent_bits - 1) - 1
    return (1 - 2 * sign) * (exponent.clamp(max=1) + fraction) * torch.exp2(exponent.clamp(min=1) - bias)


def oracle(packed, scales, global_scale, x):
    elements = _minifloat(_codes(packed.to(torch.uint8)), 2, 1, x.dtype)
    weights = elements * _minifloat(scales.to(torch.uint8), 4, 3, x.dtype).repeat_interleave(16, -1)
    return x @ weights.T * global_scale


def parity(packed, scales, global_scale, x):
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=x.device)
    blocks = torch.cat([sizes, -sizes])[_codes(packed).int()].unflatten(-1, (-1, 16))
    weights = blocks * scales.view(torch.float8_e4m3fn).float().unsqueeze(-1)
    return (torch.nn.functional.linear(x.float(), weights.flatten(-2)) * global_scale).to(x.dtype)
