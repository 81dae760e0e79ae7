# SPDX-License-Identifier: MIT
"""The kinds of step that a family's `Steps` may hold. A new kind is a class here and a row in `STEP_KINDS`."""

import difflib
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

from qx.base.errors import BadInput
from qx.base.files import digest, plain_text, read_text
from qx.base.limits import PATCH_BYTES
from qx.beam.history import is_attempt
from qx.beam.moves import AskAuthor, Move, profile_move
from qx.contract.records.experiment import Proposal, Proposer
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Kernel, Workspace
from qx.experiment.jobs import TryJob
from qx.propose.patches.candidates import from_diff
from qx.record.backlog.values import Step, parse_steps

if TYPE_CHECKING:
    from qx.beam.families import BeamFamily
    from qx.beam.state import BeamState


@dataclass(frozen=True)
class BeamStep(ABC):
    usage: ClassVar[str]
    """How it is written, for messages."""
    takes: ClassVar[str] = ""
    """A pattern for the words after the first, by which it is told from prose."""
    needs_model: ClassVar[bool] = False
    key: str
    """Names the step in the records. It changes when the step or its patch file is edited."""

    @classmethod
    def read(cls, step: Step, kernel: Kernel | None, workspace: Workspace) -> Self:
        """Raises BadInput for a step that cannot run."""
        if not re.fullmatch(cls.takes, step.argument):
            raise BadInput(f"{step.text[:80]!r} is no step. Write `{cls.usage}`, or `write WHAT` for the author.")
        return cls(step.action)

    @abstractmethod
    def move(self, family: "BeamFamily") -> Move:
        """What taking the step means."""

    def checked(self, move: Move, kernel: Kernel, beam: "BeamState") -> Move:
        """`move` against today's files and records, or what has to happen in its place."""
        return move

    def proposal(self, family: "BeamFamily", title: str, proposer: Proposer) -> Proposal:
        """With `qx` as its proposer, the record measures something and counts as no attempt at the idea."""
        return Proposal(
            kernel=family.kernel_name,
            title=title,
            hypothesis=family.entry.hypothesis,
            family=family.title,
            step=self.key,
            proposer=proposer,
            goal="simpler" if family.is_cleanup and proposer in ("patch", "author") else "faster",
        )

    def _repeat(self, move: Move, kernel: Kernel, beam: "BeamState") -> Move | None:
        for earlier in beam.history.since_change[kernel.name]:
            if earlier.step == self.key and is_attempt(earlier):
                said = f"{earlier.id} took this step for {earlier.family!r}, and {kernel.name} has not changed since."
                return move.noted("RECORDED", Reason.DUPLICATE, said)
        return None


@dataclass(frozen=True)
class TuneStep(BeamStep):
    usage = "tune VARIANT"
    takes = r"(?:\w+(?:(?: ?, ?| and )\w+)*)?"
    variants: tuple[str, ...]

    @classmethod
    def read(cls, step: Step, kernel: Kernel | None, workspace: Workspace) -> Self:
        if not re.fullmatch(cls.takes, step.argument):
            raise BadInput(f"{step.text[:80]!r} names no variant. Write it like `tune plain`, with `;` between steps.")
        declared = list(kernel.contract.variants) if kernel else []
        spelled = {name.lower(): name for name in declared}
        named = [spelled.get(name.lower(), name) for name in re.split(r" ?, ?| and ", step.argument) if name]
        return cls(" ".join(["tune", *named]), tuple(named or declared))

    def move(self, family: "BeamFamily") -> Move:
        title = f"{family.kernel_name}: tune {', '.join(self.variants)}"
        return Move(TryJob(self.proposal(family, title, "search"), self.variants), family)

    def checked(self, move: Move, kernel: Kernel, beam: "BeamState") -> Move:
        if not (self.variants or kernel.contract.variants):
            return move.noted("DEFERRED", Reason.NEEDS_CONTRACT, f"{kernel.contract_path} has no variant to tune yet.")
        if missing := [name for name in self.variants if name not in kernel.contract.variants]:
            said = f"{kernel.contract_path} has no variant {missing[0]!r}: the patch that adds it has not been applied."
            return move.noted("DEFERRED", Reason.NEEDS_CONTRACT, said)
        return self._repeat(move, kernel, beam) or move


