# SPDX-License-Identifier: MIT
import torch


def make_inputs(generator, rows, dim):
    x = torch.randn(rows, dim, generator=generator)
    x[2::5] -= 20000
    x[torch.rand(rows, dim, generator=generator) < torch.rand(rows, 1, generator=generator) * 1.2] = -torch.inf
    return {"x": x}


def oracle(x):
    exponentials = torch.exp(x - x.amax(-1, keepdim=True).clamp(min=-1e30))
    return exponentials / exponentials.sum(-1, keepdim=True).clamp(min=1)


def parity(x):
    return torch.softmax(x, -1).nan_to_num(0)
