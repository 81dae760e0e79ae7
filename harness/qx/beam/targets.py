# SPDX-License-Identifier: MIT
"""Targets and kill criteria, read from prose and decided on recorded figures alone.

These figures steer the beam. They are no claims, so they may come from several records of one environment.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from qx.beam.families import BeamFamily
from qx.beam.history import is_failure, is_neutral, since_last_win
from qx.beam.state import BeamState
from qx.contract.experiment import APPLIED, CaseTiming, Decision, Experiment, Timing
from qx.contract.reasons import Reason

_NUMBER = r"(?<![\w.])(\d{1,9}(?:\.\d{1,9})?)"
_SHARE = re.compile(rf"{_NUMBER}\s*%\s*of\s+(?:the\s+)?(?:[a-z]+\s+){{0,2}}(?:roofline|ceiling)")
_RATE = re.compile(rf"{_NUMBER}\+?\s*(gb|gflop|tflop)/?s\b")
_MARGIN = re.compile(rf"{_NUMBER}\s*(%|[x×](?!\s*\d)(?![a-z]))")
_COUNTS = {"one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6}
_COUNT = re.compile(
    rf"\b(\d{{1,3}}|{'|'.join(_COUNTS)})\s+(?:[a-z]+\s+)?(?:experiments?|attempts?|tries|steps?|candidates?"
    r"|failures?|rejections?|searches|tunes|patches|rewrites?|in a row)\b"
)
_CLAUSE_BREAK = re.compile(r";|\.\s|,\s+or\s|\sor (?=if|when)")
_FALLS_SHORT = re.compile(r"\b(?:no|not|none|neither|cannot|can't|never|without|under|below|less than|fails?)\b|<")
_NO_WIN = re.compile(r"\b(?:(?:no|without)(?: an?| any)? (?:win|gain|speedup)|fail(?:s|ures?)?|reject\w+|lose)\b")
_OWN_BASELINE = {"baseline", "incumbent", "parent", "current", "first", "today", "start", "default", "previous"}
_COMPARED_WITH = re.compile(r"\b(?:over|than|of|against|vs\.?|beats?|beating)\s+(?:the\s+|its\s+|a\s+)?`?([a-z]\w*)")
# A condition on a shape, or a cost that qx does not record, is more than the figures can decide.
_CONDITIONAL = re.compile(r"\w\s*[<>]?=\s*\d+(?![\d.]*\s*[%x×])|overhead|spill|occupancy|error|slower|regress")

Measured = list[tuple[CaseTiming, Timing]]


class Reading(NamedTuple):
    met: bool | None
    """None where the records cannot tell."""
    words: str


_NOT_TODAYS = (Reason.BY_PERSON, Reason.IMPLAUSIBLE)
_UNTIMED = Reading(None, "not every priority case has been timed on this device yet")


def target_decision(family: BeamFamily, beam: BeamState) -> Decision:
    """Its outcome is `reached`, `open`, `undecided` or `none`."""
    target = family.entry.target
    if target is None:
        return Decision(rule="target", outcome="none", reason="The family states no target.")
    if target.roofline_share is not None:
        reading = _share_of_roofline(target.roofline_share, family, beam)
    elif target.margin is not None:
        reading = _over_baseline(1 + target.margin, (target.baseline or "baseline").lower(), family, beam)
    else:
        reading = _rate(target.text.lower(), family, beam)
    outcome = "undecided" if reading.met is None else "reached" if reading.met else "open"
    return Decision(rule="target", outcome=outcome, reason=f"Target {target.text!r} is {outcome}: {reading.words}.")


def kill_decision(family: BeamFamily, beam: BeamState, steps_left: bool) -> Decision:
    """Its outcome is `fires`, `holds` or `undecided`. What the figures cannot decide does not fire."""
    clauses = [clause.strip(" .,") for clause in _CLAUSE_BREAK.split(family.entry.kill_criteria)]
    readings = {clause: _criterion(clause.lower(), family, beam, steps_left) for clause in clauses}
    decided = [clause for clause, reading in readings.items() if reading.met is not None]
    if not decided:
        reason = "The recorded figures cannot decide the kill criteria, so they do not fire."
        return Decision(rule="kill_criteria", outcome="undecided", reason=reason)
    clause = max(decided, key=lambda clause: bool(readings[clause].met))
    met, words = readings[clause]
    if met and sum(map(is_failure, beam.attempts(family))) > 1:
        return Decision(rule="kill_criteria", outcome="fires", reason=f"Kill criterion {clause!r} fired: {words}.")
    caveat = ", but a kill takes more than one failure" if met else ""
    reason = f"Kill criterion {clause!r} has not fired: {words}{caveat}."
    return Decision(rule="kill_criteria", outcome="holds", reason=reason)


def _criterion(clause: str, family: BeamFamily, beam: BeamState, steps_left: bool) -> Reading:
    completed = [each for each in beam.attempts(family) if each.verdict != "INCONCLUSIVE" or is_neutral(each)]
    completed = [each for each in completed if not beam.today.lapses([each])]
    counted = _COUNT.search(clause)
    count = int(_COUNTS.get(counted[1], counted[1])) if counted else 0
    share, margin = _SHARE.search(clause), _MARGIN.search(clause)
    if _CONDITIONAL.search(clause):
        return Reading(None, "")
    if not (margin or _RATE.search(clause)):
        dry = len(since_last_win(completed))
        return Reading(dry >= count if counted and _NO_WIN.search(clause) else None, f"{dry} in a row without a win")
    if share:
        goal = _share_of_roofline(float(share[1]) / 100, family, beam)
    elif margin and set(_COMPARED_WITH.findall(clause)) <= {*_OWN_BASELINE, *_variants(family)}:
        goal = _best_gain(1 + float(margin[1]) / 100 if margin[2] == "%" else float(margin[1]), completed[-count:])
    else:
        goal = _rate(clause, family, beam)
    if goal.met is None or not _FALLS_SHORT.search(clause):
        return Reading(None, "")
    # Without a count of its own, a criterion speaks of the whole idea: each written step gets its try first.
    tried_enough = len(completed) >= count if counted else not steps_left
    return Reading(tried_enough and not goal.met, goal.words)


def _variants(family: BeamFamily) -> list[str]:
    return [name.lower() for name in family.kernel.contract.variants] if family.kernel else []


def _best_gain(wanted: float, attempts: Sequence[Experiment]) -> Reading:
    ratios = [attempt.comparison.ratio for attempt in attempts if attempt.comparison]
    if not ratios:
        searched = any(attempt.reason == Reason.NO_GAIN for attempt in attempts)
        return Reading(False if searched else None, "no search found a faster setting")
    stacked = [attempt.speedup or 1 for attempt in attempts if attempt.verdict in APPLIED]
    best = max(*ratios, math.prod(stacked) if stacked else 0)
    return Reading(best >= wanted, f"the best that {len(attempts)} attempts measured is {best:.2f}x")


def _share_of_roofline(wanted: float, family: BeamFamily, beam: BeamState) -> Reading:
    records, today = _incumbent(family, beam)
    roofline = next((env.roofline for record in records if (env := record.environment) and env.roofline), None)
    if not today or roofline is None:
        return _UNTIMED
    share = _mean(today, lambda at: at.floor_us(roofline))
    return Reading(share >= wanted, f"the records show {share:.0%} of the roofline")


def _rate(text: str, family: BeamFamily, beam: BeamState) -> Reading:
    wanted = _RATE.search(text)
    if wanted is None:
        return Reading(None, "it names no share of the roofline, rate, or margin over a baseline")
    _, today = _incumbent(family, beam)
    if not today:
        return _UNTIMED
    unit, per_us = {"gb": ("GB/s", 1e3), "gflop": ("GFLOP/s", 1e3), "tflop": ("TFLOP/s", 1e6)}[wanted[2]]
    rate = _mean(today, lambda at: at.bytes_moved if unit == "GB/s" else at.flops) / per_us
    return Reading(rate >= float(wanted[1]), f"the records show {rate:.4g} {unit}")


def _over_baseline(wanted: float, name: str, family: BeamFamily, beam: BeamState) -> Reading:
    if name not in _variants(family) and name.split()[0] not in _OWN_BASELINE:
        return _over_benchmarked(wanted, name, family, beam)
    wins = [win for win in beam.wins(family) if win.verdict in APPLIED]
    if not wins:
        # Two timings of the same code differ by noise, which must not retire a family.
        return Reading(False, "the family has no applied win yet")
    ratio = math.prod(win.speedup or 1 for win in wins)
    if name in _variants(family):
        records, today = _incumbent(family, beam)
        timings = [timing for record in records for timing in record.timings]
        oldest = {
            at.case.label: at.baseline.median_us for at in timings if at.baseline.setting.lower().split()[0] == name
        }
        if not today or any(at.case.label not in oldest for at, _ in today):
            return Reading(None, f"{name!r} has not been timed on every priority case")
        ratio = _mean(today, lambda at: oldest[at.case.label])
    return Reading(ratio >= wanted, f"the records show {ratio:.2f}x over {name}")


def _over_benchmarked(wanted: float, name: str, family: BeamFamily, beam: BeamState) -> Reading:
    """Against the newest `qx bench` of each case. `torch.compile` names torch_compile, and `fastest` the best."""
    records, today = _incumbent(family, beam)
    key, theirs = re.sub(r"[^a-z0-9]+", "_", name).strip("_"), {}
    for at in (timing for record in reversed(records) for timing in record.timings):
        if other := at.others.get(at.fastest_other or "" if key == "fastest" else key):
            theirs[at.case.label] = other.median_us
    if not today or any(at.case.label not in theirs for at, _ in today):
        return Reading(None, f"`qx bench {family.kernel_name}` has not timed {name!r} at every priority case here")
    ratio = _mean(today, lambda at: theirs[at.case.label])
    return Reading(ratio >= wanted, f"the records show {ratio:.2f}x over {name}")


def _comparable(records: Sequence[Experiment]) -> list[Experiment]:
    """The timed records of the newest environment, newest first."""
    timed: list[Experiment] = []
    newest = None
    for record in reversed(records):
        if record.timings and record.environment and record.reason not in _NOT_TODAYS:
            environment = (record.environment.host, record.environment.compiler, record.environment.device.driver)
            newest = newest or environment
            timed += [record] * (environment == newest)
    return timed


def _incumbent(family: BeamFamily, beam: BeamState) -> tuple[list[Experiment], Measured]:
    """The comparable records, and from them today's timing of each priority case, or none while one is missing."""
    if family.kernel is None or beam.device is None:
        return [], []
    records = _comparable(beam.history.of_kernel[family.kernel_name])
    missing = {case.label for case in family.kernel.contract.priority_cases(beam.device.device_class)}
    measured: Measured = []
    for record in records:
        for timing, side in beam.today.running(record):
            if timing.case.label in missing and timing.case.weight:
                missing.remove(timing.case.label)
                measured.append((timing, side))
        if not missing:
            return records, measured
    return records, []


def _mean(measured: Measured, amount: Callable[[CaseTiming], float]) -> float:
    """Of `amount` over today's time: geometric, by the cases' weights."""
    total = sum(at.case.weight for at, _ in measured)
    return math.prod(math.pow(amount(at) / today.median_us, at.case.weight / total) for at, today in measured)
