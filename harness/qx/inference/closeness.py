# SPDX-License-Identifier: MIT
"""How far one result lies from another, and the inputs on which two functions are told apart."""

import math
from collections.abc import Sequence

import torch


def error_of(got: torch.Tensor, wanted: torch.Tensor) -> float:
    """The worst, as a share of an element's size plus its row's. Integers, infinities and NaN must be equal."""
    if got.shape != wanted.shape:
        return math.inf
    if not wanted.is_floating_point() or not wanted.numel():
        return 0 if torch.equal(got.cpu().to(wanted.dtype), wanted.cpu()) else math.inf
    got, wanted = (each.cpu().double().reshape(each.shape or (1,)) for each in (got, wanted))
    sizes = wanted.nan_to_num(0, 0, 0).abs()
    rows = sizes.square().mean(-1 if sizes.shape[-1] > 1 else None, keepdim=True).sqrt()
    errors = ((got - wanted).abs() / (sizes + rows)).nan_to_num(math.inf, math.inf)
    return float(errors.masked_fill((got == wanted) | (got.isnan() & wanted.isnan()), 0).max())


def probes_like(args: Sequence[torch.Tensor], scale: float, generator: torch.Generator) -> list[torch.Tensor]:
    """Small values show an epsilon, and large ones a clamp. Integers may be indices, and stay."""
    return [
        (torch.randn(each.shape, generator=generator, device="cpu") * scale).to(each)
        if each.is_floating_point()
        else each
        for each in args
    ]
