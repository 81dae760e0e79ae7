# SPDX-License-Identifier: MIT
"""The loop: look, plan, carry out, record."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from qx.base.errors import BadInput, OutOfTime
from qx.base.progress import Progress
from qx.beam import budget
from qx.beam.endings import conclude
from qx.beam.history import History
from qx.beam.planner import STOP_REASONS, plan_several
from qx.beam.state import BeamInputs, BeamState, Focus, Move, Obstacle, Stop
from qx.beam.status import FamilyStatus, survey
from qx.contract.experiment import Experiment, Proposal
from qx.fleet.dispatch import Dispatch, Errand
from qx.fleet.overtaking import held_back, overtakers, second_hearing
from qx.fleet.sharing import SharedSearch
from qx.loop.jobs import Jobs, if_in_time
from qx.loop.posts import Fleet, Post
from qx.loop.station import Job, Overall, Try
from qx.loop.thinking import Spending
from qx.propose.models.clients import HOW_TO_ADD_A_MODEL, Client, OverBudget
from qx.record.recorder import Recorder
from qx.record.store import was_applied


@dataclass
class Watcher:
    """How a run shows itself, without printing."""

    progress: Progress = field(default_factory=Progress)
    on_beam: Callable[[Sequence[FamilyStatus]], None] = lambda standings: None
    on_move: Callable[[Move], None] = lambda move: None
    on_record: Callable[[Experiment], None] = lambda experiment: None


@dataclass(frozen=True)
class Terms:
    ends: float
    """When the process must have ended, on the clock of time.monotonic."""
    budget_s: float
    focus: Focus = field(default_factory=Focus)
    review: bool = False


class Session:
    def __init__(
        self,
        inputs: BeamInputs,
        terms: Terms,
        fleet: Fleet,
        recorder: Recorder,
        spending: Spending,
        client: Client | None,
        watcher: Watcher,
    ) -> None:
        self._inputs, self._terms, self._fleet, self._recorder = inputs, terms, fleet, recorder
        self._client, self._watcher, self._progress = client, watcher, watcher.progress
        self._dispatch = Dispatch(fleet, watcher.progress)
        self._jobs = Jobs(fleet.posts, client, spending, watcher.on_move)
        experiments = recorder.store.experiments()
        self._devices = {post.device.name: post.device for post in fleet.posts}
        self._unsandboxed = {post.device.name for post in fleet.posts if not post.sandboxed}
        self._histories, self._count = {name: History(name, experiments) for name in self._devices}, len(experiments)
        self._applied: list[Experiment] = []
        self._snapshot: object = None
        """It serves all errands until the next look, which every record takes too."""
        self._unreadable: str | None = None
        self._out_of_money: Obstacle | None = None

    def work(self) -> Stop:
        try:
            stop = self._work_the_beam()
        finally:
            self._jobs.drop_drafts()
        self._measure_overall()
        return stop

    def _work_the_beam(self) -> Stop:
        overdue = None
        while True:
            self._dispatch.start_due()
            stops = [overdue] if overdue else [self._fill_idle(name) for name in self._devices]
            if not self._dispatch.is_busy:
                return min(filter(None, stops), key=lambda stop: STOP_REASONS.index(stop.reason))
            try:
                self._settle(*self._dispatch.collect())
            except OutOfTime:
                overdue = Stop("budget", "The budget ended during an experiment, which the next run takes up again.")
            except OverBudget as error:
                self._out_of_money = Obstacle("max_usd", str(error))
                self._progress.note(f"{error} The run goes on with what needs no model.")

    def _fill_idle(self, device_name: str) -> Stop | None:
        """Gives a move to each idle device of that name. Returns why some got none."""
        if not (idle := self._dispatch.idle(device_name)):
            return None
        beam = self.look(device_name)
        standings = survey(beam)
        self._watcher.on_beam(standings)
        moves, stop = plan_several(standings, beam, len(idle))
        # Devices that are left over help with the searches, in equal shares.
        share = self._dispatch.usable(device_name) // (len(beam.under_way) + len(moves) or 1) if stop else 1
        posts, spare = idle[: len(moves)], idle[len(moves) :]
        for move, post in zip(moves, posts, strict=True):
            helpers = [other for other in spare if other.setup == post.setup][: max(share - 1, 0)]
            used = self._start(move, beam, standings, [post, *helpers])
            spare = [other for other in spare if other not in used]
        return stop

    def look(self, device_name: str | None = None) -> BeamState:
        """Reads the backlog, findings and contracts again, since people steer a run by editing them."""
        self._snapshot = None
        try:
            self._inputs, self._unreadable = BeamInputs.read(self._inputs.workspace, self._inputs), None
        except BadInput as error:
            if str(error) != self._unreadable:
                self._progress.note(f"{error} Until then the run keeps to the last backlog that it could read.")
            self._unreadable = str(error)
        settings, name = self._inputs.workspace.settings, device_name or next(iter(self._devices))
        may_run_model_code = name not in self._unsandboxed or settings.allow_unsandboxed
        return BeamState(
            self._inputs,
            self._histories[name],
            self._devices[name],
            self._terms.focus,
            model=self._client.description if self._client else "",
            no_author=self._obstacle(may_run_model_code),
            may_run_model_code=may_run_model_code,
            run_id=self._recorder.run_id,
            applies=settings.is_target(self._devices[name]) and not self._terms.review,
            seconds_left=self._deadline(name) - time.monotonic(),
            tune_seconds=budget.tune_seconds(self._terms.budget_s),
            under_way=self._dispatch.under_way(name),
        )

    def take(self, move: Move, beam: BeamState) -> Experiment:
        """One move alone, up to its record."""
        self._start(move, beam, (), self._dispatch.idle(beam.history.device_name)[:1])
        while not (record := self._settle(*self._dispatch.collect())):
            self._dispatch.start_due()
        return record

    def _start(self, move: Move, beam: BeamState, standings: Sequence[FamilyStatus], posts: list[Post]) -> list[Post]:
        """On the first of `posts`, or on several for a search. Returns those that it took."""
        self._watcher.on_move(move)
        job = self._jobs.for_move(move, beam, standings)
        errand = self._errand(beam.history.device_name, move, job)
        kernel = beam.inputs.kernels.get(str(move.proposal.kernel))
        if kernel and isinstance(job, Try) and (search := SharedSearch.of(job, kernel, len(posts))):
            for scout, post in zip(search.scouts, posts, strict=False):
                self._dispatch.send(replace(errand, job=scout, search=search, setup=post.setup), post)
            return posts[: len(search.scouts)]
        self._dispatch.send(errand, posts[0])
        return posts[:1]

    def _errand(self, device_name: str, move: Move, job: Job | Callable[[Post], Job]) -> Errand:
        self._snapshot = self._snapshot or self._fleet.snapshot()
        return Errand(device_name, move, job, self._deadline(device_name), self._snapshot, len(self._applied))

    def _settle(self, errand: Errand, result: Experiment | None) -> Experiment | None:
        """Records what came back, unless more has to be done with it first."""
        if errand.search and not self._dispatch.is_due(errand):
            errand.search.reports.append(result)
            if finale := errand.search.finale():
                self._dispatch.send(self._errand(errand.device_name, errand.move, finale))
            return None
        if result is None:
            return None
        workspace = self._inputs.workspace
        needs_today = result.profile or (result.verdict == "CANDIDATE" and not result.waits)
        if not needs_today or not (newer := overtakers(result, self._applied[errand.changes_seen :], workspace)):
            return self.record(result)
        waiting = None if result.profile else held_back(result, newer)
        job = errand.job if result.profile else second_hearing(result, newer, workspace)
        if job is None:
            assert waiting
            return self.record(waiting)
        self._progress.note(f"{result.kernel} changed while {result.title!r} ran, so it is taken up again.")
        self._dispatch.send(replace(self._errand(errand.device_name, errand.move, job), fallback=waiting))
        return None

    def record(self, experiment: Experiment) -> Experiment:
        # A finished experiment is kept, however late it is.
        self._progress.deadline = float("inf")
        final = self._recorder.record(self._with_conclusions(experiment))
        for history in self._histories.values():
            history.add(final)
        self._applied += [final] * was_applied(final)
        self._count += 1
        self._watcher.on_record(final)
        return final

    def _with_conclusions(self, experiment: Experiment) -> Experiment:
        """One record holds a verdict and what it does to the beam, so that no kill can come between the two."""
        beam = self.look(experiment.device)
        lands = experiment.verdict == "CANDIDATE" and beam.applies and not experiment.waits
        foreseen = experiment.model_copy(
            update={"run": beam.run_id, "verdict": "KEPT" if lands else experiment.verdict}
        )
        beam = replace(beam, history=beam.history.including(foreseen))
        joining = sum(change.action == "add" for change in experiment.beam_changes)
        found = conclude(survey(beam), beam, joining)
        # A backlog that cannot be read may hold edits to a family, which removing it would lose.
        changes = [change for change in found.changes if not (self._unreadable and change.action == "remove")]
        return experiment.model_copy(
            update={
                "beam_changes": [*experiment.beam_changes, *changes],
                "decisions": [*experiment.decisions, *found.decisions],
            }
        )

    def _measure_overall(self) -> None:
        for name, history in self._histories.items():
            for kernel in budget.overall_due(history, self._kernels_in_focus()):
                if (to_first := self._recorder.store.patch_to_first(kernel, name)).files:
                    job = partial(if_in_time, Overall(kernel, to_first), budget.judge_seconds(history, kernel))
                    move = Move("judge", Proposal(kernel=kernel, title=f"{kernel}: overall gain", proposer="qx"))
                    self._dispatch.send(replace(self._errand(name, move, job), deadline=self._closing_time()))
        self._dispatch.start_due()
        while self._dispatch.is_busy:
            try:
                self._settle(*self._dispatch.collect())
            except OutOfTime:
                self._progress.note("No time is left to measure a kernel's overall gain. The next run does it.")
            self._dispatch.start_due()

    def _obstacle(self, may_run_model_code: bool) -> Obstacle | None:
        if self._client is None:
            return Obstacle("needs_model", f"This step needs a model. {HOW_TO_ADD_A_MODEL}")
        if not may_run_model_code:
            advice = "Mend what `qx doctor` names, or set `allow_unsandboxed: true` in qx.yaml."
            return Obstacle(
                "needs_sandbox", f"A model's code runs only in the sandbox, which this system forbids. {advice}"
            )
        return self._out_of_money

    def _kernels_in_focus(self) -> list[str]:
        return [name for name in self._inputs.kernels if self._terms.focus.kernel in (None, name)]

    def _closing_time(self) -> float:
        return self._terms.ends - budget.report_seconds(self._count)

    def _deadline(self, device_name: str) -> float:
        """For an experiment: the closing measurements come after it."""
        history, devices = self._histories[device_name], self._dispatch.usable(device_name)
        return self._closing_time() - budget.overall_seconds(history, self._kernels_in_focus(), devices)
