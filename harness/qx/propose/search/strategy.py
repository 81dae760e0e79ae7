# SPDX-License-Identifier: MIT
"""Choosing which setting to measure next. It knows no kernel or device, so a file of recorded times can drive it."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np
from threadpoolctl import ThreadpoolController

from qx.propose.search.space import Point, Space, is_round

if TYPE_CHECKING:
    from qx.propose.search.surrogate import Model

Times = Mapping[Point, float | None]
"""None for a setting that failed."""

FIRST_DRAWS = 8
_CANDIDATES = 1200
_TWO_KNOBS_AWAY = 600
_MODELLED_AT_MOST = 128
_EARLIER_AT_MOST = 48
_EARLIER_RELEVANCE = 0.2
# Hardware favours powers of two: each knob that is none makes a setting this much less likely to be drawn blindly.
_DRAW_PREFERENCE = 0.3
# Where nearly every setting spills, one is measured after so many were put off, or the search would learn nothing.
_PUT_OFF_IN_A_ROW = 24


class Evaluator(Protocol):
    """Where settings are measured: a device, or a replay."""

    def goes_on(self, times: Times) -> bool: ...

    def batch_size(self, waiting: int) -> int:
        """How many settings to compile now, while `waiting` are compiled and unmeasured. 0 if it would not pay."""

    def prepare(self, points: Sequence[Point]) -> Iterable[Point]:
        """Compiles, and returns the settings that have become ready."""

    def measure(self, point: Point) -> float | None: ...


def explore(
    chooser: "Chooser",
    evaluator: Evaluator,
    compiled: Iterable[Point] = (),
    spill_bytes: Callable[[Point], int] = lambda point: 0,
) -> None:
    """Measures the most promising setting, again and again. Between compiles, the most promising compiled one.

    Settings that spill come last, in the order of `spill_bytes`.
    """
    ready = dict.fromkeys(point for point in compiled if point in chooser.space)
    put_off, in_a_row = chooser.put_off, 0
    while evaluator.goes_on(chooser.times):
        ranked = chooser.ranked(ready)
        if ranked and ranked[0] not in ready and (count := evaluator.batch_size(len(ready))):
            batch = chooser.shortlist([point for point in ranked if point not in ready], count)
            ready |= dict.fromkeys(point for point in evaluator.prepare(batch) if point not in chooser.times)
        point = next((point for point in ranked if point in ready), None)
        if point is not None:
            del ready[point]
            if spilled := spill_bytes(point):
                put_off[point], in_a_row = spilled, in_a_row + 1
                if in_a_row < _PUT_OFF_IN_A_ROW:
                    continue
                point = None
        if point is None:
            if not put_off:
                return
            del put_off[point := min(put_off, key=put_off.__getitem__)]
        in_a_row = 0
        chooser.times[point] = evaluator.measure(point)


class Chooser:
    def __init__(self, space: Space, rng: random.Random, starts: Iterable[Point] = (), earlier: Times | None = None):
        """`starts` are measured first. `earlier` are times from a like case, which count as far as they prove alike."""
        self.space, self._rng = space, rng
        self.times: dict[Point, float | None] = {}
        self.put_off: dict[Point, int] = {}
        """Settings that wait because they spill, with their bytes."""
        self._starts = [point for point in starts if point in space]
        self._earlier = self._thinned({p: time for p, time in (earlier or {}).items() if p in space}, _EARLIER_AT_MOST)
        self._promising: list[Point] = []
        self._model: Model | None = None

    def ranked(self, compiled: Collection[Point] = ()) -> list[Point]:
        """Unmeasured settings, best first: all that are compiled, and a sample of the others."""
        starts = self._unmeasured(self._starts)
        leaders = fastest_first(self.times)
        if starts or not leaders or len(self.times) + len(self._earlier) < FIRST_DRAWS:
            return self._unmeasured([*starts, *self._draws(), *compiled])
        candidates = self._unmeasured(
            itertools.chain(
                compiled,
                self._promising,
                self.space.neighbours(leaders[0], _TWO_KNOBS_AWAY),
                *(self.space.neighbours(point) for point in (*leaders[1:3], *self._promising[:3])),
                *self.space.sample(_CANDIDATES),
            )
        )
        ranked = self._by_expected_gain(candidates) if len(candidates) > 1 else candidates
        self._promising = ranked[:100]
        return ranked

    def shortlist(self, ranked: list[Point], count: int) -> list[Point]:
        """What to compile for the next many choices: the model's favourites, and others in case it changes its mind."""
        if count == 1 or not (leaders := fastest_first(self.times)):
            return ranked[:count]
        near = {point for leader in leaders[:3] for point in self.space.neighbours(leader)}
        sources = (ranked, [point for point in ranked if point in near], self._draws())
        mixed = dict.fromkeys(_in_turns(sources))
        wanted = set(ranked)
        return [point for point in mixed if point in wanted][:count]

    def _unmeasured(self, points: Iterable[Point]) -> list[Point]:
        return [point for point in dict.fromkeys(points) if point not in self.times and point not in self.put_off]

    def _draws(self) -> list[Point]:
        """A random order in which the variants take turns."""

        def lateness(point: Point) -> float:
            return self._rng.expovariate(_DRAW_PREFERENCE ** min(_odd_knobs(point), 32))

        grids = [sorted(points, key=lateness) for points in self.space.sample(_CANDIDATES)]
        measured = Counter(point[0] for point in self.times)
        return list(_in_turns(grids[index] for index in sorted(range(len(grids)), key=measured.__getitem__)))

    def _thinned(self, times: Times, count: int) -> Times:
        """The fastest and a sample of the rest, since the model's cost grows with the cube of its data."""
        if len(times) <= count:
            return times
        ordered = sorted(times, key=lambda point: times[point] or math.inf)
        kept = [*ordered[: count // 2], *self._rng.sample(ordered[count // 2 :], count // 2)]
        return {point: times[point] for point in kept}

    def _by_expected_gain(self, candidates: list[Point]) -> list[Point]:
        # scikit-learn takes a second to load, which a handful of settings should not pay.
        from qx.propose.search.surrogate import Model, scores

        times, earlier = self._thinned(self.times, _MODELLED_AT_MOST), self._earlier
        rows, relevances = self.space.features([*earlier, *times, *candidates])
        targets = scores(list(times.values()))
        best = float(targets.max())
        if earlier:
            rows = np.column_stack([rows, np.arange(len(rows)) < len(earlier)])
            relevances = np.append(relevances, _EARLIER_RELEVANCE)
            targets = np.append(scores(list(earlier.values())), targets)
        if not self._model:
            self._model, self._threads = Model(relevances), ThreadpoolController()
        # Threads gain nothing on matrices this small, and go on spinning while the next setting is timed.
        with self._threads.limit(limits=1):
            seen, unseen = rows[: len(targets)], rows[len(targets) :]
            gains = self._model.expected_gains(seen, targets, unseen, best, len(self.times))
        return [candidates[index] for index in np.argsort(-gains, kind="stable")]


def fastest_first(times: Times) -> list[Point]:
    return sorted((point for point in times if times[point] is not None), key=lambda point: times[point] or 0)


def _odd_knobs(point: Point) -> int:
    return len(point) - 1 - sum(map(is_round, point[1:]))


def _in_turns(sources: Iterable[list[Point]]) -> Iterable[Point]:
    return (point for turn in itertools.zip_longest(*sources) for point in turn if point)
