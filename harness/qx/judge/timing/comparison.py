# SPDX-License-Identifier: MIT
"""Plays rounds until the rules are satisfied, reruns an overlap once, and rules."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from qx.contract.records.experiment import CaseTiming, Comparison, Outcome
from qx.contract.records.reasons import Reason
from qx.contract.rules import Rules
from qx.device.session import DeviceSession
from qx.judge.sides import TORCH_ENTRY
from qx.judge.timing.against_torch import time_round_against_torch
from qx.judge.timing.plausibility import beyond_roofline, clocks_disagree
from qx.judge.timing.rounds import TimedCase, time_round
from qx.judge.verdict import (
    Paired,
    is_settled,
    is_suspect,
    regresses,
    rule_on_simplicity,
    rule_on_speed,
    summarize,
)

# The rerun's turns, over the first attempt's. It uses fresh samples only, so each attempt has the same false-win rate.
EFFORTS = (1, 2)
ALONE_ROUNDS = 3


@dataclass(frozen=True)
class Measured:
    outcome: Outcome
    timings: list[CaseTiming]
    comparison: Comparison | None = None


def compare(
    session: DeviceSession,
    timed_cases: Sequence[TimedCase],
    rules: Rules,
    bar: float,
    rng: random.Random,
    *,
    simpler: bool = False,
    on_attempt: Callable[[list[Paired]], None] = lambda cases: None,
) -> Measured:
    session.roofline()
    for attempt, effort in enumerate(EFFORTS, start=1):
        for timed in timed_cases:
            timed.forget()
        active = list(timed_cases)
        # Held for all rounds, or beside another qx each round would wait out a whole compile.
        with session.hold(alone=True):
            for done in range(rules.rounds):
                session.progress.stage(
                    "timing" if attempt == 1 else "timing again, with more turns", done, rules.rounds
                )
                _rounds_for(active)(session, active, rng, effort)
                active = [timed for timed in active if timed.case.weight or is_suspect(timed.paired(), rules)]
                cases = [timed.paired() for timed in timed_cases]
                if is_settled(cases, rules, bar) and (
                    not simpler or rule_on_speed(cases, rules, bar).reason == Reason.SLOWER
                ):
                    break
        on_attempt(cases)
        outcome = (rule_on_simplicity if simpler else rule_on_speed)(cases, rules, bar)
        if outcome.reason != Reason.OVERLAP:
            break
    timings = [timed.record(regresses(case, rules)) for timed, case in zip(timed_cases, cases, strict=True)]
    comparison = comparison_of(cases, bar, attempt, sum(timed.verified for timed in timed_cases))
    # The host's clock is noisy, so it is asked only about a gain that would be believed.
    return Measured(
        implausible(session, timings, clocks=outcome.verdict == "CANDIDATE") or outcome, timings, comparison
    )


def comparison_of(cases: Sequence[Paired], bar: float, attempts: int, verified_calls: int) -> Comparison:
    summary = summarize([case for case in cases if case.weight])
    return Comparison(
        ratio=round(summary.ratio, 4),
        round_ratios=[round(ratio, 4) for ratio in summary.round_ratios],
        baseline_range_us=(round(summary.baseline_range[0], 3), round(summary.baseline_range[1], 3)),
        candidate_range_us=(round(summary.candidate_range[0], 3), round(summary.candidate_range[1], 3)),
        bar=bar,
        noise=round(summary.noise, 4),
        attempts=attempts,
        verified_calls=verified_calls,
    )


def time_alone(
    session: DeviceSession, timed_cases: Sequence[TimedCase], outcome: Outcome, rng: random.Random
) -> Measured:
    """A completed, verified run of one side, from which no comparison follows."""
    session.roofline()
    for done in range(ALONE_ROUNDS):
        session.progress.stage("timing", done, ALONE_ROUNDS)
        _rounds_for(timed_cases)(session, timed_cases, rng)
    timings = [timed.record() for timed in timed_cases]
    return Measured(implausible(session, timings) or outcome, timings)


def _rounds_for(timed_cases: Sequence[TimedCase]) -> Callable[..., None]:
    return time_round_against_torch if timed_cases[0].sides[0].entry == TORCH_ENTRY else time_round


def implausible(session: DeviceSession, timings: Sequence[CaseTiming], *, clocks: bool = True) -> Outcome | None:
    for timing in timings:
        # A neighbour may have lowered the probes, so they get a second chance.
        if beyond_roofline(timing, session.roofline(), session.device) and (
            excess := beyond_roofline(timing, session.roofline(again=True), session.device)
        ):
            return Outcome("INCONCLUSIVE", Reason.IMPLAUSIBLE, f"{excess}. Check the contract's `bytes` and `flops`.")
        if clocks and timing.case.weight and (discord := clocks_disagree(timing)):
            return Outcome("INCONCLUSIVE", Reason.IMPLAUSIBLE, f"The clocks disagree: {discord}.")
    return None
