# SPDX-License-Identifier: MIT
"""When a family ends, when it leaves the backlog, and what takes its place."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from qx.beam.families import BeamFamily, kernel_named_in
from qx.beam.follow_ups import unpaired_neutral
from qx.beam.goals.kill_criteria import kill_decision
from qx.beam.goals.targets import target_decision
from qx.beam.history import VERSION, is_failure, is_neutral, since_last_win
from qx.beam.state import BeamState
from qx.beam.status import FamilyStatus, open_steps
from qx.contract.records.experiment import BeamChange, Decision, Experiment
from qx.contract.settings import names_device
from qx.record.documents.markdown import title_key

SMALLEST_BEAM = 3
LARGEST_BEAM = 5
# Prose has no last step, so a family in prose ends after this many drafts in a row without a win.
DRAFTS_WITHOUT_A_WIN = 4

Outcome = Literal["kill", "finish", "set_aside"]


@dataclass
class Conclusions:
    changes: list[BeamChange] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)

    @property
    def ended(self) -> list[str]:
        return [change.title for change in self.changes if VERSION in change.fields]


def conclude(statuses: Sequence[FamilyStatus], beam: BeamState, joining: int = 0) -> Conclusions:
    """`joining` families are about to enter the backlog."""
    found = Conclusions()
    families = [status for status in statuses if status.is_open and not status.family.is_cleanup]
    for status in families:
        is_due = beam.focus.covers(status.family) and not beam.is_at_work(status.family)
        if is_due and (ending := _ending(status, families, beam)):
            outcome, reason = ending
            found.changes += _changes(status.family, outcome, reason, beam)
            found.decisions.append(Decision(rule="family", outcome=outcome, reason=f"{status.family.title}: {reason}"))
    left = len(families) + joining - len(found.ended)
    # A family keeps only one device busy.
    wanted = min(max(SMALLEST_BEAM, beam.devices), LARGEST_BEAM)
    # Another device's progress says nothing about the beam of the targets.
    if beam.on_target and beam.focus.family is None and left < wanted:
        for change in _promotions(beam)[: wanted - left]:
            found.changes.append(change)
            reason = f"The beam has fallen below {wanted} families, so {change.title!r} leaves the parked ideas."
            found.decisions.append(Decision(rule="refill", outcome="promote", reason=reason))
    return found


def _ending(status: FamilyStatus, families: Sequence[FamilyStatus], beam: BeamState) -> tuple[Outcome, str] | None:
    family, attempts = status.family, beam.attempts(status.family)
    if (target := target_decision(family, beam)).outcome == "reached":
        return "finish", target.reason
    if not attempts and status.state != "exhausted":
        return None
    if (status.move and status.move.proposal.refers_to) or _awaits_partner(status, families, beam):
        return None
    last_two = [attempt for attempt in attempts if not is_neutral(attempt)][-2:]
    if [attempt.verdict for attempt in last_two] == ["INCONCLUSIVE"] * 2:
        return (
            "set_aside",
            f"Set aside after two INCONCLUSIVE in a row: {_data(last_two)}. Edit it to take it up again.",
        )
    if (kill := kill_decision(family, beam, bool(open_steps(family, beam)))).outcome == "fires":
        return ("finish" if beam.wins(family) else "kill"), kill.reason
    if status.state == "exhausted":
        return _summing_up("Every step has been tried", family, beam)
    if not family.steps and len(since_last_win(attempts)) >= DRAFTS_WITHOUT_A_WIN:
        return _summing_up(f"{DRAFTS_WITHOUT_A_WIN} drafts in a row brought no win", family, beam)
    return None


def _awaits_partner(status: FamilyStatus, families: Sequence[FamilyStatus], beam: BeamState) -> bool:
    """A neutral result keeps its family while another on the same kernel may still bring one to combine it with."""
    family = status.family
    others = [each for each in families if each is not status and each.family.kernel_name == family.kernel_name]
    return (
        status.state == "exhausted"
        and any(other.state == "ready" for other in others)
        and unpaired_neutral(family, beam) is not None
    )


def _summing_up(cause: str, family: BeamFamily, beam: BeamState) -> tuple[Outcome, str]:
    attempts = beam.attempts(family)
    if wins := beam.wins(family):
        return "finish", f"{cause}. It won with {_data(wins)}."
    if lapses := beam.today.lapses(attempts):
        return "set_aside", f"Set aside. {cause}, and {lapses}. Add a step to take it up again."
    if sum(map(is_failure, attempts)) > 1:
        return "kill", f"{cause}: {_data(attempts)}."
    evidence = f", with too little against it for a kill: {_data(attempts)}" if attempts else ""
    return "set_aside", f"Set aside. {cause}{evidence}. Add a step to take it up again."


def _data(attempts: Sequence[Experiment]) -> str:
    def figures(attempt: Experiment) -> str:
        if attempt.speedup:
            return f", {attempt.speedup:.2f}x"
        if comparison := attempt.comparison:
            (low, high), (new_low, new_high) = comparison.baseline_range_us, comparison.candidate_range_us
            return f", {new_low:.4g}–{new_high:.4g} µs against the incumbent's {low:.4g}–{high:.4g} µs"
        return ""

    return "; ".join(f"{attempt.id} ({attempt.reason}{figures(attempt)})" for attempt in attempts[-4:])


def _changes(family: BeamFamily, outcome: Outcome, reason: str, beam: BeamState) -> list[BeamChange]:
    fields = {VERSION: family.version} | ({"Undecided": "yes"} if outcome == "set_aside" else {})
    ending = BeamChange(
        action="kill" if outcome == "kill" else "retire", title=family.title, reason=reason, fields=fields
    )
    everywhere = beam.history.endings[family.title] | {beam.history.device_name: (ending, beam.device)}
    dead_on = [
        device for change, device in everywhere.values() if device and change.fields == {VERSION: family.version}
    ]
    targets = beam.inputs.workspace.settings.targets
    if all(any(names_device(target, device) for device in dead_on) for target in targets):
        return [ending, BeamChange(action="remove", title=family.title, reason="It has ended on every target device.")]
    return [ending]


def _promotions(beam: BeamState) -> list[BeamChange]:
    """The parked ideas as families, those that name a kernel with a contract first."""
    taken = {title_key(family.title) for family in beam.inputs.families}
    changes = []
    for text in [text for text in beam.inputs.parked if text not in beam.history.promoted][: 4 * LARGEST_BEAM]:
        title = textwrap.shorten(re.split(r"\. | \(|; ", text)[0], 80, placeholder=" …").rstrip(".")
        if title_key(title) in taken or beam.history.ending(title) or beam.rejection_of(title):
            continue
        taken.add(title_key(title))
        kernel = kernel_named_in(text, beam.inputs.kernels)
        fields = {
            "Parent result": "none; it was a parked idea.",
            "Hypothesis": text,
            "Evidence so far": "none yet.",
            "Next action": "write a candidate that tests the hypothesis.",
            "Kill criteria": "three experiments without a win.",
        } | ({"Kernel": kernel.name} if kernel else {})
        changes.append(BeamChange(action="promote", title=title, reason=text, fields=fields))
    return sorted(changes, key=lambda change: "Kernel" not in change.fields)
