# SPDX-License-Identifier: MIT
"""Paid drafts that have no verdict yet. They are on disk, so that neither the budget's end nor a kill loses one."""

import secrets
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import Field, ValidationError

from qx.base.errors import BadInput
from qx.base.files import digest, read_text, write_atomic
from qx.base.limits import RECORD_BYTES
from qx.beam.history import ENDINGS
from qx.contract.records.evidence import has_digest
from qx.contract.records.experiment import Decision, Experiment, ModelUse, Proposal, Recorded, now
from qx.contract.records.reasons import Reason
from qx.propose.models.author import Draft, draft_of
from qx.propose.models.author_reply import AuthorReply, writes_new_variant
from qx.propose.models.context import Briefing, editable_paths
from qx.record.local import local_folder

# By then its family has been edited or deleted by a person.
KEPT_FOR = timedelta(days=30)


class Fault(NamedTuple):
    reason: Reason
    explanation: str
    diagnostic: str
    """For the model. Unlike the explanation, it never names a hidden case."""


class DraftPurpose(Recorded):
    """What a draft is for, and what the model was shown."""

    device: str
    family: str | None
    step: str | None
    incumbents: list[str]
    files: dict[str, str]

    @classmethod
    def of(cls, proposal: Proposal, briefing: Briefing) -> Self:
        kernel = briefing.kernel
        paths = [kernel.reference_path, *editable_paths(kernel)]
        return cls(
            device=briefing.device.name,
            family=proposal.family,
            step=proposal.step,
            incumbents=briefing.incumbents,
            files={path: digest(kernel.workspace.read(path) or "") for path in paths},
        )

    def is_for(self, proposal: Proposal) -> bool:
        return (self.family, self.step) == (proposal.family, proposal.step)

    def is_unchanged(self, briefing: Briefing) -> bool:
        return all(has_digest(briefing.kernel.workspace.read(path), sha) for path, sha in self.files.items())


class StoredDraft(Recorded):
    id: str = Field(default_factory=lambda: secrets.token_hex(4), pattern=r"^\w+$")
    written: datetime = Field(default_factory=now)
    subject: DraftPurpose
    reply: AuthorReply
    model_use: list[ModelUse]
    problem: str | None = None
    repairs: list[Decision] = []
    fault: Fault | None = None
    """What the next repair has to mend, once the gates have told."""

    @classmethod
    def of(cls, subject: DraftPurpose, draft: Draft) -> Self:
        return cls(subject=subject, reply=draft.reply, model_use=draft.model_use, problem=draft.problem)

    @property
    def decision(self) -> Decision:
        """By which its record is known."""
        return Decision(rule="draft", outcome=self.id, reason=f"The author wrote it at {self.written:%Y-%m-%d %H:%M}.")

    def draft(self, briefing: Briefing) -> Draft:
        return draft_of(briefing, self.reply, self.model_use, self.problem)

    def revived(self, briefing: Briefing) -> Draft | None:
        """Against today's files. None where they have changed so that it no longer fits."""
        subject, draft = self.subject, self.draft(briefing)
        same_incumbents = subject.incumbents == briefing.incumbents
        if same_incumbents and subject.is_unchanged(briefing):
            return draft
        # A source that replaces a file whole would undo what has changed there since.
        still_fits = same_incumbents if self.reply.edits else writes_new_variant(briefing)
        return draft if still_fits and not draft.problem and not self.fault else None


class Shelf:
    def __init__(self, root: Path) -> None:
        self._folder = local_folder(root) / "drafts"

    def put(self, draft: StoredDraft) -> StoredDraft:
        write_atomic(self._path(draft), draft.model_dump_json())
        return draft

    def remove(self, draft: StoredDraft) -> None:
        self._path(draft).unlink(missing_ok=True)

    def of_family(self, device: str, family: str | None) -> list[StoredDraft]:
        """Oldest first."""
        drafts = filter(None, map(_read, self._folder.glob(f"{_prefix(device, family)}-*.json")))
        return sorted(drafts, key=lambda draft: draft.written)

    def settle(self, record: Experiment) -> None:
        """Removes the draft that `record` decides on, and those of the families that it ends."""
        if (judged := record.outcome_of("draft")) and record.reason not in (Reason.INCUMBENT_FAILS, Reason.NODE_LOST):
            for draft in self.of_family(record.device, record.family):
                if draft.id == judged:
                    self.remove(draft)
        for change in record.beam_changes:
            for draft in self.of_family(record.device, change.title) if change.action in ENDINGS else []:
                self.remove(draft)

    def tidy(self, records: list[Experiment]) -> None:
        """After a kill between a record and its `settle`."""
        drafts = {draft.id: draft for draft in filter(None, map(_read, self._folder.glob("*.json")))}
        for record in records if drafts else []:
            if record.outcome_of("draft") in drafts:
                self.settle(record)
        for draft in drafts.values():
            if now() - draft.written > KEPT_FOR:
                self.remove(draft)

    def _path(self, draft: StoredDraft) -> Path:
        return self._folder / f"{_prefix(draft.subject.device, draft.subject.family)}-{draft.id}.json"


def _prefix(device: str, family: str | None) -> str:
    return digest(repr([device, family]))[:12]


def _read(path: Path) -> StoredDraft | None:
    try:
        return StoredDraft.model_validate_json(read_text(path, RECORD_BYTES))
    except (BadInput, ValidationError):  # Its step is simply drafted again.
        return None
