# SPDX-License-Identifier: MIT
"""The beam as `qx beam` shows it. It needs no compiler, device or lock: the records say which device it is about."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from qx.beam.escalation import STUCK_AFTER, misses
from qx.beam.history import History, is_attempt
from qx.beam.planner import plan
from qx.beam.state import BeamInputs, BeamState, Move
from qx.beam.status import FamilyStatus, open_tasks, survey
from qx.beam.targets import kill_decision, target_decision
from qx.contract.device import Device
from qx.contract.experiment import Experiment
from qx.contract.settings import names_device
from qx.contract.workspace import Workspace
from qx.record.store import Store


def describe_beam(workspace: Workspace, device_name: str | None = None) -> dict[str, Any]:
    inputs, store = BeamInputs.read(workspace), Store(workspace.root)
    experiments = store.experiments()
    device = _recorded_device(experiments, device_name)
    beam = BeamState(inputs, History(device.name if device else "", experiments), device)
    standings = survey(beam)
    # A deferral is only noted, so it is not what a reader takes for the next move.
    move = plan([each for each in standings if not (each.move and each.move.verdict == "DEFERRED")], beam)
    lane = next((each for each in standings if each.idea.is_cleanup), None)
    return {
        "device": device.name if device else None,
        "families": [_family(each, beam) for each in standings if each is not lane],
        "cleanup": _family(lane, beam) if lane else None,
        "parked": inputs.parked,
        "ended": _ended(beam),
        "next": _next(move) if isinstance(move, Move) else None,
        "without_a_win": len(misses(beam.history)),
        "stuck_after": STUCK_AFTER,
        "damaged": store.damaged,
    }


def _recorded_device(experiments: Sequence[Experiment], name: str | None) -> Device | None:
    devices = (each.environment.device for each in reversed(experiments) if each.environment)
    return next((device for device in devices if name is None or names_device(name, device)), None)


def _family(standing: FamilyStatus, beam: BeamState) -> dict[str, Any]:
    idea, history, family = standing.idea, beam.history, standing.idea.family
    records = [history.steps.get((idea.title, task.key)) for task in idea.tasks]
    attempts = [each for each in history.of_kernel[idea.kernel_name] if each.family == idea.title and is_attempt(each)]
    ruled = standing.is_open and not idea.is_cleanup
    decisions = [target_decision(idea, beam), kill_decision(idea, beam, bool(open_tasks(idea, beam)))]
    return {
        "number": family.number,
        "title": idea.title,
        "kernel": idea.kernel_name,
        "kernel_inferred": idea.kernel is not None and family.kernel is None,
        "advice": family.advice,
        "state": standing.state,
        "reason": standing.reason,
        "needs_model": standing.state == "ready" and all(task.kind == "write" for task in open_tasks(idea, beam)),
        "parent_result": family.parent_result,
        "hypothesis": family.hypothesis,
        "evidence": family.evidence,
        "next_action": family.next_action,
        "kill_criteria": family.kill_criteria,
        "target": family.target.text if family.target else None,
        "steps": [
            {"step": step.text, "verdict": record and record.verdict, "experiment": record and record.id}
            for step, record in zip(family.steps, records, strict=True)
        ],
        "verdicts": dict(Counter(attempt.verdict for attempt in attempts)),
        "decisions": [decision.model_dump() for decision in decisions if ruled and decision.outcome != "none"],
    }


def _ended(beam: BeamState) -> list[dict[str, str]]:
    """The families that have left the backlog."""
    listed = {idea.title for idea in beam.inputs.ideas}
    endings = [beam.history.ending(title) for title in list(beam.history.endings) if title not in listed]
    return [{"title": each.title, "action": each.action, "reason": each.reason} for each in endings if each]


def _next(move: Move) -> dict[str, Any]:
    return move.proposal.model_dump(include={"family", "kernel", "title", "decisions"})
