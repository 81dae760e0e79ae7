# SPDX-License-Identifier: MIT
"""Rows written into a table by index."""

import torch


def make_inputs(generator, n, spare):
    return {"slots": torch.randperm(n + spare, generator=generator)[:n]}


def oracle(table, src, slots):
    written = table.clone()
    written[slots.long()] = src
    return written


def parity(table, src, slots):
    return table.index_copy(0, slots.long(), src)
