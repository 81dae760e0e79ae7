# SPDX-License-Identifier: MIT
"""Whether the records show a family's target as reached."""

import math

from qx.beam.families import BeamFamily
from qx.beam.goals.measures import OWN_BASELINE, CurrentTimings, Reading, Undecided, cases_in, ratio_at, variant_named
from qx.beam.state import BeamState
from qx.contract.records.experiment import APPLIED, Decision
from qx.record.backlog.figures import Scope
from qx.record.backlog.values import Target


def target_decision(family: BeamFamily, beam: BeamState) -> Decision:
    """Its outcome is `reached`, `open`, `undecided` or `none`."""
    target = family.entry.target
    if target is None:
        return Decision(rule="target", outcome="none", reason="The family states no target.")
    try:
        met, words = _reading(target, family, beam)
        outcome = "reached" if met else "open"
    except Undecided as doubt:
        outcome, words = "undecided", str(doubt)
    return Decision(rule="target", outcome=outcome, reason=f"Target {target.text!r} is {outcome}: {words}.")


def _reading(target: Target, family: BeamFamily, beam: BeamState) -> Reading:
    if (kernel := family.kernel) is None:
        raise Undecided("the family names no kernel that has a contract")
    if target.roofline_share is not None:
        return CurrentTimings(kernel, target.scope, beam).share_of_roofline(target.roofline_share)
    if target.rate is not None:
        return CurrentTimings(kernel, target.scope, beam).rate(target.rate)
    if target.margin is None:
        raise Undecided("it names no share of the roofline, rate, or margin over a baseline")
    name = (target.baseline or "baseline").lower()
    is_variant, is_start = variant_named(name, kernel), name.split()[0] in OWN_BASELINE
    wins = [win for win in beam.wins(family) if win.verdict in APPLIED]
    if (is_variant or is_start) and not wins:
        # Two timings of the same code differ by noise, which must not retire a family.
        return Reading(False, "the family has no applied win yet")
    if is_start and not is_variant:
        cases = cases_in(target.scope, kernel, beam) if target.scope != Scope() else []
        ratio = math.prod((ratio_at(win, cases) if cases else win.speedup) or 1 for win in wins)
    else:
        measured = CurrentTimings(kernel, target.scope, beam)
        name, theirs = measured.rival(name)
        ratio = measured.mean(lambda at: theirs[at.case.label])
    return Reading(ratio >= 1 + target.margin, f"the records show {ratio:.2f}x over {name}")
