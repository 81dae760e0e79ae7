# SPDX-License-Identifier: MIT
"""The kinds of data that an argument gets. Values are generated and then encoded, since random bytes are mostly NaN."""

import math
import random
from typing import Literal, get_args

import numpy as np
import torch

from qx.contract.kernels.dtypes import DTYPES, ElementType
from qx.contract.kernels.kernel import Argument, Case, Contract

Flavour = Literal["signed", "tiny", "large", "negative", "outliers"]
"""Everyday data, on which a result has to be as precise as honest arithmetic."""
Extreme = Literal[
    "zeros",
    "zero_rows",
    "constant_rows",
    "tied",
    "offset",
    "rising",
    "wide",
    "huge",
    "huge_negative",
    "minute",
    "subnormal",
]
Style = Literal[Flavour, Extreme, "mixed", "by_row"]
FLAVOURS: tuple[Flavour, ...] = get_args(Flavour)
EXTREMES: tuple[Extreme, ...] = get_args(Extreme)
# The ones that have milder steps, for where torch itself fails on the first.
STEPPED = ("offset", "wide", "huge", "huge_negative", "minute")
STEPS = 3

_WORDS = {
    "zeros": "all zeros",
    "zero_rows": "rows of zeros",
    "constant_rows": "constant rows",
    "offset": "a large mean with a small spread",
    "huge_negative": "huge negative values",
    "wide": "values of many magnitudes",
    "outliers": "outlying values",
    "by_row": "another magnitude in each row",
}
# Their sums are exact in any order.
_CONSTANTS = torch.tensor([1, -2, 0.5, 3, -0.25, 8])
_USUAL_INTEGER = 1 << 20


def in_words(style: Style) -> str:
    return _WORDS.get(style, f"{style} values")


def draw_tensor(argument: Argument, case: Case, style: Style, step: int, rng: random.Random) -> torch.Tensor:
    """Each `step` makes the extremes milder, for results that would overflow. `by_row` gives each row a flavour."""
    element, sizes = DTYPES[argument.element(case.dtype)], argument.sizes(case)
    if not math.prod(sizes):
        return torch.empty(sizes, dtype=element.torch)
    if element.is_integer:
        return _integers(argument, element, sizes, style, np.random.default_rng(rng.getrandbits(63)))
    generator = torch.Generator().manual_seed(rng.getrandbits(63))
    values = torch.empty(sizes, dtype=torch.float64 if element.itemsize == 8 else torch.float32)
    rows, top = values.view(-1, sizes[-1]), torch.finfo(element.torch).max
    low, high = argument.range or (-top, top)
    if argument.range:
        values.uniform_(low, high, generator=generator)
        _within_range(rows, style, low, high, generator)
    else:
        values.normal_(generator=generator)
        styles = rng.sample(FLAVOURS, len(FLAVOURS)) if style == "by_row" else [style]
        for first, each in enumerate(styles):
            _scale(rows[first :: len(styles)], each, element, step, generator)
    _repeat_values(rows, style, generator)
    return (values if style == "signed" else values.clamp_(low, high)).to(element.torch)


def draw_scalars(contract: Contract, dtype: str, rng: random.Random, *, special: bool = False) -> dict[str, float]:
    scalars = {}
    for name in contract.named("scalar"):
        argument = contract.arguments[name]
        low, high = argument.range or (0, 1)
        is_integer = DTYPES[argument.element(dtype)].is_integer
        value = rng.randint(round(low), round(high)) if is_integer else rng.uniform(low, high)
        if special and argument.special and rng.random() < 0.5:
            value = rng.choice(argument.special)
        scalars[name] = as_passed(argument, dtype, value)
    return scalars


def as_passed(argument: Argument, dtype: str, value: float) -> float:
    """Rounded here, so that the oracle gets the very value that the kernel does."""
    element = DTYPES[argument.element(dtype)]
    if element.is_integer:
        return bool(value) if element.torch == torch.bool else round(value)
    return torch.tensor(value, dtype=element.torch).item()


