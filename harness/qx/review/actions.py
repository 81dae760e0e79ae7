# SPDX-License-Identifier: MIT
"""A person's decisions. Each adds one record that refers to the old one, which stays as it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from qx.base.errors import BadInput, NeedsPerson
from qx.base.progress import Progress
from qx.contract.records.experiment import APPLIED, Decision, Experiment, Proposal, Verdict, new_id, now
from qx.contract.records.patch import Patch
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Workspace
from qx.experiment.jobs import BaselineJob, Job, OverallJob, ProfileJob, TryJob, measurement_of
from qx.experiment.pipeline import Pipeline, PipelineOptions, open_pipeline
from qx.experiment.runner import Runner
from qx.experiment.validity import doubt
from qx.experiment.waits import waived
from qx.git.repo import head_commit
from qx.propose.patches.rebase import Conflict
from qx.record.aftermath import RERUN_VERDICT
from qx.record.store import was_applied
from qx.record.whole import whole_patch
from qx.review import wording
from qx.review.carry import carried, rewound, still_in_place
from qx.review.gains import gains
from qx.review.history import Action, ReviewHistory, decided


@dataclass(frozen=True)
class Reviewer:
    workspace: Workspace
    progress: Progress
    options: PipelineOptions

    def accept(self, experiment_id: str) -> Experiment:
        """Applies a waiting win. If its evidence no longer holds, the verdict is that of a fresh measurement."""
        with self._recording(experiment_id, apply=True, need_target=True) as (pipeline, history, original):
            if not history.waits(original):
                state = history.standing(original) or original.verdict
                raise BadInput(
                    f"{original.id} is not waiting ({state}). To judge it afresh: qx review rerun {original.id}"
                )
            patch = self._onto_today(history, original, undo=False)
            runner = pipeline.runner_on(_at_its_shapes(self.workspace, original))
            device, settings = runner.device, self.workspace.settings
            if not settings.is_target(device):
                raise NeedsPerson(
                    f"{device.name} is not a target ({', '.join(settings.targets)}), so nothing lands from it. "
                    f"Accept {original.id} where a target is present, or add this device to `targets` in qx.yaml."
                )
            return pipeline.record(_accepted(runner, history, original, patch))

    def reject(self, experiment_id: str, why: str) -> Experiment:
        if not why.strip():
            raise BadInput("--why is empty. Give the reason: it goes into the findings, for qx and for people.")
        with self._recording(experiment_id, apply=False) as (pipeline, history, original):
            later = history.settled_by(original)
            if later and later.reason == Reason.BY_PERSON:
                raise BadInput(f"{original.id} is already {history.standing(original)}. See: qx review show {later.id}")
            if was_applied(original) and not later:
                raise BadInput(f"{original.id} is applied. Undo it first: qx review revert {original.id}")
            if not original.patch.files or original.verdict == "RECORDED" or original.reason == Reason.BY_PERSON:
                raise BadInput(f"{original.id} ({original.verdict}, {original.reason}) proposes nothing to reject.")
            proposal = _follow_up(original, "reject", why, original.patch)
            return pipeline.record(
                self._unmeasured(proposal, original, "REJECTED", Reason.BY_PERSON, f"Rejected in review: {why}")
            )

    def revert(self, experiment_id: str, why: str = "") -> Experiment:
        with self._recording(experiment_id, apply=True) as (pipeline, history, original):
            later = history.settled_by(original)
            if original.verdict not in APPLIED or later:
                state = history.standing(original) or original.verdict
                raise BadInput(f"{original.id} is no applied win ({state}). `qx review` lists those that are.")
            patch = self._onto_today(history, still_in_place(history, original), undo=True)
            explanation = f"Reverts {original.id}{f': {why}' if why.strip() else '.'}"
            explanation += " Its change had been taken out already, so no file changes." * (not patch.files)
            proposal = _follow_up(original, "revert", explanation, patch, title=f"{original.title} (reverted)")
            revert = self._unmeasured(proposal, original, "RECORDED", Reason.REVERTED, explanation)
            builds_on_it = any(win.kernel == original.kernel for win in history.applied_since(original))
            is_as_before = patch.after_digests.items() <= original.patch.reversed().after_digests.items()
            if original.kernel and patch.files and (builds_on_it or not is_as_before):
                revert = _gated(pipeline, revert, original)
            return pipeline.record(revert, apply_patch=True)

    def rerun(self, experiment_id: str) -> Experiment:
        """Measures again and applies nothing. Only a candidate that was out of the running, and now wins, waits."""
        with self._recording(experiment_id, apply=False) as (pipeline, history, original):
            if original.kernel and original.reason in (Reason.BASELINE, Reason.PROFILE, Reason.OVERALL):
                return pipeline.submit(_measurement_again(pipeline, original, original.kernel))
            if not original.kernel or not original.patch.files or original.reason == Reason.REVERTED:
                raise BadInput(f"{original.id} ({original.verdict}, {original.reason}) holds no candidate to rerun.")
            self.workspace.kernel(original.kernel)
            for base, patch in self._settings_for_rerun(history, original):
                proposal = _follow_up(original, "rerun", f"asked to measure {original.id} again", patch)
                judged = pipeline.runner_on(_at_its_shapes(base, original)).run(TryJob(proposal, seed=original.seed))
                if judged.reason != Reason.NO_CHANGE:
                    break
            if judged.verdict == "CANDIDATE" and base is self.workspace and not history.waits(original):
                return pipeline.record(judged)
            return pipeline.record(_without_decision(judged, original))

    def measure_gains(self, kernel: str | None = None) -> list[Experiment]:
        """Times first against today's for each kernel on this device whose gain no record gives."""
        with open_pipeline(self.workspace, self.progress, self.options) as pipeline:
            store = pipeline.store
            found = gains(ReviewHistory(store.experiments(), self.workspace))
            due = [gain for gain in found if gain.unmeasured and kernel in (None, gain.kernel)]
            if not due:
                return []
            here = pipeline.runner.device
            for device in sorted({gain.device for gain in due if not gain.is_due_on(here)}):
                self.progress.note(f"The gains on {device} can be measured only there; this is {here.label}.")
            patches = {gain.kernel: store.patch_to_first(gain.kernel, here) for gain in due if gain.is_due_on(here)}
            jobs = [OverallJob(measurement_of(name), patch) for name, patch in patches.items() if patch.files]
            return list(map(pipeline.submit, jobs))

    @contextmanager
    def _recording(
        self, experiment_id: str, apply: bool, need_target: bool = False
    ) -> Iterator[tuple[Pipeline, ReviewHistory, Experiment]]:
        options = replace(self.options, apply=apply, need_target=need_target)
        with open_pipeline(self.workspace, self.progress, options) as pipeline:
            history = ReviewHistory(pipeline.store.experiments(), self.workspace)
            yield pipeline, history, history.latest(pipeline.store.get(experiment_id))

    def _unmeasured(
        self, proposal: Proposal, original: Experiment, verdict: Verdict, reason: Reason, explanation: str
    ) -> Experiment:
        return Experiment.of(
            proposal,
            verdict=verdict,
            reason=reason,
            explanation=explanation,
            device=original.device,
            command=["qx", "review", proposal.decisions[0].outcome, original.id],
            commit=head_commit(self.workspace.root),
        )

    def _onto_today(self, history: ReviewHistory, original: Experiment, undo: bool) -> Patch:
        action = "revert" if undo else "accept"
        try:
            patch = carried(history, original, undo=undo)
        except Conflict as conflict:
            in_the_way = [win.id for win in history.applied_since(original) if {*win.patch.paths} & {*conflict.paths}]
            step = f"Revert {', '.join(reversed(in_the_way))} first" if in_the_way else "Undo that edit first"
            raise NeedsPerson(
                f"cannot {action} {original.id}: {conflict}. Nothing was changed. "
                f"{step}, or make the change by hand from `qx review show {original.id}`."
            ) from conflict
        if not patch.files and not undo:
            raise BadInput(f"nothing to accept: {', '.join(original.patch.paths)} already read as they would after it.")
        return patch

    def _settings_for_rerun(self, history: ReviewHistory, original: Experiment) -> Iterator[tuple[Workspace, Patch]]:
        """Today's files where the change can be told apart in them, and then those that it was judged against."""
        if original.reason == Reason.FORBIDDEN:
            # It may name files outside the workspace, which qx never reads.
            yield self.workspace, whole_patch(self.workspace.root, original, history.experiments)
            return
        try:
            is_in_place = history.is_applied(original) and not history.today.is_undone(original)
            if not is_in_place and (patch := carried(history, original)).files:
                yield self.workspace, patch
            elif (undo := carried(history, original, undo=True)).files:
                yield self.workspace.patched(undo), undo.reversed()
                self.progress.note(f"Using the files as {original.id} found them, because its code no longer runs.")
        except Conflict as conflict:
            self.progress.note(f"Using the files as {original.id} found them, because {conflict}.")
        yield rewound(history, original), whole_patch(self.workspace.root, original, history.experiments)


