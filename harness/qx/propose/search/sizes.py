# SPDX-License-Identifier: MIT
"""Measuring the sizes that a contract does not list: those between its cases, and those around a rule's limits."""

import itertools
import math
from collections.abc import Iterator, Mapping

from qx.contract.kernels.formula import FormulaError
from qx.contract.kernels.kernel import Case, Contract
from qx.propose.routes.table import Bound, Region, serving
from qx.propose.search.finals import Finals

_BETWEEN_AT_MOST = 12
_BISECTIONS = 4
# Bisection ends where the sizes on both sides are this near each other.
_NEAR = 1.25
_LEGAL_SIZES_TRIED = 256


def checked_table(finals: Finals) -> list[Region]:
    """The table that the finals give, narrowed where sizes in between lose, and widened up to the crossovers."""
    listed, regions = list(finals.cases), finals.table()
    for _ in range(_BETWEEN_AT_MOST):
        fresh = (pair for pair in _in_between(finals, regions, listed) if pair[1] not in finals.cases)
        # The first is checked even when time is up: it costs little, and a rule should not rest on its ends alone.
        if (pair := next(fresh, None)) is None or (finals.cases != listed and not finals.meter.has_time()):
            break
        region, case = pair
        finals.check_between(region.setting, case)
        regions = finals.table()
    for _ in range(_BISECTIONS):
        for index in range(len(regions)):
            for bound in regions[index].bounds:
                if finals.meter.has_time():
                    regions[index] = _bisected(finals, regions[index], bound, regions[index + 1 :])
    return regions


def _in_between(finals: Finals, regions: list[Region], listed: list[Case]) -> Iterator[tuple[Region, Case]]:
    contract = finals.kernel.contract
    ordered = sorted(listed, key=contract.element_count, reverse=True)
    by_dtype = [itertools.pairwise([case for case in ordered if case.dtype == dtype]) for dtype in contract.dtypes]
    for large, small in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*by_dtype))):
        case = _between(contract, large, small.shape)
        if case and (region := serving(regions, case, finals.permits)):
            yield region, case


def _bisected(finals: Finals, region: Region, bound: Bound, later: list[Region]) -> Region:
    """One step towards the size at which the region's setting stops being the faster one."""
    contract, dim = finals.kernel.contract, bound.dim
    if contract.dims[dim].values:
        return region
    beyond = [case.shape[dim] for case in region.spared if bound.excludes(case)]
    far = min(beyond, key=lambda size: abs(size - bound.size))
    edge = min(region.wins, key=lambda case: abs(case.shape[dim] - bound.size))
    edge = Case(dtype=edge.dtype, shape=edge.shape | {dim: bound.size})
    probe = _between(contract, edge, {dim: far})
    if not probe or max(far, bound.size) < _NEAR * min(far, bound.size):
        return region
    fallback = serving(later, probe, finals.permits)
    if finals.is_fastest(region.setting, probe, [fallback.setting] if fallback else []):
        return region.moved(bound, probe.shape[dim])
    return Region(region.setting, region.wins, (*region.spared, probe), region.dtypes, region.bounds)


def _between(contract: Contract, start: Case, towards: Mapping[str, int]) -> Case | None:
    """A legal case about halfway on a logarithmic scale, with `start`'s switches. None if there is none."""
    shape = dict(start.shape)
    for dim, end in towards.items():
        if not contract.dims[dim].values:
            low, high = sorted((shape[dim], end))
            sizes = (size for size in _near_middle(low, high, contract.dims[dim].multiple_of) if low < size < high)
            legal = (size for size in sizes if _is_legal(contract, Case(dtype=start.dtype, shape=shape | {dim: size})))
            shape[dim] = next(legal, shape[dim])
    return Case(dtype=start.dtype, shape=shape) if shape != start.shape else None


def _near_middle(low: int, high: int, step: int) -> Iterator[int]:
    middle = round(math.sqrt(low * high) / step)
    # Between two round sizes the middle is round too, so that alignment does not pass for an effect of size.
    grain = min(math.gcd(low, high), 1 << max(0, middle.bit_length() - 3))
    yield round(middle / grain) * grain * step
    for distance in range(_LEGAL_SIZES_TRIED):
        yield from ((middle + distance) * step, (middle - distance) * step)


def _is_legal(contract: Contract, case: Case) -> bool:
    try:
        return contract.is_legal(case) and all(min(tensor.sizes(case)) > 0 for tensor in contract.tensors.values())
    except FormulaError:
        return False
