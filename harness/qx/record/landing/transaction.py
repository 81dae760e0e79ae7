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
from qx.base.limits import DOCUMENT_BYTES
from qx.base.progress import Progress
from qx.contract.records.experiment import Experiment
from qx.contract.records.patch import FileChange, Patch
from qx.contract.records.run import Run
from qx.contract.workspace import Workspace
from qx.git.commit import build_commit, move_branch, run_hook
from qx.git.process import GitFailed
from qx.git.repo import Git
from qx.git.state import clear_stale_locks, held_lock, require_on_branch, short_name
from qx.record.documents import pages
from qx.record.interchange import write_interchange
from qx.record.landing.arrival import Arrival
from qx.record.landing.contents import commit_contents, with_entries, with_remark
from qx.record.landing.journal import BuiltCommit, Journal, Transaction
from qx.record.landing.manifest import with_variants_entered
from qx.record.landing.message import commit_message
from qx.record.landing.obstacles import USERS_EDITS, obstacles
from qx.record.landing.own_edits import OwnEdits
from qx.record.landing.working_tree import apply_whole, edit, prepared, remove_leftovers
from qx.record.policy.formatting import same_but_for_layout
from qx.record.portable import portable
from qx.record.privacy.cleaning import cleaned
from qx.record.privacy.private_files import keep_patch
from qx.record.privacy.withholding import as_stored
from qx.record.store import PATCH_APPLIED, Store, record_path, run_folder, run_path, serialized, was_applied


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
        transaction = Transaction(run=run, experiment=None, commit_is_due=bool(self.branch))
        if not experiment:
            return self.journal.save(transaction)
        git, store, history = self.git, self.store, self.store.experiments()
        edits = OwnEdits(git, store, git.tree(git.commit_id("HEAD")), history) if git else None
        in_the_way = obstacles(store, git, experiment, edits) if apply else []
        if in_the_way:
            experiment = self._held_back(experiment, in_the_way)
        elif apply:
            # The manifest only gains a line, so the user's edits there are not in the way.
            patch = with_variants_entered(self.workspace, experiment.patch.onto(store.text) or experiment.patch)
            experiment = as_applied(experiment.replace(patch=patch))
        lines = edits.users_lines(experiment) if edits else set()
        experiment = portable(experiment, store.root, lines, [gate.name for gate in self.workspace.settings.gates])
        if experiment.outcome_of("review"):
            # A person's decision can simply be repeated, so a document that cannot take it stops it before it starts.
            for path in pages.PATHS:
                with_entries(path, store.text(path, DOCUMENT_BYTES), [experiment], [*history, experiment], store.root)
        is_due = apply and not in_the_way
        return self.journal.save(transaction, experiment=experiment, users_lines=lines, patch_is_due=is_due)

    def complete(self, transaction: Transaction) -> Experiment | None:
        """Returns the experiment with the patch that it came with."""
        if not (run_file := self.store.root / run_path(transaction.run)).exists():
            write_atomic(run_file, serialized(transaction.run))
        if transaction.experiment and transaction.patch_is_due:
            transaction = self._patch(transaction, transaction.experiment)
        if transaction.commit_is_due:
            transaction = self._commit(transaction)
        built, whole = transaction.built, transaction.experiment
        record = built.experiment if built else whole and self._stored(transaction, whole)
        if record:
            self.store.write(record)
        arrival = Arrival.of(self.git, self.store, built) if self.git and built else None
        if arrival:
            if lock := held_lock(arrival.git):
                raise GitFailed(f"another git holds {lock}, so the index may lack qx's commit")
            arrival.git.stage(arrival.index_entries(arrival.git.tree(arrival.git.commit_id("HEAD"))))
        if record:
            self._update_documents(record, arrival)
        self.journal.clear()
        if arrival:
            with suppress(GitFailed):  # as in git, this hook's status changes nothing
                run_hook(arrival.git, "post-commit")
        return record.replace(patch=whole.patch) if record and whole else None

    def recover(self) -> None:
        """Completes what a killed qx left."""
        if not (transaction := self.journal.load()):
            return
        if self.git and (transaction.commit_is_due or transaction.built):
            for lock in clear_stale_locks(self.git):
                self._note(f"Removed git's {lock.name}, which an interrupted qx left behind.")
        touched = [*pages.PATHS]
        if experiment := transaction.experiment:
            touched += [record_path(experiment), *(experiment.patch.paths if transaction.patch_is_due else [])]
        remove_leftovers(self.store.root, touched)
        if experiment := self.complete(transaction):
            self._note(f"Finished recording {experiment.id} ({experiment.verdict}), which was interrupted.")

    def _note(self, text: str) -> None:
        with suppress(OSError):  # after a hang-up there is no terminal
            self.progress.note(text)

    def _stored(self, transaction: Transaction, experiment: Experiment) -> Experiment:
        record = as_stored(experiment, transaction.users_lines)
        if record.patch.withholds:
            keep_patch(self.store.root, experiment)
        return record

    def _held_back(self, experiment: Experiment, in_the_way: list[str]) -> Experiment:
        reasons = "; ".join(in_the_way)
        is_users = any(reason.endswith(USERS_EDITS) for reason in in_the_way)
        if experiment.verdict in ("CANDIDATE", "KEPT") and experiment.outcome_of("review") != "accept":
            waiting = experiment.replace(verdict="CANDIDATE", waits=[*experiment.waits, *in_the_way])
            remedy = f"Commit or undo your edits, then run `qx review accept {experiment.id}`."
            return with_remark(waiting, remedy) if is_users else waiting
        if experiment.verdict == "DEFERRED":
            decisions = [decision for decision in experiment.decisions if decision.rule != PATCH_APPLIED.rule]
            return with_remark(experiment.replace(decisions=decisions), f"Its files were not written: {reasons}.")
        # The record of a revert that did not happen would be false, and that of an accept would wait a second time.
        self.journal.clear()
        next_step = "Commit or undo those edits" if is_users else "Settle that"
        raise NeedsPerson(f"nothing was changed: {reasons}. {next_step}, then try again.")

    def _patch(self, transaction: Transaction, experiment: Experiment) -> Transaction:
        if in_the_way := apply_whole(self.store, experiment.patch):
            experiment = self._held_back(experiment, [f"{in_the_way} has changed since it was judged"])
        return self.journal.save(transaction, experiment=experiment, patch_is_due=False)

    def _commit(self, transaction: Transaction) -> Transaction:
        """Afterwards `built` is a commit on the branch, or None."""
        git, root = self.git, self.store.root
        if git and transaction.built and _is_on_branch(git, transaction.built):
            return self.journal.save(transaction, commit_is_due=False)
        try:
            if git and self.branch and (built := self._build(git, self.branch, transaction)):
                transaction = self.journal.save(self._as_formatted(transaction), built=built)
                self._arrive(Arrival.of(git, self.store, built))
                return transaction
        except (GitFailed, BadInput) as error:
            if git and transaction.built and _is_on_branch(git, transaction.built):
                return transaction
            # A hook may print any secret, so its own words go to the terminal alone.
            shown, cause = (error.cause, error.what) if isinstance(error, GitFailed) else (str(error), str(error))
            self._note(f"Not committed: {cleaned(shown, root).rstrip('.')}. qx's next commit will include it.")
            transaction = self._as_formatted(transaction)
            if transaction.experiment and transaction.experiment.verdict == "KEPT":
                remark = f"It is applied, but its commit failed: {cleaned(cause, root).rstrip('.')}."
                transaction = transaction.replace(experiment=with_remark(transaction.experiment, remark))
        return self.journal.save(transaction, commit_is_due=False, built=None)

    def _build(self, git: Git, branch: str, transaction: Transaction, again: bool = True) -> BuiltCommit | None:
        """A hook that formats a file may also refuse for that. The commit is then made anew from what it left."""
        _require_ready(git, branch)
        parent, transaction = git.commit_id(branch), self._as_formatted(transaction)
        stored = partial(self._stored, transaction)
        contents = commit_contents(git, self.store, git.tree(parent), transaction.experiment, stored)
        if not contents.blobs:
            return None
        paths = {path for record in contents.carried for path in record.patch.paths}
        paths |= {*contents.experiment.patch.paths} if contents.experiment and contents.with_patch else set()
        before = {path: self.store.text(path) for path in paths if again}

        def was_formatted() -> bool:
            return any(self.store.text(path) != text for path, text in before.items())

        try:
            message = commit_message(transaction.run.id, contents)
            commit = build_commit(git, parent, contents.blobs, message, self.journal.scratch)
            if not was_formatted():
                return BuiltCommit(id=commit, parent=parent, branch=branch, experiment=contents.experiment)
        except GitFailed:
            if not was_formatted():
                raise
        return self._build(git, branch, transaction, again=False)

    def _as_formatted(self, transaction: Transaction) -> Transaction:
        """Its patch leaves each file as a hook has laid it out, so that the record describes what is there."""
        if not (experiment := transaction.experiment) or not was_applied(experiment):
            return transaction
        files = [
            FileChange(path=change.path, before=change.before, after=text)
            if (text := self.store.text(change.path)) != change.after
            and same_but_for_layout(change.path, text, change.after)
            else change
            for change in experiment.patch.files
        ]
        return transaction.replace(experiment=experiment.replace(patch=Patch(files=files)))

    def _arrive(self, arrival: Arrival) -> None:
        git, built = arrival.git, arrival.built
        with prepared(self.store.root, arrival.files()) as replacements:
            _require_ready(git, built.branch)
            entries = arrival.index_entries(arrival.new)
            move_branch(git, built.branch, built.id, built.parent, entries, replacements, self.journal.scratch)

    def _update_documents(self, experiment: Experiment, arrival: Arrival | None) -> None:
        history = self.store.experiments()
        uncommitted = partial(with_entries, due=[experiment], history=history, root=self.store.root)
        entered = arrival.document if arrival else uncommitted
        for path in pages.PATHS:
            edit(self.store, path, partial(entered, path))
        of_its_run = [record for record in history if record.run == experiment.run]
        write_interchange(self.workspace, self.store.root / run_folder(experiment.run), of_its_run)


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
