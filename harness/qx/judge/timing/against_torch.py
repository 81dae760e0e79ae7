# SPDX-License-Identifier: MIT
"""A round in which torch is the incumbent, as it is for a kernel that has no variant yet."""

import contextlib
import random
import statistics
import time
from collections.abc import Callable, Sequence

import torch

from qx.contract.kernels.dtypes import DTYPES
from qx.device.session import DeviceSession
from qx.device.worker import Sample, Worker
from qx.judge.gates.expected.reference import Reference
from qx.judge.gates.placement import Placement
from qx.judge.gates.problems import Problem, draw_rotations
from qx.judge.sides import TORCH_ENTRY
from qx.judge.timing.rounds import TimedCase, sound_samples
from qx.judge.timing.torch_calls import (
    SETTLE_S,
    Clock,
    HostClock,
    TorchSide,
    from_memory,
    ready_beside_torch,
    torch_clock,
)
from qx.judge.verdict import BATCHES

# Each runtime's threads need a pause to stop spinning, so a side's turn is several calls. The first are not counted.
TURNS, WARM_UPS = 2, 2


def eager_side(clock: Clock, reference: Reference, problem: Problem) -> TorchSide:
    inputs = {name: tensor.to(reference.torch_device) for name, tensor in problem.inputs.items()}
    offered = {**inputs, **problem.scalars, "dtype": DTYPES[problem.case.dtype].torch}
    function, arguments = reference.bound("parity", problem.case, offered)
    with torch.no_grad():
        return TorchSide(clock, function, arguments, from_memory(clock, reference.contract))


def time_round_against_torch(
    session: DeviceSession, timed_cases: Sequence[TimedCase], rng: random.Random, effort: float = 1
) -> None:
    """Torch runs in qx's process, and the candidate, if there is one, in a fresh worker."""
    entries = [side.entry for timed in timed_cases for side in timed.sides if side.entry != TORCH_ENTRY]
    with session.hold(alone=True), contextlib.ExitStack() as stack:
        clock = torch_clock(session, timed_cases[0].reference.torch_device)
        worker = ready_beside_torch(session, stack.enter_context(session.start(entries))) if entries else None
        for timed in timed_cases:
            _time_case(timed, clock, worker, round(TURNS * effort), SETTLE_S * (not session.is_cold), rng)
            session.progress.check()


def torch_turn(call: Callable[[], Sample], is_on_host: bool) -> list[Sample]:
    """The faster of a turn on all cores and a turn on one.

    On a busy machine OpenMP's threads wait out whole time slices for each other, which any kernel would beat.
    """
    threads, turns = torch.get_num_threads(), []
    for count in dict.fromkeys([1, threads] if is_on_host else [threads]):
        torch.set_num_threads(count)
        turns.append([call() for _ in range(WARM_UPS + BATCHES)][WARM_UPS:])
    return min(turns, key=lambda turn: statistics.median(sample.device_ns for sample in turn))


def _time_case(
    timed: TimedCase, clock: Clock, worker: Worker | None, turns: int, settle_s: float, rng: random.Random
) -> None:
    problem, checks = timed.data.problem, []
    placement = Placement(worker, timed.reference, problem) if worker else None
    # Verified calls look like all others to the worker.
    verified = rng.randrange(turns), rng.randrange(BATCHES)
    torch_side = eager_side(clock, timed.reference, problem)

    def call_kernel(side: int, place: tuple[int, int]) -> Sample:
        assert placement
        rotations = timed.data.rotations if place == verified else draw_rotations(timed.reference, problem, rng)
        sample = placement.call(timed.sides[side].entry, rotations, draw=rng.getrandbits(48))
        if place == verified:
            checks.append(timed.data.verify_later(placement))
        return sample

    samples: list[list[Sample]] = [[] for _ in timed.sides]
    for turn in range(turns):
        for side in rng.sample(range(len(samples)), len(samples)):
            time.sleep(settle_s)
            if timed.sides[side].entry == TORCH_ENTRY:
                samples[side] += torch_turn(torch_side.call, isinstance(clock, HostClock))
            else:
                samples[side] += [call_kernel(side, (turn, index)) for index in range(-WARM_UPS, BATCHES)][WARM_UPS:]
    timed.warmups = turns * WARM_UPS
    for timed_side, taken in zip(timed.sides, samples, strict=True):
        timed_side.samples.append(sound_samples(taken, timed.case))
    for check in checks:
        check()
        timed.verified += 1
