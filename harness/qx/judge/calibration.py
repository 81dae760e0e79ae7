# SPDX-License-Identifier: MIT
"""How often the judge errs on this machine: the incumbent against itself, and against planted gains."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from qx.base.errors import NeedsPerson
from qx.contract.devices.device import Device
from qx.contract.records.patch import Patch
from qx.contract.records.reasons import Reason
from qx.contract.rules import Rules
from qx.contract.workspace import Kernel
from qx.device.worker import WorkerLost
from qx.judge.evaluation import IncumbentFails
from qx.judge.gates.placement import Misbehaved
from qx.judge.judge import Judge
from qx.judge.timing.comparison import EFFORTS, compare
from qx.judge.timing.rounds import UnusableClock, time_round
from qx.judge.verdict import Paired, is_settled, rule_on_speed, summarize

GAINS = (0.04, 0.05, 0.06, 0.08, 0.10, 0.12, 0.15, 0.20, 0.30, 0.50, 1.0, 2.0, 4.0)
POWER = 0.9
REPLAYS = 60
LEAST_ROUNDS = 20
Round = list[Paired]


@dataclass(frozen=True)
class Calibration:
    kernel: str
    device: str
    cases: list[str]
    trials: int
    false_wins: int
    verdicts: dict[str, int]
    rounds: int
    noise: float
    smallest_gain: float | None
    confirmed: dict[str, float]
    """By planted gain, the share of replays in which it was a win."""


def calibrate(judge: Judge, kernel_name: str, trials: int, seed: int | None = None) -> Calibration:
    session = judge.session
    evaluation = judge.evaluation(kernel_name, Patch(), seed)
    report = evaluation.admit(everything=True) or evaluation.gate(with_incumbent=True)
    if not report.passed:
        raise IncumbentFails(evaluation.kernel, report)
    # One case is the hardest test: a mean over several would hide some of the noise.
    timed_cases = [max(evaluation.timed_cases(paired=True), key=lambda timed: timed.case.weight)]
    rules, rounds, verdicts = evaluation.kernel.rules, list[Round](), Counter[str]()
    try:
        for trial in range(trials):
            outcome = compare(
                session,
                timed_cases,
                rules,
                rules.knob_bar,
                evaluation.rng,
                on_attempt=lambda cases: rounds.extend(_rounds(cases)),
            ).outcome
            verdicts[f"{outcome.verdict} {outcome.reason}"] += 1
            session.progress.note(f"trial {trial + 1} of {trials}: {outcome.verdict} {outcome.reason}")
        while len(rounds) < LEAST_ROUNDS:
            time_round(session, timed_cases, evaluation.rng)
            rounds.append(_rounds([timed.paired() for timed in timed_cases])[-1])
    except (Misbehaved, UnusableClock, WorkerLost) as error:
        raise NeedsPerson(f"the incumbent of {kernel_name} cannot be timed: {error}. Check with `qx gate`.") from error
    confirmed = {}
    for gain in GAINS:
        confirmed[gain] = confirmed_share(rounds, gain, rules, evaluation.rng)
        if confirmed[gain] >= POWER:
            break
    return Calibration(
        kernel=kernel_name,
        device=session.device.name,
        cases=[timed.case.label for timed in timed_cases],
        trials=trials,
        false_wins=verdicts["CANDIDATE faster"],
        verdicts=dict(verdicts),
        rounds=len(rounds),
        noise=round(summarize(_joined(rounds, 0)).noise, 4),
        smallest_gain=next((gain for gain, share in confirmed.items() if share >= POWER), None),
        confirmed={f"{gain:g}": round(share, 3) for gain, share in confirmed.items()},
    )


def lightest(kernels: Sequence[Kernel], device: Device) -> Kernel:
    """The one whose trials take the least time."""

    def work(kernel: Kernel) -> float:
        return sum(map(kernel.contract.flop_count, kernel.contract.priority_cases(device.device_class)))

    return min(kernels, key=work)


def confirmed_share(rounds: Sequence[Round], gain: float, rules: Rules, rng: random.Random) -> float:
    """Replays the judge's rules on measured rounds, drawn at random, with one side's samples divided by 1 + gain."""
    wins = 0
    for _ in range(REPLAYS):
        for _ in EFFORTS:
            drawn = rng.choices(rounds, k=rules.rounds)
            attempts = (_joined(drawn[: count + 1], gain) for count in range(rules.rounds))
            cases = next(cases for cases in attempts if is_settled(cases, rules, rules.knob_bar))
            reason = rule_on_speed(cases, rules, rules.knob_bar).reason
            if reason != Reason.OVERLAP:
                break
        wins += reason == Reason.FASTER
    return wins / REPLAYS


def _rounds(cases: Sequence[Paired]) -> list[Round]:
    return [
        [replace(case, baseline=[case.baseline[index]], candidate=[case.candidate[index]]) for case in cases]
        for index in range(len(cases[0].baseline))
    ]


def _joined(rounds: Sequence[Round], gain: float) -> list[Paired]:
    return [
        replace(
            each[0],
            baseline=[case.baseline[0] for case in each],
            candidate=[[sample / (1 + gain) for sample in case.candidate[0]] for case in each],
        )
        for each in zip(*rounds, strict=True)
    ]
