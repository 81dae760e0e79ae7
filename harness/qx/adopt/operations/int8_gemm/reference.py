# SPDX-License-Identifier: MIT
"""A scaled product of int8 matrices."""

import torch


def oracle(a, b, a_scale, b_scale):
    return (a.to(a_scale.dtype) @ b.to(a_scale.dtype)) * a_scale.unsqueeze(-1) * b_scale


def parity(a, b, a_scale, b_scale, dtype):
    return torch.mm(a * a_scale.unsqueeze(-1), b * b_scale).to(dtype)
