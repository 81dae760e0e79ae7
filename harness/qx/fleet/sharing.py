# SPDX-License-Identifier: MIT
"""One knob search on several like devices: each takes a part of the space, and one then picks the finalist."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from qx.beam.budget import SHORTEST_TUNE_S
from qx.contract.records.experiment import Decision, Experiment, Outcome
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Kernel
from qx.experiment.jobs import TryJob, pooled
from qx.judge.judge import Judge
from qx.propose.search.tune import searchable

# A part of fewer settings than one compile holds costs more to start than it saves.
SMALLEST_PART = 48
# The record keeps every part's trials, and has to stay small enough to commit.
MOST_PARTS = 16
Part = Mapping[str, Mapping[str, list[int]]]
"""Of a search space: for some variants, some values of each knob."""


@dataclass(frozen=True, kw_only=True)
class PartJob(TryJob):
    """Searches one part of a space. Its result is never recorded: it only holds the trials."""

    part: Part

    def run(self, judge: Judge) -> Experiment:
        kernel = judge.workspace.kernel(self.kernel)
        variants = kernel.contract.variants
        narrowed = {name: variants[name].model_copy(update={"knobs": dict(knobs)}) for name, knobs in self.part.items()}
        contract = kernel.contract.model_copy(update={"variants": variants | narrowed})
        found = self.search(judge, replace(kernel, contract=contract))
        outcome = Outcome("RECORDED", Reason.PART, found.summary)
        return judge.experiment(self.proposal.replace(search=found.search), outcome)


@dataclass(eq=False)
class SharedSearch:
    whole: TryJob
    parts: list[PartJob]
    reports: list[Experiment | None] = field(default_factory=list)

    @classmethod
    def of(cls, job: TryJob, kernel: Kernel, devices: int) -> "SharedSearch | None":
        """None where the space or the time is too small to share."""
        seconds = job.search_seconds - SHORTEST_TUNE_S
        if devices < 2 or not job.variants or seconds < SHORTEST_TUNE_S:
            return None
        space = {name: kernel.contract.variants[name].knobs for name in searchable(kernel, job.variants)}
        pieces = split(space, min(devices, MOST_PARTS))
        parts = [PartJob(job.proposal, list(part), seconds, job.earlier_searches, part=part) for part in pieces]
        return cls(job, parts) if len(parts) > 1 else None

    def final_job(self) -> TryJob | None:
        """Once all have reported: a short search that starts from their best, measures those again, and is judged."""
        if len(self.reports) < len(self.parts):
            return None
        found = [report for report in self.reports if report and report.search]
        if not found:
            return self.whole
        search = pooled([report.search for report in found if report.search], side_by_side=True)
        reason = f"{len(found)} like devices screened {len(search.trials)} settings, each in its own part of the space."
        decisions = [*self.whole.proposal.decisions, Decision(rule="shared_search", outcome="shared", reason=reason)]
        return replace(
            self.whole,
            proposal=self.whole.proposal.replace(search=search, decisions=decisions),
            search_seconds=SHORTEST_TUNE_S,
            earlier_searches=[*self.whole.earlier_searches, found[0].replace(search=search)],
        )


def split(space: Part, most: int) -> list[Part]:
    """Disjoint parts that cover `space`, by halving the largest again and again."""
    parts = [space]
    while len(parts) < most and _size(largest := max(parts, key=_size)) >= 2 * SMALLEST_PART:
        parts.remove(largest)
        parts += _halves(largest)
    return parts


def _size(part: Part) -> int:
    return sum(math.prod(map(len, knobs.values())) for knobs in part.values())


def _halves(part: Part) -> Sequence[Part]:
    names = list(part)
    if len(names) > 1:
        return [{name: part[name] for name in names[start::2]} for start in (0, 1)]
    knobs = part[names[0]]
    widest = max(knobs, key=lambda knob: len(knobs[knob]))
    # Every other value, so that no device is left with only the hopeless end of a knob.
    return [{names[0]: {**knobs, widest: knobs[widest][start::2]}} for start in (0, 1)]
