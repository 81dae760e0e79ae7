# SPDX-License-Identifier: MIT
"""Softmax over each row: the definition, and torch's own operation."""

import torch

ONEDNN = "softmax(q, x, out, rows, dim)"


def oracle(x):
    # The shift cancels in the quotient. Without it, even fp64 overflows above 709.
    exponentials = torch.exp(x - x.amax(-1, keepdim=True))
    return exponentials / exponentials.sum(-1, keepdim=True)


def parity(x):
    return torch.softmax(x, -1)
