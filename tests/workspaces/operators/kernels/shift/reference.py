# SPDX-License-Identifier: MIT
import torch

AMOUNT = 1


def oracle(x, weight):
    return x * weight + AMOUNT


def parity(x, weight):
    return torch.addcmul(torch.full_like(x, AMOUNT), x, weight)
