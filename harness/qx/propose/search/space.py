# SPDX-License-Identifier: MIT
"""The settings that a search may try, which can be far too many to list, and how a model sees them."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

Point = tuple[int, ...]
"""The index of a grid, then a value for each of its knobs."""
Floats = NDArray[np.float64]

LISTED_AT_MOST = 8192
_FIRST_SAMPLE = 1200
_MOVES_AT_MOST = 256
_PAIRED_KNOBS_AT_MOST = 6
# How much each kind of feature is expected to matter, before any measurement says otherwise.
_SIZE, _SWITCH, _POWER_OF_TWO, _ALIGNMENT, _PRODUCT, _VARIANT = 1.5, 0.3, 0.25, 0.2, 0.1, 1.0
# More knobs do not make a kernel's time rougher: each then matters less.
_TOTAL_RELEVANCE = 9.0


class KnobGrid:
    """One variant's knobs, and those of their combinations that `allows` accepts."""

    def __init__(self, knobs: Mapping[str, Sequence[int]], allows: Callable[[dict[str, int]], bool]) -> None:
        self.names = list(knobs)
        self.values = [sorted(set(values)) for values in knobs.values()]
        self.combinations = math.prod(map(len, self.values))
        self.is_listed = self.combinations <= LISTED_AT_MOST
        self._allows = allows
        self._decided: dict[Point, bool] = {}
        self._value_sets = [set(values) for values in self.values]
        self._share_allowed = 0.0
        self.found: list[Point] = []
        """The allowed combinations met so far."""

    def has(self, values: Point) -> bool:
        if values not in self._decided:
            declared = all(value in known for value, known in zip(values, self._value_sets, strict=True))
            self._decided[values] = declared and self._allows(dict(zip(self.names, values, strict=True)))
            if self._decided[values]:
                self.found.append(values)
        return self._decided[values]

    @property
    def size(self) -> int:
        """Exact where the grid is listed, else estimated from the first sample."""
        return max(len(self.found), 0 if self.is_listed else round(self._share_allowed * self.combinations))

    def populate(self, rng: random.Random) -> None:
        if self.is_listed:
            for values in itertools.product(*self.values):
                self.has(values)
            return
        allowed = draws = 0
        # Under tight constraints, draw on until there is somewhere to walk from.
        while allowed < _FIRST_SAMPLE and draws < LISTED_AT_MOST * (1 if self.found else 16):
            allowed += self.has(tuple(map(rng.choice, self.values)))
            draws += 1
        self._share_allowed = allowed / draws
        self.random_walk(rng, 3 * (_FIRST_SAMPLE - allowed))

    def random_walk(self, rng: random.Random, steps: int) -> None:
        """Finds more by changing a few knobs of what is found, which works where blind draws hardly ever hit."""
        for _ in range(steps if self.found and not self.is_listed else 0):
            self.has(self._changed(rng.choice(self.found), rng.randint(1, 4), rng))

    def _changed(self, values: Point, knobs: int, rng: random.Random) -> Point:
        changed = list(values)
        for knob in rng.sample(range(len(values)), min(knobs, len(values))):
            changed[knob] = rng.choice(self.values[knob])
        return tuple(changed)

    def features(self, rows: Floats) -> Iterator[tuple[Floats, float]]:
        """Columns from 0 to 1, each with its expected relevance."""
        sizes: list[tuple[Floats, float]] = []
        for column, values in zip(rows.T, self.values, strict=True):
            if len(values) == 2:
                yield (column == values[1]) * 1.0, _SWITCH
            elif len(values) > 2:
                shift = max(0, 1 - values[0])
                lowest, highest = math.log2(values[0] + shift), math.log2(values[-1] + shift)
                sizes.append((np.log2(column + shift) - lowest, highest - lowest))
                yield sizes[-1][0] / (highest - lowest), _SIZE
                yield from _roundness(column, values)
        # Products of two sizes are what hardware feels: a group's work-items, a tile's registers.
        few = len(sizes) <= _PAIRED_KNOBS_AT_MOST
        for (a, a_span), (b, b_span) in itertools.combinations(sizes, 2) if few else itertools.pairwise(sizes):
            yield (a + b) / (a_span + b_span), _PRODUCT


def is_round(value: int) -> bool:
    return value <= 0 or value.bit_count() == 1


def _roundness(column: Floats, values: list[int]) -> Iterator[tuple[Floats, float]]:
    if len({is_round(value) for value in values}) == 1:
        return
    position = np.searchsorted(np.array(values, dtype=float), column)
    yield np.array([float(is_round(value)) for value in values])[position], _POWER_OF_TWO
    twos = np.array([float((value & -value).bit_length()) for value in values])
    if len(values) > 4 and np.ptp(twos):
        yield (twos / np.ptp(twos))[position], _ALIGNMENT


class Space:
    """Several variants' grids as one."""

    def __init__(self, grids: Sequence[KnobGrid], rng: random.Random) -> None:
        self.grids, self._rng = grids, rng
        for grid in grids:
            grid.populate(rng)

    @property
    def size(self) -> int:
        return sum(grid.size for grid in self.grids)

    def __contains__(self, point: Point) -> bool:
        return self.grids[point[0]].has(point[1:])

    def sample(self, count: int) -> list[list[Point]]:
        """Up to `count` points in all, as one list per grid."""
        share = max(1, count // len(self.grids))
        for grid in self.grids:
            grid.random_walk(self._rng, 32)
        return [
            [(index, *values) for values in self._rng.sample(grid.found, min(share, len(grid.found)))]
            for index, grid in enumerate(self.grids)
        ]

    def neighbours(self, point: Point, two_knobs_away: int = 0) -> list[Point]:
        """The points one knob away, and up to so many of those two away."""
        grid, values = self.grids[point[0]], point[1:]
        moves = [
            (knob, value) for knob, choices in enumerate(grid.values) for value in choices if value != values[knob]
        ]
        moves = self._rng.sample(moves, min(len(moves), _MOVES_AT_MOST))
        pairs = (
            [pair for pair in itertools.combinations(moves[:64], 2) if pair[0][0] != pair[1][0]]
            if two_knobs_away
            else []
        )
        changes = [*zip(moves), *self._rng.sample(pairs, min(len(pairs), two_knobs_away))]
        near = [tuple(change.get(knob, old) for knob, old in enumerate(values)) for change in map(dict, changes)]
        return [(point[0], *other) for other in near if grid.has(other)]

    def features(self, points: Sequence[Point]) -> tuple[Floats, Floats]:
        """A row per point, and each column's expected relevance. A variant's columns are 0.5 for the other variants."""
        columns, relevances = [], []
        for index, grid in enumerate(self.grids):
            inside = np.array([point[0] == index for point in points])
            rows = np.array([point[1:] for point in points if point[0] == index], dtype=float)
            own = list(grid.features(rows.reshape(int(inside.sum()), len(grid.names))))
            scale = _TOTAL_RELEVANCE / max(_TOTAL_RELEVANCE, sum(relevance for _, relevance in own))
            for column, relevance in own:
                columns.append(np.full(len(points), 0.5))
                columns[-1][inside] = column
                relevances.append(relevance * scale)
            if len(self.grids) > 1 or not own:
                columns.append(inside * 1.0)
                relevances.append(_VARIANT)
        return np.column_stack(columns), np.array(relevances)
