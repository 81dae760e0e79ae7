# SPDX-License-Identifier: MIT
import math

import torch

RELU, GELU = 1, 2


def oracle(a, b, c, bias, trans_a, trans_b, activation, alpha, beta):
    value = alpha * ((a.T if trans_a else a) @ (b.T if trans_b else b)) + beta * c + bias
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
