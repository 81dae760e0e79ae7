# SPDX-License-Identifier: MIT
"""A matrix of two's-complement nibbles, scaled by groups, times a vector."""

import torch


def oracle(packed, scales, x, group):
    codes = torch.stack([packed & 15, packed >> 4], -1).flatten(-2).to(x.dtype)
    return (torch.where(codes < 8, codes, codes - 16) * scales.repeat_interleave(group, -1) * x).sum(-1)


def parity(packed, scales, x, group):
    signed = packed.view(torch.int8)
    groups = torch.stack([signed << 4 >> 4, signed >> 4], -1).flatten(-2).unflatten(-1, (-1, group))
    return torch.mv((groups * scales.float().unsqueeze(-1)).flatten(-2), x.float()).to(x.dtype)
