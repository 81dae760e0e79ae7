# SPDX-License-Identifier: MIT
"""The beam as a tree: each family of ideas under the result that it grew from, with its attempts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from qx.contract.records.experiment import BeamChange, Experiment
from qx.record.backlog.reader import Family
from qx.review.history import ReviewHistory
from qx.review.overview import Overview

_STATES = {"kill": "killed", "retire": "retired", "remove": "left the beam", "park": "parked"}
_DEEPEST = 12


@dataclass
class FamilyNode:
    title: str
    kernel: str | None = None
    state: str = ""
    reason: str = ""
    hypothesis: str = ""
    parent_result: str = ""
    attempts: list[Experiment] = field(default_factory=list)
    children: list["FamilyNode"] = field(default_factory=list)


def idea_tree(history: ReviewHistory, beam: Sequence[Family]) -> dict[str, list[FamilyNode]]:
    """The ideas that grew from no other, by kernel."""
    ideas: dict[str, FamilyNode] = {}
    for experiment in history.experiments:
        if experiment.family:
            idea = ideas.setdefault(experiment.family, FamilyNode(experiment.family))
            idea.kernel = idea.kernel or experiment.kernel
            idea.hypothesis = idea.hypothesis or experiment.hypothesis
            idea.attempts.append(experiment)
        for change in experiment.beam_changes:
            _enter(ideas.setdefault(change.title, FamilyNode(change.title)), change, experiment, history)
    for rank, family in enumerate(beam, 1):
        idea = ideas.setdefault(family.title, FamilyNode(family.title))
        idea.kernel, idea.hypothesis = family.kernel or idea.kernel, family.hypothesis or idea.hypothesis
        idea.parent_result = family.parent_result or idea.parent_result
        idea.state = idea.state if idea.state.startswith(("killed", "retired")) else f"on the beam, place {rank}"
    return _grown(ideas, history)


def narrowed(roots: dict[str, list[FamilyNode]], overview: Overview) -> dict[str, list[FamilyNode]]:
    """The ideas with an attempt in the selection, and those that they grew from."""
    selected = {each.id for each in overview.experiments}

    def kept(ideas: list[FamilyNode]) -> list[FamilyNode]:
        cut = (
            replace(
                idea, attempts=[each for each in idea.attempts if each.id in selected], children=kept(idea.children)
            )
            for idea in ideas
        )
        return [idea for idea in cut if idea.attempts or idea.children]

    if not overview.selection.words:
        return roots
    return {kernel: left for kernel, ideas in roots.items() if (left := kept(ideas))}


def _enter(idea: FamilyNode, change: BeamChange, experiment: Experiment, history: ReviewHistory) -> None:
    idea.kernel = idea.kernel or change.fields.get("Kernel") or experiment.kernel
    idea.hypothesis = change.fields.get("Hypothesis", idea.hypothesis)
    if not idea.attempts:
        idea.parent_result = change.fields.get("Parent result") or idea.parent_result or experiment.id
    if change.action != "remove" or not idea.state:
        device, ends = history.device_of(experiment), change.action in ("kill", "retire")
        lapses = history.today.lapses([each for each in idea.attempts if ends and history.device_of(each) == device])
        idea.state = _STATES.get(change.action, "") + f" on {device}" * ends
        idea.reason = f"It has ended, but {lapses}." if lapses else change.reason


def _grown(ideas: dict[str, FamilyNode], history: ReviewHistory) -> dict[str, list[FamilyNode]]:
    family_of = {experiment.id: experiment.family for experiment in history.experiments}
    roots: dict[str, list[FamilyNode]] = {}
    depths: dict[str | None, int] = {}
    for idea in ideas.values():
        # Only an idea that is placed already can be a parent, so the tree has no cycle.
        named = (family_of.get(word) for word in re.findall(r"[\w-]+", idea.parent_result))
        if parent := next((title for title in named if depths.get(title, _DEEPEST) < _DEEPEST), None):
            ideas[parent].children.append(idea)
        else:
            roots.setdefault(idea.kernel or "no kernel yet", []).append(idea)
        depths[idea.title] = depths.get(parent, 0) + 1
    return dict(sorted(roots.items()))
