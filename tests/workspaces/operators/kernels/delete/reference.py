# SPDX-License-Identifier: MIT
import torch


def oracle(x, other, bias, tag, dim):
    return x + other + bias, -other, torch.full((dim // 2,), tag)


def parity(x, other, bias, tag, dim):
    return (x.float() + other + bias).to(x.dtype), other.neg(), x.new_full((dim // 2,), tag, dtype=torch.int64)
