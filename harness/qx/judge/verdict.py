# SPDX-License-Identifier: MIT
"""When to stop timing, and what the samples say. Pure functions of numbers; INCONCLUSIVE is the default."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from qx.contract.records.experiment import Outcome
from qx.contract.records.reasons import Reason
from qx.contract.rules import Rules

Rounds = Sequence[Sequence[float]]
BATCHES = 5
# Behind by this much in each of this many rounds, a candidate has lost.
CLEAR_LOSS, CLEAR_LOSS_ROUNDS = 1 / 1.10, 3
# Far above what noise has ever given a kernel against itself in one round.
CLEAR_WIN = 1.5
# A candidate that is behind in one round cannot win; this many rounds tell a tight overlap from a wide one.
FUTILE_ROUNDS = 4
GUARD_SCREEN_ROUNDS = 2
# One-sided 95% points of Student's t, by degrees of freedom.
_T95 = (math.inf, 6.32, 2.92, 2.36, 2.14, 2.02, 1.95, 1.90, 1.86, 1.84)


@dataclass(frozen=True)
class Paired:
    """Both sides' samples at one case, a list per round."""

    label: str
    weight: float
    baseline: Rounds
    candidate: Rounds


@dataclass(frozen=True)
class Summary:
    ratio: float
    round_ratios: list[float]
    baseline_range: tuple[float, float]
    candidate_range: tuple[float, float]

    @property
    def ahead(self) -> bool:
        return min(self.round_ratios) > 1 and self.candidate_range[1] < self.baseline_range[0]

    @property
    def behind(self) -> bool:
        return max(self.round_ratios) < 1 and self.candidate_range[0] > self.baseline_range[1]

    @property
    def noise(self) -> float:
        return statistics.stdev(map(math.log, self.round_ratios)) if len(self.round_ratios) > 1 else 0

    @property
    def bounds(self) -> tuple[float, float]:
        """Where the true ratio may lie, going by the rounds and by the ranges, whichever is wider."""
        count = len(self.round_ratios)
        margin = math.exp(_T95[min(count, len(_T95)) - 1] * self.noise / math.sqrt(count)) if count > 1 else math.inf
        centre = statistics.geometric_mean(self.round_ratios)
        low = min(centre / margin, self.baseline_range[0] / self.candidate_range[1])
        return low, max(centre * margin, self.baseline_range[1] / self.candidate_range[0])


def pooled_median(rounds: Rounds) -> float:
    return statistics.median(sample for samples in rounds for sample in samples)


def batch_medians(rounds: Rounds) -> list[float]:
    """Batch j pools every fifth turn of all rounds, so that drift falls on all batches alike."""
    return [pooled_median([samples[batch::BATCHES] for samples in rounds]) for batch in range(BATCHES)]


def summarize(cases: Sequence[Paired]) -> Summary:
    weights = [case.weight or 1 for case in cases]

    def mean(values: Sequence[float]) -> float:
        return math.exp(statistics.fmean(map(math.log, values), weights))

    def combined_range(sides: Sequence[Rounds]) -> tuple[float, float]:
        batches = [mean(medians) for medians in zip(*map(batch_medians, sides), strict=True)]
        return min(batches), max(batches)

    by_case = [
        [
            statistics.median(old) / statistics.median(new)
            for old, new in zip(case.baseline, case.candidate, strict=True)
        ]
        for case in cases
    ]
    rounds = [mean(ratios) for ratios in zip(*by_case, strict=True)]
    pooled = mean([pooled_median(case.baseline) / pooled_median(case.candidate) for case in cases])
    return Summary(
        # When the machine's speed shifts between rounds, pooled medians can stray outside what any round saw.
        ratio=min(max(pooled, min(rounds)), max(rounds)),
        round_ratios=rounds,
        baseline_range=combined_range([case.baseline for case in cases]),
        candidate_range=combined_range([case.candidate for case in cases]),
    )


def is_suspect(case: Paired, rules: Rules) -> bool:
    """Whether a case looks slower so far. A guard case is timed in further rounds only while it does."""
    if len(case.baseline) < GUARD_SCREEN_ROUNDS:
        return True
    ratios = summarize([case]).round_ratios
    return statistics.median_low(ratios) < 1 / (1 + rules.regression_limit)


