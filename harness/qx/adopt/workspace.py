# SPDX-License-Identifier: MIT
"""`qx init`: adds what a workspace lacks, and changes no file that exists."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import yaml

from qx.adopt.example import create_example, starter_files
from qx.adopt.survey import find_gates, find_repository_settings
from qx.base.errors import BadInput
from qx.base.files import write_atomic
from qx.base.progress import Progress
from qx.contract.settings import Settings
from qx.contract.workspace import Workspace, build_ignores
from qx.git.files import repository_files
from qx.git.process import GitFailed
from qx.git.repo import init_repository, is_ignored, top_level
from qx.record.documents import pages

_HEADLINES = {
    "example": "Made an example workspace in",
    "new": "Made a workspace in",
    "adopted": "Adopted, with no existing file changed:",
    "existing": "Already a workspace:",
}
_OWN_FILES = [
    "qx.yaml",
    "kernels/NAME/kernel.yaml",
    "kernels/NAME/reference.py",
    "perf/backlog.md",
    "perf/results/run.json",
]
_COMMENTS = {
    "targets": "Claims are about these devices. On any other, a win waits as CANDIDATE.",
    "gates": "The repository's own checks. A win is applied only once each has run and printed its proof.",
    "repository": "Where qx finds the repository's metadata, and what it writes for the repository's tools.",
}


@dataclass(frozen=True)
class Initialized:
    root: str
    kind: Literal["example", "new", "adopted", "existing"]
    targets: list[str]
    gates: list[str] = field(default_factory=list)
    created: list[str] = field(default_factory=list)
    next_step: str = ""
    notes: list[str] = field(default_factory=list)

    def describe(self) -> str:
        facts = {"created": self.created, "targets": self.targets, "the repository's gates": self.gates}
        lines = [f"  {label}: {', '.join(values)}" for label, values in facts.items() if values]
        return "\n".join([f"{_HEADLINES[self.kind]} {self.root}", *lines, *self.notes, f"Next: {self.next_step}"])


def initialize_example(folder: Path, progress: Progress) -> Initialized:
    create_example(folder, progress)
    workspace = Workspace.find(folder)
    next_step = f"{_qx_in(folder)} run --beam --budget 10m"
    return Initialized(str(workspace.root), "example", workspace.settings.targets, next_step=next_step)


def initialize(folder: Path) -> Initialized:
    root = folder.resolve()
    _make_repository(root)
    starters = starter_files(root.name)
    kind: Literal["new", "adopted", "existing"]
    if (root / "qx.yaml").exists():
        kind, settings = "existing", Workspace.find(root).settings
    elif set(repository_files(root)) <= {".gitignore", *starters}:
        kind, settings = "new", Settings()
    else:
        kind, settings = "adopted", Settings(gates=find_gates(root), repository=find_repository_settings(root))
    wanted = {path: text for path, text in starters.items() if kind == "new" or path in pages.PATHS}
    wanted |= _ignore_builds(root, settings)
    # Last, so that a call that was cut short is finished by the next.
    wanted["qx.yaml"] = _settings_text(settings)
    created = [path for path in wanted if not (root / path).exists() and not (root / path).is_symlink()]
    for path in created:
        write_atomic(root / path, wanted[path])
    gates = [gate.name for gate in settings.gates]
    notes = list(filter(None, [ignored_note(root, _OWN_FILES)]))
    step = f"{_qx_in(folder)} kernel add NAME" + ", or `kernel add --all`" * settings.repository.adopted
    return Initialized(str(root), kind, settings.targets, gates, created, step, notes)


def _qx_in(folder: Path) -> str:
    return "qx" if folder.resolve() == Path.cwd() else f"qx -C {shlex.quote(str(folder))}"


def _make_repository(root: Path) -> None:
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"{root}: cannot be a folder ({error.strerror}). Name a new folder or a repository.") from error
    top = top_level(root)
    if top == root:
        return
    if top and repository_files(root):
        raise BadInput(f"{root}: part of the repository {top}. Run `qx init` on that, or name an empty folder.")
    unusable = f"{root}: git cannot use this folder. Run `git status` there to see why."
    try:
        init_repository(root)
    except GitFailed as error:
        raise BadInput(f"{unusable} {error.cause}") from error
    if top_level(root) != root:
        raise BadInput(unusable)


def _ignore_builds(root: Path, settings: Settings) -> dict[str, str]:
    if is_ignored(root, "build/scratch"):
        return {}
    # Their .gitignore must stay as it is, so the folder then ignores itself.
    if (root / ".gitignore").exists() or (root / "build").exists():
        return {"build/.gitignore": build_ignores(root, settings)}
    return {".gitignore": "/build/\n"}


def ignored_note(root: Path, paths: list[str]) -> str:
    """Empty where git ignores none of them."""
    ignored = [path for path in paths if is_ignored(root, path)]
    return bool(ignored) * (
        f"git ignores files such as {', '.join(ignored)}, so they would be left out of your commits. "
        "Add them with `git add -f`, or except them in .gitignore with a line such as `!/qx.yaml`."
    )


def _settings_text(settings: Settings) -> str:
    sections = {"targets": settings.targets} | settings.model_dump(mode="json", exclude_defaults=True)
    return "schema: 1\n" + "".join(
        f"\n# {comment}\n{yaml.safe_dump({key: sections[key]}, sort_keys=False, width=200)}"
        for key, comment in _COMMENTS.items()
        if key in sections
    )
