# SPDX-License-Identifier: MIT
"""From gains measured at some cases to the fewest rules that keep them. Pure functions of numbers."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from qx.contract.kernels.dtypes import Dtype
from qx.contract.kernels.kernel import Case, Contract
from qx.contract.kernels.routes import Range, RouteRule, Setting

Gains = Mapping[Case, Mapping[Setting, float]]
"""The incumbent's time over each setting's. A setting that is missing at a case may not serve it."""
Permits = Callable[[Setting, Case], bool]


@dataclass(frozen=True)
class Bound:
    dim: str
    side: Literal["min", "max"]
    size: int

    def excludes(self, case: Case) -> bool:
        return case.shape[self.dim] < self.size if self.side == "min" else case.shape[self.dim] > self.size


@dataclass(frozen=True)
class Region:
    """Where one setting serves, with the measured cases that fix its limits."""

    setting: Setting
    wins: tuple[Case, ...]
    spared: tuple[Case, ...]
    dtypes: tuple[Dtype, ...] | None
    bounds: tuple[Bound, ...]

    @property
    def rule(self) -> RouteRule:
        shape: dict[str, dict[str, int]] = {}
        for bound in self.bounds:
            shape.setdefault(bound.dim, {})[bound.side] = bound.size
        return RouteRule(
            dtypes=list(self.dtypes) if self.dtypes else None,
            shape={dim: Range(**ends) for dim, ends in shape.items()},
            variant=self.setting.variant,
            knobs=self.setting.knobs,
        )

    def __str__(self) -> str:
        limits = [f"{bound.dim} {'>=' if bound.side == 'min' else '<='} {bound.size}" for bound in self.bounds]
        where = ", ".join(["/".join(self.dtypes), *limits] if self.dtypes else limits)
        return f"{self.setting.label} for {where or 'all shapes'}"

    def moved(self, bound: Bound, size: int) -> "Region":
        return replace(self, bounds=tuple(replace(old, size=size) if old == bound else old for old in self.bounds))


def derive(contract: Contract, gains: Gains, permits: Permits, bar: float, tolerance: float) -> list[Region]:
    """In route order. A priority case with a gain over `bar` gets a setting within `tolerance` of its best.

    Other priority cases stay with the incumbent, and so does a guard case that would lose.
    """
    good = {case: _good_enough(case, gains[case], bar, tolerance) for case in gains}
    # No rule can tell apart two entries of one shape, so the heavier counts.
    unserved = list({case.label: case for case in sorted(gains, key=lambda case: case.weight)}.values())[::-1]
    regions: list[Region] = []
    while options := [
        region
        for setting in dict.fromkeys(setting for case in unserved if case.weight for setting in good[case])
        for region in _regions(contract, setting, [case for case in unserved if permits(setting, case)], good)
    ]:
        chosen = max(options, key=lambda region: (len(region.wins), _worth(region, gains), -len(region.bounds)))
        if unmeasured := set(contract.dtypes) - {case.dtype for case in gains}:
            chosen = replace(chosen, dtypes=tuple(d for d in chosen.dtypes or contract.dtypes if d not in unmeasured))
        regions.append(chosen)
        unserved = [case for case in unserved if not serving([chosen], case, permits)]
    return regions


def serving(regions: Sequence[Region], case: Case, permits: Permits) -> Region | None:
    return next((region for region in regions if region.rule.matches(case) and permits(region.setting, case)), None)


def _good_enough(case: Case, gains: Mapping[Setting, float], bar: float, tolerance: float) -> list[Setting]:
    least = max(1 + bar, max(gains.values(), default=0) / (1 + tolerance)) if case.weight else 1
    return [setting for setting, gain in gains.items() if gain >= least]


def _worth(region: Region, gains: Gains) -> float:
    return sum(case.weight * math.log(gains[case][region.setting]) for case in region.wins)


def _regions(
    contract: Contract, setting: Setting, cases: list[Case], good: Mapping[Case, list[Setting]]
) -> list[Region]:
    """Boxes of priority cases that `setting` wins, each grown until it would take in a case that it must spare."""
    spared = tuple(case for case in cases if setting not in good[case])
    groups: list[list[Case]] = []
    for case in cases:
        if case.weight and setting in good[case]:
            fits = (group for group in groups if not any(_encloses([*group, case], other) for other in spared))
            if group := next(fits, None):
                group.append(case)
            else:
                groups.append([case])
    return [_fewest_limits(contract, setting, tuple(group), spared) for group in groups]


def _edges(cases: Sequence[Case]) -> list[Bound]:
    sizes = {dim: [case.shape[dim] for case in cases] for dim in cases[0].shape}
    return [
        bound for dim in sizes for bound in (Bound(dim, "min", min(sizes[dim])), Bound(dim, "max", max(sizes[dim])))
    ]


def _encloses(cases: Sequence[Case], other: Case) -> bool:
    return other.dtype in {case.dtype for case in cases} and not any(edge.excludes(other) for edge in _edges(cases))


def _fewest_limits(contract: Contract, setting: Setting, wins: tuple[Case, ...], spared: tuple[Case, ...]) -> Region:
    edges, winning_dtypes = _edges(wins), {case.dtype for case in wins}
    # A dtype is named only where no size tells a case apart.
    barred = {case.dtype for case in spared if not any(edge.excludes(case) for edge in edges)} - winning_dtypes
    spared = tuple(case for case in spared if case.dtype not in barred)
    left, bounds = list(spared), []

    def merit(edge: Bound) -> tuple[int, float]:
        excluded = [case.shape[edge.dim] for case in left if edge.excludes(case)]
        if not excluded or contract.dims[edge.dim].values:
            return len(excluded), 0
        # Of several sizes that differ, the one that differs most is the likeliest cause.
        return len(excluded), min(abs(math.log(size / edge.size)) for size in excluded)

    while left:
        bounds.append(max(edges, key=merit))
        left = [case for case in left if not bounds[-1].excludes(case)]
    dtypes = tuple(dtype for dtype in contract.dtypes if dtype not in barred) if barred else None
    return Region(setting, wins, spared, dtypes, tuple(bounds))
