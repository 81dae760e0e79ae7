# SPDX-License-Identifier: MIT
"""What an author's edit may take credit for: it meets a tuned incumbent, and the knobs' share of a win stands apart."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from qx.base.errors import OutOfTime
from qx.beam.moves import AskAuthor, Move
from qx.beam.state import BeamState
from qx.beam.status import FamilyStatus
from qx.contract.kernels.kernel import Case
from qx.contract.kernels.routes import Setting
from qx.contract.records.experiment import APPLIED, Decision, Experiment, Proposal
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Kernel, Routing
from qx.experiment.jobs import ProfileJob, TryJob
from qx.propose.models.context import serving_variants

if TYPE_CHECKING:
    from qx.judge.judge import Judge
    from qx.propose.search.meter import Screener

SCREEN_ROUNDS = 3
_TUNE_FIRST = Decision(
    rule="tuned_incumbent",
    outcome="tune_first",
    reason="The author's candidate has to beat a tuned incumbent, or the knobs' gain would count as its own.",
)


def tuned_first(status: FamilyStatus, beam: BeamState) -> FamilyStatus:
    """With a search in place of the family's draft, or of the profile for it, while the incumbent is untuned."""
    move, family = status.move, status.family
    if move is None or family.kernel is None or family.is_cleanup:
        return status
    is_for_author = isinstance(move.work, AskAuthor) or (isinstance(move.work, ProfileJob) and not move.proposal.step)
    if not (is_for_author and (variants := _untuned(family.kernel, beam))):
        return status
    title = f"{family.kernel.name}: tune {', '.join(variants)}"
    # With no step it is no attempt at the family's idea, whatever it finds.
    proposal = Proposal(
        kernel=family.kernel.name, title=title, family=family.title, proposer="search", decisions=[_TUNE_FIRST]
    )
    return replace(status, reason=title, move=Move(TryJob(proposal, variants), family))


def has_choices(kernel: Kernel, variant: str) -> bool:
    written = kernel.complete(Setting(variant=variant)).knobs
    return any(set(values) - {written[name]} for name, values in kernel.contract.variants[variant].knobs.items())


def waiting_tune(kernel: str, beam: BeamState) -> Experiment | None:
    """The best knobs that were found for today's incumbent and not applied, as under --review."""
    records = beam.history.since_change[kernel]
    found = [each for each in records if each.proposer == "search" and each.verdict == "CANDIDATE"]
    return max(found, key=lambda each: each.speedup or 0, default=None)


def _untuned(kernel: Kernel, beam: BeamState) -> list[str]:
    records = beam.history.since_change[kernel.name]
    tuned = any(each.outcome_of(_TUNE_FIRST.rule) and each.reason != Reason.NODE_LOST for each in records)
    if beam.device is None or tuned:
        return []
    # A search on top of a patch that was not applied says nothing about today's source.
    searches = [each.search for each in records if each.proposer == "search" or each.verdict in APPLIED]
    searched = {trial.setting.variant for search in searches if search for trial in search.trials}
    return [
        name for name in serving_variants(kernel, beam.device) if name not in searched and has_choices(kernel, name)
    ]


@dataclass(frozen=True)
class DraftJob(TryJob):
    """Judges an author's candidate, and tells of a win how much is the edit's."""

    waiting_tune: Experiment | None = None

    def run(self, judge: "Judge") -> Experiment:
        from qx.judge.timing.screen import Screen

        result = super().run(judge)
        if not result.speedup:
            return result
        workspace, cases = judge.workspace, [timing.case for timing in result.timings if timing.case.weight]
        before = workspace.kernel(self.kernel).routing(judge.device)
        drafted, final = (workspace.patched(each.patch).kernel(self.kernel) for each in (self.proposal, result))
        try:
            with Screen(judge, final) as screen:
                share = knobs_share(screen, before, drafted, final.routing(judge.device), cases)
        except OutOfTime:  # The verdict is whole without it.
            share = None
        return result.with_decisions(credit(result.speedup, share, self.waiting_tune))


def knobs_share(
    screen: "Screener", before: Routing, drafted: Kernel, final: Routing, cases: Sequence[Case]
) -> float | None:
    """The winner's time at the incumbent's knob values over its time at its own. None if it does not run at those."""
    pairs = {case: (_untuned_setting(case, before, drafted, final), final.setting_for(case)) for case in cases}
    differing = {case: pair for case, pair in pairs.items() if pair[0] != pair[1]}
    if not differing:
        return 1
    settings = list(dict.fromkeys(setting for pair in differing.values() for setting in pair))
    screen.prepare(settings, list(dict.fromkeys(case.dtype for case in differing)))
    ratios = dict.fromkeys(cases, 1.0)
    for case, pair in differing.items():
        rounds = []
        for _ in range(SCREEN_ROUNDS):
            untuned, tuned = (screen.measure(setting, [case], {}) for setting in pair)
            if (untuned.status, tuned.status) != ("ok", "ok"):
                return None
            rounds.append(untuned.times_us[case.label] / tuned.times_us[case.label])
        ratios[case] = statistics.median(rounds)
    total = sum(case.weight for case in cases)
    return statistics.geometric_mean([ratio ** (len(cases) * case.weight / total) for case, ratio in ratios.items()])


def credit(speedup: float, share: float | None, waiting: Experiment | None) -> Decision:
    whole = f"Of the {speedup:.2f}x"
    if waiting and waiting.speedup and waiting.speedup > (share or 1):
        knobs, how = waiting.speedup, f"the incumbent's own knobs give {waiting.speedup:.2f}x ({waiting.id})"
    elif share is None:
        reason = f"{whole}, the edit's share is unknown: it could not be timed at the incumbent's knob values."
        return Decision(rule="credit", outcome="unknown", reason=reason)
    elif share == 1:
        return Decision(rule="credit", outcome="edit", reason=f"{whole}, all is the edit's: no knob has changed.")
    else:
        knobs, how = share, f"other knob values give about {share:.2f}x (a screen, not a verdict)"
    reason = f"{whole}, {how}, which leaves about {speedup / knobs:.2f}x to the edit."
    return Decision(rule="credit", outcome="edit_and_knobs", reason=reason)


def _untuned_setting(case: Case, before: Routing, drafted: Kernel, final: Routing) -> Setting:
    """A knob that the incumbent lacks keeps the author's guess."""
    written = drafted.complete(Setting(variant=final.setting_for(case).variant))
    inherited = {name: value for name, value in before.setting_for(case).knobs.items() if name in written.knobs}
    setting = Setting(variant=written.variant, knobs=written.knobs | inherited)
    return setting if drafted.permits(setting, case, final.device) else written
