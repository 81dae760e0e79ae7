# SPDX-License-Identifier: MIT
"""The gate and up projections of a Llama MLP: the definition, and torch's own operations, the unfused chain."""

import torch
from torch.nn import functional


def oracle(x, gate, up):
    gated = x @ gate.T
    return gated / (1 + torch.exp(-gated)) * (x @ up.T)


def parity(x, gate, up):
    return functional.silu(functional.linear(x, gate)) * functional.linear(x, up)
