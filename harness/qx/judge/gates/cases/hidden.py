# SPDX-License-Identifier: MIT
"""The cases that a candidate never sees beforehand. They reach for all that the contract allows."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from qx.contract.kernels.dtypes import DTYPES, Dtype
from qx.contract.kernels.kernel import Case, Contract
from qx.contract.kernels.routes import Setting
from qx.judge.gates.cases.checks import Check, Kind
from qx.judge.gates.cases.history import after_nan, one_change_at_a_time
from qx.judge.gates.cases.shapes import PRIMES, SMALL, Room, ShapeFinder, constants_in
from qx.judge.gates.cases.values import EXTREMES, FLAVOURS, Style, as_passed
from qx.judge.sides import Side

USUAL_TILES = (8, 16, 32, 64, 128, 256, 1024)
MOST_CONSTANTS = 8
# Past what 16 bits count, and past a GPU's limit on the groups in a grid's second axis.
LONG_SIZE = 65_539
MEDIUM, LONG, LONGEST = Room(1 << 21, 1 << 26), Room(1 << 24, 1 << 28), Room(1 << 27, 1 << 32)


@dataclass(frozen=True)
class HiddenCases:
    """Those of one setting. Each section has its own random numbers, so two settings share the cases that they can."""

    contract: Contract
    dtypes: Sequence[Dtype]
    knobs: Sequence[int]
    constants: Sequence[int]
    timed: Sequence[Case]
    allowed: Callable[[Case], bool]
    seed: int
    room: Room = SMALL

    @classmethod
    def of(cls, side: Side, setting: Setting, dtypes: Sequence[Dtype], seed: int) -> "HiddenCases":
        """Wherever its constraints allow, not only where it is routed: another route may send it any such shape."""
        kernel, unit = side.kernel, side.unit((setting, dtypes[0]))
        is_default = setting == kernel.complete(Setting(variant=kernel.contract.default))
        hidden = cls(
            kernel.contract,
            [dtype for dtype in kernel.contract.dtypes if dtype in dtypes],
            sorted({value for value in setting.knobs.values() if value > 1}),
            constants_in([unit.source, *(text for _, text in unit.options.headers)]),
            side.timed_cases,
            lambda case: is_default or kernel.permits(setting, case, side.routing.device),
            seed,
        )
        # Some checks are made in one dtype only, which must not be one that the constraints rule out.
        return replace(hidden, dtypes=list(filter(hidden._has_cases, hidden.dtypes)) or hidden.dtypes)

    @property
    def main_dtype(self) -> Dtype:
        """The one that gets the checks which seldom depend on the dtype, and would take too long in each."""
        return random.Random(self.seed).choice(self.dtypes)

    def all(self, affordable: Callable[[Case, str], int], long_room: Room = LONG) -> Iterator[Check]:
        """Small cases come first, since most wrong kernels fail there at once."""
        for check in self.shapes():
            yield replace(check, is_mirrored=check.case.dtype == self.main_dtype and not check.is_harsh)
        for dtype in self.dtypes:
            yield from self._values(self.finder("values", dtype))
        yield from self._long(affordable, long_room)
        yield from one_change_at_a_time(self.finder("history"), self.timed)
        yield from after_nan(self.finder("nan"), [*self.knobs, *self.constants])

    def shapes(self) -> Iterator[Check]:
        for dtype in self.dtypes:
            yield from self._sizes(self.finder("sizes", dtype))
            yield from self._tiles(self.finder("tiles", dtype))
            yield from self._in_place(self.finder("in place", dtype))
        yield from self._empty(self.finder("empty"))
        yield from self._near_constants()

    def finder(self, section: str, dtype: Dtype | None = None) -> ShapeFinder:
        rng = random.Random(f"{self.seed} {section} {dtype}")
        return ShapeFinder(self.contract, dtype or self.main_dtype, self.allowed, rng, self.room)

    def _has_cases(self, dtype: Dtype) -> bool:
        is_timed = any(case.dtype == dtype and self.allowed(case) for case in self.timed)
        return is_timed or self.finder("any", dtype).find({}) is not None

    def _longest(self, name: str) -> int:
        return max((case.shape[name] for case in self.timed), default=1024)

    def _is_long(self, name: str, size: int) -> bool:
        """So far past the timed sizes, honest sums may be less precise than the contract's author has seen."""
        return size > max(4 * self._longest(name), 4096)

    def _sizes(self, finder: ShapeFinder) -> Iterator[Check]:
        rng, styles = finder.rng, _styles(finder.rng)
        yield from _check(finder, Kind.SIZE, finder.find({}, dict.fromkeys(finder.sizes, 1)), next(styles))
        products = sorted({a * b for a in self.knobs for b in (*self.knobs, 4, 8)})
        for name in finder.sizes:
            tiles = {*self.knobs, *rng.sample(products, min(2, len(products))), *rng.sample(USUAL_TILES, 2)}
            around = [tile + step for tile in tiles for step in (-1, 1) if not self._is_long(name, tile)]
            longest = self._longest(name)
            for size in sorted({1, *rng.sample(PRIMES, 2), *around, longest - 1, longest, longest + 1} - {0}):
                misaligned = rng.choice([(), tuple(self.contract.tensors)])
                yield from _check(finder, Kind.SIZE, finder.find({name: size}), next(styles), misaligned=misaligned)
            case = finder.find({name: 4 * longest + 3}, dict.fromkeys(finder.sizes, 3))
            yield from _check(finder, Kind.SIZE, case, next(styles))

    def _tiles(self, finder: ShapeFinder) -> Iterator[Check]:
        """Whole tiles take a kernel's fast path, which must meet each kind of data, and check each pointer."""
        rng, styles, whole = finder.rng, _styles(finder.rng), _whole(finder)
        for tensor in self.contract.tensors:
            yield from _check(finder, Kind.TILES, finder.find({}, whole), next(styles), misaligned=(tensor,))
        for flavour in FLAVOURS:
            yield from _check(finder, Kind.TILES, finder.find({}, whole), flavour)
            yield from _check(finder, Kind.SIZE, finder.find({}), flavour)
        past = [tile + rng.choice(PRIMES[:4]) for tile in (32, 64, 128, 256, *self.knobs) if tile <= 512]
        pairs = list(itertools.combinations(finder.sizes, 2))
        for names in [*rng.sample(pairs, min(len(pairs), 6)), finder.sizes] * bool(pairs):
            fitting = (finder.find(dict.fromkeys(names, size)) for size in sorted(past, reverse=True))
            yield from _check(finder, Kind.PAST_TILES, next(filter(None, fitting), None), next(styles))

    def _in_place(self, finder: ShapeFinder) -> Iterator[Check]:
        tensors, dtype = self.contract.tensors, finder.dtype
        pairs = [(name, other) for name, each in tensors.items() for other in each.may_alias]
        pairs = [pair for pair in pairs if len({tensors[name].element(dtype) for name in pair}) == 1]
        together = [each for each in itertools.combinations(pairs, 2) if len({*each[0], *each[1]}) == 4]
        for aliases in [*((pair,) for pair in pairs), *together]:

            def shares(case: Case, aliases: Sequence[tuple[str, str]] = aliases) -> bool:
                sizes = [{math.prod(tensors[name].sizes(case)) for name in pair} for pair in aliases]
                return all(len(each) == 1 for each in sizes) and self.allowed(case)

            own = ShapeFinder(self.contract, dtype, shares, finder.rng, self.room)
            wishes = [{}, _whole(own), *({name: self._longest(name) + 1} for name in own.sizes)]
            for wished in [*wishes, *(case.shape for case in self.timed[:1])]:
                yield from _check(own, Kind.IN_PLACE, own.find({}, wished), "signed", aliases=aliases)

    def _empty(self, finder: ShapeFinder) -> Iterator[Check]:
        names = [name for name in finder.sizes if self.contract.dims[name].min == 0]
        for empty in [*([name] for name in names), *[names] * (len(names) > 1)]:
            for wished in ({}, _whole(finder)):
                yield from _check(finder, Kind.EMPTY, finder.find(dict.fromkeys(empty, 0), wished), is_harsh=True)

    def _near_constants(self) -> Iterator[Check]:
        finders = [self.finder("constants", dtype) for dtype in self.dtypes]
        rng, turns, styles = finders[0].rng, itertools.cycle(finders), _styles(finders[0].rng)
        # The source's own come before its headers'.
        first, rest = self.constants[: MOST_CONSTANTS - 2], self.constants[MOST_CONSTANTS - 2 :]
        tiles = {*self.knobs, *first, *rng.sample(rest, min(2, len(rest))), *sorted(rest)[-1:]}
        sizes = {times * tile + step for tile in tiles for times, step in ((1, -1), (1, 0), (1, 1), (2, 0), (2, 1))}
        sizes |= {rng.choice((3, 5, 6, 7)) * tile + step for tile in tiles if tile <= 1024 for step in (0, 1)}
        for name, size in itertools.product(finders[0].sizes, sorted(sizes)):
            finder, is_long = next(turns), self._is_long(name, size)
            if size <= (self.contract.dims[name].max or size) and (not is_long or size % 2):
                room = MEDIUM if is_long and self.room == SMALL else None
                case = finder.find({name: size}, dict.fromkeys(finder.sizes, rng.choice((2, 3))), room)
                yield from _check(finder, Kind.CONSTANT, case, "rising" if is_long else next(styles), is_harsh=is_long)

    def _values(self, finder: ShapeFinder) -> Iterator[Check]:
        contract, rng = self.contract, finder.rng
        drawn = tuple(name for name in contract.named("in", "in-out") if not contract.arguments[name].made)
        first = next((name for name in drawn if contract.is_free(name, finder.dtype)), None)
        others = [name for name in drawn if name != (first or drawn[0])]
        for style in EXTREMES if drawn else ():
            further = [drawn, *((name,) for name in rng.sample(others, min(2, len(others))))]
            for targets in [(), *further * (bool(others) and finder.dtype == self.main_dtype)]:
                # The last dimension is most often the row, which is whole tiles or not.
                wished = dict.fromkeys(finder.sizes, rng.choice((3, 5, 8)))
                wished |= {
                    name: 1031 if style == "zeros" else rng.choice((37, 64, 131, 256)) for name in finder.sizes[-1:]
                }
                yield from _check(finder, Kind.VALUES, finder.find({}, wished), style, targets=targets, is_harsh=True)
        for name in contract.named("scalar") * (finder.dtype == self.main_dtype):
            argument = contract.arguments[name]
            for value in dict.fromkeys([*argument.special, *(argument.range or (0, 1))]):
                scalars, is_end = ((name, as_passed(argument, finder.dtype, value)),), value not in argument.special
                yield from _check(finder, Kind.SCALAR, finder.find({}), scalars=scalars, is_harsh=is_end)

    def _long(self, affordable: Callable[[Case, str], int], room: Room) -> Iterator[Check]:
        for name in self.finder("long").sizes:
            finder = self.finder(f"long {name}")
            probe = finder.find({name: 1031}, dict.fromkeys(finder.sizes, 1), MEDIUM)
            declared, limit = self.contract.dims[name].max, affordable(probe, name) if probe else LONG_SIZE
            most = min(declared or LONG_SIZE, limit)
            cases = (_longest_fitting(finder, name, size, room) for size in sorted({min(LONG_SIZE, most), most}))
            for case in dict.fromkeys(filter(None, cases)):
                yield from _check(finder, Kind.LONG, case, "rising", is_harsh=True)
            inputs = [self.contract.arguments[each] for each in self.contract.named("in", "in-out")]
            if name == finder.sizes[-1] or any(each.made for each in inputs):
                # Half of the places, such as a maximum's or an offset's, now lie past 16 bits.
                size = min(2 * LONG_SIZE + 1, declared or limit, limit)
                longer = finder.find({name: size}, dict.fromkeys(finder.sizes, 7), MEDIUM)
                yield from _check(finder, Kind.LONG, longer, is_harsh=True)
                # Equal integers all count in one place.
                if any(DTYPES[each.element(finder.dtype)].is_integer and not each.made for each in inputs):
                    yield from _check(finder, Kind.LONG, longer, "constant_rows", is_harsh=True)


def _longest_fitting(finder: ShapeFinder, name: str, size: int, room: Room) -> Case | None:
    while size > 1:
        few, one = (dict.fromkeys(finder.sizes, others) for others in (2, 1))
        if size <= room.elements and (
            case := finder.find({name: size}, few, MEDIUM) or finder.find({name: size}, one, room)
        ):
            return case
        size = size // 2 | 1 if size > 3 else 1
    return None


def _check(finder: ShapeFinder, kind: Kind, case: Case | None, style: Style = "signed", **details: Any) -> list[Check]:
    check = Check(kind, case, style, finder.rng.getrandbits(63)) if case else None
    return [replace(check, **details)] if check else []


def _whole(finder: ShapeFinder) -> dict[str, int]:
    return dict.fromkeys(finder.sizes, 128 if len(finder.sizes) <= 3 else 16)


def _styles(rng: random.Random) -> Iterator[Style]:
    return itertools.cycle(rng.sample([*FLAVOURS, "mixed", "mixed", "mixed"], len(FLAVOURS) + 3))
