# SPDX-License-Identifier: MIT
"""The evidence policy: what a commit in a workspace may change, and with which records."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from qx.base.errors import BadInput
from qx.base.limits import MIB
from qx.contract.records.experiment import Experiment
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Workspace
from qx.git.repo import Git, Tree
from qx.record.policy.claims import claims_speed, persons_reason, unsupported
from qx.record.policy.evidence import CommitChange
from qx.record.policy.ledger import dropped_in_merge, ledger_violations
from qx.record.policy.snapshot import RECORD_PATH, CommittedWorkspace
from qx.record.policy.violation import STAGED, Violation

TRACE_BYTES = 1 * MIB
_DEEPEN = "Run `git fetch --unshallow` (in actions/checkout, set `fetch-depth: 0`), then check again."
_BUILD_OUTPUT = re.compile(
    r"(?:kernels/.+/)?_?build(?:[-_.][^/]*)?/|(?:.*/)?(?:cmake-build-[^/]*|CMakeFiles|__pycache__)/"
    r"|(?:.*/)?CMakeCache\.txt$|.*\.(?:o|so|spv|pyc)$"
)
_TRACE = re.compile(
    r"perf/results/.*|.*(?:trace|profile|vtune).*|.*\.(?:json|jsonl|csv|log|prof|data|pb|bin|sqlite|\w+-rep)(?:\.gz)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class PolicyReport:
    checked: list[str]
    violations: list[Violation]


def repository_of(workspace: Workspace) -> Git:
    if git := Git.at(workspace.root):
        return git
    raise BadInput(f"{workspace.root}: git does not track it, so there are no commits to check. Run `git init` there.")


def check_staged(workspace: Workspace, message: str = "") -> PolicyReport:
    git = repository_of(workspace)
    parents = [commit for name in ("HEAD", "MERGE_HEAD") if (commit := git.commit_id(name))]
    # As git will store it: without comments, and without the diff that `git commit --verbose` shows.
    message = re.sub(r"(?m)^#.*\n?", "", re.split(r"(?m)^. -+ >8 -+$", message)[0])
    return PolicyReport([STAGED], _check(workspace, git, git.index(), parents, message))


def check_commits(workspace: Workspace, revisions: str | None) -> PolicyReport:
    """A range, or one commit. By default what is not yet upstream, else the newest commit."""
    git = repository_of(workspace)
    commits, violations = _commits(git, revisions), []
    for commit in commits:
        parents, _, message = git.run("show", "-s", "--no-show-signature", "--format=%P%n%B", commit).partition("\n")
        found = _check(workspace, git, git.tree(commit), parents.split(), message)
        if not parents and "\nparent " in git.run("cat-file", "commit", commit).partition("\n\n")[0]:
            problem = "this shallow clone lacks its parent, so qx cannot see what it changed, nor the commits before it"
            found = [Violation("history", None, f"{problem}. {_DEEPEN}")]
        violations += [replace(violation, commit=commit) for violation in found]
    return PolicyReport(commits, violations)


def _commits(git: Git, revisions: str | None) -> list[str]:
    if revisions is None:
        unpushed = git.ask("rev-list", "--reverse", "@{upstream}..HEAD", "--")
        return (unpushed or git.commit_id("HEAD") or "").split()
    if ".." in revisions:
        listed = git.ask("rev-list", "--reverse", "--end-of-options", revisions, "--")
    else:
        listed = git.commit_id(revisions)
    if listed is None and git.run("rev-parse", "--is-shallow-repository") == "true":
        raise BadInput(f"{revisions!r} is no commit or range in this shallow clone. {_DEEPEN}")
    if listed is None:
        raise BadInput(f"{revisions!r} is no commit or range here. Name one such as HEAD or origin/main..HEAD.")
    return listed.split()


def _check(workspace: Workspace, git: Git, tree: Tree, parents: list[str], message: str) -> list[Violation]:
    """A merge answers for what no parent brings, and for what it drops. Until a parent has qx.yaml, all passes."""
    old_trees = [git.tree(parent) for parent in parents]
    if not old_trees or not all("qx.yaml" in old for old in old_trees):
        return []

    def snapshot(side: Tree) -> CommittedWorkspace:
        return CommittedWorkspace(workspace.root, workspace.settings, git=git, tree=side)

    new = snapshot(tree)
    changes = [CommitChange(snapshot(old), new) for old in old_trees]
    first, *others = (list(_violations(change, message if len(parents) == 1 else "")) for change in changes)
    also = [{(violation.rule, violation.path) for violation in violations} for violations in others]
    found = [violation for violation in first if all((violation.rule, violation.path) in each for each in also)]
    if others:
        base = snapshot(git.tree(git.ask("merge-base", "--octopus", *parents)))
        found += [violation for change in changes for violation in dropped_in_merge(base, change)]
    return found


def _violations(change: CommitChange, message: str) -> Iterator[Violation]:
    paths = change.new.differences(change.old)
    evidence = []
    for path, kernels in change.kernel_edits(paths).items():
        if record := change.record_for(path, kernels):
            evidence.append(record)
        else:
            yield Violation("evidence", path, _no_evidence(change, path, min(kernels)))
    yield from _claim(change, paths, message, evidence)
    yield from ledger_violations(change, paths)
    yield from _build_output_and_traces(change, paths)


def _no_evidence(change: CommitChange, path: str, kernel: str) -> str:
    needs_baseline = kernel not in change.old.kernel_names() or path.endswith(("/kernel.yaml", "/reference.py"))
    judge = f"Run `qx bench {kernel}`" if needs_baseline else f"Judge the edit with `qx try {kernel} --patch FILE`"
    return f"changes {kernel}, and no valid record is for this content. {judge}, and commit its record with it."


def _claim(change: CommitChange, paths: list[str], message: str, evidence: list[Experiment]) -> Iterator[Violation]:
    kernels = change.new.kernel_names()
    if not claims_speed(message, kernels):
        return
    words = set(re.findall(r"[\w-]+", message))
    records = list(evidence)
    for path in change.new.record_paths:
        if path in paths or path.rpartition("/")[2].removesuffix(".json") in words:
            with suppress(BadInput):
                records.append(change.new.record(path))
    for reason in filter(None, map(persons_reason, records)):
        message = message.replace(reason, "")
    if not claims_speed(message, kernels):
        return
    valid = [record for record in records if change.is_confirmed_win(record) or record.reason == Reason.OVERALL]
    if problem := unsupported(message, kernels, valid):
        yield Violation("claim", None, f"the message {problem}. Cite the experiment's id, or reword the message.")


def _build_output_and_traces(change: CommitChange, paths: list[str]) -> Iterator[Violation]:
    added = [path for path in paths if path in change.new.tree and path not in change.old.tree]
    for folder in sorted({match[0] for match in map(_BUILD_OUTPUT.match, added) if match}):
        if not any(path.startswith(folder) for path in change.old.tree):
            yield Violation("build", folder, "is build output. Take it out (`git rm -r --cached`) and ignore it.")
    for path in paths:
        if path in change.new.tree and _TRACE.fullmatch(path) and not RECORD_PATH.fullmatch(path):
            size = int(change.new.git.ask("cat-file", "-s", change.new.tree[path].id) or 0)
            if size > TRACE_BYTES:
                problem = f"is a trace or log of {size / MIB:.1f} MiB, over the limit of {TRACE_BYTES // MIB} MiB"
                yield Violation("trace", path, f"{problem}. Keep it under build/, and commit the conclusion.")
