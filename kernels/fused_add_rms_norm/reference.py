# SPDX-License-Identifier: MIT
"""A residual sum and its RMSNorm: the definition, and torch's own operations, which are the unfused chain."""

import torch

ONEDNN = "(add(q, x, residual, residual, rows * dim), rms_norm(q, residual, weight, x, rows, dim, eps))"


def oracle(x, residual, weight, eps):
    total = x + residual
    return total / torch.sqrt((total * total).mean(-1, keepdim=True) + eps) * weight, total


def parity(x, residual, weight, eps):
    total = x + residual
    return torch.nn.functional.rms_norm(total, weight.shape, weight, eps), total


baseline_unfused = parity
