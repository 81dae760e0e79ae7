# SPDX-License-Identifier: MIT
"""The phases of a run around the judge: look at the beam, propose, and record."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import product

from qx.base.errors import BadInput, NeedsPerson, OutOfTime
from qx.base.progress import Progress
from qx.beam import budget
from qx.beam.goals.endings import conclude
from qx.beam.history import ENDINGS, History
from qx.beam.moves import AskAuthor, Move, Stop
from qx.beam.state import BeamInputs, BeamState, Focus, Obstacle
from qx.beam.status import FamilyStatus, status_of, survey
from qx.contract.devices.device_models import ran_on
from qx.contract.records.experiment import Decision, Experiment
from qx.contract.records.reasons import Reason, StopReason
from qx.experiment.jobs import Job, NoteJob, OverallJob, TryJob, measurement_of
from qx.experiment.pipeline import Pipeline
from qx.experiment.runner import NO_SANDBOX, JobRunner
from qx.loop.ahead import BuildAhead, drafts_after, patch_after
from qx.loop.credit import tuned_first
from qx.loop.drafting import Drafter
from qx.loop.shelf import Shelf
from qx.loop.spending import Spending
from qx.propose.models.clients import Client, ModelDown, OverBudget, why_no_model

# The search starts from these, and more would only make each start slower than the last.
EARLIER_SEARCHES = 20
OUT_OF_TIME = Stop(StopReason.BUDGET, "The budget ended during an experiment, which the next run takes up again.")
NO_TIME_FOR_OVERALL = "No time is left to measure a kernel's overall gain. The next run does it."


@dataclass
class Watcher:
    """How a run shows itself, without printing."""

    progress: Progress = field(default_factory=Progress)
    on_beam: Callable[[Sequence[FamilyStatus]], None] = lambda statuses: None
    on_move: Callable[[Move], None] = lambda move: None
    on_record: Callable[[Experiment], None] = lambda experiment: None


@dataclass(frozen=True)
class RunLimits:
    ends: float = math.inf
    """When the process must have ended, on the clock of time.monotonic."""
    budget_s: float = math.inf
    focus: Focus = field(default_factory=Focus)


class Phases:
    def __init__(
        self,
        inputs: BeamInputs,
        limits: RunLimits,
        runners: Sequence[JobRunner],
        pipeline: Pipeline,
        spending: Spending,
        client: Client | None,
        watcher: Watcher,
    ) -> None:
        self.workspace, self.watcher = inputs.workspace, watcher
        self.device_counts = Counter(runner.device.label for runner in runners)
        """How many of each model are still usable."""
        self.under_way: Callable[[str], tuple[Move, ...]] = lambda device_label: ()
        """What other devices of a model are working on."""
        self._inputs, self._limits, self._pipeline, self._client = inputs, limits, pipeline, client
        self._devices = {runner.device.label: runner.device for runner in runners}
        self._unsandboxed = {runner.device.label for runner in runners if not runner.runs_model_code}
        self._drafters = {each: Drafter(client, spending, each, each.progress) for each in runners} if client else {}
        experiments = pipeline.store.experiments()
        self._histories = {name: History(device, experiments) for name, device in self._devices.items()}
        self._count = len(experiments)
        self._unreadable: str | None = None
        self._out_of_money: Obstacle | None = None
        self._model_was_down = self._outage_outlasts_budget = False
        self._shelf = Shelf(self.workspace.root)
        self._shelf.tidy(experiments)

    def look(self, device_label: str) -> BeamState:
        """Reads the backlog, findings and contracts again, since people steer a run by editing them."""
        try:
            self._inputs, self._unreadable = BeamInputs.read(self.workspace, self._inputs), None
        except BadInput as error:
            if str(error) != self._unreadable:
                self.watcher.progress.note(f"{error} Until then the run keeps to the last backlog that it could read.")
            self._unreadable = str(error)
        device, recorder = self._devices[device_label], self._pipeline.recorder
        return BeamState(
            self._inputs,
            self._histories[device_label],
            device,
            self._limits.focus,
            model=self._client.description if self._client else "",
            no_author=self._obstacle(device_label),
            may_run_model_code=device_label not in self._unsandboxed,
            run_id=recorder.run_id,
            applies=recorder.applies and self.workspace.settings.is_target(device),
            seconds_left=self.deadline(device_label) - time.monotonic(),
            tune_seconds=budget.tune_seconds(self._limits.budget_s),
            under_way=self.under_way(device_label),
            devices=self.device_counts[device_label],
        )

    def survey(self, beam: BeamState) -> list[FamilyStatus]:
        statuses = [tuned_first(self._with_stored_draft(status, beam), beam) for status in survey(beam)]
        self.watcher.on_beam(statuses)
        return statuses

    def propose(self, move: Move, beam: BeamState, runner: JobRunner, build_ahead: BuildAhead | None = None) -> Job:
        """The move's job, by way of a model where it needs one. With `build_ahead` the next is prepared meanwhile."""
        drafter = self._drafters.get(runner)
        if drafter and not isinstance(move.work, Job):
            move = (drafter.write if isinstance(move.work, AskAuthor) else drafter.advise)(move, beam)
            self.watcher.on_move(move)
        if build_ahead and not move.note:
            if following := patch_after(move, beam):
                build_ahead(following)
            if drafter and beam.no_author is None:
                drafter.draft_ahead(drafts_after(move, beam), beam, move.proposal, build_ahead)
        assert isinstance(move.work, Job)
        if isinstance(move.work, NoteJob):
            runner.progress.deadline = math.inf
        return prepared(move.work, beam, runner.progress.seconds_left)

    def record(self, experiment: Experiment) -> Experiment:
        # A finished experiment is kept, however late it is.
        self.watcher.progress.deadline = math.inf
        final = self._pipeline.record(self._with_conclusions(experiment))
        for history in self._histories.values():
            history.add(final)
        self._count += 1
        for change, drafter in product(final.beam_changes, self._drafters.values()):
            if change.action in ENDINGS:
                drafter.forget(change.title)
        self._shelf.settle(final)
        self.watcher.on_record(final)
        return final

    def overall_jobs(self, device_label: str) -> Iterator[OverallJob]:
        """The closing measurements."""
        asked = Decision(rule="measure", outcome="overall", reason="Several wins' gains do not multiply.")
        for kernel in budget.overall_due(self._histories[device_label], self._kernels_in_focus()):
            if (to_first := self._pipeline.store.patch_to_first(kernel, self._devices[device_label])).files:
                yield OverallJob(measurement_of(kernel).with_decisions(asked), to_first)

    def if_in_time(self, job: OverallJob, runner: JobRunner) -> Job:
        if budget.judge_seconds(self._histories[runner.device.label], job.kernel) > runner.progress.seconds_left:
            raise OutOfTime
        runner.progress.note(f"Measuring {job.kernel} against its first incumbent.")
        return job

    @contextmanager
    def drafting(self) -> Iterator[None]:
        try:
            yield
        finally:
            for drafter in self._drafters.values():
                drafter.drop_ahead("the run ends")

    def stop_asking_models(self, error: OverBudget | ModelDown) -> None:
        """For this run, where the money is gone. An outage ends by the client's clock."""
        if isinstance(error, OverBudget):
            self._out_of_money = Obstacle(Reason.MAX_USD, str(error))
            self.watcher.progress.note(f"{error} The run goes on with what needs no model.")

    def waited_for_model(self) -> bool:
        """With nothing else to do, waits until a model that is down may be asked again. Then the beam is due a look."""
        was_down, self._model_was_down = self._model_was_down, False
        if was_down and self._client and (outage := self._client.outage):
            self._outage_outlasts_budget = outage.next_try >= max(map(self.deadline, self._devices))
            if self._outage_outlasts_budget:
                return False
            self.watcher.progress.on_stage("waiting for the model", 0, 0)
            time.sleep(max(0, outage.next_try - time.monotonic()))
        return was_down

    def explained(self, stop: Stop) -> Stop:
        """With what a person has to know in the morning. Raises where a bug of theirs left nothing else to do."""
        outage, recorded = self._client and self._client.outage, self._pipeline.recorder.recorded
        if outage and (stop.reason == StopReason.BUDGET or self._outage_outlasts_budget):
            said = f"The model was still down when the budget ended: {outage.cause}. No idea was marked as tried."
            stop = Stop(StopReason.BUDGET, said)
        failures = [each for history in self._histories.values() for each in history.failing.values()]
        bugs = [each.explanation for each in failures if each.run == self._pipeline.recorder.run_id]
        if bugs and stop.reason == StopReason.WAITING and all(each.verdict == "DEFERRED" for each in recorded):
            raise NeedsPerson(" ".join(bugs))
        return Stop(stop.reason, " ".join([stop.explanation, *bugs]))

    def closing_time(self) -> float:
        return self._limits.ends - budget.report_seconds(self._count)

    def deadline(self, device_label: str) -> float:
        """For an experiment: the closing measurements come after it."""
        history, devices = self._histories[device_label], self.device_counts[device_label]
        return self.closing_time() - budget.overall_seconds(history, self._kernels_in_focus(), devices)

    def _with_conclusions(self, experiment: Experiment) -> Experiment:
        """One record holds a verdict and what it does to the beam, so that no kill can come between the two."""
        beam = self.look(next(label for label, device in self._devices.items() if ran_on(experiment, device)))
        beam = replace(beam, history=beam.history.including(self._pipeline.recorder.foresee(experiment)))
        joining = sum(change.action == "add" for change in experiment.beam_changes)
        found = conclude(survey(beam), beam, joining)
        # A backlog that cannot be read may hold edits to a family, which removing it would lose.
        changes = [change for change in found.changes if not (self._unreadable and change.action == "remove")]
        return experiment.replace(beam_changes=[*experiment.beam_changes, *changes]).with_decisions(*found.decisions)

    def _obstacle(self, device_label: str) -> Obstacle | None:
        if self._client is None:
            return Obstacle(
                Reason.NEEDS_MODEL, f"This step needs a model. {why_no_model(self.workspace.settings.models)}"
            )
        if device_label in self._unsandboxed:
            return Obstacle(Reason.NEEDS_SANDBOX, NO_SANDBOX)
        outage = self._client.outage
        if outage and outage.next_try > time.monotonic() and not self._out_of_money:
            self._model_was_down = True
            return Obstacle(Reason.MODEL_DOWN, f"The model is down: {outage.cause}. qx keeps asking.")
        return self._out_of_money

    def _with_stored_draft(self, status: FamilyStatus, beam: BeamState) -> FamilyStatus:
        """A draft that is paid for needs neither more money nor the model's server."""
        if status.waits_for not in (Reason.MAX_USD, Reason.MODEL_DOWN):
            return status
        family, stored = status.family, self._shelf.of_family(beam.history.device_name, status.family.title)
        steps = {draft.subject.step for draft in stored if not draft.fault}
        ready = status_of(family, replace(beam, no_author=None)) if steps else status
        return ready if ready.move and ready.move.proposal.step in (None, *steps) else status

    def _kernels_in_focus(self) -> list[str]:
        return [name for name in self._inputs.kernels if self._limits.focus.kernel in (None, name)]


def prepared(job: Job, beam: BeamState, seconds_left: float) -> Job:
    """A candidate's job, with its time for a search and what the records already know."""
    if not isinstance(job, TryJob):
        return replace(job, in_run=True)
    return replace(
        job,
        in_run=True,
        search_seconds=budget.search_seconds(job.kernel, beam, seconds_left),
        earlier_searches=[record for record in beam.history.of_kernel[job.kernel] if record.search][-EARLIER_SEARCHES:],
        judged=beam.judged_patches(job.kernel),
    )