def regresses(case: Paired, rules: Rules) -> bool:
    summary = summarize([case])
    lost = sum(ratio < 1 for ratio in summary.round_ratios)
    apart = summary.candidate_range[0] > summary.baseline_range[1]
    return lost >= 0.9 * rules.rounds and apart and summary.ratio < 1 / (1 + rules.regression_limit)


def is_clear(case: Paired) -> bool:
    """Whether the candidate has led so far, in every round, that a few turns will do for the remaining rounds."""
    return bool(case.baseline) and min(summarize([case]).round_ratios) >= CLEAR_WIN


def is_settled(cases: Sequence[Paired], rules: Rules, bar: float) -> bool:
    """Whether more rounds could not change the verdict. It never ends early for a win, so it adds no false ones."""
    priority = [case for case in cases if case.weight]
    count = len(priority[0].baseline)
    if count >= rules.rounds or count < CLEAR_LOSS_ROUNDS:
        return count >= rules.rounds
    ratios = summarize(priority).round_ratios
    could_be_mixed = any(min(summarize([case]).round_ratios) > 1 + bar for case in priority) and any(
        is_suspect(case, rules) for case in priority
    )
    if min(ratios) > 1 or could_be_mixed:
        return False
    return max(ratios) < CLEAR_LOSS or (max(ratios) >= 1 and count >= FUTILE_ROUNDS)


def rule_on_speed(cases: Sequence[Paired], rules: Rules, bar: float) -> Outcome:
    priority = [case for case in cases if case.weight]
    summary = summarize(priority)
    count, ratio = len(summary.round_ratios), summary.ratio
    complete = count >= rules.rounds
    wins = complete and summary.ahead and ratio > 1 + bar
    if losers := [case for case in cases if regresses(case, rules)]:
        winners = [case.label for case in priority if (each := summarize([case])).ahead and each.ratio > 1 + bar]
        if wins or winners:
            losses = "; ".join(f"{case.label} ({1 / summarize([case]).ratio - 1:.0%})" for case in losers)
            return Outcome(
                "MIXED",
                Reason.REGRESSES,
                f"Faster at {'; '.join(winners) or 'the priority cases'}, but slower at {losses}.",
            )
    if wins:
        return Outcome(
            "CANDIDATE",
            Reason.FASTER,
            f"Ahead in all {count} rounds with the ranges apart, by more than the {bar:.0%} bar.",
        )
    if complete and summary.ahead:
        return Outcome(
            "REJECTED", Reason.BELOW_BAR, f"The gain of {ratio - 1:.1%} is real, but under the {bar:.0%} bar."
        )
    if summary.behind and (complete or (count >= CLEAR_LOSS_ROUNDS and max(summary.round_ratios) < CLEAR_LOSS)):
        return Outcome(
            "REJECTED",
            Reason.SLOWER,
            f"Behind in all {count} rounds with the ranges apart: {1 / ratio - 1:.0%} slower.",
        )
    low, high = summary.bounds
    seen = f"Ahead in {sum(each > 1 for each in summary.round_ratios)} of {count} rounds"
    if 1 / (1 + bar) < low and high < 1 + bar:
        return Outcome(
            "INCONCLUSIVE", Reason.NEUTRAL, f"{seen}, and so close that no gain over the {bar:.0%} bar can hide there."
        )
    ranges = "the ranges overlap" if min(summary.round_ratios) > 1 else "a win needs every one"
    return Outcome("INCONCLUSIVE", Reason.OVERLAP, f"{seen}, and {ranges}: the samples settle nothing.")


def rule_on_simplicity(cases: Sequence[Paired], rules: Rules, bar: float) -> Outcome:
    """Shorter code need not be faster, but must be shown to lose little."""
    outcome = rule_on_speed(cases, rules, bar)
    summary, least = summarize([case for case in cases if case.weight]), 1 / (1 + rules.regression_limit)
    limit = f"{rules.regression_limit:.0%}"
    if outcome.verdict in ("CANDIDATE", "MIXED") or (outcome.reason == Reason.SLOWER and summary.ratio < least):
        return outcome
    if losers := [case.label for case in cases if regresses(case, rules)]:
        return Outcome("REJECTED", Reason.SLOWER, f"Shorter, but over {limit} slower at {'; '.join(losers)}.")
    if summary.bounds[0] > least:
        return Outcome("CANDIDATE", Reason.SIMPLER, f"Shorter, and shown to lose under {limit}. No speed is claimed.")
    return Outcome("INCONCLUSIVE", Reason.OVERLAP, f"Shorter, but the samples cannot rule out a loss of {limit}.")
