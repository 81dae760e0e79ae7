# SPDX-License-Identifier: MIT
import torch


def oracle(a, v, dim):
    return (a[:, :dim] * v).sum(-1)


def parity(a, v, dim):
    return torch.mv(a[:, :dim], v)
