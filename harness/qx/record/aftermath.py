# SPDX-License-Identifier: MIT
"""An index of what later records did to earlier ones."""

from collections import defaultdict
from collections.abc import Iterable

from qx.contract.records.experiment import APPLIED, Experiment
from qx.contract.records.patch import Change
from qx.contract.records.reasons import Reason
from qx.record.store import was_applied

REVIEW = "review"
RERUN_VERDICT = "verdict of the rerun"
"""The rules of the decisions in which a record names a person's action, and what the judge said of a rerun."""


class Aftermath:
    def __init__(self, experiments: Iterable[Experiment] = ()) -> None:
        self.reviews: dict[str, tuple[Experiment, ...]] = {}
        """By id: the records that accepted, rejected, reverted or reran it."""
        self.changes: dict[str, list[tuple[Experiment, Change]]] = defaultdict(list)
        """By path: what qx wrote there, oldest first."""
        self.repeats: dict[str, Experiment] = {}
        """By id of an applied win: the one that made the very same change again, after it had been taken out."""
        self._makers: dict[tuple[str, str], str] = {}
        for experiment in experiments:
            self.add(experiment)

    def add(self, record: Experiment) -> None:
        if record.outcome_of(REVIEW) or record.reason == Reason.REVERTED:
            for earlier in record.refers_to:
                self.reviews[earlier] = (*self.reviews.get(earlier, ()), record)
        for change in record.patch.files if was_applied(record) else []:
            self.changes[change.path].append((record, change))
        if record.verdict in APPLIED and record.patch.files:
            if (key := (record.patch.fingerprint, record.patch.reversed().fingerprint)) in self._makers:
                self.repeats[self._makers[key]] = record
            self._makers[key] = record.id

    def __copy__(self) -> "Aftermath":
        twin = Aftermath()
        twin.reviews, twin.repeats, twin._makers = dict(self.reviews), dict(self.repeats), dict(self._makers)
        twin.changes.update({path: list(changes) for path, changes in self.changes.items()})
        return twin
