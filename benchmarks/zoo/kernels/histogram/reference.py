# SPDX-License-Identifier: MIT
import torch


def oracle(x):
    return (x[:, None] == torch.arange(256, device=x.device)).sum(0)


def parity(x):
    return torch.bincount(x, minlength=256)
