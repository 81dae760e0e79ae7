# SPDX-License-Identifier: MIT
"""The Walsh-Hadamard transform: by Sylvester's matrix, and by butterflies."""

import torch


def oracle(x, n):
    matrix = x.new_ones(1, 1)
    while len(matrix) < n:
        matrix = torch.kron(x.new_tensor([[1, 1], [1, -1]]), matrix)
    return x @ matrix


def parity(x, n):
    result = x.float()
    for step in range(n.bit_length() - 1):
        low, high = result.unflatten(-1, (-1, 2, 1 << step)).unbind(-2)
        result = torch.stack([low + high, low - high], -2).flatten(-3)
    return result.to(x.dtype)
