# SPDX-License-Identifier: MIT
"""The paired comparison: in each round two fresh workers take turns, launch by launch, in random order."""

import contextlib
import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from qx.contract.kernels.kernel import Case
from qx.contract.records.experiment import CaseTiming, Timing
from qx.device.builds.builder import Entry
from qx.device.clock import SOUND_SHARE, is_sound
from qx.device.session import DeviceSession
from qx.device.worker import Sample, Worker
from qx.judge.gates.calls import CheckedData
from qx.judge.gates.expected.reference import Reference
from qx.judge.gates.placement import Placement
from qx.judge.gates.problems import draw_rotations
from qx.judge.verdict import BATCHES, Paired, batch_medians, is_clear, pooled_median, summarize

# Seconds of turns in a round, shared by the priority cases, and the least that one case gets.
ROUND_S, CASE_S, GUARD_S = 0.5, 0.12, 0.04
WARM_UP_S, WARM_UPS = 0.02, 2
# The floor holds however slow a call is, so that a candidate cannot shrink its own sample. Only a clear lead does.
TURNS = range(2 * BATCHES, 60 + 1)


class UnusableClock(Exception):
    pass


@dataclass
class TimedSide:
    setting: str
    entry: Entry
    samples: list[list[Sample]] = field(default_factory=list)

    @property
    def rounds_us(self) -> list[list[float]]:
        return [[sample.device_ns / 1e3 for sample in samples] for samples in self.samples]

    def timing(self) -> Timing:
        return timing_of(self.setting, self.samples)


def timing_of(setting: str, taken: Sequence[Sequence[Sample]]) -> Timing:
    rounds = [[sample.device_ns / 1e3 for sample in samples] for samples in taken]
    pooled = [sample for samples in rounds for sample in samples]
    quartiles, batches = statistics.quantiles(pooled, n=4), batch_medians(rounds)
    return Timing(
        setting=setting,
        median_us=round(pooled_median(rounds), 3),
        spread=round((quartiles[2] - quartiles[0]) / quartiles[1], 4),
        range_us=(round(min(batches), 3), round(max(batches), 3)),
        min_us=min(pooled),
        max_us=max(pooled),
        host_median_us=statistics.median(sample.host_ns for samples in taken for sample in samples) / 1e3,
        samples_us=[[float(f"{sample:.5g}") for sample in samples] for samples in rounds],
    )


@dataclass
class TimedCase:
    """One case and the sides that are timed at it: the baseline, and the candidate if there is one."""

    reference: Reference
    case: Case
    data: CheckedData
    sides: list[TimedSide]
    warmups: int = 0
    verified: int = 0

    def paired(self) -> Paired:
        label = self.case.label if self.case.weight else f"{self.reference.kernel.name} {self.case.label}"
        return Paired(label, self.case.weight, self.sides[0].rounds_us, self.sides[-1].rounds_us)

    def record(self, regresses: bool = False) -> CaseTiming:
        baseline, *candidate = (side.timing() for side in self.sides)
        return CaseTiming(
            case=self.case,
            bytes_moved=self.reference.contract.bytes_moved(self.case),
            bytes_from_memory=self.reference.contract.bytes_from_memory(self.case),
            flops=self.reference.contract.flop_count(self.case),
            baseline=baseline,
            candidate=candidate[0] if candidate else None,
            ratio=round(summarize([self.paired()]).ratio, 4) if candidate else None,
            regresses=regresses,
            warmups=self.warmups,
        )

    def forget(self) -> None:
        for side in self.sides:
            side.samples.clear()


def time_round(session: DeviceSession, timed_cases: Sequence[TimedCase], rng: random.Random, effort: float = 1) -> None:
    """One pair of processes serves all cases. `effort` multiplies the time, and so the turns."""
    indices = list(range(len(timed_cases[0].sides)))
    priority_s = max(CASE_S, ROUND_S / max(1, sum(bool(timed.case.weight) for timed in timed_cases)))
    with session.hold(alone=True), contextlib.ExitStack() as stack:
        # Which process starts and allocates first is left to chance too.
        workers = {
            side: stack.enter_context(session.start(timed.sides[side].entry for timed in timed_cases))
            for side in rng.sample(indices, len(indices))
        }
        for worker in workers.values():
            session.ready(worker, timed=True)
        for timed in timed_cases:
            for check in _time_case(timed, workers, (priority_s if timed.case.weight else GUARD_S), effort, rng):
                check()
                timed.verified += 1


def _time_case(
    timed: TimedCase, workers: dict[int, Worker], seconds: float, effort: float, rng: random.Random
) -> list[Callable[[], None]]:
    problem, checked_side = timed.data.problem, len(timed.sides) - 1
    placements = {side: Placement(worker, timed.reference, problem) for side, worker in workers.items()}
    samples: dict[int, list[Sample]] = {side: [] for side in workers}
    checks = []

    def take_turn(*, verify: bool = False) -> None:
        """Warm-up, timed and verified calls look alike to the worker: qx chooses what to read afterwards."""
        rotations = timed.data.rotations if verify else draw_rotations(timed.reference, problem, rng)
        for side in rng.sample(list(workers), len(workers)):
            samples[side].append(placements[side].call(timed.sides[side].entry, rotations, draw=rng.getrandbits(48)))
        if verify:
            checks.append(timed.data.verify_later(placements[checked_side]))

    # The first call compiles for the device and is not timed, so both sides make it at once.
    for wait in [placement.submit(timed.sides[side].entry) for side, placement in placements.items()]:
        wait()
    is_brief = effort == 1 and is_clear(timed.paired())
    warmups, started = 0, time.monotonic()
    while warmups < (1 if is_brief else WARM_UPS) or time.monotonic() - started < WARM_UP_S:
        take_turn()
        warmups += 1
    turn_s = (time.monotonic() - started) / warmups
    turns = int(effort * min(max(seconds / turn_s, TURNS.start), TURNS[-1])) // BATCHES * BATCHES
    turns = BATCHES if is_brief else turns
    is_first_round = not timed.sides[0].samples
    to_verify = {rng.randrange(turns), *([turns - 1] if is_first_round else [])}
    for turn in range(turns):
        take_turn(verify=turn in to_verify)

    timed.warmups = 1 + warmups
    for side, taken in samples.items():
        timed.sides[side].samples.append(sound_samples(taken[-turns:], timed.case))
    return checks


def sound_samples(taken: Sequence[Sample], case: Case) -> list[Sample]:
    """Many unsound ones mean that the clock is no use."""
    sound = [sample for sample in taken if is_sound(sample)]
    if len(sound) < SOUND_SHARE * len(taken):
        raise UnusableClock(f"at {case.label} the device's timestamps are zero, reversed or beyond the host's")
    return sound
