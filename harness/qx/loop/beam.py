# SPDX-License-Identifier: MIT
"""The beam as `qx beam` shows it. It needs no compiler, device or lock: the records say which device it is about."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from qx.contract.device import Device
from qx.contract.experiment import Experiment
from qx.contract.settings import names_device
from qx.contract.workspace import Workspace
from qx.loop.escalation import STUCK_AFTER, misses
from qx.loop.figures import kill_decision, target_decision
from qx.loop.history import History, is_attempt
from qx.loop.planner import plan
from qx.loop.situation import Move, Papers, Situation
from qx.loop.standing import Standing, open_tasks, survey
from qx.record.store import Store


def describe_beam(workspace: Workspace, device_name: str | None = None) -> dict[str, Any]:
    papers, store = Papers.read(workspace), Store(workspace.root)
    experiments = store.experiments()
    device = _recorded_device(experiments, device_name)
    situation = Situation(papers, History(device.name if device else "", experiments), device)
    standings = survey(situation)
    # A deferral is only noted, so it is not what a reader takes for the next move.
    move = plan([each for each in standings if not (each.move and each.move.verdict == "DEFERRED")], situation)
    lane = next((each for each in standings if each.idea.is_cleanup), None)
    return {
        "device": device.name if device else None,
        "families": [_family(each, situation) for each in standings if each is not lane],
        "cleanup": _family(lane, situation) if lane else None,
        "parked": papers.parked,
        "ended": _ended(situation),
        "next": _next(move) if isinstance(move, Move) else None,
        "without_a_win": len(misses(situation.history)),
        "stuck_after": STUCK_AFTER,
        "damaged": store.damaged,
    }


def _recorded_device(experiments: Sequence[Experiment], name: str | None) -> Device | None:
    devices = (each.environment.device for each in reversed(experiments) if each.environment)
    return next((device for device in devices if name is None or names_device(name, device)), None)


def _family(standing: Standing, situation: Situation) -> dict[str, Any]:
    idea, history, family = standing.idea, situation.history, standing.idea.family
    records = [history.steps.get((idea.title, task.key)) for task in idea.tasks]
    attempts = [each for each in history.of_kernel[idea.kernel_name] if each.family == idea.title and is_attempt(each)]
    ruled = standing.is_open and not idea.is_cleanup
    decisions = [target_decision(idea, situation), kill_decision(idea, situation, bool(open_tasks(idea, situation)))]
    return {
        "number": family.number,
        "title": idea.title,
        "kernel": idea.kernel_name,
        "kernel_inferred": idea.kernel is not None and family.kernel is None,
        "advice": family.advice,
        "state": standing.state,
        "reason": standing.reason,
        "needs_model": standing.state == "ready" and all(task.kind == "write" for task in open_tasks(idea, situation)),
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


def _ended(situation: Situation) -> list[dict[str, str]]:
    """The families that have left the backlog."""
    listed = {idea.title for idea in situation.papers.ideas}
    endings = [situation.history.ending(title) for title in list(situation.history.endings) if title not in listed]
    return [{"title": each.title, "action": each.action, "reason": each.reason} for each in endings if each]


def _next(move: Move) -> dict[str, Any]:
    return move.proposal.model_dump(include={"family", "kernel", "title", "decisions"})
