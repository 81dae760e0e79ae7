# SPDX-License-Identifier: MIT
import torch


def oracle(x):
    centred = x - x.mean(-1, keepdim=True)
    return centred / torch.sqrt((centred * centred).mean(-1, keepdim=True) + 1e-5)


def parity(x):
    return torch.nn.functional.layer_norm(x, x.shape[-1:])
