# SPDX-License-Identifier: MIT
"""D = activation(alpha op(A) op(B) + beta C + bias): the definition, and torch's own operations."""

import math

import torch

RELU, GELU = 1, 2
ONEDNN = "gemm(q, a, b, c, bias, d, m, n, k, trans_a, trans_b, activation, alpha, beta)"


def make_inputs(m, n, activation, beta, generator):
    """A NaN must pass through ReLU, and must not come out of a C that beta = 0 ignores."""
    c = torch.rand(m, n, generator=generator) * 2 - 1
    if beta == 0 or activation == RELU:
        c[m // 2, n // 2] = math.nan
    return {"c": c}


def oracle(a, b, c, bias, trans_a, trans_b, activation, alpha, beta):
    value = alpha * ((a.T if trans_a else a) @ (b.T if trans_b else b)) + (beta * c if beta else 0) + bias
    if activation == RELU:
        return value.clamp(min=0)
    if activation == GELU:
        return value * (1 + torch.erf(value / math.sqrt(2))) / 2
    return value


def parity(a, b, c, bias, trans_a, trans_b, activation, alpha, beta):
    value = torch.addmm(c, a.T if trans_a else a, b.T if trans_b else b, alpha=alpha, beta=beta) + bias
    if activation == RELU:
        return torch.nn.functional.relu(value)
    if activation == GELU:
        return torch.nn.functional.gelu(value)
    return value
