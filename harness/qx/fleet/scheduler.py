# SPDX-License-Identifier: MIT
"""The loop's phases on many devices at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from qx.base.errors import OutOfTime
from qx.beam.moves import Move, Stop
from qx.beam.planner import plan
from qx.beam.state import BeamState
from qx.beam.status import FamilyStatus
from qx.contract.records.experiment import Experiment
from qx.contract.records.reasons import StopReason
from qx.experiment.jobs import Job, TryJob
from qx.experiment.validity import overtakers
from qx.fleet.dispatch import Assignment, Dispatch
from qx.fleet.interface import Fleet, FleetRunner
from qx.fleet.overtaking import held_back, judged_again, pinned
from qx.fleet.sharing import SharedSearch
from qx.loop.phases import NO_TIME_FOR_OVERALL, OUT_OF_TIME, Phases, prepared
from qx.propose.models.clients import ModelDown, OverBudget
from qx.record.store import was_applied


class ManyDevices:
    def __init__(self, fleet: Fleet) -> None:
        self.runners, self._fleet = fleet.runners, fleet

    def work(self, phases: Phases) -> Stop:
        scheduler = Scheduler(self._fleet, phases)
        with phases.drafting():
            stop = scheduler.work_the_beam()
        scheduler.measure_overall()
        return stop


class Scheduler:
    def __init__(self, fleet: Fleet, phases: Phases) -> None:
        self._fleet, self._phases, self._progress = fleet, phases, phases.watcher.progress
        self._dispatch = Dispatch(fleet, self._progress, phases.device_counts)
        phases.under_way = self._dispatch.under_way
        self._applied: list[Experiment] = []
        self._snapshot: object = None
        """It serves all assignments until the next look at the beam, or the next record."""

    def work_the_beam(self) -> Stop:
        overdue = False
        while True:
            self._dispatch.start_due()
            stops = [OUT_OF_TIME] if overdue else [self._fill_idle(name) for name in self._phases.device_counts]
            if not self._dispatch.is_busy:
                if not overdue and self._phases.waited_for_model():
                    continue
                return min(filter(None, stops), key=lambda stop: list(StopReason).index(stop.reason))
            try:
                self._settle(*self._dispatch.collect())
            except OutOfTime:
                overdue = True
            except (OverBudget, ModelDown) as error:
                self._phases.stop_asking_models(error)

    def measure_overall(self) -> None:
        for name in self._phases.device_counts:
            for job in self._phases.overall_jobs(name):
                assignment = self._assignment(name, Move(job), partial(self._phases.if_in_time, job))
                self._dispatch.send(replace(assignment, deadline=self._phases.closing_time()))
        self._dispatch.start_due()
        while self._dispatch.is_busy:
            try:
                self._settle(*self._dispatch.collect())
            except OutOfTime:
                self._progress.note(NO_TIME_FOR_OVERALL)
            self._dispatch.start_due()

    def _fill_idle(self, device_label: str) -> Stop | None:
        """Gives a move to each idle device of that name. Returns why some got none."""
        if not (idle := self._dispatch.idle(device_label)):
            return None
        beam, self._snapshot = self._phases.look(device_label), None
        moves, stop = plan_several(self._phases.survey(beam), beam, len(idle))
        # Devices that are left over help with the searches, in equal shares.
        share = self._phases.device_counts[device_label] // (len(beam.under_way) + len(moves) or 1) if stop else 1
        runners, spare = idle[: len(moves)], idle[len(moves) :]
        for move, runner in zip(moves, runners, strict=True):
            helpers = [other for other in spare if other.setup == runner.setup][: max(share - 1, 0)]
            used = self._start(move, beam, [runner, *helpers])
            spare = [other for other in spare if other not in used]
        return stop

    def _start(self, move: Move, beam: BeamState, runners: list[FleetRunner]) -> list[FleetRunner]:
        """On the first of `runners`, or on several for a search. Returns those that it took."""
        self._phases.watcher.on_move(move)
        job = self._job_for(move, beam)
        assert beam.device
        assignment = self._assignment(beam.device.label, move, job)
        kernel = beam.inputs.kernels.get(str(move.proposal.kernel))
        if kernel and isinstance(job, TryJob) and (search := SharedSearch.of(job, kernel, len(runners))):
            for part, runner in zip(search.parts, runners, strict=False):
                self._dispatch.send(replace(assignment, job=part, search=search, setup=runner.setup), runner)
            return runners[: len(search.parts)]
        self._dispatch.send(assignment, runners[0])
        return runners[:1]

    def _job_for(self, move: Move, beam: BeamState) -> Job | Callable[[FleetRunner], Job]:
        """Where a model has a part in it, the job is made later, in the thread that waits for its device."""
        if isinstance(move.work, Job):
            return prepared(move.work, beam, beam.seconds_left)
        assert beam.device
        return partial(self._phases.propose, pinned(move, beam.device), replace(beam, history=beam.history.copy()))

    def _assignment(self, device_label: str, move: Move, job: Job | Callable[[FleetRunner], Job]) -> Assignment:
        self._snapshot = self._snapshot or self._fleet.snapshot()
        deadline = self._phases.deadline(device_label)
        job = replace(job, in_run=True) if isinstance(job, Job) else job
        return Assignment(device_label, move, job, deadline, self._snapshot, len(self._applied))

    def _settle(self, assignment: Assignment, result: Experiment | None) -> None:
        """Records what came back, unless more has to be done with it first."""
        if assignment.search and not self._dispatch.is_due(assignment):
            assignment.search.reports.append(result)
            if final := assignment.search.final_job():
                self._dispatch.send(self._assignment(assignment.device_label, assignment.move, final))
        elif result:
            needs_today = result.profile or (result.verdict == "CANDIDATE" and not result.waits)
            since = self._applied[assignment.changes_seen :] if needs_today else []
            if newer := overtakers(result, since, self._phases.workspace):
                self._take_up_again(assignment, result, newer)
            else:
                self._record(result)

    def _take_up_again(self, assignment: Assignment, result: Experiment, newer: list[Experiment]) -> None:
        waiting = None if result.profile else held_back(result, newer)
        job = assignment.job if result.profile else judged_again(result, newer, self._phases.workspace)
        if job:
            self._progress.note(f"{result.kernel} changed while {result.title!r} ran, so it is taken up again.")
            again = self._assignment(assignment.device_label, assignment.move, job)
            self._dispatch.send(replace(again, fallback=waiting))
        elif waiting:
            self._record(waiting)

    def _record(self, experiment: Experiment) -> None:
        final, self._snapshot = self._phases.record(experiment), None
        if was_applied(final):
            self._applied.append(final)


def plan_several(statuses: Sequence[FamilyStatus], beam: BeamState, most: int) -> tuple[list[Move], Stop | None]:
    """Moves that can run side by side, and why there are no more. A note ends them, as its record changes the beam."""
    moves: list[Move] = []
    while len(moves) < most and not (moves and moves[-1].note):
        move = plan(statuses, replace(beam, under_way=(*beam.under_way, *moves)))
        if isinstance(move, Stop):
            return moves, move
        moves.append(move)
    return moves, None
