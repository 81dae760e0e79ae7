# SPDX-License-Identifier: MIT
"""Whole models take turns in rounds, and the judge's rules read the samples."""

import random
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from qx.base.progress import Progress
from qx.contract.records.experiment import Comparison, Outcome, Timing
from qx.contract.records.reasons import Reason
from qx.contract.rules import Rules
from qx.device.worker import Sample
from qx.inference.model_file import Forward, ModelFile
from qx.judge.timing.comparison import ALONE_ROUNDS, EFFORTS, comparison_of
from qx.judge.timing.rounds import ROUND_S, TURNS, timing_of
from qx.judge.verdict import BATCHES, Paired, is_clear, is_settled, rule_on_speed

# A side's threads spin for some milliseconds after its turn, and its data lingers in the caches. So a model that is
# quicker than SETTLED_S first runs untimed, for SETTLE_S.
SETTLE_S, SETTLED_S = 0.003, 0.1


@dataclass
class Field:
    """The forms of one model, by name. They share their weights, so none is luckier in where those lie."""

    file: ModelFile
    sides: Mapping[str, Forward]
    rng: random.Random
    progress: Progress
    samples: dict[str, list[list[Sample]]] = field(default_factory=dict)

    def judge(self, baseline: str, candidate: str, rules: Rules) -> tuple[Outcome, Comparison]:
        for attempt, effort in enumerate(EFFORTS, start=1):
            self.samples.clear()
            is_brief = False
            for done in range(rules.rounds):
                self.progress.stage("timing" if attempt == 1 else "timing again, with more turns", done, rules.rounds)
                self._play_round(effort, is_brief=is_brief)
                cases = [Paired("the model", 1, self._rounds_us(baseline), self._rounds_us(candidate))]
                if is_settled(cases, rules, rules.knob_bar):
                    break
                is_brief = effort == 1 and is_clear(cases[0])
            outcome = rule_on_speed(cases, rules, rules.knob_bar)
            if outcome.reason != Reason.OVERLAP:
                break
        return outcome, comparison_of(cases, rules.knob_bar, attempt, verified_calls=2)

    def time_alone(self) -> None:
        for done in range(ALONE_ROUNDS):
            self.progress.stage("timing", done, ALONE_ROUNDS)
            self._play_round(1)

    def timing(self, name: str) -> Timing:
        return timing_of(name, self.samples[name])

    def _rounds_us(self, name: str) -> list[list[float]]:
        return [[sample.device_ns / 1e3 for sample in samples] for samples in self.samples[name]]

    def _play_round(self, effort: int, *, is_brief: bool = False) -> None:
        turn_s = sum(map(self.file.time_ns, self.sides.values())) / 1e9
        settles = turn_s < SETTLED_S * len(self.sides)
        turn_s += settles * (turn_s + SETTLE_S * len(self.sides))
        turns = int(effort * min(max(ROUND_S / turn_s, TURNS.start), TURNS[-1]))
        for name in self.sides:
            self.samples.setdefault(name, []).append([])
        for _ in range(BATCHES if is_brief else turns // BATCHES * BATCHES):
            for name in self.rng.sample(list(self.sides), len(self.sides)):
                settled = time.monotonic() + SETTLE_S
                while settles and time.monotonic() < settled:
                    self.file.time_ns(self.sides[name])
                elapsed = self.file.time_ns(self.sides[name])
                self.samples[name][-1].append(Sample(device_ns=elapsed, host_ns=elapsed))
