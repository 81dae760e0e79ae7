# SPDX-License-Identifier: MIT
"""The small shapes that a candidate never sees beforehand: 1, primes, and both sides of every likely tile."""

import itertools
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from qx.contract.dtypes import Dtype
from qx.contract.kernel import Case, Contract, Dimension
from qx.judge.gates.problems import FLAVOURS, Style

PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 37, 53, 67, 97, 127, 131, 251, 257, 509, 1021)
USUAL_TILES = (8, 16, 32, 64, 128, 256, 1024)
MOST_ELEMENTS = 1 << 19
MOST_FLOPS = 1 << 25
TRIES = 30


@dataclass(frozen=True)
class Hidden:
    case: Case
    style: Style
    misaligned: frozenset[str] = frozenset()


def hidden_cases(
    contract: Contract,
    dtype: Dtype,
    knobs: list[int],
    timed: list[Case],
    allowed: Callable[[Case], bool],
    rng: random.Random,
) -> list[Hidden]:
    sizes = [name for name, dimension in contract.dims.items() if not dimension.values]
    tensors = list(contract.tensors)
    styles: Iterator[Style] = itertools.cycle(rng.sample([*FLAVOURS, "mixed", "mixed", "mixed"], len(FLAVOURS) + 3))
    switches = _switches(contract, rng)
    found: list[Hidden] = []

    def add(fixed: dict[str, int], misaligned: list[str], style: Style | None = None) -> None:
        if case := _complete(contract, dtype, next(switches) | fixed, allowed, rng):
            found.append(Hidden(case, style or next(styles), frozenset(misaligned)))

    add(dict.fromkeys(sizes, 1), [])
    for name in sizes:
        for size in _sizes_to_try(knobs, [case.shape[name] for case in timed], rng):
            add({name: size}, rng.choice([[], tensors]))
    # Whole tiles take a kernel's fast path, which must meet each kind of data, and check each pointer.
    whole = dict.fromkeys(sizes, 128 if len(sizes) <= 3 else 16)
    for tensor in tensors:
        add(whole, [tensor])
    for flavour in FLAVOURS:
        add(whole, [], flavour)
        add({}, [], flavour)
    return found


def _sizes_to_try(knobs: list[int], timed: list[int], rng: random.Random) -> list[int]:
    own = {knob for knob in knobs if knob > 1}
    products = sorted({a * b for a in own for b in (*own, 4, 8)})
    tiles = {*own, *rng.sample(products, min(2, len(products))), *rng.sample(USUAL_TILES, 2)}
    longest = max(timed, default=1024)
    around = [tile + step for tile in sorted(tiles) for step in (-1, 1)]
    return sorted({1, *rng.sample(PRIMES, 2), *around, longest - 1, longest, longest + 1, 4 * longest + 3} - {0})


def _switches(contract: Contract, rng: random.Random) -> Iterator[dict[str, int]]:
    """Every combination of the dimensions with listed values, in turn."""
    listed = {name: dimension.values for name, dimension in contract.dims.items() if dimension.values}
    combinations = list(itertools.islice(itertools.product(*listed.values()), 4096))
    while True:
        for combination in rng.sample(combinations, len(combinations)):
            yield dict(zip(listed, combination, strict=True))


def _complete(
    contract: Contract, dtype: Dtype, fixed: dict[str, int], allowed: Callable[[Case], bool], rng: random.Random
) -> Case | None:
    """A legal case near `fixed`. Later tries round sizes up, for rules such as `dim % 8 == 0`, and shrink the rest."""
    for attempt in range(TRIES):
        shape = {}
        for name, dimension in contract.dims.items():
            size = fixed.get(name, rng.choice(PRIMES[: max(2, 13 - attempt)]))
            step = 2 ** rng.randrange(attempt // 3 + 1) if attempt > 3 and rng.random() < 0.7 else 1
            shape[name] = size if dimension.values else nearest_size(dimension, -(-size // step) * step)
        case = Case(dtype=dtype, shape=shape)
        if contract.is_legal(case) and allowed(case) and _is_small(contract, case):
            return case
    return None


def nearest_size(dimension: Dimension, size: int) -> int:
    step = dimension.multiple_of
    rounded = -(-max(size, dimension.min) // step) * step
    return min(rounded, dimension.max // step * step) if dimension.max else rounded


def _is_small(contract: Contract, case: Case) -> bool:
    has_elements = all(min(argument.sizes(case)) >= 1 for argument in contract.tensors.values())
    return has_elements and contract.element_count(case) <= MOST_ELEMENTS and contract.flop_count(case) <= MOST_FLOPS
