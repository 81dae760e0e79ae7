# SPDX-License-Identifier: MIT
"""RMSNorm: the definition, and torch's own operation."""

import torch

ONEDNN = "rms_norm(q, x, weight, out, rows, dim, eps)"


def oracle(x, weight, eps):
    return x / torch.sqrt((x * x).mean(-1, keepdim=True) + eps) * weight


def parity(x, weight, eps):
    return torch.nn.functional.rms_norm(x, weight.shape, weight, eps)
