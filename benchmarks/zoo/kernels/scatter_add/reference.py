# SPDX-License-Identifier: MIT
import torch


def make_inputs(generator, n, bins):
    return {"index": (torch.rand(n, generator=generator) ** 3 * bins).int().clamp(max=bins - 1)}


def oracle(terms, index, totals):
    return totals.index_add(0, index, terms)


def parity(terms, index, totals):
    return totals.scatter_add(0, index.long(), terms)
