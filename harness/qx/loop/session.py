# SPDX-License-Identifier: MIT
"""The loop: look, plan, carry out, record."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from qx.contract.errors import BadInput, OutOfTime
from qx.contract.experiment import Experiment
from qx.contract.progress import Progress
from qx.loop import budget
from qx.loop.endings import conclude
from qx.loop.history import History
from qx.loop.planner import plan
from qx.loop.situation import Focus, Move, Obstacle, Papers, Situation, Stop
from qx.loop.standing import Standing, survey
from qx.loop.station import Note, Overall, Profile, Station, Try
from qx.loop.thinking import Purse
from qx.loop.writing import Writer
from qx.propose.clients import HOW_TO_ADD_A_MODEL, Client, OverBudget
from qx.record.recorder import Recorder

# The search starts from these, and more would only make each start slower than the last.
EARLIER_SEARCHES = 20


@dataclass
class Watcher:
    """How a run shows itself, without printing."""

    progress: Progress = field(default_factory=Progress)
    on_beam: Callable[[Sequence[Standing]], None] = lambda standings: None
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
        papers: Papers,
        terms: Terms,
        station: Station,
        recorder: Recorder,
        purse: Purse,
        client: Client | None,
        watcher: Watcher,
    ) -> None:
        self._papers, self._terms, self._station, self._recorder = papers, terms, station, recorder
        self._purse, self._client, self._watcher, self._progress = purse, client, watcher, watcher.progress
        self._writer = Writer(client, purse, station, watcher.progress) if client else None
        experiments = recorder.store.experiments()
        self._history, self._count = History(station.device.name, experiments), len(experiments)
        self._unreadable: str | None = None
        self._out_of_money: Obstacle | None = None

    def work(self) -> Stop:
        try:
            stop = self._work_the_beam()
        except OutOfTime:
            stop = Stop("budget", "The budget ended during an experiment, which the next run takes up again.")
        finally:
            if self._writer:
                self._writer.drop_ahead("the run ends")
        self._measure_overall()
        return stop

    def _work_the_beam(self) -> Stop:
        while True:
            situation = self.look()
            standings = survey(situation)
            self._watcher.on_beam(standings)
            move = plan(standings, situation)
            if isinstance(move, Stop):
                return move
            try:
                self.take(move, situation, standings)
            except OverBudget as error:
                self._out_of_money = Obstacle("max_usd", str(error))
                self._progress.note(f"{error} The run goes on with what needs no model.")

    def look(self) -> Situation:
        """Reads the backlog, findings and contracts again, since people steer a run by editing them."""
        try:
            self._papers, self._unreadable = Papers.read(self._papers.workspace), None
        except BadInput as error:
            if str(error) != self._unreadable:
                self._progress.note(f"{error} Until then the run keeps to the last backlog that it could read.")
            self._unreadable = str(error)
        settings = self._papers.workspace.settings
        may_run_model_code = self._station.sandboxed or settings.allow_unsandboxed
        return Situation(
            self._papers,
            self._history,
            self._station.device,
            self._terms.focus,
            model=self._client.description if self._client else "",
            no_author=self._obstacle(may_run_model_code),
            may_run_model_code=may_run_model_code,
            run_id=self._recorder.run_id,
            applies=settings.is_target(self._station.device) and not self._terms.review,
            seconds_left=self._closing_time() - self._overall_seconds() - time.monotonic(),
            tune_seconds=budget.tune_seconds(self._terms.budget_s),
        )

    def take(self, move: Move, situation: Situation, standings: Sequence[Standing] = ()) -> Experiment:
        self._watcher.on_move(move)
        self._progress.deadline = self._closing_time() - self._overall_seconds()
        if self._writer and move.kind in ("write", "advise"):
            move = (self._writer.write if move.kind == "write" else self._writer.advise)(move, situation)
            self._watcher.on_move(move)
        if move.kind == "note":
            self._progress.deadline = float("inf")
        elif self._writer:
            self._writer.think_ahead(_drafts_after(move, standings, situation), situation)
        return self.record(self._station.perform(self._job(move, situation)))

    def _job(self, move: Move, situation: Situation) -> Try | Profile | Note:
        if move.kind == "note":
            return Note(move.proposal, move.verdict, move.reason, move.explanation)
        if move.kind == "profile":
            return Profile(move.proposal)
        kernel = move.proposal.kernel
        searches = [record for record in self._history.of_kernel[kernel] if record.search][-EARLIER_SEARCHES:]
        seconds = budget.search_seconds(kernel, situation, self._progress.seconds_left)
        return Try(move.proposal, move.variants, seconds, searches, self._history.judged_patches(kernel))

    def record(self, experiment: Experiment) -> Experiment:
        # A finished experiment is kept, however late it is.
        self._progress.deadline = float("inf")
        final = self._recorder.record(self._with_conclusions(experiment))
        self._history.add(final)
        self._count += 1
        self._watcher.on_record(final)
        return final

    def _with_conclusions(self, experiment: Experiment) -> Experiment:
        """One record holds a verdict and what it does to the beam, so that no kill can come between the two."""
        situation = self.look()
        lands = experiment.verdict == "CANDIDATE" and situation.applies and not experiment.waits
        foreseen = experiment.model_copy(
            update={"run": situation.run_id, "verdict": "KEPT" if lands else experiment.verdict}
        )
        situation = replace(situation, history=self._history.including(foreseen))
        joining = sum(change.action == "add" for change in experiment.beam_changes)
        found = conclude(survey(situation), situation, joining)
        # A backlog that cannot be read may hold edits to a family, which removing it would lose.
        changes = [change for change in found.changes if not (self._unreadable and change.action == "remove")]
        return experiment.model_copy(
            update={
                "beam_changes": [*experiment.beam_changes, *changes],
                "decisions": [*experiment.decisions, *found.decisions],
            }
        )

    def _measure_overall(self) -> None:
        for kernel in budget.overall_due(self._history, self._kernels_in_focus()):
            self._progress.deadline = self._closing_time()
            to_first = self._recorder.store.patch_to_first(kernel, self._history.device_name)
            if not to_first.files:
                continue
            try:
                if budget.judge_seconds(self._history, kernel) > self._progress.seconds_left:
                    raise OutOfTime
                self._progress.note(f"Measuring {kernel} against its first incumbent.")
                self.record(self._station.perform(Overall(kernel, to_first)))
            except OutOfTime:
                self._progress.note(f"No time is left to measure {kernel}'s overall gain. The next run does it.")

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
        return [name for name in self._papers.kernels if self._terms.focus.kernel in (None, name)]

    def _closing_time(self) -> float:
        return self._terms.ends - budget.report_seconds(self._count)

    def _overall_seconds(self) -> float:
        return budget.overall_seconds(self._history, self._kernels_in_focus())


def _drafts_after(move: Move, standings: Sequence[Standing], situation: Situation) -> list[Move]:
    """Other families' drafts that there is time to judge. Other kernels come first: `move` cannot spoil those."""
    left = situation.seconds_left - budget.seconds_needed(move, situation)
    moves = [each.move for each in standings if each.move and situation.focus.covers(each.idea)]
    drafts = [each for each in moves if each.kind == "write" and each.proposal.family != move.proposal.family]
    timely = [each for each in drafts if budget.seconds_needed(each, situation) <= left]
    return sorted(timely, key=lambda each: each.proposal.kernel == move.proposal.kernel)
