# SPDX-License-Identifier: MIT
"""A person's decisions. Each adds one record that refers to the old one, which stays as it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from qx.base.errors import BadInput, NeedsPerson
from qx.base.files import digest
from qx.base.progress import Progress
from qx.contract.experiment import APPLIED, Decision, Experiment, Proposal, Verdict, new_id, now
from qx.contract.patch import Patch
from qx.contract.workspace import Workspace
from qx.git.repo import Git
from qx.record.recorder import Recorder, open_recorder
from qx.record.store import Store, was_applied
from qx.review import wording
from qx.review.carry import Conflict, carried, rewound
from qx.review.gains import gains
from qx.review.history import RERUN_VERDICT, Action, ReviewHistory, decided, verdict_of

if TYPE_CHECKING:
    from qx.judge.judge import Judge


@dataclass(frozen=True)
class Reviewer:
    workspace: Workspace
    progress: Progress
    device: str | None = None
    commit: bool = False
    push: bool = False

    def accept(self, experiment_id: str) -> Experiment:
        """Applies a waiting win. If its evidence no longer holds, the verdict is that of a fresh measurement."""
        with self._recording(experiment_id, apply=True) as (recorder, history, original):
            if not history.waits(original):
                state = history.standing(original) or original.verdict
                raise BadInput(
                    f"{original.id} is not waiting ({state}). To judge it afresh: qx review rerun {original.id}"
                )
            patch = self._onto_today(history, original, undo=False)
            with self._judge(self.workspace, need_target=True) as judge:
                if not self.workspace.settings.is_target(judge.device):
                    targets = ", ".join(self.workspace.settings.targets)
                    raise NeedsPerson(
                        f"{judge.device.name} is not a target ({targets}), so nothing lands from it. "
                        f"Accept {original.id} where a target is present, or add this device to `targets` in qx.yaml."
                    )
                return recorder.record(_accepted(judge, history, original, patch))

    def reject(self, experiment_id: str, why: str) -> Experiment:
        if not why.strip():
            raise BadInput("--why is empty. Give the reason: it goes into the findings, for qx and for people.")
        with self._recording(experiment_id, apply=False) as (recorder, history, original):
            later = history.settled_by(original)
            if later and later.reason == "by_person":
                raise BadInput(f"{original.id} is already {history.standing(original)}. See: qx review show {later.id}")
            if was_applied(original) and not later:
                raise BadInput(f"{original.id} is applied. Undo it first: qx review revert {original.id}")
            if not original.patch.files or original.verdict == "RECORDED" or original.reason == "by_person":
                raise BadInput(f"{original.id} ({original.verdict}, {original.reason}) proposes nothing to reject.")
            proposal = _follow_up(original, "reject", why, original.patch)
            return recorder.record(
                self._unmeasured(proposal, original, "REJECTED", "by_person", f"Rejected in review: {why}")
            )

    def revert(self, experiment_id: str, why: str = "") -> Experiment:
        with self._recording(experiment_id, apply=True) as (recorder, history, original):
            later = history.settled_by(original)
            if original.verdict not in APPLIED or later:
                state = history.standing(original) or original.verdict
                raise BadInput(f"{original.id} is no applied win ({state}). `qx review` lists those that are.")
            patch = self._onto_today(history, original, undo=True)
            explanation = f"Reverts {original.id}{f': {why}' if why.strip() else '.'}"
            proposal = _follow_up(original, "revert", explanation, patch, title=f"{original.title} (reverted)")
            revert = self._unmeasured(proposal, original, "RECORDED", "reverted", explanation)
            builds_on_it = any(win.kernel == original.kernel for win in history.wins_since(original))
            if builds_on_it or patch != original.patch.reversed():
                revert = self._gated(revert, original)
            return recorder.record(revert, apply_patch=True)

    def rerun(self, experiment_id: str) -> Experiment:
        """Measures again and applies nothing. Only a candidate that was out of the running, and now wins, waits."""
        with self._recording(experiment_id, apply=False) as (recorder, history, original):
            if original.kernel and original.reason in ("baseline", "profile", "overall"):
                return recorder.record(self._measured_again(recorder.store, original, original.kernel))
            if not original.kernel or not original.patch.files or original.reason == "reverted":
                raise BadInput(f"{original.id} ({original.verdict}, {original.reason}) holds no candidate to rerun.")
            base, patch = self._setting_for_rerun(history, original)
            with self._judge(base) as judge:
                proposal = _follow_up(original, "rerun", f"asked to measure {original.id} again", patch)
                judged = judge.judge(proposal, seed=original.seed)
            if judged.verdict == "CANDIDATE" and base is self.workspace and not history.waits(original):
                return recorder.record(judged)
            return recorder.record(_without_decision(judged, original))

    def measure_gains(self) -> list[Experiment]:
        """Times first against today's for each kernel on this device whose gain no record gives."""
        with open_recorder(self.workspace, self.progress, apply=False) as recorder:
            store = recorder.store
            due = [gain for gain in gains(self.workspace, ReviewHistory(store.experiments())) if gain.unmeasured]
            if not due:
                return []
            with self._judge(self.workspace) as judge:
                here = judge.device.name
                for device in sorted({gain.device for gain in due} - {here}):
                    self.progress.note(f"The gains on {device} can be measured only there; this is {here}.")
                patches = {gain.kernel: store.patch_to_first(gain.kernel, here) for gain in due if gain.device == here}
                return [recorder.record(judge.overall(name, patch)) for name, patch in patches.items() if patch.files]

    @contextmanager
    def _recording(self, experiment_id: str, apply: bool) -> Iterator[tuple[Recorder, ReviewHistory, Experiment]]:
        with open_recorder(self.workspace, self.progress, apply=apply, commit=self.commit, push=self.push) as recorder:
            history = ReviewHistory(recorder.store.experiments())
            yield recorder, history, history.latest(recorder.store.get(experiment_id))

    @contextmanager
    def _judge(self, workspace: Workspace, need_target: bool = False) -> Iterator["Judge"]:
        # Imported here, so that a rejection or an exact revert needs neither torch nor a compiler.
        from qx.device.session import open_session
        from qx.judge.judge import Judge

        with open_session(workspace, self.device, self.progress, need_target) as session:
            yield Judge(session)

    def _unmeasured(
        self, proposal: Proposal, original: Experiment, verdict: Verdict, reason: str, explanation: str
    ) -> Experiment:
        git = Git.at(self.workspace.root)
        return Experiment.of(
            proposal,
            verdict=verdict,
            reason=reason,
            explanation=explanation,
            device=original.device,
            command=["qx", "review", proposal.decisions[0].outcome, original.id],
            commit=git.commit_id("HEAD") if git else None,
        )

    def _onto_today(self, history: ReviewHistory, original: Experiment, undo: bool) -> Patch:
        action = "revert" if undo else "accept"
        try:
            patch = carried(self.workspace, original, undo=undo)
        except Conflict as conflict:
            in_the_way = [win.id for win in history.wins_since(original) if {*win.patch.paths} & {*conflict.paths}]
            step = f"Revert {', '.join(reversed(in_the_way))} first" if in_the_way else "Undo that edit first"
            raise NeedsPerson(
                f"cannot {action} {original.id}: {conflict}. Nothing was changed. "
                f"{step}, or make the change by hand from `qx review show {original.id}`."
            ) from conflict
        if not patch.files:
            raise BadInput(
                f"nothing to {action}: {', '.join(original.patch.paths)} already read as they would after it."
            )
        return patch

    def _gated(self, revert: Experiment, original: Experiment) -> Experiment:
        """Undoing one change among later ones makes code that has never run."""
        with self._judge(self.workspace.patched(revert.patch)) as judge:
            report = judge.gate(original.kernel or "")
            if not report.passed:
                raise NeedsPerson(
                    f"cannot revert {original.id}: among the changes made since, the result fails its gates. "
                    f"{report.explanation} Nothing was changed. Revert the later changes first."
                )
            checked = {
                "gates": report.gates,
                "gate_results": report.results,
                "environment": judge.session.environment(),
            }
            return revert.model_copy(update=checked)

    def _setting_for_rerun(self, history: ReviewHistory, original: Experiment) -> tuple[Workspace, Patch]:
        """Today's files where the change can be told apart in them, and otherwise those that it was judged against."""
        if original.reason == "forbidden":
            # It may name files outside the workspace, which qx never reads.
            return self.workspace, original.patch
        try:
            if original not in history.wins and (patch := carried(self.workspace, original)).files:
                return self.workspace, patch
            if (undo := carried(self.workspace, original, undo=True)).files:
                return self.workspace.patched(undo), undo.reversed()
        except Conflict as conflict:
            self.progress.note(f"Using the files as {original.id} found them, because {conflict}.")
        return rewound(self.workspace, history, original), original.patch

    def _measured_again(self, store: Store, original: Experiment, kernel: str) -> Experiment:
        with self._judge(self.workspace) as judge:
            if original.reason == "overall":
                again = judge.overall(kernel, store.patch_to_first(kernel, judge.device.name))
            else:
                again = judge.profile(kernel) if original.reason == "profile" else judge.baseline(kernel)
        return again.model_copy(update={"refers_to": [original.id]})


