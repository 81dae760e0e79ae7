# SPDX-License-Identifier: MIT
"""Screening swaps where they run, inside the model. It only chooses; the verdict comes from fresh samples."""

import random
import time
from collections.abc import Iterator, Mapping, Sequence

from qx.base.progress import Progress
from qx.contract.records.experiment import Decision
from qx.inference.matching import Match
from qx.inference.model_file import ModelFile
from qx.inference.modules import is_inside
from qx.inference.sites import Stopwatch, Times, median_us
from qx.inference.swapping import KernelCall, by_path, swapped

TURNS, SCREEN_S = range(7, 60), 1.0
# The share of its turns in which a swap must be ahead.
AHEAD = 0.75


def choose(
    file: ModelFile, calls: Mapping[Match, KernelCall], bar: float, rng: random.Random, progress: Progress
) -> tuple[list[Match], list[Decision]]:
    """Inner modules come first, so that a fused kernel has to beat the swaps that it would replace."""
    kept: list[Match] = []
    decisions = []
    for wave in _waves(list(calls)):
        progress.stage("screening each swap inside the model")
        paths = {path for match in wave for path in match.site.calls}
        sides = [[calls[match] for match in chosen] for chosen in (kept, [*wave, *kept])]
        runs = _take_turns([Stopwatch(file, swapped(file.model, by_path(side)), paths) for side in sides], rng)
        for match in wave:
            old, new = ([run.total for run in side] for side in runs)
            places = match.site.places
            old_us, new_us = median_us(old, places), median_us(new, places)
            ahead = sum(median_us([a], places) > median_us([b], places) for a, b in zip(old, new, strict=True))
            wins = old_us > new_us * (1 + bar) and ahead >= AHEAD * len(old)
            count = match.site.calls.total()
            figures = f"{new_us / count:.1f} µs a call against {old_us / count:.1f}, {count} in a run"
            missed = (
                f"It was ahead in {ahead} of {len(old)} turns; it needs {AHEAD:.0%} of them, and {bar:.0%} less time."
            )
            reason = f"{match.kernel.name} for {match.site.label}: {figures}.{'' if wins else f' {missed}'}"
            decisions.append(Decision(rule="swap", outcome="kept" if wins else "dropped", reason=reason))
            if wins:
                kept = [match, *(other for other in kept if {*other.site.places} != {*places})]
    return kept, decisions


def _take_turns(sides: Sequence[Stopwatch], rng: random.Random) -> list[list[Times]]:
    runs: list[list[Times]] = [[] for _ in sides]
    for side in sides:
        side.run()
    end = time.monotonic() + SCREEN_S
    while len(runs[0]) < TURNS.start or (len(runs[0]) < TURNS.stop and time.monotonic() < end):
        for index in rng.sample(range(len(sides)), len(sides)):
            runs[index].append(sides[index].run())
    return runs


def _waves(matches: list[Match]) -> Iterator[list[Match]]:
    """Sets of swaps of which none lies inside another, and which can therefore be timed in the same runs."""
    waiting = sorted(matches, key=lambda match: len(list(match.site.module.modules())))
    while waiting:
        wave = [match for at, match in enumerate(waiting) if not any(_overlap(match, other) for other in waiting[:at])]
        waiting = [match for match in waiting if match not in wave]
        yield wave


def _overlap(first: Match, second: Match) -> bool:
    return any(
        first.site.inputs == second.site.inputs if a == b else is_inside(a, b) or is_inside(b, a)
        for a in first.site.calls
        for b in second.site.calls
    )
