# SPDX-License-Identifier: MIT
"""What to do when nothing wins: reread the findings, profile, try another family's structure, and only then ask."""

from collections.abc import Sequence

from qx.beam.history import History, is_attempt, is_neutral
from qx.beam.moves import AskAdvisor, Move, profile_move
from qx.beam.state import BeamState
from qx.contract.records.experiment import Decision, Experiment, Proposal
from qx.contract.records.reasons import Reason
from qx.experiment.jobs import TryJob

STUCK_AFTER = 4


def misses(history: History) -> list[Experiment]:
    """The attempts since the last win or advice that count towards being stuck."""
    return [
        each
        for each in history.since_progress
        if is_attempt(each) and not is_neutral(each) and each.reason != Reason.DUPLICATE
    ]


def escalate(beam: BeamState, moves: Sequence[Move]) -> Move | None:
    """The next measure, or None where the run is not stuck or has none left."""
    missed = misses(beam.history)
    experiments = [move for move in moves if not move.note and move.family and not move.family.is_cleanup]
    may_ask = beam.no_author is None and beam.focus.family is None
    if len(missed) < STUCK_AFTER or not (experiments or may_ask):
        return None
    stuck, kernel = f"{len(missed)} experiments in a row brought no win", missed[STUCK_AFTER - 1].kernel
    profiled = beam.history.current_profile(kernel) or beam.incumbent_failure(kernel)
    if kernel in beam.inputs.kernels and beam.focus.kernel in (None, kernel) and not profiled:
        reread = f"{stuck}. The findings were read again: {len(beam.rejections)} rejections hold on this device."
        move = profile_move(str(kernel), "The assumed bottleneck may be the wrong one.")
        return move.because(_escalation("profile", f"{reread} Next comes a profile of {kernel}."))
    others = [move for move in experiments if move.proposal.family != missed[-1].family]
    if others and not any(miss.outcome_of("escalation") == "other_family" for miss in missed):
        move = min(others, key=_is_search)
        step = "the only kind of step left, a search," if _is_search(move) else "a structural step"
        return move.because(_escalation("other_family", f"{stuck}, so {step} comes from {move.proposal.family!r}."))
    if may_ask:
        tried = "another family's step did not help" if others else "no other family has a step to take"
        return advice_move(beam).because(_escalation("advisor", f"{stuck}, the profile is taken, and {tried}."))
    return None


def advice_move(beam: BeamState) -> Move:
    title = "Ask the advisor for new families"
    return Move(AskAdvisor(Proposal(kernel=beam.focus.kernel, title=title, proposer="advisor")))


def _is_search(move: Move) -> bool:
    return isinstance(move.work, TryJob) and bool(move.work.variants)


def _escalation(outcome: str, reason: str) -> Decision:
    return Decision(rule="escalation", outcome=outcome, reason=reason)
