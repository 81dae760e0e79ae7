# SPDX-License-Identifier: MIT
"""Finding legal shapes near those that a case wants, and the sizes that a source itself cares about."""

import itertools
import random
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from qx.contract.kernels.dtypes import Dtype
from qx.contract.kernels.formula import FormulaError
from qx.contract.kernels.kernel import Case, Contract, Dimension
from qx.cpp.text import code_only

PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 37, 53, 67, 97, 127, 131, 251, 257, 509, 1021)
TRIES = 60
LARGEST_CONSTANT = 1 << 22
_INTEGER = r"(0[xX][\da-fA-F']+|\d[\d']*)[uUlLzZ]*"
_CONSTANT = re.compile(rf"(?<![\w.])(?<![\d.][eE][-+]){_INTEGER}(?![\w.])(?:[)}}]?\s*(<<|\*)\s*{_INTEGER}(?![\w.]))?")


class Room(NamedTuple):
    """The most that a case may take."""

    elements: int
    flops: int

    def holds(self, contract: Contract, case: Case) -> bool:
        return contract.element_count(case) <= self.elements and contract.flop_count(case) <= self.flops


SMALL = Room(1 << 19, 1 << 25)


class ShapeFinder:
    def __init__(
        self, contract: Contract, dtype: Dtype, allowed: Callable[[Case], bool], rng: random.Random, room: Room = SMALL
    ) -> None:
        self.contract, self.dtype, self.rng = contract, dtype, rng
        self.sizes = [name for name, dimension in contract.dims.items() if not dimension.values]
        self._allowed, self._room, self._switches = allowed, room, self._each_switch()

    def find(self, firm: Mapping[str, int], wished: Mapping[str, int] = {}, room: Room | None = None) -> Case | None:
        """`firm` sizes are only ever rounded up, for rules such as `dim % 8 == 0`. The others give way to any rule."""
        rng, switches = self.rng, next(self._switches)
        for attempt in range(TRIES):
            if attempt % 10 == 9:
                switches = next(self._switches)
            shape = switches | {name: size for name, size in wished.items() if name in switches} | dict(firm)
            for name in rng.sample(self.sizes, len(self.sizes)):
                if name in firm:
                    size = firm[name]
                elif name in wished and rng.random() > (attempt - 3) / 24:
                    size = wished[name]
                else:
                    size = self._free_size([shape[other] for other in self.sizes if other in shape], attempt)
                step = 2 ** rng.randrange(min(attempt // 3, 8) + 1) if attempt % 2 and attempt > 8 else 1
                shape[name] = nearest_size(self.contract.dims[name], -(-size // step) * step)
            if case := self.exactly(shape, room):
                return case
        return None

    def exactly(self, shape: Mapping[str, int], room: Room | None = None) -> Case | None:
        contract = self.contract
        case = Case(dtype=self.dtype, shape={name: shape[name] for name in contract.dims})
        least = int(all(shape[name] for name in self.sizes))
        try:
            fits = contract.is_legal(case) and (room or self._room).holds(contract, case)
            has_elements = fits and all(min(each.sizes(case)) >= least for each in contract.tensors.values())
            return case if has_elements and self._allowed(case) else None
        except FormulaError:  # such as a division by a size of zero
            return None

    def _free_size(self, others: list[int], attempt: int) -> int:
        """Later tries are smaller, or follow from the other sizes, for rules such as `stride >= dim`."""
        rng = self.rng
        if attempt and others and rng.random() < 0.5:
            one, other, few = rng.choice(others), rng.choice(others), rng.choice(PRIMES[:3])
            return max(1, rng.choice([one, one + few, one + few, one * few, one // few, one * other, one + other]))
        return rng.choice(PRIMES[: max(2, 13 - attempt)]) if attempt < 16 or rng.random() < 0.3 else 1

    def _each_switch(self) -> Iterator[dict[str, int]]:
        """Every combination of the dimensions with listed values, in turn."""
        listed = {name: dimension.values for name, dimension in self.contract.dims.items() if dimension.values}
        combinations = list(itertools.islice(itertools.product(*listed.values()), 4096))
        while True:
            for combination in self.rng.sample(combinations, len(combinations)):
                yield dict(zip(listed, combination, strict=True))


def nearest_size(dimension: Dimension, size: int) -> int:
    step = dimension.multiple_of
    rounded = -(-max(size, dimension.min) // step) * step
    return min(rounded, dimension.max // step * step) if dimension.max else rounded


def constants_in(sources: Iterable[str]) -> list[int]:
    """The integers that may be a tile's size or a threshold, in the order of their first mention."""
    found = []
    for first, operator, second in (each for source in sources for each in _CONSTANT.findall(code_only(source))):
        left, right = (int(text.replace("'", "") or "0", 16 if "x" in text.lower() else 10) for text in (first, second))
        found += [left, right, left << min(right, 64) if operator == "<<" else left * right]
    return [value for value in dict.fromkeys(found) if 4 <= value <= LARGEST_CONSTANT]
