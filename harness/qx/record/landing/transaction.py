# SPDX-License-Identifier: MIT
"""Recording one experiment as a transaction: patch, commit, index, record, documents.

Each step can be repeated, and the journal says which are due. The record and the entry reach the working tree only
after the commit is on its branch or has been given up, so LANDED never stands without its commit.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from qx.base.errors import BadInput, NeedsPerson
from qx.base.files import write_atomic
from qx.base.progress import Progress
from qx.contract.experiment import Experiment
from qx.contract.run import Run
from qx.contract.workspace import Workspace
from qx.git.commit import build_commit, run_hook
from qx.git.process import GitFailed
from qx.git.repo import Blob, Git, Tree
from qx.git.state import clear_stale_locks, held_lock, require_on_branch, short_name, unfinished_operation
from qx.record.documents import pages
from qx.record.interchange import write_interchange
from qx.record.landing.contents import commit_contents, is_evidence, with_entries, with_remark
from qx.record.landing.journal import BuiltCommit, Journal, Transaction
from qx.record.landing.manifest import with_variants_entered
from qx.record.landing.message import commit_message
from qx.record.landing.own_edits import OwnEdits, changed_since_judged, same_text
from qx.record.landing.working_tree import apply_whole, edit, remove_leftovers
from qx.record.portable import portable_text
from qx.record.store import PATCH_APPLIED, Store, record_path, run_folder, run_path, serialized


@dataclass(frozen=True)
class Landing:
    workspace: Workspace
    store: Store
    git: Git | None
    journal: Journal
    progress: Progress
    branch: str | None
    """Where commits go; None without --commit."""

    def begin(self, run: Run, experiment: Experiment | None, apply: bool = False) -> Transaction:
        """From here on the experiment cannot be lost."""
        obstacles = []
        if experiment and apply:
            listed = experiment.replace(patch=with_variants_entered(self.workspace, experiment.patch))
            obstacles = self._obstacles(listed)
            experiment = self._held_back(experiment, obstacles) if obstacles else as_applied(listed)
        transaction = Transaction(run=run, experiment=experiment)
        return self.journal.save(transaction, patch_is_due=apply and not obstacles, commit_is_due=bool(self.branch))

    def complete(self, transaction: Transaction) -> Experiment | None:
        if not (run_file := self.store.root / run_path(transaction.run)).exists():
            write_atomic(run_file, serialized(transaction.run))
        if transaction.experiment and transaction.patch_is_due:
            transaction = self._patch(transaction, transaction.experiment)
        if transaction.commit_is_due:
            transaction = self._commit(transaction)
        built = transaction.built
        experiment = built.experiment if built else transaction.experiment
        if experiment:
            write_atomic(self.store.path_of(experiment), serialized(experiment))
        if self.git and built:
            self._update_index(self.git, built)
        if experiment:
            self._update_documents(experiment, built)
        self.journal.clear()
        if self.git and built:
            with suppress(GitFailed):  # as in git, this hook's status changes nothing
                run_hook(self.git, "post-commit")
        return experiment

    def recover(self) -> None:
        """Completes what a killed qx left."""
        if not (transaction := self.journal.load()):
            return
        if self.git and (transaction.commit_is_due or transaction.built):
            for lock in clear_stale_locks(self.git):
                self.progress.note(f"Removed git's {lock.name}, which an interrupted qx left behind.")
        touched = transaction.experiment.patch.paths if transaction.experiment and transaction.patch_is_due else []
        remove_leftovers(self.store.root, [*touched, *pages.PATHS])
        if experiment := self.complete(transaction):
            self.progress.note(f"Finished recording {experiment.id} ({experiment.verdict}), which was interrupted.")

    def _obstacles(self, experiment: Experiment) -> list[str]:
        if (changed := changed_since_judged(self.store, experiment)) or not self.git:
            return changed
        if unfinished_operation(self.git):
            return ["a git merge or rebase was under way"]
        edits = OwnEdits(self.git, self.store, self.git.tree(self.git.commit_id("HEAD")), self.store.experiments())
        return [f"{path} has your uncommitted edits" for path in edits.with_users_edits(experiment.patch.paths)]

    def _held_back(self, experiment: Experiment, obstacles: list[str]) -> Experiment:
        if experiment.verdict in ("CANDIDATE", "KEPT"):
            return experiment.replace(verdict="CANDIDATE", waits=[*experiment.waits, *obstacles])
        if experiment.verdict == "DEFERRED":
            decisions = [decision for decision in experiment.decisions if decision.rule != PATCH_APPLIED.rule]
            unapplied = experiment.replace(decisions=decisions)
            return with_remark(unapplied, f"Its files were not written: {'; '.join(obstacles)}.")
        # The record of a revert that did not happen would be false.
        self.journal.clear()
        raise NeedsPerson(f"nothing was changed: {'; '.join(obstacles)}. Commit or finish that work, then try again.")

    def _patch(self, transaction: Transaction, experiment: Experiment) -> Transaction:
        if in_the_way := apply_whole(self.store, experiment.patch):
            experiment = self._held_back(experiment, [f"{in_the_way} has changed since it was judged"])
        return self.journal.save(transaction, experiment=experiment, patch_is_due=False)

    def _commit(self, transaction: Transaction) -> Transaction:
        """Afterwards `built` is a commit on the branch, or None."""
        experiment, git = transaction.experiment, self.git
        if git and transaction.built and _is_on_branch(git, transaction.built):
            return self.journal.save(transaction, commit_is_due=False)
        try:
            if git and self.branch and (built := self._build(git, self.branch, transaction)):
                transaction = self.journal.save(transaction, built=built)
                _require_ready(git, self.branch)
                # With the old value, git refuses if the user has committed meanwhile.
                git.run("update-ref", "-m", "commit: qx", self.branch, built.id, built.parent or "")
                return transaction
        except (GitFailed, BadInput) as error:
            cause = portable_text(error.cause if isinstance(error, GitFailed) else str(error), self.store.root)
            self.progress.note(f"Not committed: {cause.rstrip('.')}. qx's next commit will include it.")
            if experiment and experiment.verdict == "KEPT":
                experiment = with_remark(experiment, f"It is applied, but its commit failed: {cause.rstrip('.')}.")
        return self.journal.save(transaction, experiment=experiment, commit_is_due=False, built=None)

    def _build(self, git: Git, branch: str, transaction: Transaction) -> BuiltCommit | None:
        _require_ready(git, branch)
        parent = git.commit_id(branch)
        contents = commit_contents(git, self.store, git.tree(parent), transaction.experiment)
        if not contents.blobs:
            return None
        message = commit_message(transaction.run.id, contents)
        commit = build_commit(git, parent, contents.blobs, message, self.journal.scratch)
        return BuiltCommit(id=commit, parent=parent, branch=branch, experiment=contents.experiment)

    def _update_documents(self, experiment: Experiment, built: BuiltCommit | None) -> None:
        history = self.store.experiments()
        trees = (self.git.tree(built.parent), self.git.tree(built.id)) if self.git and built else ({}, {})
        for path in pages.PATHS:
            edit(self.store, path, partial(self._merged_document, path, trees=trees, due=[experiment], history=history))
        of_its_run = [record for record in history if record.run == experiment.run]
        write_interchange(self.workspace, self.store.root / run_folder(experiment.run), of_its_run)

    def _merged_document(
        self, path: str, text: str | None, trees: tuple[Tree, Tree], due: list[Experiment], history: list[Experiment]
    ) -> str | None:
        """The user's version of a document, with what the commit changed in HEAD's."""
        old, new = trees
        if self.git and path in new and text == self.git.text(old, path):
            return self.git.text(new, path)
        return with_entries(path, text, due, history)

    def _update_index(self, git: Git, built: BuiltCommit) -> None:
        """Without this, the user's next commit would undo qx's."""
        old, new, history = git.tree(built.parent), git.tree(built.id), self.store.experiments()
        due = [record for record in history if record_path(record) in new and record_path(record) not in old]
        if lock := held_lock(git):
            raise GitFailed(f"another git holds {lock}, so the index lacks qx's commit")
        index, head = git.index(), git.tree(git.commit_id("HEAD"))
        blobs: dict[str, Blob | None] = {}
        for path in {*old, *new}:
            if new.get(path) in (old.get(path), index.get(path)) or head.get(path) != new.get(path):
                continue
            if index.get(path) == old.get(path) or is_evidence(path) or _has_own_edit(git, index, path, history):
                blobs[path] = new.get(path)
            elif path in pages.PATHS and path in index:
                text = with_entries(path, git.text(index, path), due, history)
                blobs[path] = Blob(index[path].mode, git.store_text(path, text or ""))
        git.stage(blobs)


def as_applied(experiment: Experiment) -> Experiment:
    """Its record once its patch is in the working tree."""
    if experiment.verdict == "CANDIDATE":
        return experiment.replace(verdict="KEPT")
    return experiment.with_decisions(PATCH_APPLIED)


def _require_ready(git: Git, branch: str) -> None:
    require_on_branch(git, branch)
    if lock := held_lock(git):
        raise GitFailed(f"another git holds {lock.name}; if none is running, delete that file")


def _is_on_branch(git: Git, built: BuiltCommit) -> bool:
    """The user may have amended or rebased it since; then its record shows that it is there."""
    arrived = git.ask("merge-base", "--is-ancestor", built.id, built.branch) is not None
    if built.experiment and record_path(built.experiment) in git.tree(git.commit_id("HEAD")):
        return True
    if arrived and git.branch() != built.branch:
        branch = short_name(built.branch)
        raise NeedsPerson(f"qx was interrupted in a commit to {branch}. `git switch {branch}`, then run qx again.")
    return arrived


def _has_own_edit(git: Git, index: Tree, path: str, history: list[Experiment]) -> bool:
    """Whether what the user staged there is just an edit that qx had made."""
    versions = [record.patch.after[path] for record in history if path in record.patch.paths]
    return any(same_text(git.text(index, path), version) for version in versions)
