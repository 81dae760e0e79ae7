# SPDX-License-Identifier: MIT
"""A table's rows by index."""

import torch


def make_inputs(generator, n, entries):
    return {"ids": torch.randint(0, entries, (n,), generator=generator)}


def oracle(table, ids):
    return table[ids.long()]


def parity(table, ids):
    return torch.nn.functional.embedding(ids.long(), table)
