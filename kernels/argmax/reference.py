# SPDX-License-Identifier: MIT
"""The index of each row's first maximum: the definition, and torch's own operation."""

import torch

# Timed rows are longer, and hold plain logits.
LONGEST_AWKWARD_ROW = 50_000


def make_inputs(rows, dim, generator):
    """Among short rows, some have ties, some are all negative, and some hold NaN or infinities."""
    x = torch.randn(rows, dim, generator=generator)
    if dim > LONGEST_AWKWARD_ROW:
        return {"x": x}
    kind, is_rare = torch.randint(8, (rows, 1), generator=generator), torch.rand(x.shape, generator=generator) < 2 / dim
    x = torch.where(kind == 0, x.round(), torch.where(kind == 1, -1 - x.abs(), x))
    x = x.masked_fill((kind == 2) & ~is_rare, -torch.inf).masked_fill((kind == 3) & is_rare, torch.inf)
    return {"x": x.masked_fill((kind == 4) & is_rare, torch.nan)}


def oracle(x, dim):
    columns = torch.arange(dim, device=x.device)
    return torch.where((x == x.amax(-1, keepdim=True)) | x.isnan(), columns, dim).amin(-1)


def parity(x):
    return torch.argmax(x, -1)
