# SPDX-License-Identifier: MIT
"""The evidence policy: what a commit in a workspace may change, and with which records."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from qx.base.errors import BadInput
from qx.base.limits import MIB
from qx.contract.experiment import Experiment
from qx.contract.reasons import Reason
from qx.contract.workspace import Workspace
from qx.git.repo import Git, Tree
from qx.record.documents import notebook
from qx.record.documents.markdown import Page
from qx.record.documents.migrate import migrate
from qx.record.policy.claims import claims_speed, persons_reason, unsupported
from qx.record.policy.evidence import CommitChange
from qx.record.policy.formatting import same_meaning
from qx.record.policy.snapshot import RECORD_PATH, CommittedWorkspace

TRACE_BYTES = 1 * MIB
STAGED = "staged"
_BUILD_OUTPUT = re.compile(
    r"(?:kernels/.+/)?_?build(?:[-_.][^/]*)?/|(?:.*/)?(?:cmake-build-[^/]*|CMakeFiles|__pycache__)/"
    r"|(?:.*/)?CMakeCache\.txt$|.*\.(?:o|so|spv|pyc)$"
)
_TRACE = re.compile(
    r"perf/results/.*|.*(?:trace|profile|vtune).*|.*\.(?:json|jsonl|csv|log|prof|data|pb|bin|sqlite|\w+-rep)(?:\.gz)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Violation:
    rule: str
    path: str | None
    message: str
    """The cause and the next step."""
    commit: str = STAGED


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
    if listed is None:
        raise BadInput(f"{revisions!r} is no commit or range here. Name one such as HEAD or origin/main..HEAD.")
    return listed.split()


def _check(workspace: Workspace, git: Git, tree: Tree, parents: list[str], message: str) -> list[Violation]:
    """A merge answers only for what none of its parents brings. Until a parent has qx.yaml, there are no rules."""
    old_trees = [git.tree(parent) for parent in parents]
    if not old_trees or not all("qx.yaml" in old for old in old_trees):
        return []
    new, *olds = (
        CommittedWorkspace(workspace.root, workspace.settings, git=git, tree=side) for side in (tree, *old_trees)
    )
    first, *others = (list(_violations(CommitChange(old, new), message if len(olds) == 1 else "")) for old in olds)
    also = [{(violation.rule, violation.path) for violation in violations} for violations in others]
    return [violation for violation in first if all((violation.rule, violation.path) in found for found in also)]


def _violations(change: CommitChange, message: str) -> Iterator[Violation]:
    paths = change.new.differences(change.old)
    evidence = []
    for path, kernels in change.kernel_edits(paths).items():
        if record := change.record_for(path, kernels):
            evidence.append(record)
        else:
            yield Violation("evidence", path, _no_evidence(change, path, min(kernels)))
    yield from _claim(change, paths, message, evidence)
    yield from _records(change, paths)
    yield from _build_output_and_traces(change, paths)
    if notebook.PATH in paths:
        yield from _notebook(change)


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


def _records(change: CommitChange, paths: list[str]) -> Iterator[Violation]:
    for path in filter(RECORD_PATH.fullmatch, paths):
        try:
            if path not in change.old.tree:
                change.new.record(path)
            elif _is_sound(change.old, path) and not same_meaning(path, change.old.read(path), change.new.read(path)):
                verb = "alters" if path in change.new.tree else "deletes"
                yield Violation("records", path, f"{verb} a record. Restore it; to undo a win, use `qx review revert`.")
        except BadInput as error:
            yield Violation("records", path, str(error).removeprefix(f"{path}: "))


def _is_sound(snapshot: CommittedWorkspace, path: str) -> bool:
    """A damaged record may be mended or removed."""
    with suppress(BadInput):
        return bool(snapshot.record(path))
    return False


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


def _notebook(change: CommitChange) -> Iterator[Violation]:
    old, new = (Page(side.read(notebook.PATH) or "", notebook.PATH) for side in (change.old, change.new))
    if lost := _first_lost_entry(old, new):
        with suppress(BadInput):
            if not _first_lost_entry(migrate(old).page, new):
                return
        problem = f"rewrites, removes or reorders the entry {lost.removeprefix('## ')!r}"
        yield Violation("notebook", notebook.PATH, f"{problem}. Restore it, and append a new entry that corrects it.")


def _first_lost_entry(old: Page, new: Page) -> str | None:
    """Each old entry must come again, in order, word for word. A merge may put others between them."""
    remaining = iter(_entries(new))
    for heading, words in _entries(old):
        if not any(later[: len(words)] == words for _, later in remaining):
            return heading
    return None


def _entries(page: Page) -> list[tuple[str, list[str]]]:
    with suppress(BadInput):
        page = notebook.without_index(page)
    sections = notebook.entry_sections(page)
    return [(page.lines[entry.start], " ".join(page.lines[entry.start : entry.stop]).split()) for entry in sections]
