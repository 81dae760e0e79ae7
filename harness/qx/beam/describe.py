# SPDX-License-Identifier: MIT
"""The beam as `qx beam` shows it. It needs no compiler, device or lock: the records say which device it is about."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from qx.beam.escalation import STUCK_AFTER, misses
from qx.beam.goals.kill_criteria import kill_decision
from qx.beam.goals.targets import target_decision
from qx.beam.history import History, is_attempt
from qx.beam.moves import Move
from qx.beam.planner import plan
from qx.beam.state import BeamInputs, BeamState
from qx.beam.status import FamilyStatus, open_steps, survey
from qx.contract.devices.device import Device, slug
from qx.contract.records.experiment import WINS, Experiment
from qx.contract.settings import names_device
from qx.contract.workspace import Workspace
from qx.record.store import Store


def describe_beam(workspace: Workspace, device_name: str | None = None) -> dict[str, Any]:
    inputs, store = BeamInputs.read(workspace), Store(workspace.root, samples=False)
    experiments = store.experiments()
    device = _recorded_device(experiments, device_name)
    beam = BeamState(inputs, History(device, experiments), device)
    statuses = survey(beam)
    # A deferral is only noted, so it is not what a reader takes for the next move.
    move = plan([each for each in statuses if not (each.move and each.move.deferral)], beam)
    lane = next((each for each in statuses if each.family.is_cleanup), None)
    return {
        "device": device.name if device else None,
        "architecture": device.architecture if device else None,
        "families": [_family(each, beam) for each in statuses if each is not lane],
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
    if name is None:
        return next(devices, None)
    return next((each for each in devices if slug(name) == slug(each.label) or names_device(name, each)), None)


def _family(status: FamilyStatus, beam: BeamState) -> dict[str, Any]:
    family, history, entry = status.family, beam.history, status.family.entry
    records = [history.steps.get((family.title, step.key)) for step in family.steps]
    attempts = [
        each for each in history.of_kernel[family.kernel_name] if each.family == family.title and is_attempt(each)
    ]
    ruled = status.is_open and not family.is_cleanup
    decisions = [target_decision(family, beam), kill_decision(family, beam, bool(open_steps(family, beam)))]
    return {
        "number": entry.number,
        "title": family.title,
        "kernel": family.kernel_name,
        "kernel_inferred": family.kernel is not None and entry.kernel is None,
        "advice": entry.advice,
        "state": status.state,
        "reason": status.reason,
        "needs_model": status.state == "ready" and all(step.needs_model for step in open_steps(family, beam)),
        "parent_result": entry.parent_result,
        "hypothesis": entry.hypothesis,
        "evidence": entry.evidence,
        "next_action": entry.next_action,
        "kill_criteria": entry.kill_criteria,
        "target": entry.target.text if entry.target else None,
        "steps": [
            {
                "step": step.text,
                "verdict": record and record.verdict,
                "experiment": record and record.id,
                "doubt": beam.today.doubt(record, as_step=True) if record and record.verdict in WINS else None,
            }
            for step, record in zip(entry.steps, records, strict=True)
        ],
        "verdicts": dict(Counter(attempt.verdict for attempt in attempts)),
        "decisions": [decision.model_dump() for decision in decisions if ruled and decision.outcome != "none"],
    }


def _ended(beam: BeamState) -> list[dict[str, str]]:
    """The families that have left the backlog."""
    listed = {family.title for family in beam.inputs.families}
    endings = [beam.history.ending(title) for title in list(beam.history.endings) if title not in listed]
    return [
        {"title": each.title, "action": each.action, "reason": beam.why_ended(each.title, each.reason)}
        for each in endings
        if each
    ]


def _next(move: Move) -> dict[str, Any]:
    return move.proposal.model_dump(include={"family", "kernel", "title", "decisions"})
