# SPDX-License-Identifier: MIT
"""An MXFP4 matrix times a vector, from the OCP microscaling format's definition."""

import torch


def make_inputs(generator, dtype, n, k):
    # Scales of 2^-12 to 2^-5 keep a row's sum within f16.
    return {
        "packed": torch.randint(0, 256, (n, k // 2), generator=generator, dtype=torch.uint8),
        "scales": torch.randint(115, 123, (n, k // 32), generator=generator, dtype=torch.uint8),
    }


def _codes(packed):
    return torch.stack([packed & 15, packed >> 4], -1).flatten(-2)


def oracle(packed, scales, x):
    codes = _codes(packed.to(torch.uint8))
    sign, exponent, fraction = (part.to(x.dtype) for part in (codes >> 3, (codes >> 1) & 3, codes & 1))
    size = torch.where(exponent == 0, fraction / 2, (1 + fraction / 2) * torch.exp2(exponent - 1))
    weights = (1 - 2 * sign) * size * torch.exp2(scales.to(x.dtype) - 127).repeat_interleave(32, -1)
    return (weights * x).sum(-1)


def parity(packed, scales, x):
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=x.device)
    blocks = torch.cat([sizes, -sizes])[_codes(packed).int()].unflatten(-1, (-1, 32))
    weights = blocks * torch.exp2(scales.float() - 127).unsqueeze(-1)
    return torch.mv(weights.flatten(-2), x.float()).to(x.dtype)
