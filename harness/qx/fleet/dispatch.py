# SPDX-License-Identifier: MIT
"""Which device has which work, and what becomes of that work when its device fails."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from qx.base.errors import DeviceFails, OutOfTime
from qx.base.progress import Progress
from qx.beam.history import NODE_LOST
from qx.beam.state import Move
from qx.contract.experiment import Experiment
from qx.fleet.sharing import SharedSearch
from qx.loop.posts import Fleet, NodeLost, Post, label
from qx.loop.station import Job, Note, Overall

# Work that has seen this many devices fail may be the cause, and must not take the whole fleet down.
MOST_FAILURES = 2


@dataclass(eq=False)
class Errand:
    """One job on its way to a record. Any device of that name may run it."""

    device_name: str
    move: Move
    job: Job | Callable[[Post], Job]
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

    def suits(self, post: Post) -> bool:
        return post.device.name == self.device_name and self.setup in (None, post.setup)

    def run(self, post: Post) -> Experiment:
        post.progress.deadline = self.deadline
        # Kept, so that the model is not paid again if the device fails.
        job = self.job = self.job(post) if callable(self.job) else self.job
        if isinstance(job, Note):
            post.progress.deadline = float("inf")
        return post.perform(job)


class Dispatch:
    def __init__(self, fleet: Fleet, progress: Progress) -> None:
        self._fleet, self._progress = fleet, progress
        self._idle: dict[str, list[Post]] = {}
        for post in fleet.posts:
            self._idle.setdefault(post.device.name, []).append(post)
        self._usable = list(fleet.posts)
        self._away: dict[Future[Experiment], tuple[Errand, Post]] = {}
        self._due: list[Errand] = []
        self._last_failure: DeviceFails | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._away or self._due)

    def is_due(self, errand: Errand) -> bool:
        return errand in self._due

    def usable(self, device_name: str) -> int:
        return sum(post.device.name == device_name for post in self._usable)

    def idle(self, device_name: str) -> list[Post]:
        return list(self._idle[device_name])

    def under_way(self, device_name: str) -> tuple[Move, ...]:
        errands = [*self._due, *(errand for errand, _ in self._away.values())]
        return tuple({id(each.move): each.move for each in errands if each.device_name == device_name}.values())

    def send(self, errand: Errand, post: Post | None = None) -> None:
        """To `post`, which must be idle; or else to the first device that comes free."""
        if post is None:
            self._due.append(errand)
            return
        self._idle[errand.device_name].remove(post)
        self._away[self._fleet.start(post, errand.snapshot, lambda: errand.run(post))] = errand, post

    def start_due(self) -> None:
        """Raises what the last device failed with, once none is left."""
        if self._last_failure and not (self._due or self._usable):
            raise self._last_failure
        for errand in list(self._due):
            if post := next(filter(errand.suits, self._idle[errand.device_name]), None):
                self._due.remove(errand)
                self.send(errand, post)

    def collect(self) -> tuple[Errand, Experiment | None]:
        """Waits for one errand. It has no experiment where it was sent elsewhere or given up."""
        if stranded := next((errand for errand in self._due if not self._can_run(errand)), None):
            self._due.remove(stranded)
            return stranded, stranded.fallback
        # A note takes no time, and the plan that made it holds only until the next record.
        notes = [future for future, (errand, _) in self._away.items() if errand.move.kind == "note"]
        future = self._fleet.wait(notes or self._away.keys())
        errand, post = self._away.pop(future)
        if isinstance(failure := future.exception(), DeviceFails):
            return errand, self._set_aside(post, errand, failure)
        self._idle[errand.device_name].append(post)
        return errand, errand.fallback if errand.fallback and isinstance(failure, OutOfTime) else future.result()

    def _can_run(self, errand: Errand) -> bool:
        return any(map(errand.suits, self._usable))

    def _set_aside(self, post: Post, errand: Errand, failure: DeviceFails) -> Experiment | None:
        self._usable.remove(post)
        self._last_failure = failure
        errand.failures += 1
        if self._usable:
            self._progress.note(f"{label(post)} is set aside, and the run goes on: {failure}")
        if self._can_run(errand) and errand.failures < MOST_FAILURES:
            self._progress.note(f"{errand.move.proposal.title!r} goes to another {errand.device_name}.")
            self.send(errand)
            return None
        return errand.fallback or _unfinished(errand, post, failure)


def _unfinished(errand: Errand, post: Post, failure: DeviceFails) -> Experiment | None:
    if errand.failures >= MOST_FAILURES:
        reason, said = "crash", f"Nothing was measured: {errand.failures} devices failed while they ran it."
    elif isinstance(failure, NodeLost):
        reason, said = NODE_LOST, "Its node was lost, and no like device is left. The next run takes the step again."
    else:
        return None
    if isinstance(errand.job, Overall | Note):
        return None
    proposal = errand.move.proposal if callable(errand.job) else errand.job.proposal
    where = {"device": errand.device_name, "node": post.node}
    return Experiment.of(proposal, verdict="INCONCLUSIVE", reason=reason, explanation=said, **where)
