# SPDX-License-Identifier: MIT
"""Torch's own product with packed 4-bit weights."""

import torch

BLOCK, INNER_TILES = 128, 8


def prepare_int4pack(packed, scales):
    # Torch has the even column in the high four bits, and an offset beside each scale.
    weights = torch._convert_weight_to_int4pack(packed << 4 | packed >> 4, INNER_TILES)
    return {"weights": weights, "factors": torch.stack((scales.T, torch.zeros_like(scales.T)), -1).contiguous()}


def baseline_int4pack(weights, factors, x):
    return torch._weight_int4pack_mm(x[None], weights, BLOCK, factors)[0]
