# SPDX-License-Identifier: MIT
"""Which device has which work, and what becomes of that work when its device fails."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from qx.base.errors import DeviceFails, OutOfTime
from qx.base.progress import Progress
from qx.beam.moves import Move
from qx.contract.records.experiment import Experiment
from qx.contract.records.reasons import Reason
from qx.experiment.jobs import Job, NoteJob, OverallJob
from qx.fleet.interface import Fleet, FleetRunner, NodeLost, label
from qx.fleet.sharing import SharedSearch

# Work that has seen this many devices fail may be the cause, and must not take the whole fleet down.
MOST_FAILURES = 2


@dataclass(eq=False)
class Assignment:
    """One job on its way to a record. Any device of that name may run it."""

    device_label: str
    move: Move
    job: Job | Callable[[FleetRunner], Job]
    """A function where a model has yet to write it."""
    deadline: float
    snapshot: Any
    changes_seen: int
    """How many of this run's applied changes the snapshot holds."""
    fallback: Experiment | None = None
    """What to record if the job brings no result."""
    search: SharedSearch | None = None
    """Of which the job is one part."""
    setup: str | None = None
    """Of the devices that share that search."""
    failures: int = 0

    def suits(self, runner: FleetRunner) -> bool:
        return runner.device.label == self.device_label and self.setup in (None, runner.setup)

    def run(self, runner: FleetRunner) -> Experiment:
        runner.progress.deadline = self.deadline
        # Kept, so that the model is not paid again if the device fails.
        job = self.job = self.job(runner) if callable(self.job) else self.job
        if isinstance(job, NoteJob):
            runner.progress.deadline = float("inf")
        return runner.run(job)


class Dispatch:
    def __init__(self, fleet: Fleet, progress: Progress, device_counts: Counter[str]) -> None:
        self._fleet, self._progress, self._device_counts = fleet, progress, device_counts
        self._idle: dict[str, list[FleetRunner]] = {}
        for runner in fleet.runners:
            self._idle.setdefault(runner.device.label, []).append(runner)
        self._usable = list(fleet.runners)
        self._away: dict[Future[Experiment], tuple[Assignment, FleetRunner]] = {}
        self._due: list[Assignment] = []
        self._last_failure: DeviceFails | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._away or self._due)

    def is_due(self, assignment: Assignment) -> bool:
        return assignment in self._due

    def idle(self, device_label: str) -> list[FleetRunner]:
        return list(self._idle[device_label])

    def under_way(self, device_label: str) -> tuple[Move, ...]:
        assignments = [*self._due, *(assignment for assignment, _ in self._away.values())]
        return tuple({id(each.move): each.move for each in assignments if each.device_label == device_label}.values())

    def send(self, assignment: Assignment, runner: FleetRunner | None = None) -> None:
        """To `runner`, which must be idle; or else to the first device that comes free."""
        if runner is None:
            self._due.append(assignment)
            return
        self._idle[assignment.device_label].remove(runner)
        self._away[self._fleet.start(runner, assignment.snapshot, lambda: assignment.run(runner))] = assignment, runner

    def start_due(self) -> None:
        """Raises what the last device failed with, once none is left."""
        if self._last_failure and not (self._due or self._usable):
            raise self._last_failure
        for assignment in list(self._due):
            if runner := next(filter(assignment.suits, self._idle[assignment.device_label]), None):
                self._due.remove(assignment)
                self.send(assignment, runner)

    def collect(self) -> tuple[Assignment, Experiment | None]:
        """Waits for one assignment. It has no experiment where it was sent elsewhere or given up."""
        if stranded := next((assignment for assignment in self._due if not self._can_run(assignment)), None):
            self._due.remove(stranded)
            return stranded, stranded.fallback
        # A note takes no time, and the plan that made it holds only until the next record.
        notes = [future for future, (assignment, _) in self._away.items() if assignment.move.note]
        future = self._fleet.wait(notes or self._away.keys())
        assignment, runner = self._away.pop(future)
        if isinstance(failure := future.exception(), DeviceFails):
            return assignment, self._set_aside(runner, assignment, failure)
        self._idle[assignment.device_label].append(runner)
        if assignment.fallback and isinstance(failure, OutOfTime):
            return assignment, assignment.fallback
        return assignment, future.result()

    def _can_run(self, assignment: Assignment) -> bool:
        return any(map(assignment.suits, self._usable))

    def _set_aside(self, runner: FleetRunner, assignment: Assignment, failure: DeviceFails) -> Experiment | None:
        self._usable.remove(runner)
        self._device_counts[runner.device.label] -= 1
        self._last_failure = failure
        assignment.failures += 1
        if self._usable:
            self._progress.note(f"{label(runner)} is set aside, and the run goes on: {failure}")
        if self._can_run(assignment) and assignment.failures < MOST_FAILURES:
            self._progress.note(f"{assignment.move.proposal.title!r} goes to another {assignment.device_label}.")
            self.send(assignment)
            return None
        return assignment.fallback or _unfinished(assignment, runner, failure)


def _unfinished(assignment: Assignment, runner: FleetRunner, failure: DeviceFails) -> Experiment | None:
    if assignment.failures >= MOST_FAILURES:
        reason, said = Reason.CRASH, f"Nothing was measured: {assignment.failures} devices failed while they ran it."
    elif isinstance(failure, NodeLost):
        reason, said = (
            Reason.NODE_LOST,
            "Its node was lost, and no like device is left. The next run takes the step again.",
        )
    else:
        return None
    if isinstance(assignment.job, OverallJob | NoteJob):
        return None
    proposal = assignment.move.proposal if callable(assignment.job) else assignment.job.proposal
    return Experiment.of(
        proposal,
        verdict="INCONCLUSIVE",
        reason=reason,
        explanation=said,
        device=runner.device.name,
        node=runner.node,
    )
