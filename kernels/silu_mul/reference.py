# SPDX-License-Identifier: MIT
"""silu(gate) times up: the definition, and torch's own operations, which are the unfused chain."""

import torch

ONEDNN = "silu_mul(q, gate, up, out, rows * dim)"


def oracle(gate, up):
    return gate / (1 + torch.exp(-gate)) * up


def parity(gate, up):
    return torch.nn.functional.silu(gate) * up


baseline_unfused = parity
