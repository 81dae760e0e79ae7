# SPDX-License-Identifier: MIT
"""SiLU: the definition, and torch's own operation."""

import torch


def oracle(x):
    return x / (1 + torch.exp(-x))


def parity(x):
    return torch.nn.functional.silu(x)
