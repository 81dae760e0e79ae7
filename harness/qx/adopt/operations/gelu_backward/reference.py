# SPDX-License-Identifier: MIT
"""GELU's gradient: the derivative of the definition, and torch's own operation."""

import math

import torch


def oracle(grad_out, x, tanh):
    if tanh:
        scale = math.sqrt(2 / math.pi)
        curve = torch.tanh(scale * (x + 0.044715 * x**3))
        return grad_out * (1 + curve + x * (1 - curve**2) * scale * (1 + 3 * 0.044715 * x**2)) / 2
    return grad_out * ((1 + torch.erf(x / math.sqrt(2))) / 2 + x * torch.exp(-x * x / 2) / math.sqrt(2 * math.pi))


def parity(grad_out, x, tanh):
    return torch.ops.aten.gelu_backward(grad_out, x, approximate="tanh" if tanh else "none")
