# SPDX-License-Identifier: MIT
"""Where one family stands on this device, and the move that it would make next."""

from dataclasses import dataclass, replace
from typing import Literal

from qx.base.errors import BadInput
from qx.beam.families import BeamFamily, Task
from qx.beam.follow_ups import follow_up
from qx.beam.history import VERSION, is_attempt, leaves_step_open, outcome_of
from qx.beam.state import BeamState, Move
from qx.contract.experiment import Decision, Experiment, Proposal
from qx.contract.workspace import Kernel
from qx.propose.patches.candidates import from_diff

WINS_BEFORE_CLEANUP = 3
BAD_REPLIES_PER_RUN = 2

State = Literal["ready", "waiting", "exhausted", "killed", "retired"]


@dataclass(frozen=True)
class FamilyStatus:
    idea: BeamFamily
    state: State
    reason: str
    move: Move | None = None
    """A waiting family has one too, until its deferral is on record."""

    @property
    def is_open(self) -> bool:
        return self.state not in ("killed", "retired")


def survey(beam: BeamState) -> list[FamilyStatus]:
    return [standing_of(idea, beam) for idea in beam.inputs.ideas]


def standing_of(idea: BeamFamily, beam: BeamState) -> FamilyStatus:
    ending = beam.history.ending(idea.title)
    if ending and ending.fields.get(VERSION) == idea.version:
        return FamilyStatus(idea, "killed" if ending.action == "kill" else "retired", ending.reason)
    # An edit after qx's own kill is the new evidence that the kill waits for.
    findings = findings_decision(idea.title, beam)
    if findings.outcome == "rejected" and ending is None:
        return FamilyStatus(idea, "killed", f"{findings.reason} Delete it there to try again.")
    if idea.is_cleanup:
        return _cleanup(idea, beam)
    if move := follow_up(idea, beam):
        return FamilyStatus(idea, "ready", move.proposal.title, move)
    if idea.tasks:
        return _first_open_task(idea, beam)
    if waiting := [each.id for each in beam.history.waiting.values() if each.family == idea.title]:
        return FamilyStatus(idea, "waiting", f"Its win {waiting[-1]} waits for `qx review`.")
    return _task_standing(idea.prose, idea, beam)


def findings_decision(title: str, beam: BeamState) -> Decision:
    rejections = beam.rejections
    if finding := beam.rejection_of(title):
        return Decision(rule="findings", outcome="rejected", reason=f"The findings reject {finding.title!r}.")
    reason = f"None of the {len(rejections)} rejections in the findings names this idea."
    return Decision(rule="findings", outcome="clear", reason=reason if rejections else "The findings reject nothing.")


def open_tasks(idea: BeamFamily, beam: BeamState) -> list[Task]:
    records = ((task, beam.history.steps.get((idea.title, task.key))) for task in idea.tasks)
    return [task for task, record in records if record is None or leaves_step_open(record)]


def profile_move(kernel: str, why: str, idea: BeamFamily | None = None, step: str | None = None) -> Move:
    title, family = f"{kernel}: profile the incumbent", idea.title if idea else None
    proposal = Proposal(kernel=kernel, title=title, hypothesis=why, family=family, step=step, proposer="qx")
    asked = Decision(rule="measure", outcome="profile", reason="A step asks for it." if step else why)
    return Move("profile", proposal, idea).because(asked)


def _first_open_task(idea: BeamFamily, beam: BeamState) -> FamilyStatus:
    """A deferred step lets the later ones pass, and keeps the family from ending."""
    deferred = []
    for task in open_tasks(idea, beam):
        standing = _task_standing(task, idea, beam)
        if standing.move:
            return standing
        deferred.append(standing)
    return deferred[0] if deferred else FamilyStatus(idea, "exhausted", "Every step has been tried.")


def _cleanup(lane: BeamFamily, beam: BeamState) -> FamilyStatus:
    """The lane's written steps, and a simplification pass for each kernel whose source a run of wins has grown."""
    for name, kernel in beam.inputs.kernels.items():
        wins = [win for win in beam.history.wins_since(name, "simpler") if win.proposer != "search"]
        if len(wins) >= WINS_BEFORE_CLEANUP and lane.kernel_name in (None, name):
            task = Task("write", f"simplify after {wins[WINS_BEFORE_CLEANUP - 1].id}", lane.prose.argument)
            standing = _task_standing(task, replace(lane, kernel=kernel), beam)
            if standing.move:
                reason = f"{name} has had {len(wins)} wins by new source since it was last simplified."
                return replace(
                    standing, move=standing.move.because(Decision(rule="cleanup", outcome="due", reason=reason))
                )
    if open_tasks(lane, beam):
        return _first_open_task(lane, beam)
    return FamilyStatus(lane, "waiting", f"Simplifies a kernel after {WINS_BEFORE_CLEANUP} wins by new source.")


