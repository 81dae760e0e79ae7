# SPDX-License-Identifier: MIT
"""Rotary position embedding, with the halves of a head paired: the definition, and torch's own operations."""

import torch


def oracle(x, cos, sin):
    first, second = x.chunk(2, -1)
    turned = torch.complex(first, second) * torch.complex(cos, sin)[:, None]
    return torch.cat((turned.real, turned.imag), -1)


def parity(x, cos, sin):
    first, second = x.chunk(2, -1)
    cos, sin = cos[:, None], sin[:, None]
    return torch.cat(((first * cos - second * sin).to(x.dtype), (second * cos + first * sin).to(x.dtype)), -1)
