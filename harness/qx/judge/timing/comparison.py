# SPDX-License-Identifier: MIT
"""Plays rounds until the rules are satisfied, reruns an overlap once, and rules."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from qx.contract.experiment import CaseTiming, Comparison
from qx.contract.rules import Rules
from qx.device.session import DeviceSession
from qx.judge.timing.plausibility import beyond_roofline, clocks_disagree
from qx.judge.timing.rounds import TimedCase, play_round
from qx.judge.verdict import (
    Outcome,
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
    ruling: Outcome
    timings: list[CaseTiming]
    comparison: Comparison | None = None


def compare(
    session: DeviceSession,
    matches: Sequence[TimedCase],
    rules: Rules,
    bar: float,
    rng: random.Random,
    *,
    simpler: bool = False,
    on_attempt: Callable[[list[Paired]], None] = lambda cases: None,
) -> Measured:
    session.roofline()
    for attempt, effort in enumerate(EFFORTS, start=1):
        for match in matches:
            match.forget()
        playing = list(matches)
        # Held for all rounds, or beside another qx each round would wait out a whole compile.
        with session.hold(alone=True):
            for done in range(rules.rounds):
                session.progress.stage(
                    "timing" if attempt == 1 else "timing again, with more turns", done, rules.rounds
                )
                play_round(session, playing, rng, effort)
                playing = [match for match in playing if match.case.weight or is_suspect(match.paired(), rules)]
                cases = [match.paired() for match in matches]
                if is_settled(cases, rules, bar) and (
                    not simpler or rule_on_speed(cases, rules, bar).reason == "slower"
                ):
                    break
        on_attempt(cases)
        ruling = (rule_on_simplicity if simpler else rule_on_speed)(cases, rules, bar)
        if ruling.reason != "overlap":
            break
    summary = summarize([case for case in cases if case.weight])
    timings = [match.record(regresses(case, rules)) for match, case in zip(matches, cases, strict=True)]
    comparison = Comparison(
        ratio=round(summary.ratio, 4),
        round_ratios=[round(ratio, 4) for ratio in summary.round_ratios],
        baseline_range_us=(round(summary.baseline_range[0], 3), round(summary.baseline_range[1], 3)),
        candidate_range_us=(round(summary.candidate_range[0], 3), round(summary.candidate_range[1], 3)),
        bar=bar,
        noise=round(summary.noise, 4),
        attempts=attempt,
        verified_calls=sum(match.verified for match in matches),
    )
    # The host's clock is noisy, so it is asked only about a gain that would be believed.
    return Measured(implausible(session, timings, clocks=ruling.verdict == "CANDIDATE") or ruling, timings, comparison)


def time_alone(session: DeviceSession, matches: Sequence[TimedCase], ruling: Outcome, rng: random.Random) -> Measured:
    """A completed, verified run of one side, from which no comparison follows."""
    session.roofline()
    for done in range(ALONE_ROUNDS):
        session.progress.stage("timing", done, ALONE_ROUNDS)
        play_round(session, matches, rng)
    timings = [match.record() for match in matches]
    return Measured(implausible(session, timings) or ruling, timings)


def implausible(session: DeviceSession, timings: Sequence[CaseTiming], *, clocks: bool = True) -> Outcome | None:
    for timing in timings:
        # A neighbour may have lowered the probes, so they get a second chance.
        if beyond_roofline(timing, session.roofline(), session.device) and (
            excess := beyond_roofline(timing, session.roofline(again=True), session.device)
        ):
            return Outcome("INCONCLUSIVE", "implausible", f"{excess}. Check the contract's `bytes` and `flops`.")
        if clocks and timing.case.weight and (discord := clocks_disagree(timing)):
            return Outcome("INCONCLUSIVE", "implausible", f"The clocks disagree: {discord}.")
    return None
