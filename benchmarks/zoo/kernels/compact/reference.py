# SPDX-License-Identifier: MIT
import torch


def oracle(x):
    return x[(x <= 0).int().argsort()], (x > 0).sum()[None]


def parity(x, n):
    kept = x.masked_select(x > 0)
    return torch.nn.functional.pad(kept, (0, n - len(kept))), torch.tensor([len(kept)])


def canonical(out, count):
    return out[: int(count)].sort().values, count
