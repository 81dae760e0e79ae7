# SPDX-License-Identifier: MIT
"""The sides of one benchmarked case take turns, in random order."""

import contextlib
import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from qx.base.errors import OutOfTime, QxError
from qx.contract.kernels.kernel import Case
from qx.contract.records.experiment import Timing
from qx.device.worker import Sample, WorkerLost
from qx.judge.timing.rounds import sound_samples, timing_of
from qx.judge.timing.torch_calls import SETTLE_S

ROUNDS, TURNS_PER_ROUND = 3, 3
TURN_S = 0.015
TIMED_CALLS = range(3, 10 + 1)


@dataclass
class BenchSide:
    setting: str
    calls: Sequence[Callable[[], Sample]]
    """One per process that serves this side. Each round uses the next."""
    samples: list[list[Sample]] = field(default_factory=lambda: [[] for _ in range(ROUNDS)])

    def take_turn(self, round_index: int) -> None:
        """The first call wakes the side's threads and is not counted."""
        call, started = self.calls[round_index % len(self.calls)], time.monotonic()
        call()
        count = min(max(int(TURN_S / (time.monotonic() - started)), TIMED_CALLS.start), TIMED_CALLS[-1])
        self.samples[round_index] += [call() for _ in range(count)]

    def timing(self, case: Case) -> Timing:
        return timing_of(self.setting, [sound_samples(samples, case) for samples in self.samples])


@dataclass
class BenchCase:
    """The kernel and its baselines. A baseline that fails is left out; the kernel's failure is raised."""

    kernel: BenchSide
    others: dict[str, BenchSide] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)

    @contextlib.contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        try:
            with contextlib.redirect_stdout(sys.stderr):
                yield
        except OutOfTime:
            raise
        except (Exception, SystemExit) as error:  # the user's function, torch's compilers and oneDNN may raise anything
            self.others.pop(name, None)
            cause = str(error) if isinstance(error, QxError | WorkerLost) else f"{type(error).__name__}: {error}"
            self.missing[name] = " ".join(cause.split())[:400]

    def take_turns(self, rng: random.Random, *, shares_cores: bool) -> None:
        for turn in range(ROUNDS * TURNS_PER_ROUND):
            runners = [("", self.kernel), *self.others.items()]
            for name, runner in rng.sample(runners, len(runners)):
                time.sleep(SETTLE_S * shares_cores)
                with contextlib.nullcontext() if runner is self.kernel else self.attempt(name):
                    runner.take_turn(turn // TURNS_PER_ROUND)

    def other_timings(self, case: Case) -> dict[str, Timing]:
        timings = {}
        for name, runner in list(self.others.items()):
            with self.attempt(name):
                timings[name] = runner.timing(case)
        return timings
