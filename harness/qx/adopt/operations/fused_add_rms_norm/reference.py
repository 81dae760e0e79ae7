# SPDX-License-Identifier: MIT
"""A residual addition and the RMSNorm of its sum: the definition, and torch's own operations."""

import torch


def oracle(x, residual, weight, eps):
    total = x + residual
    return total, total / torch.sqrt((total * total).mean(-1, keepdim=True) + eps) * weight


def parity(x, residual, weight, eps):
    total = x.float() + residual.float()
    return total.to(x.dtype), torch.nn.functional.rms_norm(total, weight.shape, weight.float(), eps).to(x.dtype)
