# SPDX-License-Identifier: MIT
import torch


def oracle(x, weight, factor):
    return x * weight * factor


def parity(x, weight, factor):
    return torch.mul(x, weight).mul(factor)
