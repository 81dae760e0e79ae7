# SPDX-License-Identifier: MIT
"""What the records say of a kernel on some of its cases, for targets and kill criteria.

These figures steer the beam. They are no claims, so they may come from several records of one environment.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from qx.beam.state import BeamState
from qx.contract.kernels.kernel import Case
from qx.contract.records.experiment import CaseTiming, Experiment, Timing
from qx.contract.records.reasons import Reason
from qx.contract.settings import names_device
from qx.contract.workspace import Kernel
from qx.record.backlog.figures import Rate, Scope

OWN_BASELINE = {"baseline", "incumbent", "parent", "current", "first", "today", "start", "default", "previous"}
_NOT_TODAYS = (Reason.BY_PERSON, Reason.IMPLAUSIBLE)

Times = dict[str, float]
"""Median microseconds, by case label."""


class Undecided(Exception):
    """The records cannot tell. The message says what is missing."""


class Reading(NamedTuple):
    met: bool
    words: str


class CurrentTimings:
    """Today's timing of each of a kernel's cases in `scope`."""

    def __init__(self, kernel: Kernel, scope: Scope, beam: BeamState) -> None:
        self.kernel, self._beam = kernel, beam
        self.records = _comparable(beam.history.of_kernel[kernel.name])
        today = _running(self.records, beam)
        labels = [case.label for case in cases_in(scope, kernel, beam)]
        if missing := [label for label in labels if label not in today]:
            raise Undecided(f"{kernel.name} has not been timed at {missing[0]} on this device yet")
        self.timings = [today[label][0] for label in labels]
        self.times: Times = {label: today[label][1].median_us for label in labels}

    def share_of_roofline(self, wanted: float) -> Reading:
        roofline = next((env.roofline for each in self.records if (env := each.environment) and env.roofline), None)
        if roofline is None:
            raise Undecided("no record has this device's roofline yet")
        share = self.mean(lambda at: at.floor_us(roofline))
        return Reading(share >= wanted, f"the records show {share:.0%} of the roofline")

    def rate(self, wanted: Rate) -> Reading:
        rate = self.mean(lambda at: at.bytes_moved if wanted.is_bytes else at.flops) / 1e3
        return Reading(rate >= wanted.amount, f"the records show {rate:.4g} {'GB' if wanted.is_bytes else 'GFLOP'}/s")

    def mean(self, amount: Callable[[CaseTiming], float]) -> float:
        """Of `amount` over today's time."""
        return weighted_mean([(at.case, amount(at) / self.times[at.case.label]) for at in self.timings])

    def rival(self, words: str) -> tuple[str, Times]:
        """The name and the times of what `words` name: a variant, a baseline of `qx bench`, or another kernel."""
        timings = [timing for record in self.records for timing in record.timings]
        if name := variant_named(words, self.kernel):
            sides = ((at, side) for at in timings for side in (at.candidate, at.baseline) if side)
            times = {at.case.label: side.median_us for at, side in sides if side.setting.split()[0] == name}
        elif benchmarked := _benchmarked(words, timings):
            name, times = "the fastest baseline" if _tokens(words) == ["fastest"] else words, benchmarked
        elif other := _kernel_named(words, self.kernel, self._beam):
            name, times = other.name, self._times_of(other)
        else:
            raise Undecided(f"{words!r} is no variant, no kernel, and nothing that `qx bench {self.kernel.name}` timed")
        if missing := [label for label in self.times if label not in times]:
            raise Undecided(f"{name} has not been timed at {missing[0]} on this device. `qx bench` times it")
        return name, times

    def _times_of(self, other: Kernel) -> Times:
        """At equal sizes of the dimensions that both have, and in the same dtype unless `other` lacks it."""
        records = _comparable(self._beam.history.of_kernel[other.name])
        theirs = _running([each for each in records if _setup(each) == _setup(self.records[0])], self._beam).values()
        times: Times = {}
        for case in (at.case for at in self.timings):
            alike = [(at.case, side.median_us) for at, side in theirs if _same_sizes(case, at.case)]
            if case.dtype in other.contract.dtypes:
                alike = [(each, time) for each, time in alike if each.dtype == case.dtype]
            times |= {case.label: min(time for _, time in alike)} if alike else {}
        return times


