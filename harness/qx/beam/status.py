# SPDX-License-Identifier: MIT
"""Where one family stands on this device, and the move that it would make next."""

from dataclasses import dataclass, replace
from typing import Literal

from qx.beam.families import BeamFamily
from qx.beam.follow_ups import follow_up
from qx.beam.history import VERSION, leaves_step_open
from qx.beam.moves import Move
from qx.beam.state import BeamState
from qx.beam.steps import BeamStep, WriteStep
from qx.contract.records.experiment import Decision, Experiment
from qx.contract.records.reasons import Reason

WINS_BEFORE_CLEANUP = 3
BAD_REPLIES_PER_RUN = 2

State = Literal["ready", "waiting", "exhausted", "killed", "retired"]


@dataclass(frozen=True)
class FamilyStatus:
    family: BeamFamily
    state: State
    reason: str
    move: Move | None = None
    """A waiting family has one too, until its deferral is on record."""
    waits_for: Reason | None = None

    @property
    def is_open(self) -> bool:
        return self.state not in ("killed", "retired")


def survey(beam: BeamState) -> list[FamilyStatus]:
    return [status_of(family, beam) for family in beam.inputs.families]


def status_of(family: BeamFamily, beam: BeamState) -> FamilyStatus:
    ending = beam.history.ending(family.title)
    if ending and ending.fields.get(VERSION) == family.version:
        return FamilyStatus(
            family, "killed" if ending.action == "kill" else "retired", beam.why_ended(family.title, ending.reason)
        )
    # An edit after qx's own kill is the new evidence that the kill waits for.
    findings = findings_decision(family.title, beam)
    if findings.outcome == "rejected" and ending is None:
        return FamilyStatus(family, "killed", f"{findings.reason} Delete it there to try again.")
    if failure := beam.incumbent_failure(family.kernel_name):
        return _held_by(failure, family)
    if family.is_cleanup:
        return _cleanup(family, beam)
    if move := follow_up(family, beam):
        return FamilyStatus(family, "ready", move.proposal.title, move)
    if family.steps:
        return _first_open_step(family, beam)
    if waiting := [each.id for each in beam.history.waiting.values() if each.family == family.title]:
        return FamilyStatus(family, "waiting", f"Its win {waiting[-1]} waits for `qx review`.")
    return _step_status(family.prose, family, beam)


def findings_decision(title: str, beam: BeamState) -> Decision:
    rejections = beam.rejections
    if finding := beam.rejection_of(title):
        return Decision(rule="findings", outcome="rejected", reason=f"The findings reject {finding.title!r}.")
    reason = f"None of the {len(rejections)} rejections in the findings names this idea."
    return Decision(rule="findings", outcome="clear", reason=reason if rejections else "The findings reject nothing.")


def open_steps(family: BeamFamily, beam: BeamState) -> list[BeamStep]:
    records = ((step, beam.history.steps.get((family.title, step.key))) for step in family.steps)
    return [step for step, record in records if record is None or leaves_step_open(record)]


def _first_open_step(family: BeamFamily, beam: BeamState) -> FamilyStatus:
    """A deferred step lets the later ones pass, and keeps the family from ending."""
    deferred = []
    for step in open_steps(family, beam):
        status = _step_status(step, family, beam)
        if status.move:
            return status
        deferred.append(status)
    return deferred[0] if deferred else FamilyStatus(family, "exhausted", "Every step has been tried.")


def _cleanup(lane: BeamFamily, beam: BeamState) -> FamilyStatus:
    """The lane's written steps, and a simplification pass for each kernel whose source a run of wins has grown."""
    for name, kernel in beam.inputs.kernels.items():
        wins = [win for win in beam.history.wins_since(name, "simpler") if win.proposer != "search"]
        if len(wins) >= WINS_BEFORE_CLEANUP and lane.kernel_name in (None, name) and not beam.incumbent_failure(name):
            step = WriteStep(f"simplify after {wins[WINS_BEFORE_CLEANUP - 1].id}", lane.prose.action)
            status = _step_status(step, replace(lane, kernel=kernel), beam)
            if status.move:
                reason = f"{name} has had {len(wins)} wins by new source since it was last simplified."
                return replace(status, move=status.move.because(Decision(rule="cleanup", outcome="due", reason=reason)))
    if open_steps(lane, beam):
        return _first_open_step(lane, beam)
    return FamilyStatus(lane, "waiting", f"Simplifies a kernel after {WINS_BEFORE_CLEANUP} wins by new source.")


def _step_status(step: BeamStep, family: BeamFamily, beam: BeamState) -> FamilyStatus:
    move, record = step.move(family), beam.history.steps.get((family.title, step.key))
    if family.kernel is None:
        hint = "Start one with `qx kernel add`, or name one in a `- Kernel:` line."
        move = move.noted("DEFERRED", Reason.NEEDS_CONTRACT, f"The family names no kernel that has a contract. {hint}")
    elif record and _deferral_holds(record, beam):
        return _held_by(record, family)
    else:
        move = step.checked(move, family.kernel, beam)
    if not move.deferral:
        return FamilyStatus(family, "ready", move.proposal.title, move)
    _, reason, explanation = move.deferral
    on_record = reason in (Reason.MAX_USD, Reason.MODEL_DOWN) or (record is not None and record.reason == reason)
    return FamilyStatus(family, "waiting", f"{reason}: {explanation}", None if on_record else move, reason)


def _held_by(record: Experiment, family: BeamFamily) -> FamilyStatus:
    return FamilyStatus(family, "waiting", f"{record.reason}: {record.explanation}", waits_for=record.reason)


def _deferral_holds(record: Experiment, beam: BeamState) -> bool:
    """For the causes that only an attempt shows. The others are checked afresh each time."""
    if record.reason == Reason.NEEDS_DEVICE:
        then = record.environment.device if record.environment else None
        return then is None or beam.device is None or then.tier == beam.device.tier
    if record.reason == Reason.REFUSED:
        return beam.model in ("", record.outcome_of("model"))
    if record.reason == Reason.BAD_REPLY:
        records = beam.history.of_kernel[record.kernel]
        alike = [
            each
            for each in records
            if (each.run, each.step, each.reason) == (beam.run_id, record.step, Reason.BAD_REPLY)
        ]
        return len(alike) >= BAD_REPLIES_PER_RUN
    return False
