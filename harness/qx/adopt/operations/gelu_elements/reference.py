# SPDX-License-Identifier: MIT
"""GELU: the definition, and torch's own operation."""

import math

import torch


def oracle(x, tanh):
    if tanh:
        return x / 2 * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + torch.erf(x / math.sqrt(2)))


def parity(x, tanh):
    return torch.nn.functional.gelu(x, approximate="tanh" if tanh else "none")