@dataclass(frozen=True)
class PatchStep(BeamStep):
    usage = "patch FILE"
    takes = r"\S*[./]\S+"
    path: str
    diff: str

    @classmethod
    def read(cls, step: Step, kernel: Kernel | None, workspace: Workspace) -> Self:
        if not (path := step.argument):
            raise BadInput("`patch` needs a file. Write it like `patch perf/patches/one_pass.diff`.")
        if not (workspace.root / path).is_file():
            raise BadInput(f"{path} is no file. Give a path relative to the workspace's root.")
        diff = read_text(workspace.root / path, PATCH_BYTES)
        if "@@" not in diff and "diff --git" not in diff:
            raise BadInput(f"{path} is not a unified diff. Write it with `git diff`.")
        return cls(f"patch {path} ({digest(plain_text(diff))[:8]})", path, diff)

    def move(self, family: "BeamFamily") -> Move:
        title = f"{family.kernel_name}: apply {self.path.rpartition('/')[2]}"
        return Move(TryJob(self.proposal(family, title, "patch")), family)

    def checked(self, move: Move, kernel: Kernel, beam: "BeamState") -> Move:
        if repeat := self._repeat(move, kernel, beam):
            return repeat
        try:
            return move.proposing(patch=from_diff(kernel.workspace, self.diff, self.path))
        except BadInput as error:
            return move.noted("INCONCLUSIVE", Reason.NOT_APPLIED, f"Nothing was timed. {error}")


@dataclass(frozen=True)
class ProfileStep(BeamStep):
    usage = "profile"

    @classmethod
    def read(cls, step: Step, kernel: Kernel | None, workspace: Workspace) -> Self:
        """Further words only say what to look at."""
        return cls(step.action)

    def move(self, family: "BeamFamily") -> Move:
        return profile_move(family.kernel_name or "", family.entry.hypothesis, family, self.key)


@dataclass(frozen=True)
class WriteStep(BeamStep):
    usage = "write WHAT"
    needs_model = True
    action: str

    @classmethod
    def read(cls, step: Step, kernel: Kernel | None, workspace: Workspace) -> Self:
        return cls(step.text, step.text)

    def move(self, family: "BeamFamily") -> Move:
        proposal = self.proposal(family, f"Write a candidate for {family.title}", "author")
        return Move(AskAuthor(proposal, self.action), family)

    def checked(self, move: Move, kernel: Kernel, beam: "BeamState") -> Move:
        if obstacle := beam.no_author:
            return move.noted("DEFERRED", obstacle.reason, obstacle.explanation)
        if beam.history.current_profile(kernel.name) is None:
            why = "The author needs to know what holds today's incumbent back."
            return profile_move(kernel.name, why, move.family)
        return move


STEP_KINDS: dict[str, type[BeamStep]] = {
    "tune": TuneStep,
    "patch": PatchStep,
    "profile": ProfileStep,
    "write": WriteStep,
}


_JOINT = re.compile(r"(?:[,.]| and| then| ?(?:->|=>|→|&&|\+)) (?:(?:and )?then )?", re.IGNORECASE)
_SHORT_PROSE_WORDS = 4


def is_plain_step(text: str) -> bool:
    """Whether the whole text has the form of a step that needs no model."""
    steps = parse_steps(text)
    kind = STEP_KINDS.get(steps[0].action) if steps else None
    return bool(kind and not kind.needs_model and re.fullmatch(kind.takes, steps[0].argument))


def split_step(step: Step) -> list[Step]:
    """`tune a, then patch b.diff` is two steps."""
    parts, end = [], len(step.text)
    for joint in reversed([*_JOINT.finditer(step.text)][:100]):
        if is_plain_step(last := step.text[joint.end() : end]):
            parts.append(last)
            end = joint.start()
    return parse_steps(";".join([step.text[:end], *reversed(parts)])) if parts else [step]


def read_step(step: Step, kernel: Kernel | None, workspace: Workspace) -> BeamStep:
    """A step that begins with no known word is prose, for the author."""
    if step.action not in STEP_KINDS and _is_mistyped(step, kernel):
        *others, last = (f"`{kind.usage}`" for kind in STEP_KINDS.values())
        raise BadInput(f"{step.text[:80]!r} is no step. Write {', '.join(others)} or {last}.")
    return STEP_KINDS.get(step.action, WriteStep).read(step, kernel, workspace)


def _is_mistyped(step: Step, kernel: Kernel | None) -> bool:
    """A few words around a variant, a diff or a kind of step are a slip, for which no model should be paid."""
    words = step.argument.lower().split()
    if not words or (len(words) == 1 and difflib.get_close_matches(step.action, STEP_KINDS, 1, 0.75)):
        return True
    variants = {name.lower() for name in kernel.contract.variants} if kernel else set()
    if step.argument.lower() in variants:
        return True
    is_named = any(is_plain_step(" ".join(words[at:])) for at in range(min(len(words) - 1, 2)))
    return len(words) < _SHORT_PROSE_WORDS and (is_named or words[-1].endswith((".diff", ".patch")))
