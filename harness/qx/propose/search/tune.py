# SPDX-License-Identifier: MIT
"""One tune: search at the leading cases, measure the leaders again at all cases, and derive a route from that.

Its times only choose a candidate. The verdict comes from the judge, on fresh data.
"""

import math
import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from qx.base.errors import BadInput, unknown
from qx.base.progress import Progress
from qx.contract.devices.device import Device
from qx.contract.kernels.dtypes import Dtype
from qx.contract.kernels.kernel import Case
from qx.contract.kernels.routes import Setting
from qx.contract.records.experiment import Experiment, Search
from qx.contract.records.patch import Patch
from qx.contract.workspace import Kernel
from qx.propose.patches.candidates import routed_to, with_rules_first
from qx.propose.search.finals import Finals
from qx.propose.search.kernel_space import KernelSpace
from qx.propose.search.meter import UNITS_PER_CORE, DeviceEvaluator, Meter, Screener
from qx.propose.search.sizes import checked_table
from qx.propose.search.space import Point
from qx.propose.search.strategy import Chooser, Times, explore, fastest_first

# A tune shorter than this many compiles makes do with one, which therefore covers every dtype.
_SHORT_IN_COMPILES = 6
_FINALS_SHARE = 0.3
_FINALS_MEASURES_PER_CASE = 24
# The least that a search at one case needs to be worth a share of the time.
_CASE_S = 60
_LEAST_PATIENCE = 8
_FINALISTS_AT_MOST = 6


@dataclass(frozen=True)
class TuneResult:
    search: Search
    patch: Patch
    """Empty where nothing beat what the kernel routes now."""
    summary: str


def tune(
    kernel: Kernel,
    device: Device,
    variants: list[str],
    screen: Screener,
    history: Sequence[Experiment],
    progress: Progress,
    seconds: float,
    seed: int | None = None,
) -> TuneResult:
    """`seconds` include the compiles. However few, one compile, its first settings and one round of finals are run."""
    contract, rng, meter = kernel.contract, random.Random(seed), Meter(screen, progress, seconds)
    wanted = searchable(kernel, variants)
    lacking = {name: needs for name in wanted if (needs := device.lacks(contract.variants[name].requires))}
    priority = sorted(contract.priority_cases(device.device_class), key=lambda case: -case.weight)
    if not priority:
        raise BadInput(f"{kernel.contract_path}: no priority shape is timed on {device.device_class}. Add one.")
    # Where a shape is listed twice, its first and heaviest entry counts.
    listed = [*priority, *contract.guard_cases(device.device_class)]
    cases = [case for index, case in enumerate(listed) if case.label not in {other.label for other in listed[:index]}]
    patch, size, sentences = Patch(), 0, []
    if runnable := [name for name in wanted if name not in lacking]:
        kernel_space = KernelSpace(kernel, device, runnable, cases)
        size, searches = _search(kernel_space, cases, history, meter, rng)
        finalists = _finalists(kernel_space, searches, meter, len(cases))
        patch, outcome = _decide(Finals(kernel, device, cases, meter, rng), kernel_space, finalists)
        sentences = [*_counts(meter, size), outcome]
    sentences += [f"{name} needs {', '.join(needs)}, which {device.name} lacks." for name, needs in lacking.items()]
    spent = time.monotonic() - meter.started
    trials = list(meter.trials.values())
    search = Search(space_size=size, trials=trials, seconds=spent, choosing_seconds=spent - meter.screen_s)
    return TuneResult(search, patch, " ".join(sentences))


def searchable(kernel: Kernel, variants: Sequence[str]) -> list[str]:
    """Those of `variants`, or of all where none is named, that a tune could put to use."""
    kernel.require_variant()
    contract = kernel.contract
    for name in variants:
        if name not in contract.variants:
            raise unknown(f"variant of {kernel.name}", name, contract.variants)
    named = list(dict.fromkeys(variants or contract.variants))
    if not contract.routed and contract.default not in named:
        raise BadInput(f"{kernel.contract_path}: with `routed: false` only {contract.default} runs. Tune that variant.")
    return named if contract.routed else [contract.default]


def _dtypes(cases: Sequence[Case]) -> list[Dtype]:
    return list(dict.fromkeys(case.dtype for case in cases))


