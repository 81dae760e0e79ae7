# SPDX-License-Identifier: MIT
"""The checks before an experiment that code can answer. The author answers the other standing questions."""

import re

from qx.beam.history import is_attempt
from qx.beam.moves import AskAuthor, Move
from qx.beam.state import BeamState
from qx.beam.status import findings_decision
from qx.contract.records.experiment import Decision
from qx.contract.records.patch import Patch
from qx.contract.workspace import Kernel
from qx.experiment.jobs import TryJob

_COSTS = {
    "bandwidth": r"bandwidth|memory|traffic",
    "compute": r"compute|arithmetic|flop|\balu\b",
    "launch": r"launch|submi",
}


def standing_questions(move: Move, beam: BeamState) -> list[Decision]:
    if not isinstance(move.work, TryJob | AskAuthor) or move.family is None or move.family.kernel is None:
        return []
    findings = findings_decision(move.family.title, beam)
    if findings.outcome == "rejected":
        findings = Decision(rule="findings", outcome="reopened", reason="The family was edited after its kill.")
    decisions = [findings, profile_decision(move, beam)]
    if move.proposal.patch.files and not move.proposal.refers_to:
        decisions.append(one_factor(move.family.kernel, move.proposal.patch))
    return decisions


def profile_decision(move: Move, beam: BeamState) -> Decision:
    """Does the newest profile agree with the assumed bottleneck, and how old is it?"""
    kernel, age = move.proposal.kernel, 0
    for record in reversed(beam.history.of_kernel[kernel]):
        if report := record.profile:
            said = f"The profile {record.id} (experiments since: {age}) names the bottleneck {report.bottleneck!r}"
            if record is not beam.history.current_profile(kernel) or beam.today.doubt(record):
                return Decision(rule="profile", outcome="stale", reason=f"{said}, but {kernel} has changed since.")
            assumed, found = _costs(move.proposal.hypothesis), _costs(report.bottleneck)
            if assumed and found and not assumed & found:
                reason = f"{said}, while the hypothesis speaks of {' and '.join(sorted(assumed))}."
                return Decision(rule="profile", outcome="disagrees", reason=reason)
            return Decision(rule="profile", outcome="agrees" if assumed & found else "current", reason=f"{said}.")
        age += is_attempt(record)
    return Decision(rule="profile", outcome="none", reason=f"{kernel} has no profile on this device.")


def one_factor(kernel: Kernel, patch: Patch) -> Decision:
    """Code can tell only whether a patch keeps to one source. What it does there is its writer's word."""
    sources = [path for path in patch.paths if path in map(kernel.source_path, kernel.contract.variants)]
    if len(sources) > 1:
        reason = (
            f"It edits {len(sources)} variants at once ({', '.join(sources)}), so a verdict cannot tell them apart."
        )
        return Decision(rule="one_factor", outcome="several", reason=reason)
    return Decision(rule="one_factor", outcome="one", reason="It changes one variant at most.")


def _costs(text: str) -> set[str]:
    return {cost for cost, words in _COSTS.items() if re.search(words, text, re.IGNORECASE)}
