# SPDX-License-Identifier: MIT
"""A matrix product: the definition, and torch's own operation."""

import torch


def oracle(a, b):
    return a @ b


def parity(a, b):
    return torch.mm(a, b)
