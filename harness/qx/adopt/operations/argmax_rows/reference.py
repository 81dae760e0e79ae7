# SPDX-License-Identifier: MIT
"""The first place of each row's maximum."""

import torch


def oracle(x, dim):
    places = torch.arange(dim, device=x.device)
    return torch.where(x == x.amax(-1, keepdim=True), places, dim).amin(-1)


def parity(x):
    return x.argmax(-1)