def _at_its_shapes(workspace: Workspace, original: Experiment) -> Workspace:
    return replace(workspace, timed_at={original.kernel or "": original.timed_at})


def _gated(pipeline: Pipeline, revert: Experiment, original: Experiment) -> Experiment:
    """Undoing one change among later ones makes code that has never run."""
    runner = pipeline.runner_on(pipeline.workspace.patched(revert.patch))
    report = runner.gate(measurement_of(original.kernel or ""))
    if not report.passed:
        raise NeedsPerson(
            f"cannot revert {original.id}: among the changes made since, the result fails its gates. "
            f"{report.explanation} Nothing was changed. Revert the later changes first."
        )
    environment = runner.judge.session.environment()
    return revert.replace(gates=report.gates, gate_results=report.results, environment=environment)


def _measurement_again(pipeline: Pipeline, original: Experiment, kernel: str) -> Job:
    proposal = measurement_of(kernel).replace(refers_to=[original.id])
    if original.reason == Reason.OVERALL:
        return OverallJob(proposal, pipeline.store.patch_to_first(kernel, pipeline.runner.device))
    return ProfileJob(proposal) if original.reason == Reason.PROFILE else BaselineJob(proposal)


def _accepted(runner: Runner, history: ReviewHistory, original: Experiment, patch: Patch) -> Experiment:
    if why := history.today.doubt(original, runner.device) or doubt(original, runner.judge):
        if wording.is_of_model(original):
            raise NeedsPerson(f"{original.id} no longer holds, because {why}. Run `qx torch compare FILE --apply`.")
        runner.progress.note(f"Measuring {original.id} again first, because {why}.")
        return waived(runner.run(TryJob(_follow_up(original, "accept", f"measured again, because {why}", patch))))
    proposal = _follow_up(original, "accept", f"on the evidence of {original.id}, which still holds", patch)
    return waived(original.replace(**dict(proposal), id=new_id(), finished=now(), seconds=0))


def _without_decision(judged: Experiment, original: Experiment) -> Experiment:
    said = "a win" if judged.verdict == "CANDIDATE" else judged.verdict
    return judged.replace(
        title=f"{original.title} (rerun)",
        verdict="RECORDED",
        reason=Reason.RERUN,
        explanation=f"Judged again, {original.id} is {said} ({judged.reason}). {judged.explanation}",
        speedup=None,
        waits=[],
    ).with_decisions(Decision(rule=RERUN_VERDICT, outcome=judged.verdict, reason=wording.outcome(judged)))


def _follow_up(original: Experiment, action: Action, reason: str, patch: Patch, title: str = "") -> Proposal:
    """The proposer stays that of the code, since a model's code is trusted no more for being looked at."""
    return Proposal(
        kernel=original.kernel,
        title=title or original.title,
        hypothesis="" if action == "revert" else original.hypothesis,
        family=original.family,
        proposer="person" if action == "revert" else original.proposer,
        goal=original.goal,
        patch=patch,
        decisions=[decided(action, reason)],
        refers_to=[original.id],
    )
