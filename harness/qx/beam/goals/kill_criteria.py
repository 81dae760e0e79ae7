# SPDX-License-Identifier: MIT
"""Kill criteria, read from prose and decided on recorded figures alone."""

import math
import re
from collections.abc import Sequence

from qx.beam.families import BeamFamily, kernel_named_in
from qx.beam.goals.measures import (
    OWN_BASELINE,
    CurrentTimings,
    Reading,
    Undecided,
    cases_in,
    ratio_at,
    variant_named,
    weighted_mean,
)
from qx.beam.history import is_attempt, is_cut_short, is_failure, is_neutral, since_last_win
from qx.beam.state import BeamState
from qx.contract.kernels.kernel import Case
from qx.contract.records.experiment import APPLIED, Decision, Experiment
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Kernel
from qx.record.backlog.figures import NUMBER, RATE, Scope, number, parse_scope, rate_of

_SHARE = re.compile(rf"{NUMBER} ?% ?of (?:the )?(?:[a-z]+ ){{0,2}}(?:roofline|ceiling)")
_RATE = re.compile(RATE)
_MARGIN = re.compile(rf"(?:\bby )?(?:[<>≥]=? ?)?{NUMBER} ?(%|[x×](?! ?\d)(?![a-z]))")
_COUNTS = {"one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6}
_COUNT = re.compile(
    rf"(?<![=<>])\b(\d{{1,3}}|{'|'.join(_COUNTS)}) (?:[a-z]+ )?(?:experiments?|attempts?|tries|steps?|candidates?"
    r"|failures?|rejections?|searches|tunes|patches|rewrites?|in a row)\b"
)
_CLAUSE_BREAK = re.compile(r";|(?<!\bvs)\.\s|,\s+or\s|\sor (?=if|when)")
# What to do once it fires, and remarks without a figure, say nothing of when it does.
_ASIDE = re.compile(
    r", (?:then )?(?:stop|mark|record|keep|drop|remove|kill|retire|park|give up|the (?:whole )?family)\b.*"
    r"|\([^()\d]*\)| without an? \w* ?regression|[`*]"
)
_NEGATION = r"no|not|none|neither|cannot|can't|doesn't|never|without|fails?"
_FALLS_SHORT = re.compile(rf"\b(?:{_NEGATION}|under|below|less than)\b|<(?!=? ?\d+(?![\d.,]* ?[%x×a-z]))")
_BEHIND = r"los(?:es?|ing) to|behind|trail(?:s|ing)?|slower than|worse than"
_NO_WIN = re.compile(r"\b(?:(?:no|without)(?: an?| any)? (?:win|gain|speedup)|fail(?:s|ures?)?|reject\w+|lose)\b")
_RIVAL = re.compile(
    rf"\b({_BEHIND}|over|than|(?<=[%x×] )of|against|vs\.?|beat(?:s|ing)?|match(?:es)?|approach|parity with)"
    r" (?:the |its |a )?(?!at least)([a-z].*?)(?= (?:at|on|in|for|by|when|where|with|after|and|or)\b| ?[,(]|$)"
)
_UNRECORDED = re.compile(r"overhead|spill|occupancy|error|regress")


def kill_decision(family: BeamFamily, beam: BeamState, steps_left: bool) -> Decision:
    """Its outcome is `fires`, `holds` or `undecided`. What the figures cannot decide does not fire."""
    readings, doubts = {}, list[str]()
    for clause in (clause.strip(" .,") for clause in _CLAUSE_BREAK.split(family.entry.kill_criteria)):
        try:
            readings[clause] = _criterion(_ASIDE.sub("", clause.lower()), family, beam, steps_left)
        except (Undecided, ValueError) as doubt:
            doubts += filter(None, [str(doubt)])
    if not readings:
        why = f": {doubts[0]}" if doubts else ""
        reason = f"The recorded figures cannot decide the kill criteria, so they do not fire{why}."
        return Decision(rule="kill_criteria", outcome="undecided", reason=reason)
    clause = max(readings, key=lambda clause: readings[clause].met)
    met, words = readings[clause]
    if met and sum(map(is_failure, beam.attempts(family))) > 1:
        return Decision(rule="kill_criteria", outcome="fires", reason=f"Kill criterion {clause!r} fired: {words}.")
    caveat = ", but a kill takes more than one failure" if met else ""
    reason = f"Kill criterion {clause!r} has not fired: {words}{caveat}."
    return Decision(rule="kill_criteria", outcome="holds", reason=reason)


def _criterion(clause: str, family: BeamFamily, beam: BeamState, steps_left: bool) -> Reading:
    completed = [each for each in beam.attempts(family) if each.verdict != "INCONCLUSIVE" or is_neutral(each)]
    completed = [each for each in completed if not is_cut_short(each) and not beam.today.lapses([each])]
    counted = _COUNT.search(clause)
    count = int(_COUNTS.get(counted[1], counted[1])) if counted else 0
    text = _COUNT.sub("", clause)
    figure, rival = _SHARE.search(text) or _RATE.search(text) or _MARGIN.search(text), _RIVAL.search(text)
    if _UNRECORDED.search(clause) or family.kernel is None:
        raise Undecided
    if not figure and (not rival or (counted and rival[2].split()[0] in OWN_BASELINE)):
        if not (counted and _NO_WIN.search(clause)) or parse_scope("", clause) != Scope():
            raise Undecided
        dry = len(since_last_win(completed))
        return Reading(dry >= count, f"{dry} in a row without a win")
    is_behind = rival and re.fullmatch(_BEHIND, rival[1])
    if re.search(rf"\b(?:{_NEGATION}|less than)\b", text) if is_behind else not _FALLS_SHORT.search(text):
        raise Undecided
    if not is_behind and "slower" in text:
        raise Undecided
    goal = _goal(text, figure, rival, family.kernel, family, completed[-count:], beam)
    # Without a count of its own, a criterion speaks of the whole idea: each written step gets its try first.
    tried_enough = len(completed) >= count if counted else not steps_left
    return Reading(tried_enough and not goal.met, goal.words)


def _goal(
    text: str,
    figure: re.Match[str] | None,
    rival: re.Match[str] | None,
    kernel: Kernel,
    family: BeamFamily,
    attempts: Sequence[Experiment],
    beam: BeamState,
) -> Reading:
    """Whether the family has got as far as the criterion demands."""
    spans = [match.span() for match in (figure, rival) if match]
    front = text[: min(spans)[0]]
    after = "".join(char for at, char in enumerate(text) if at >= len(front) and all(not a <= at < b for a, b in spans))
    scope = parse_scope(after, front)
    subject = kernel_named_in(front, beam.inputs.kernels) or kernel
    if subject.name != kernel.name:
        attempts = list(filter(is_attempt, beam.history.of_kernel[subject.name]))
        if not attempts:
            raise Undecided(f"nothing has been tried on {subject.name} yet")
    if figure and figure.re is _SHARE:
        return CurrentTimings(subject, scope, beam).share_of_roofline(number(figure[1]) / 100)
    if figure and figure.re is _RATE:
        return CurrentTimings(subject, scope, beam).rate(rate_of(*figure.groups()))
    wanted = _wanted_ratio(text, figure, rival)
    if not rival or _is_own_start(rival[2], subject, family):
        return _best_gain(wanted, attempts, cases_in(scope, subject, beam) if scope != Scope() else [])
    measured = CurrentTimings(subject, scope, beam)
    name, theirs = measured.rival(rival[2])
    # A candidate that waits, or lost elsewhere, still shows what the idea can do.
    tried = [(at.case.label, at.candidate.median_us) for each in attempts for at in each.timings if at.candidate]
    best = {
        label: min([time, *(other for case, other in tried if case == label)]) for label, time in measured.times.items()
    }
    ratios = [(at.case, theirs[at.case.label] / best[at.case.label]) for at in measured.timings]
    # "Behind at every size" holds only while the best of them is.
    ratio = (
        max(each for _, each in ratios) if re.search(r"\b(?:every|all|each|any)\b", after) else weighted_mean(ratios)
    )
    return Reading(ratio >= wanted, f"the records show {subject.name} at {ratio:.2f}x the speed of {name}")


def _wanted_ratio(text: str, margin: re.Match[str] | None, rival: re.Match[str] | None) -> float:
    if not margin:
        return 1
    figure, is_percent = number(margin[1]), margin[2] == "%"
    ratio = 1 + figure / 100 if is_percent else figure
    if ratio and rival and (re.fullmatch(_BEHIND, rival[1]) or "within" in text):
        return 1 / ratio
    return figure / 100 if is_percent and rival and rival[1] == "of" else ratio


def _is_own_start(words: str, kernel: Kernel, family: BeamFamily) -> bool:
    """`the incumbent`, or a description such as `the sequential kernel` that the next action or the parent has too."""
    if words.split()[0].removesuffix("'s") in OWN_BASELINE or words in (kernel.name, f"{kernel.name}_sycl"):
        return True
    described = re.fullmatch(r"([a-z-]+) (?:kernel|version|form|implementation)", words)
    context = f"{family.entry.parent_result} {family.entry.next_action}".lower()
    is_vendors = re.search(r"torch|onednn|mkl|vendor|blas|triton", words)
    return bool(described and described[1] in context and not is_vendors and not variant_named(words, kernel))


def _best_gain(wanted: float, attempts: Sequence[Experiment], cases: Sequence[Case]) -> Reading:
    """On `cases`, or without any on those that each attempt changed."""
    compared = [(each, each.comparison.ratio) for each in attempts if each.comparison]
    ratios = [(each, (ratio_at(each, cases) or 1) if cases else ratio) for each, ratio in compared]
    if not ratios:
        if not any(attempt.reason == Reason.NO_GAIN for attempt in attempts):
            raise Undecided("no attempt has been timed yet")
        return Reading(False, "no search found a faster setting")
    stacked = [ratio for each, ratio in ratios if each.verdict in APPLIED]
    best = max(*(ratio for _, ratio in ratios), math.prod(stacked) if stacked else 0)
    return Reading(best >= wanted, f"the best that {len(attempts)} attempts measured is {best:.2f}x")
