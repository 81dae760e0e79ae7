# SPDX-License-Identifier: MIT
import torch


def oracle(codes, keep, count, negate, seed, dim):
    values = codes.double()[:, :dim] * count.double()[:, None]
    return torch.where(keep[:, None], -values if negate else values, 0), torch.tensor([seed])


def parity(codes, keep, count, negate, seed, dim):
    factors = count.double() * (-1 if negate else 1)
    return (codes.double().narrow(1, 0, dim) * factors[:, None]).masked_fill(~keep[:, None], 0), torch.tensor([seed])