def _scale(rows: torch.Tensor, style: Style, element: ElementType, step: int, generator: torch.Generator) -> None:
    limits, damping = torch.finfo(element.torch), 4.0**-step
    top = math.log2(limits.max)
    # The first leaves room for a sum, and the second for a sum of squares. A narrow type is summed in f32.
    exponents = [top * share for share in (0.86, 0.28, 0.11)] if top > 100 else [top - drop for drop in (1.5, 5, 9)]
    match style:
        case "tiny":  # an epsilon now matters
            rows.mul_(2e-3)
        case "large":  # exp overflows f32, and a square overflows f16
            rows.mul_(150 * damping)
        case "negative":  # exp underflows, unless the true maximum is subtracted
            rows.abs_().add_(2).mul_(-60 * damping)
        case "outliers":
            rows.mul_(torch.where(torch.rand(rows.shape, generator=generator) < 0.004, 80 * damping, 1))
        case "offset":  # the mean of squares less the square of the mean keeps no digit
            rows.add_(min(0.5 / element.step, 3000 if element.itemsize < 8 else 2**24) * damping)
        case "rising":  # each later piece of a row has a new maximum
            rows.add_(torch.linspace(0, 8, rows.shape[-1]))
        case "wide":
            rows.mul_(2 ** ((torch.rand(rows.shape, generator=generator) * 2 - 1) * 14 / 2**step))
        case "huge":
            rows.mul_(2 ** exponents[min(step, STEPS - 1)])
        case "huge_negative":  # below any number that stands in for -inf
            rows.abs_().add_(1).mul_(-(2 ** exponents[min(step, STEPS - 1)]))
        case "minute":  # a square underflows
            rows.mul_(max(2 ** (-0.6 * top / 2**step), 4 * limits.tiny))
        case "subnormal":
            rows.mul_(limits.tiny / 3)


def _within_range(rows: torch.Tensor, style: Style, low: float, high: float, generator: torch.Generator) -> None:
    match style:
        case "huge":
            rows.copy_(torch.where(torch.rand(rows.shape, generator=generator) < 0.5, low, high))
        case "offset":
            rows.sub_(high).div_(1000).add_(high)
        case "rising":
            rows.copy_(rows.sort().values)


def _repeat_values(rows: torch.Tensor, style: Style, generator: torch.Generator) -> None:
    match style:
        case "zeros":
            rows.zero_()
        case "zero_rows":
            rows[int(len(rows) > 1) :: 2] = 0
        case "constant_rows":
            rows.copy_(_CONSTANTS[torch.randint(len(_CONSTANTS), (len(rows), 1), generator=generator)])
        case "tied":
            rows.mul_(2).round_().div_(2)


def _integers(
    argument: Argument, element: ElementType, sizes: tuple[int, ...], style: Style, generator: np.random.Generator
) -> torch.Tensor:
    assert element.limits
    low, high = map(round, argument.range or element.limits)
    if not argument.range and style not in ("huge", "wide"):
        low, high = max(low, -_USUAL_INTEGER), min(high, _USUAL_INTEGER)
    nearest_zero = min(max(low, 0), high)
    if style == "tied":
        low, high = max(low, nearest_zero - 2), min(high, nearest_zero + 2)
    values = generator.integers(low, high, sizes, dtype=np.dtype(element.torch_name), endpoint=True)
    rows = values.reshape(-1, sizes[-1])
    match style:
        case "zeros":
            rows[:] = nearest_zero
        case "zero_rows":
            rows[int(len(rows) > 1) :: 2] = nearest_zero
        case "constant_rows":
            rows[:] = rows[:, :1].copy()
        case "huge":
            ends = generator.integers(3, size=rows.shape)
            rows[ends == 0], rows[ends == 1] = low, high
    return torch.from_numpy(values)