def _task_standing(task: Task, idea: BeamFamily, beam: BeamState) -> FamilyStatus:
    move, kernel = _move_for(task, idea), idea.kernel
    record = beam.history.steps.get((idea.title, task.key))
    if kernel is None:
        hint = "Start one with `qx kernel add`, or name one in a `- Kernel:` line."
        move = move.noted("DEFERRED", "needs_contract", f"The family names no kernel that has a contract. {hint}")
    elif record and _deferral_holds(record, beam):
        return FamilyStatus(idea, "waiting", f"{record.reason}: {record.explanation}")
    elif task.kind == "write":
        move = _authored(move, kernel, idea, beam)
    elif task.kind != "profile":
        move = _checked(move, task, kernel, beam)
    if move.verdict != "DEFERRED":
        return FamilyStatus(idea, "ready", move.proposal.title, move)
    on_record = move.reason == "max_usd" or (record is not None and record.reason == move.reason)
    return FamilyStatus(idea, "waiting", f"{move.reason}: {move.explanation}", None if on_record else move)


def _move_for(task: Task, idea: BeamFamily) -> Move:
    if task.kind == "profile":
        return profile_move(idea.kernel_name or "", idea.family.hypothesis, idea, task.key)
    what = {"tune": f"tune {', '.join(task.variants)}", "patch": f"apply {task.argument.rpartition('/')[2]}"}
    proposal = Proposal(
        kernel=idea.kernel_name,
        title=f"{idea.kernel_name}: {what[task.kind]}" if task.kind in what else f"Write a candidate for {idea.title}",
        hypothesis=idea.family.hypothesis,
        family=idea.title,
        step=task.key,
        proposer="search" if task.kind == "tune" else "patch" if task.kind == "patch" else "author",
        goal="simpler" if idea.is_cleanup and task.kind != "tune" else "faster",
    )
    return Move("judge" if task.kind == "patch" else task.kind, proposal, idea, task.variants, task.argument)


def _deferral_holds(record: Experiment, beam: BeamState) -> bool:
    """For the causes that only an attempt shows. The others are checked afresh each time."""
    if record.reason == "needs_device":
        then = record.environment.device if record.environment else None
        return then is None or beam.device is None or then.tier == beam.device.tier
    if record.reason == "refused":
        return beam.model in ("", outcome_of("model", record))
    if record.reason == "bad_reply":
        records = beam.history.of_kernel[record.kernel]
        alike = [
            each for each in records if (each.run, each.step, each.reason) == (beam.run_id, record.step, "bad_reply")
        ]
        return len(alike) >= BAD_REPLIES_PER_RUN
    return False


def _authored(move: Move, kernel: Kernel, idea: BeamFamily, beam: BeamState) -> Move:
    if obstacle := beam.no_author:
        return move.noted("DEFERRED", obstacle.reason, obstacle.explanation)
    if beam.history.current_profile(kernel.name) is None:
        return profile_move(kernel.name, "The author needs to know what holds today's incumbent back.", idea)
    return move


def _checked(move: Move, task: Task, kernel: Kernel, beam: BeamState) -> Move:
    """A tune or a patch against today's files."""
    for earlier in beam.history.since_change[kernel.name]:
        if earlier.step == task.key and is_attempt(earlier):
            said = f"{earlier.id} took this step for {earlier.family!r}, and {kernel.name} has not changed since."
            return move.noted("RECORDED", "duplicate", said)
    if missing := [name for name in task.variants if name not in kernel.contract.variants]:
        said = f"{kernel.contract_path} has no variant {missing[0]!r}: the patch that adds it has not been applied."
        return move.noted("DEFERRED", "needs_contract", said)
    if task.kind == "tune":
        return move
    try:
        patch = from_diff(beam.inputs.workspace, task.diff, task.argument)
    except BadInput as error:
        return move.noted("INCONCLUSIVE", "not_applied", f"Nothing was timed. {error}")
    return move.proposing(patch=patch)
