# SPDX-License-Identifier: MIT
"""GELU: the definition, and torch's own operation."""

import math

import torch

ONEDNN = "gelu(q, x, out, rows * dim)"


def oracle(x):
    return x * (1 + torch.erf(x / math.sqrt(2))) / 2


def parity(x):
    return torch.nn.functional.gelu(x)
