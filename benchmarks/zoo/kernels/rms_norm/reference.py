# SPDX-License-Identifier: MIT
import torch


def oracle(x, weight, eps):
    return x / torch.sqrt((x * x).mean(-1, keepdim=True) + eps) * weight


def parity(x, weight, eps):
    return torch.nn.functional.rms_norm(x, weight.shape, weight, eps)
