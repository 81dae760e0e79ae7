# SPDX-License-Identifier: MIT
"""Where a model's time goes: its modules with their real shapes, and what each could save at the roofline."""

import math
import statistics
from dataclasses import dataclass, field

import torch
from torch.utils.flop_counter import FlopCounterMode

from qx.contract.devices.device import Roofline
from qx.contract.kernels.dtypes import DEFAULT_DTYPE
from qx.inference.matching import Match, Matcher, references_in
from qx.inference.model_file import ModelFile
from qx.inference.modules import DTYPE_NAMES, is_inside, sharing_weights, state_of
from qx.inference.sites import TIMED_RUNS, Site, Stopwatch, Times, find_sites, median_us
from qx.judge.judge import Judge

# A module with more is a block of layers, and too much for one kernel.
MOST_WEIGHTS = 8


@dataclass(eq=False)
class Cost:
    site: Site
    time_us: float
    """Of all its calls in one run. Where no kernel could take its place, without its children's."""
    floor_us: float | None
    note: str = ""
    """Why it has no kernel."""
    matches: list[Match] = field(default_factory=list)

    @property
    def saving_us(self) -> float:
        return 0 if self.floor_us is None else max(0, self.time_us - self.floor_us)

    def covers(self, other: "Cost") -> bool:
        """Whether all of the other's calls are part of this one's work."""
        later, is_shorter = {path for path, _ in self.site.later}, len(other.site.then) > len(self.site.then)
        return all(
            any(is_inside(inner, outer) and (inner != outer or is_shorter) for outer in self.site.calls)
            and not any(is_inside(inner, path) for path in later)
            for inner in other.site.calls
        )


@dataclass(frozen=True)
class ModelProfile:
    file: ModelFile
    time_us: float
    costs: list[Cost]
    """The costliest first. A module's time includes its children's, so shares overlap."""

    def share(self, time_us: float) -> float:
        return time_us / self.time_us


def profile_model(judge: Judge, file: ModelFile) -> ModelProfile:
    roofline, sites = judge.session.roofline(), find_sites(file)
    stopwatch = Stopwatch(file, sharing_weights(file.model))
    judge.progress.stage("timing its modules")
    with judge.session.hold(alone=True):
        runs = [stopwatch.run() for _ in range(1 + TIMED_RUNS)][1:]
    cached = sum(each.nbytes for each in state_of(file.model).values()) <= judge.device.cache_bytes
    costs = [_cost(site, runs, roofline, cached) for site in sites]
    judge.progress.stage("matching them to the workspace's kernels")
    references = references_in(judge)
    for cost in costs:
        cost.matches = list(filter(None, map(Matcher(cost.site).match, references)))
    total_us = statistics.median(run.own.total() for run in runs) / 1e3
    return ModelProfile(file, total_us, sorted(costs, key=lambda cost: -cost.time_us))


def _cost(site: Site, runs: list[Times], roofline: Roofline, cached: bool) -> Cost:
    own, weights = [run.own for run in runs], state_of(site.module)
    if site.obstacle or len(weights) > MOST_WEIGHTS:
        time_us = 0 if site.then else median_us(own, site.places)
        return Cost(site, time_us, None, site.obstacle or "it is a block of many layers")
    # Sums of own times leave out what the stopwatch costs in the children.
    totals, later = [run.total for run in runs], {path for path, _ in site.later}
    inside = [
        place
        for place in own[0]
        if any(is_inside(place[0], path) for path in site.calls)
        and not any(is_inside(place[0], path) for path in later)
    ]
    time_us = min(median_us(totals, site.places) - median_us(totals, site.later), median_us(own, inside))
    return Cost(site, time_us, site.calls.total() * _floor_us(site, roofline, cached))


def _floor_us(site: Site, roofline: Roofline, cached: bool) -> float:
    assert site.result
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        site.module(*site.args)
    dtype, shape = site.result
    written, weights = math.prod(shape) * dtype.itemsize, sum(each.nbytes for each in state_of(site.module).values())
    if not any(each.is_floating_point() for each in site.args):
        weights = min(weights, written)  # a table, of which only some rows are read
    moved = written + weights + sum(each.nbytes for each in site.args)
    floor_us = roofline.floor_us(moved, counter.get_total_flops(), DTYPE_NAMES.get(dtype, DEFAULT_DTYPE))
    return floor_us if cached else max(floor_us, roofline.from_memory_us(weights))
