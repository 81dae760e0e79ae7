# SPDX-License-Identifier: MIT
import torch


def oracle(x):
    # The shift cancels in the quotient. Without it, even fp64 overflows above 709.
    exponentials = torch.exp(x - x.amax(-1, keepdim=True))
    return exponentials / exponentials.sum(-1, keepdim=True)


def parity(x):
    return torch.softmax(x, -1)
