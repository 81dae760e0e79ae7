# SPDX-License-Identifier: MIT
"""LayerNorm: the definition, and torch's own operation."""

import torch

ONEDNN = "layer_norm(q, x, weight, bias, out, rows, dim, eps)"


def oracle(x, weight, bias, eps):
    centred = x - x.mean(-1, keepdim=True)
    return centred / torch.sqrt((centred * centred).mean(-1, keepdim=True) + eps) * weight + bias


def parity(x, weight, bias, eps):
    return torch.nn.functional.layer_norm(x, weight.shape, weight, bias, eps)
