# SPDX-License-Identifier: MIT
"""One knob search on several like devices: each takes a part of the space, and one then picks the finalist."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from qx.beam.budget import SHORTEST_TUNE_S
from qx.contract.experiment import Decision, Experiment
from qx.contract.workspace import Kernel
from qx.loop.station import Part, Scout, Try, pooled
from qx.propose.search.tune import searchable

# A part of fewer settings than one compile holds costs more to start than it saves.
SMALLEST_PART = 48
# The record keeps every part's trials, and has to stay small enough to commit.
MOST_PARTS = 16


@dataclass(eq=False)
class SharedSearch:
    whole: Try
    scouts: list[Scout]
    reports: list[Experiment | None] = field(default_factory=list)

    @classmethod
    def of(cls, job: Try, kernel: Kernel, devices: int) -> "SharedSearch | None":
        """None where the space or the time is too small to share."""
        seconds = job.search_seconds - SHORTEST_TUNE_S
        if devices < 2 or not job.variants or seconds < SHORTEST_TUNE_S:
            return None
        space = {name: kernel.contract.variants[name].knobs for name in searchable(kernel, job.variants)}
        parts = split(space, min(devices, MOST_PARTS))
        scouts = [Scout(job.proposal, part, seconds, job.earlier_searches) for part in parts]
        return cls(job, scouts) if len(scouts) > 1 else None

    def finale(self) -> Try | None:
        """Once all have reported: a short search that starts from their best, measures those again, and is judged."""
        if len(self.reports) < len(self.scouts):
            return None
        found = [report for report in self.reports if report and report.search]
        if not found:
            return self.whole
        search = pooled([report.search for report in found if report.search], side_by_side=True)
        reason = f"{len(found)} like devices screened {len(search.trials)} settings, each in its own part of the space."
        decisions = [*self.whole.proposal.decisions, Decision(rule="shared_search", outcome="shared", reason=reason)]
        return replace(
            self.whole,
            proposal=self.whole.proposal.model_copy(update={"search": search, "decisions": decisions}),
            search_seconds=SHORTEST_TUNE_S,
            earlier_searches=[*self.whole.earlier_searches, found[0].model_copy(update={"search": search})],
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
