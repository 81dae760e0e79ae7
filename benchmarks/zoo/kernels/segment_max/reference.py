# SPDX-License-Identifier: MIT
import torch


def make_inputs(generator, n, parts):
    cuts = torch.randint(0, n + 1, (parts + 1,), generator=generator).sort().values
    cuts[0], cuts[-1] = 0, n
    return {"offsets": cuts}


def oracle(x, offsets, parts):
    owners = torch.repeat_interleave(offsets.diff().long())
    return x.new_full((parts,), -torch.inf).scatter_reduce(0, owners, x, "amax")


def parity(x, offsets):
    return torch.segment_reduce(x, "max", offsets=offsets.long(), initial=-torch.inf)
