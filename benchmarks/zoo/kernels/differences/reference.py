# SPDX-License-Identifier: MIT
import torch


def oracle(x):
    return x - x[:, :1]


def parity(x):
    return torch.sub(x, x[:, :1])
