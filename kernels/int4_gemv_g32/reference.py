# SPDX-License-Identifier: MIT
"""A matrix of 4-bit integers times a vector: the definition, and torch's own operations."""

import torch

BLOCK = 32


def oracle(packed, scales, x):
    codes = torch.stack((packed % 16, packed // 16), -1).flatten(1)
    return ((codes.to(x.dtype) - 8) * scales.repeat_interleave(BLOCK, 1)) @ x


def dequantize(packed, scales, dtype):
    codes = torch.stack((packed & 15, packed >> 4), -1).view(*scales.shape, BLOCK)
    return ((codes.to(dtype) - 8) * scales[..., None]).flatten(1)


def parity(packed, scales, x):
    return torch.mv(dequantize(packed, scales, x.dtype), x)


def prepare_dense(packed, scales, dtype):
    return {"weights": dequantize(packed, scales, dtype)}


def baseline_dense(weights, x):
    return torch.mv(weights, x)
