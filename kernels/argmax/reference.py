# SPDX-License-Identifier: MIT
"""The index of each row's first maximum: the definition, and torch's own operation."""

import torch


def oracle(x, dim):
    columns = torch.arange(dim, device=x.device)
    return torch.where(x == x.amax(-1, keepdim=True), columns, dim).amin(-1)


def parity(x):
    return torch.argmax(x, -1)
