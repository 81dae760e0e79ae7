# SPDX-License-Identifier: MIT
"""How far one tensor is from the right one, and where."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from qx.contract.kernels.dtypes import ElementType

# A shorter row says too little about the size of its elements.
SHORT_ROW = 32
# A row of zeros says nothing about it, and may be the oracle's own rounding: in fp64, 1 + erf(-6) is 0.
ZERO_ROW_SIZE = 2.0**-23
PART_ELEMENTS = 1 << 17
WHOLE = slice(None)


@dataclass(frozen=True)
class Miss:
    """The error of an output's worst element, as a share of that element's size plus its row's root mean square."""

    name: str
    error: float
    tolerance: float
    fault: str = ""
    """What is wrong, where no error can be measured."""

    @property
    def passes(self) -> bool:
        return self.error <= self.tolerance

    @property
    def severity(self) -> float:
        return self.error / self.tolerance if self.tolerance else math.inf if self.error else 0


class WrongRegion(NamedTuple):
    """Where the wrong elements lie."""

    rough: str = ""
    """Without a number, so that it gives no hidden shape away."""
    exact: str = ""


class Expected:
    """One of the oracle's results. Where it is infinite or NaN, only the same is right."""

    def __init__(self, exact: torch.Tensor, element: ElementType) -> None:
        self.exact, self.element, self.has_special, self.peak = exact, element, False, 0.0
        if element.is_integer or not exact.numel():
            return
        sizes = exact.double().abs()
        self.peak = float(sizes.max())
        if not math.isfinite(self.peak):
            self.has_special, self.peak = True, float(sizes.nan_to_num_(0, 0, 0).max())
        self._scales = sizes.add_(_typical(sizes, element, self.peak))

    def fits(self, share: float) -> bool:
        """Whether the output's type holds it, using at most `share` of a float's range."""
        if not self.element.limits:
            return self.peak <= torch.finfo(self.element.torch).max * share
        low, high = self.element.limits
        values = _comparable(self.exact)
        return (
            self.element.itemsize == 8
            or not values.numel()
            or low <= values.min().item() <= values.max().item() <= high
        )

    def error(self, output: torch.Tensor, other: torch.Tensor | None = None) -> float:
        """From the oracle's result, or from `other`. Infinite for another shape, and for a NaN where none belongs."""
        if output.shape != self.exact.shape or (other is not None and other.shape != output.shape):
            return math.inf
        errors = [float(self.errors(output, other, part).max()) for part in self.parts]
        return math.inf if any(map(math.isnan, errors)) else max(errors, default=0)

    @property
    def parts(self) -> list[slice]:
        """Of the first axis. On the host each fits the cache, so that the passes over it cost little."""
        count, length = self.exact.numel(), len(self.exact)
        step = max(1, PART_ELEMENTS * length // count) if self.exact.is_cpu and count else length
        return [slice(start, start + step) for start in range(0, length, step)] if count else []

    def errors(self, output: torch.Tensor, other: torch.Tensor | None = None, part: slice = WHOLE) -> torch.Tensor:
        output, exact = output[part].to(self.exact.device), self.exact[part]
        expected = exact if other is None else other[part]
        if self.element.is_integer:
            return (_comparable(output) != _comparable(expected)).float()
        errors = output.to(torch.float64, copy=True).sub_(expected.double()).abs_().div_(self._scales[part])
        if not self.has_special:
            return errors
        same = (output.double() == exact) | (output.double().isnan() & exact.isnan())
        return torch.where(exact.isfinite(), errors, torch.where(same, 0, math.inf))

    def where_wrong(self, output: torch.Tensor, tolerance: float) -> WrongRegion:
        errors = self.errors(output).nan_to_num(math.inf, math.inf)
        wrong, total = (errors > tolerance).nonzero(), errors.numel()
        worst = [int(index) for index in np.unravel_index(int(errors.argmax()), errors.shape)]
        got, right = (_comparable(each)[tuple(worst)].item() for each in (output, self.exact))
        example = f"{worst} is {got:.9g} in place of {right:.9g}"
        if len(wrong) == total:
            return WrongRegion("all elements are wrong", f"all elements are wrong, and {example}")
        parts = list(_extents(wrong, errors.shape))
        rough, exact = (" and ".join(part[index] for part in parts) or "many places" for index in (0, 1))
        count = f"{len(wrong)} of {total} elements {'is' if len(wrong) == 1 else 'are'}"
        return WrongRegion(f"the wrong elements lie in {rough}", f"{count} wrong, in {exact}, and {example}")


def _extents(wrong: torch.Tensor, shape: torch.Size) -> Iterator[WrongRegion]:
    names = {len(shape) - 1: "column", len(shape) - 2: "row"} if len(shape) > 1 else {0: "element"}
    for axis, (size, indices) in enumerate(zip(shape, wrong.T, strict=True)):
        name, first, last = names.get(axis, "slice"), int(indices.min()), int(indices.max())
        if size == 1:
            continue
        if first == last:
            yield WrongRegion(f"the last {name}" if last == size - 1 else f"one {name}", f"{name} {first}")
        elif last == size - 1 and first >= min(8, size / 2):
            yield WrongRegion(f"the last {name}s", f"the last {size - first} {name}s, from {first} on")
        elif last - first < size / 2:
            yield WrongRegion(f"a block of {name}s", f"{name}s {first} to {last}")


def _typical(sizes: torch.Tensor, element: ElementType, peak: float) -> torch.Tensor:
    rows = sizes if sizes.shape[-1] >= SHORT_ROW else sizes.flatten()
    unit = peak if element.itemsize == 8 and peak else 1  # or the squares of f64 might overflow
    typical = torch.linalg.vector_norm(rows if unit == 1 else rows / unit, dim=-1, keepdim=True)
    typical = torch.where(typical == 0, ZERO_ROW_SIZE, typical * (unit / math.sqrt(rows.shape[-1])))
    # A narrow type rounds more coarsely below its normal range; devices may flush the others' subnormals to zero.
    limits = torch.finfo(element.torch)
    return typical + (limits.tiny if limits.tiny > 1e-30 else limits.tiny / limits.eps)


def _comparable(tensor: torch.Tensor) -> torch.Tensor:
    """In a type on which torch has every operation. A bool keeps its byte, so that poison is not taken for true."""
    if tensor.is_floating_point():
        return tensor.double()
    return (tensor.view(torch.uint8) if tensor.dtype == torch.bool else tensor).long()
