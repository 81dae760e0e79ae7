# SPDX-License-Identifier: MIT
"""What the rules answer with: the next move, or why there is none."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from qx.contract.records.experiment import Decision, Outcome, Proposal, Verdict
from qx.contract.records.reasons import Reason, StopReason
from qx.experiment.jobs import Job, NoteJob, ProfileJob

if TYPE_CHECKING:
    from qx.beam.families import BeamFamily


@dataclass(frozen=True)
class AskAuthor:
    proposal: Proposal
    action: str
    """What it is asked to write."""


@dataclass(frozen=True)
class AskAdvisor:
    proposal: Proposal


@dataclass(frozen=True)
class Move:
    work: Job | AskAuthor | AskAdvisor
    """The loop turns a question to a model into a job."""
    family: "BeamFamily | None" = None

    @property
    def proposal(self) -> Proposal:
        return self.work.proposal

    @property
    def note(self) -> Outcome | None:
        """What it records without using the device, if that is all it does."""
        return self.work.outcome if isinstance(self.work, NoteJob) else None

    @property
    def deferral(self) -> Outcome | None:
        return self.note if self.note and self.note.verdict == "DEFERRED" else None

    @cached_property
    def claims(self) -> list[tuple[object, ...]]:
        """What no other move may take up until this one is recorded: its family, and the same work for another."""
        proposal = self.proposal
        work = (type(self.work), proposal.kernel, None if isinstance(self.work, ProfileJob) else proposal.step)
        return [work, *([("family", proposal.family)] if proposal.family else [])]

    def because(self, *decisions: Decision) -> "Move":
        return self.proposing(decisions=[*decisions, *self.proposal.decisions])

    def followed_by(self, *decisions: Decision) -> "Move":
        return self.proposing(decisions=[*self.proposal.decisions, *decisions])

    def proposing(self, **changes: Any) -> "Move":
        return Move(replace(self.work, proposal=self.proposal.replace(**changes)), self.family)

    def noted(self, verdict: Verdict, reason: Reason, explanation: str) -> "Move":
        return Move(NoteJob(self.proposal, Outcome(verdict, reason, explanation)), self.family)


@dataclass(frozen=True)
class Stop:
    reason: StopReason
    explanation: str


def profile_move(kernel: str, why: str, family: "BeamFamily | None" = None, step: str | None = None) -> Move:
    proposal = Proposal(
        kernel=kernel,
        title=f"{kernel}: profile the incumbent",
        hypothesis=why,
        family=family.title if family else None,
        step=step,
        proposer="qx",
        decisions=[Decision(rule="measure", outcome="profile", reason="A step asks for it." if step else why)],
    )
    return Move(ProfileJob(proposal), family)