def _search(
    kernel_space: KernelSpace, cases: Sequence[Case], history: Sequence[Experiment], meter: Meter, rng: random.Random
) -> tuple[int, list[Times]]:
    """Searches at the heaviest priority case, then at the others while time lasts. Returns the space's size too."""
    leads = [case for case in cases if case.weight]
    # Another shape of a compiled dtype costs no compile, and differs more than another dtype does.
    leads.sort(key=lambda case: case.dtype != cases[0].dtype)
    total_s, size = meter.seconds_left, 0
    searches: dict[Case, Times] = {}
    compiled: dict[Dtype, list[Point]] = {}
    for index, case in enumerate(leads):
        finals_s = min(_FINALS_SHARE * total_s, _FINALS_MEASURES_PER_CASE * len(cases) * meter.measure_s)
        if meter.trials and meter.seconds_left < finals_s + _LEAST_PATIENCE * meter.measure_s:
            break
        space = kernel_space.space(case, rng)
        size = max(size, space.size)
        at_once = (
            total_s < _SHORT_IN_COMPILES * meter.compile_s or size * len(_dtypes(cases)) <= UNITS_PER_CORE * meter.cores
        )
        dtypes = _dtypes(cases) if at_once else [case.dtype]
        finals_s += meter.compile_s * (dtypes != _dtypes(cases))
        search_s = meter.seconds_left - finals_s
        own_s = search_s / max(1, min(len(leads) - index, search_s // _CASE_S))
        patience = max(_LEAST_PATIENCE, len(meter.trials) // 3) if meter.trials else math.inf
        evaluator = DeviceEvaluator(meter, kernel_space, case, dtypes, meter.seconds_left - own_s, patience)
        nearest = sorted(searches, key=lambda other: kernel_space.distance(case, other.label))
        earlier = [*(searches[other] for other in nearest), *kernel_space.earlier(history, case)]
        starts = [point for times in earlier[:2] for point in fastest_first(times)[:2]]
        chooser = Chooser(space, rng, [*starts, *kernel_space.starts], earlier[0] if earlier else None)
        explore(chooser, evaluator, compiled.get(case.dtype, ()), evaluator.spill_bytes)
        searches[case] = chooser.times
        for dtype in dtypes:
            compiled.setdefault(dtype, []).extend(evaluator.compiled)
    return size, list(searches.values())


def _finalists(kernel_space: KernelSpace, searches: Sequence[Times], meter: Meter, case_count: int) -> list[Setting]:
    """Each search's best, then as many of the runners-up as there is time for."""
    rankings = [[kernel_space.at(point) for point in fastest_first(times)] for times in searches]
    rankings = [[setting for setting in ranking if not meter.has_failed(setting)] for ranking in rankings]
    winners = {ranking[0] for ranking in rankings if ranking}
    affordable = min(_FINALISTS_AT_MOST, meter.seconds_left / (1.5 * case_count * max(meter.measure_s, 1e-3)))
    in_turns = (ranking[place] for place in range(_FINALISTS_AT_MOST) for ranking in rankings if place < len(ranking))
    return list(dict.fromkeys(in_turns))[: max(len(winners) + 1, int(affordable))]


def _decide(finals: Finals, kernel_space: KernelSpace, finalists: Sequence[Setting]) -> tuple[Patch, str]:
    kernel, device, meter = kernel_space.kernel, kernel_space.device, finals.meter
    if not finalists:
        return Patch(), "None of them ran." if meter.trials else "The constraints allow no setting on this device."
    meter.prepare([*kernel_space.incumbents, *finalists], _dtypes(finals.cases))
    finals.run(finalists)
    if not kernel.contract.routed:
        if best := finals.best_for_all(finalists):
            return routed_to(kernel, device, best), f"The finalist, for all shapes, is {best.label}."
    elif regions := checked_table(finals):
        rules = [region.rule for region in regions]
        return with_rules_first(kernel, device, rules), f"The finalist is {'; then '.join(map(str, regions))}."
    if broken := [setting.label for setting in kernel_space.incumbents if meter.has_failed(setting)]:
        return Patch(), f"Nothing could be compared with {broken[0]}, which runs now and failed. Run `qx gate`."
    return Patch(), f"None was more than {finals.margin:.0%} ahead of what runs now."


def _counts(meter: Meter, size: int) -> list[str]:
    failures = [trial for trial in meter.trials.values() if trial.status != "ok"]
    sentences = [f"Screened {len(meter.trials)} settings, with {size:,} in the space."] * bool(meter.trials)
    if failures:
        kinds = ", ".join(f"{count} {status}" for status, count in Counter(t.status for t in failures).items())
        detail = failures[0].detail.strip().partition("\n")[0].rstrip(".")
        sentences.append(f"Failed: {kinds}; first {failures[0].setting.label}{': ' * bool(detail)}{detail}.")
    return sentences
