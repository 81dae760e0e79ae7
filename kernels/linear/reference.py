# SPDX-License-Identifier: MIT
"""A linear layer: the definition, and torch's own operation."""

import torch


def oracle(x, weight, bias):
    return x @ weight.T + bias


def parity(x, weight, bias):
    return torch.nn.functional.linear(x, weight, bias)
