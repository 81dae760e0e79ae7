# SPDX-License-Identifier: MIT
"""The backlog's families, checked against the workspace: which kernel each is about, and what its steps name."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from qx.base.errors import BadInput, unknown
from qx.base.files import digest, read_text
from qx.base.limits import PATCH_BYTES
from qx.contract.workspace import Kernel, Workspace
from qx.record.backlog.reader import PATH, Backlog, Family, Step

PROSE_STEP = "next action"


@dataclass(frozen=True)
class Task:
    """One step, ready to run."""

    kind: Literal["tune", "patch", "profile", "write"]
    key: str
    """Names the step in the records. It changes when the step or its patch file is edited."""
    argument: str = ""
    variants: tuple[str, ...] = ()
    diff: str = ""


@dataclass(frozen=True)
class BeamFamily:
    family: Family
    kernel: Kernel | None
    tasks: tuple[Task, ...] = ()
    """Empty for a family that is only prose."""
    is_cleanup: bool = False

    @property
    def title(self) -> str:
        return self.family.title

    @property
    def kernel_name(self) -> str | None:
        return self.kernel.name if self.kernel else None

    @property
    def version(self) -> str:
        """Changes with any edit that gives the family new work or another end."""
        family = self.family
        parts = [family.hypothesis, family.next_action, family.kill_criteria, str(family.target)]
        return digest(repr([*parts, *(task.key for task in self.tasks)]))[:8]

    @property
    def prose(self) -> Task:
        """The next action as a task, which the author takes again and again until a rule ends the family."""
        words = repr([self.family.hypothesis, self.family.next_action])
        return Task("write", f"{PROSE_STEP} ({digest(words)[:8]})", self.family.next_action or self.family.hypothesis)


def read_ideas(workspace: Workspace, backlog: Backlog, kernels: Mapping[str, Kernel]) -> list[BeamFamily]:
    """Best first, with the cleanup lane last. Raises BadInput, naming the backlog's line, for a step that can't run."""
    ideas = []
    for family in [*backlog.families, *filter(None, [backlog.cleanup])]:
        with _blaming(family, "Kernel"):
            kernel = _kernel_of(family, kernels)
        with _blaming(family, "Steps"):
            tasks = _numbered([_task(workspace, step, kernel) for step in family.steps])
        ideas.append(BeamFamily(family, kernel, tasks, family is backlog.cleanup))
    for idea in ideas:
        with _blaming(idea.family, "Steps"):
            _check_variants(idea, ideas)
    return ideas


@contextmanager
def _blaming(family: Family, label: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{PATH}:{family.field_lines.get(label, family.line)}: {label}: {error}") from error


def kernel_named_in(text: str, kernels: Mapping[str, Kernel], flags: int = re.IGNORECASE) -> Kernel | None:
    """The first that `text` names as a whole identifier: `mxfp4_gemv` is not `gemv`, but `gemv_sycl` is."""
    by_name = {name.lower(): kernel for name, kernel in kernels.items()}
    names = "|".join(re.escape(name) for name in kernels)
    found = re.search(rf"(?<!\w)({names})(?:_sycl|_kernel)?(?!\w)", text, flags) if kernels else None
    return by_name[found[1].lower()] if found else None


def _kernel_of(family: Family, kernels: Mapping[str, Kernel]) -> Kernel | None:
    if family.kernel:
        named = next((kernel for name, kernel in kernels.items() if name.lower() == family.kernel.lower()), None)
        if named is None and not family.advice:
            raise unknown("kernel", family.kernel, kernels)
        return named
    # A hypothesis often cites other operations by their acronyms, so there the letter case has to agree.
    inferred = (
        kernel_named_in(family.title.partition(":")[0] if ":" in family.title else "", kernels)
        or kernel_named_in(family.next_action, kernels)
        or kernel_named_in(family.title, kernels)
        or kernel_named_in(family.hypothesis, kernels, re.NOFLAG)
    )
    if inferred is None and family.steps and len(kernels) == 1:
        return next(iter(kernels.values()))
    return inferred


def _task(workspace: Workspace, step: Step, kernel: Kernel | None) -> Task:
    action, argument = step.action.lower(), step.argument.strip()
    if action == "tune":
        declared = list(kernel.contract.variants) if kernel else []
        spelled = {name.lower(): name for name in declared}
        named = [spelled.get(name.lower(), name) for name in argument.split(", ") if name]
        return Task("tune", " ".join(["tune", *named]), variants=tuple(named or declared))
    if action == "patch":
        if not (workspace.root / argument).is_file():
            raise BadInput(f"{argument} is no file. Give a path relative to the workspace's root.")
        diff = read_text(workspace.root / argument, PATCH_BYTES)
        if "@@" not in diff and "diff --git" not in diff:
            raise BadInput(f"{argument} is not a unified diff. Write it with `git diff`.")
        content = diff.lstrip("\ufeff").replace("\r\n", "\n")
        return Task("patch", f"patch {argument} ({digest(content)[:8]})", argument, diff=diff)
    if action == "profile":
        return Task("profile", "profile")
    if action != "write" and (not argument or (kernel and argument in kernel.contract.variants)):
        raise BadInput(f"{step.text!r} is no step. Write `tune VARIANT`, `patch FILE`, `profile` or `write WHAT`.")
    return Task("write", step.text, step.text)


def _numbered(tasks: list[Task]) -> tuple[Task, ...]:
    """Tells a step from its repetition, as in `tune plain; patch x.diff; tune plain`."""
    seen: Counter[str] = Counter()
    numbered = []
    for task in tasks:
        seen[task.key] += 1
        numbered.append(replace(task, key=f"{task.key} #{seen[task.key]}") if seen[task.key] > 1 else task)
    return tuple(numbered)


def _check_variants(idea: BeamFamily, ideas: list[BeamFamily]) -> None:
    if idea.kernel is None:
        if any(task.kind != "write" for task in idea.tasks) and not idea.family.advice:
            raise BadInput("these steps need a kernel. Add a line `- Kernel: NAME`.")
        return
    contract = idea.kernel.contract
    if not contract.routed and any(task.variants and contract.default not in task.variants for task in idea.tasks):
        raise BadInput(f"{idea.kernel.contract_path} has `routed: false`, so only {contract.default} runs. Tune that.")
    # A variant may be one that a patch on the beam has yet to add.
    patches = "".join(task.diff for other in ideas if other.kernel is idea.kernel for task in other.tasks)
    for variant in (variant for task in idea.tasks for variant in task.variants):
        if variant not in contract.variants and not re.search(rf"^\+\s*{re.escape(variant)}:", patches, re.MULTILINE):
            raise unknown(f"{idea.kernel.name} variant", variant, contract.variants)