def cases_in(scope: Scope, kernel: Kernel, beam: BeamState) -> list[Case]:
    """The priority cases that it covers, or else the guard cases."""
    if beam.device is None:
        raise Undecided("nothing has been timed yet")
    if scope.rest and not names_device(scope.rest, beam.device):
        raise Undecided(f"{scope.rest!r} names no shape, dtype or device here. Write a shape like `at rows=1`")
    for listed in (kernel.contract.priority_cases, kernel.contract.guard_cases):
        if cases := list(filter(scope.covers, listed(beam.device.device_class))):
            return cases
    raise Undecided(f"{kernel.contract_path} times no such case. Add it there, under `priority`")


def weighted_mean(values: Sequence[tuple[Case, float]]) -> float:
    """Geometric. Guard cases count alike."""
    total = sum(case.weight or 1 for case, _ in values)
    return math.prod(math.pow(value, (case.weight or 1) / total) for case, value in values)


def ratio_at(record: Experiment, cases: Sequence[Case]) -> float | None:
    """A candidate's gain over its incumbent on these cases. One that it did not time is one that it leaves alone."""
    ratios = {timing.case.label: timing.ratio for timing in record.timings if timing.ratio}
    return weighted_mean([(case, ratios.get(case.label, 1)) for case in cases]) if ratios else None


def variant_named(words: str, kernel: Kernel) -> str | None:
    return next((name for name in kernel.contract.variants if _tokens(name) == _tokens(words)), None)


def _tokens(words: str) -> list[str]:
    generic = ("the", "kernel", "variant", "baseline", "parity", "sycl", "eager", "s")
    return [word for word in re.findall(r"[a-z0-9]+", words.lower()) if word not in generic]


def _benchmarked(words: str, timings: Sequence[CaseTiming]) -> Times:
    """From the newest `qx bench` of each case. `torch.compile` names torch_compile, and `fastest` the best."""
    key, times = "_".join(_tokens(words)).replace("pytorch", "torch"), dict[str, float]()
    for at in reversed(timings):
        name = (
            at.fastest_other
            if key == "fastest"
            else next((each for each in at.others if "_".join(_tokens(each)) == key), None)
        )
        times |= {at.case.label: at.others[name].median_us} if name else {}
    return times


def _kernel_named(words: str, own: Kernel, beam: BeamState) -> Kernel | None:
    """By its name, or by a format in it, as `the int8 tile` names qgemm_int8, where only one kernel fits."""
    said = _tokens(words)
    others = [kernel for kernel in beam.inputs.kernels.values() if kernel.name != own.name]
    if named := [kernel for kernel in others if f" {' '.join(_tokens(kernel.name))} " in f" {' '.join(said)} "]:
        return max(named, key=lambda kernel: len(kernel.name))
    formats = {word for word in said if not word.isalpha()} - set(_tokens(own.name))
    dimensions = {name.lower() for name in own.contract.dims}

    def likeness(kernel: Kernel) -> tuple[int, int]:
        shared = dimensions & {name.lower() for name in kernel.contract.dims}
        return len(shared), len({*_tokens(kernel.name)} & {*said, *_tokens(own.name)})

    fitting = [kernel for kernel in others if formats & set(_tokens(kernel.name))]
    best = [kernel for kernel in fitting if likeness(kernel) == max(map(likeness, fitting))]
    return best[0] if len(best) == 1 else None


def _same_sizes(first: Case, second: Case) -> bool:
    one, other = ({name.lower(): size for name, size in case.shape.items()} for case in (first, second))
    shared = one.keys() & other.keys()
    return 2 * len(shared) > min(len(one), len(other)) and all(one[name] == other[name] for name in shared)


def _setup(record: Experiment) -> tuple[str, ...]:
    environment = record.environment
    return (environment.host, environment.compiler, environment.device.driver) if environment else ()


def _comparable(records: Sequence[Experiment]) -> list[Experiment]:
    """The timed records of the newest environment, newest first."""
    timed = [each for each in reversed(records) if each.timings and each.environment and each.reason not in _NOT_TODAYS]
    return [record for record in timed if _setup(record) == _setup(timed[0])]


def _running(records: Sequence[Experiment], beam: BeamState) -> dict[str, tuple[CaseTiming, Timing]]:
    """By case label, the newest timing of the code that runs today."""
    today: dict[str, tuple[CaseTiming, Timing]] = {}
    unseen = {timing.case.label for record in records for timing in record.timings}
    for record in records:
        if any(timing.case.label in unseen for timing in record.timings):
            today |= {pair[0].case.label: pair for pair in beam.today.running(record) if pair[0].case.label in unseen}
            unseen -= today.keys()
    return today
