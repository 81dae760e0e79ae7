# SPDX-License-Identifier: MIT
"""L2 normalization: the definition, and torch's RMS norm scaled to it."""

import torch


def oracle(x, eps):
    return x / torch.sqrt((x * x).sum(-1, keepdim=True) + eps)


def parity(x, eps, dim):
    return (torch.nn.functional.rms_norm(x.float(), (dim,), eps=eps / dim) / dim**0.5).to(x.dtype)
