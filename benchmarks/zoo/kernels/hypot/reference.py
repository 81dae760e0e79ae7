# SPDX-License-Identifier: MIT
import torch


def oracle(x, y):
    return torch.complex(x, y).abs()


def parity(x, y):
    return torch.hypot(x, y)
