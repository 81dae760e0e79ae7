# SPDX-License-Identifier: MIT
"""Which move comes next, and why."""

import math
from collections.abc import Sequence

from qx.beam.budget import judge_seconds, seconds_needed
from qx.beam.escalation import escalate
from qx.beam.goals.endings import DRAFTS_WITHOUT_A_WIN, Conclusions, conclude
from qx.beam.history import is_attempt
from qx.beam.moves import Move, Stop
from qx.beam.questions import standing_questions
from qx.beam.state import BeamState
from qx.beam.status import FamilyStatus, open_steps
from qx.contract.records.experiment import WINS, Decision, Outcome, Proposal
from qx.contract.records.reasons import Reason, StopReason
from qx.experiment.jobs import NoteJob

IN_A_ROW = 2
# Estimates from few records run low, and a kernel left without a try costs more than an early turn.
SHORT_OF_TIME_MARGIN = 2


def plan(statuses: Sequence[FamilyStatus], beam: BeamState) -> Move | Stop:
    conclusions = conclude(statuses, beam)
    moves = [each.move for each in statuses if each.move and beam.focus.covers(each.family)]
    moves = list(filter(beam.is_free, moves))
    # A refill alone can ride on the next experiment's record.
    is_due = conclusions.ended or (conclusions.changes and not moves)
    if is_due and beam.is_free(note := _bookkeeping(conclusions)):
        return note
    affordable = [move for move in moves if seconds_needed(move, beam) <= beam.seconds_left]
    move = escalate(beam, affordable)
    if move is None or seconds_needed(move, beam) > beam.seconds_left or not beam.is_free(move):
        move = choose(_apart(affordable, beam), beam) if affordable else None
    if move is None:
        return _stop(statuses, moves, beam)
    return move.followed_by(*standing_questions(move, beam))


def choose(moves: Sequence[Move], beam: BeamState) -> Move:
    """`moves` has one for each family that can act, best first."""
    recent = {attempt.family for attempt in beam.history.attempts[-IN_A_ROW:]}
    resting = recent if len(recent) == 1 and len(beam.history.attempts) >= IN_A_ROW else set()
    families = [move for move in moves if not (move.family and move.family.is_cleanup)]
    rested = [move for move in families if move.proposal.family not in resting]
    advised = [move for move in rested if move.family and move.family.entry.advice and not beam.attempts(move.family)]
    due = [move for move in moves if any(decision.rule == "cleanup" for decision in move.proposal.decisions)]
    if due or not families:
        move, why = (due or moves)[0], "A run of wins calls for the cleanup lane" if due else "No other family can act"
    elif advised and beam.history.advice_is_untried:
        move, why = advised[0], "It is the advisor's newest idea, and untried"
    elif not rested:
        move, why = families[0], f"It has had {IN_A_ROW} experiments in a row, but no other family can act"
    elif _short_of_time(families, beam) and (move := _least_served(rested, beam)) is not rested[0]:
        why = f"The budget does not cover the whole beam, and {move.proposal.kernel} has had the least of it"
    elif (move := rested[0]) is families[0]:
        why = "It is the top family that can act"
    else:
        why = f"{families[0].proposal.family!r} has had {IN_A_ROW} experiments in a row, and this is next on the beam"
    return move.because(Decision(rule="next_family", outcome=str(move.proposal.family), reason=f"{why}."))


def _apart(moves: Sequence[Move], beam: BeamState) -> Sequence[Move]:
    """Kernels that no other device works on come first: of two wins on one kernel, the later is measured twice."""
    busy = {move.proposal.kernel for move in beam.under_way}
    return [move for move in moves if move.proposal.kernel not in busy] or moves


def _least_served(moves: Sequence[Move], beam: BeamState) -> Move:
    """Kernels without a win first, then those with the fewest attempts in this run."""

    def served(move: Move) -> tuple[bool, int]:
        attempts = list(filter(is_attempt, beam.history.of_kernel[move.proposal.kernel]))
        return any(each.verdict in WINS for each in attempts), sum(each.run == beam.run_id for each in attempts)

    return min(moves, key=served)


def _short_of_time(moves: Sequence[Move], beam: BeamState) -> bool:
    seconds = sum(
        (len(open_steps(move.family, beam)) or DRAFTS_WITHOUT_A_WIN)
        * (beam.tune_seconds + judge_seconds(beam.history, move.proposal.kernel))
        for move in moves
        if move.family and not move.note
    )
    return SHORT_OF_TIME_MARGIN * seconds > beam.seconds_left


def _bookkeeping(conclusions: Conclusions) -> Move:
    """A record for changes of the beam that no experiment brought about. Recording it fills them in."""
    ended = conclusions.ended
    title = f"Conclude {'; '.join(ended)}" if ended else "Refill the beam from the parked ideas"
    proposal = Proposal(kernel=None, title=title, family=ended[0] if len(ended) == 1 else None, proposer="qx")
    explanation = " ".join(decision.reason for decision in conclusions.decisions)
    return Move(NoteJob(proposal, Outcome("RECORDED", Reason.CONCLUDED if ended else Reason.REFILL, explanation)))


def _stop(statuses: Sequence[FamilyStatus], moves: Sequence[Move], beam: BeamState) -> Stop:
    if moves:
        needed = min(seconds_needed(move, beam) for move in moves)
        return Stop(StopReason.BUDGET, _too_little_time(needed, beam.seconds_left))
    waiting = [
        each for each in statuses if each.is_open and not each.family.is_cleanup and beam.focus.covers(each.family)
    ]
    obstacle = beam.no_author
    if obstacle and any(each.waits_for == Reason.MAX_USD for each in waiting):
        return Stop(StopReason.MAX_USD, obstacle.explanation)
    if selected := [f"--{name} {value!r}" for name, value in vars(beam.focus).items() if value]:
        return _stop_in_focus(" ".join(selected), bool(waiting), statuses, beam)
    if waiting:
        return Stop(StopReason.WAITING, "Every family that is left waits for something. `qx beam` says what.")
    return Stop(StopReason.BEAM_EMPTY, "No family has a step left. Add one to perf/backlog.md, or run `qx advise`.")


def _too_little_time(needed_s: float, left_s: float) -> str:
    if left_s < 1:
        return "The budget has ended. Run qx again to go on."
    return f"The next experiment needs about {math.ceil(needed_s)} s, and the budget leaves it {math.floor(left_s)} s."


def _stop_in_focus(options: str, waits: bool, statuses: Sequence[FamilyStatus], beam: BeamState) -> Stop:
    ready = sum(each.state == "ready" and not beam.focus.covers(each.family) for each in statuses)
    others = f" {ready} other {'family is' if ready == 1 else 'families are'} ready for `qx run --beam`." * bool(ready)
    if waits:
        return Stop(StopReason.WAITING, f"What is left of {options} waits for something. `qx beam` says what.{others}")
    hint = others or " Add one to perf/backlog.md, or run `qx advise`."
    return Stop(StopReason.BEAM_EMPTY, f"No step is left for {options}.{hint}")