def _accepted(judge: "Judge", history: ReviewHistory, original: Experiment, patch: Patch) -> Experiment:
    if doubt := _doubt(judge, history, original, patch):
        judge.progress.note(f"Measuring {original.id} again first, because {doubt}.")
        judged = judge.judge(_follow_up(original, "accept", f"measured again, because {doubt}", patch))
        # A person's word settles every reason to wait but a gate that did not run.
        return judged if "not_run" in judged.gates.values() else judged.model_copy(update={"waits": []})
    proposal = _follow_up(original, "accept", f"on the evidence of {original.id}, which still holds", patch)
    return original.model_copy(update=dict(proposal) | {"id": new_id(), "finished": now(), "seconds": 0, "waits": []})


def _doubt(judge: "Judge", history: ReviewHistory, original: Experiment, patch: Patch) -> str | None:
    then, today = original.environment, judge.session.environment()
    if original.device != judge.device.name:
        return f"it was judged on {original.device}, and this is {judge.device.name}"
    if not then or (then.label, then.flags, then.runtime) != (today.label, today.flags, today.runtime):
        return "the driver, toolchain or host has changed since"
    if patch != original.patch or original.incumbent != judge.incumbent_hashes(original.kernel or ""):
        return "the incumbent has changed since"
    if any(digest(judge.workspace.read(path) or "") != sha256 for path, sha256 in original.candidate_inputs.items()):
        return "the candidate's sources have changed since"
    if "not_run" in original.gates.values():
        return "a gate did not run then"
    if any(verdict_of(later)[0] != "CANDIDATE" for later in history.followers(original)):
        return "a later measurement did not confirm it"
    return None


def _without_decision(judged: Experiment, original: Experiment) -> Experiment:
    verdict = Decision(rule=RERUN_VERDICT, outcome=judged.verdict, reason=wording.outcome(judged))
    said = "a win" if judged.verdict == "CANDIDATE" else judged.verdict
    return judged.model_copy(
        update={
            "title": f"{original.title} (rerun)",
            "verdict": "RECORDED",
            "reason": "rerun",
            "explanation": f"Judged again, {original.id} is {said} ({judged.reason}). {judged.explanation}",
            "speedup": None,
            "waits": [],
            "decisions": [*judged.decisions, verdict],
        }
    )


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
