# SPDX-License-Identifier: MIT
"""From prose to a candidate (draft, gate, repair), and from a stuck beam to new families."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace

from qx.base.progress import Progress
from qx.beam.goals.endings import LARGEST_BEAM
from qx.beam.moves import Move
from qx.beam.questions import one_factor
from qx.beam.state import BeamState
from qx.beam.status import findings_decision, survey
from qx.contract.records.experiment import BeamChange, Decision, ModelUse, Proposal
from qx.contract.records.patch import Patch
from qx.contract.records.reasons import Reason
from qx.experiment.runner import JobRunner
from qx.loop import briefings
from qx.loop.ahead import BuildAhead, DraftAhead
from qx.loop.credit import DraftJob, has_choices, waiting_tune
from qx.loop.shelf import DraftPurpose, Fault, Shelf, StoredDraft
from qx.loop.spending import Spending
from qx.propose.models.advisor import advise
from qx.propose.models.author import Author, Draft
from qx.propose.models.clients import BadReply, Client, OverBudget, Refused
from qx.propose.models.context import Briefing


class Drafter:
    """Turns the moves that need a model into moves that do not."""

    def __init__(self, client: Client, spending: Spending, runner: JobRunner, progress: Progress) -> None:
        self._client, self._spending, self._runner, self._progress = client, spending, runner, progress
        self._shelf = Shelf(spending.root)
        self._ahead: DraftAhead | None = None
        self._unanswered: dict[tuple[str | None, str | None], Refused | BadReply] = {}
        """What drafting ahead came to, by family and step. It is recorded when that family's turn comes."""
        self._dropped: list[ModelUse] = []

    def write(self, move: Move, beam: BeamState) -> Move:
        return self._asking(self._write, move, beam)

    def advise(self, move: Move, beam: BeamState) -> Move:
        return self._asking(self._advise, move, beam)

    def draft_ahead(
        self,
        upcoming: Sequence[Move],
        beam: BeamState,
        pending: Proposal | None = None,
        build_ahead: BuildAhead = lambda proposal: None,
    ) -> None:
        """Starts on the first of `upcoming`, unless a draft is under way or ready. `pending` is being judged."""
        if ahead := self._ahead:
            if not ahead.is_done:
                return
            self._collect(ahead)
        upcoming = [move for move in upcoming if (move.proposal.family, move.proposal.step) not in self._unanswered]
        judged = pending and pending.outcome_of("draft")
        stored = [draft for move in upcoming for draft in self._stored(move, beam) if draft.id != judged]
        if upcoming and not stored:
            move, briefing = upcoming[0], briefings.for_author(upcoming[0], beam)
            if judged and pending and pending.kernel == move.proposal.kernel:
                briefing = replace(briefing, pending=pending)
            self._progress.note(f"The author drafts for {move.proposal.family!r} while the device works.")
            subject = DraftPurpose.of(move.proposal, briefing)

            def draft_and_build(progress: Progress) -> StoredDraft:
                draft = self._draft(subject, briefing, progress)
                build_ahead(move.proposal.replace(patch=draft.draft(briefing).patch))
                return draft

            self._ahead = DraftAhead(subject, draft_and_build, self._progress)

    def forget(self, family: str) -> None:
        if self._ahead and self._ahead.subject.family == family:
            self.drop_ahead("its family has ended")

    def drop_ahead(self, why: str) -> None:
        """A draft that is finished stays on the shelf."""
        ahead, self._ahead = self._ahead, None
        if ahead and not ahead.is_done:
            ahead.call_off()
            self._progress.note(f"Called off the draft for {ahead.subject.family!r}: {why}.")

    def _asking(self, ask: Callable[[Move, BeamState], Move], move: Move, beam: BeamState) -> Move:
        """What a model fails to answer says nothing about the family, so it is DEFERRED."""
        move = move.followed_by(Decision(rule="model", outcome=beam.model, reason=f"Asked {beam.model}."))
        try:
            return ask(move, beam)
        except (Refused, BadReply) as error:
            return _unanswered(move, error, [])

    def _write(self, move: Move, beam: BeamState) -> Move:
        briefing = briefings.for_author(move, beam)
        stored, draft = self._first_draft(move, briefing, beam)
        move = move.proposing(goal=briefing.goal).followed_by(stored.decision)
        most = beam.inputs.workspace.settings.models.max_repairs
        fault = stored.fault or self._fault(draft, briefing, beam)
        while fault and len(stored.repairs) < most:
            stored = self._shelf.put(stored.replace(fault=fault))
            reason = f"Repair {len(stored.repairs) + 1} of {most}: {textwrap.shorten(fault.explanation, 300)}"
            repairs = [*stored.repairs, Decision(rule="repair", outcome=fault.reason, reason=reason)]
            self._progress.note(reason)
            try:
                self._progress.stage("the author repairs its draft")
                draft = Author(self._client, self._spending, self._progress).repair(briefing, draft, fault.diagnostic)
            except (Refused, BadReply) as error:
                return _unanswered(move.followed_by(*repairs), error, draft.model_use)
            except OverBudget:
                break
            repaired = StoredDraft.of(DraftPurpose.of(move.proposal, briefing), draft)
            stored = self._shelf.put(repaired.replace(id=stored.id, written=stored.written, repairs=repairs))
            fault = self._fault(draft, briefing, beam)
        return self._drafted(move.followed_by(*stored.repairs), draft, briefing, beam, fault)

    def _fault(self, draft: Draft, briefing: Briefing, beam: BeamState) -> Fault | None:
        if objection := _objection(draft, briefing, beam):
            return Fault(Reason.NOT_APPLIED, objection, objection)
        proposal = Proposal(
            kernel=briefing.kernel.name, title=draft.title, proposer="author", goal=briefing.goal, patch=draft.patch
        )
        report = self._runner.gate(proposal)
        return Fault(report.reason, report.explanation, report.diagnostic or report.reason) if report.reason else None

    def _first_draft(self, move: Move, briefing: Briefing, beam: BeamState) -> tuple[StoredDraft, Draft]:
        self._await_ahead(move, briefing)
        if error := self._unanswered.pop((move.proposal.family, move.proposal.step), None):
            raise error
        for stored in self._stored(move, beam):
            if draft := stored.revived(briefing):
                return stored, draft
            self._shelf.remove(stored)
            self._dropped += stored.model_use
            self._progress.note(f"Dropped the draft for {move.proposal.family!r}: its files have changed.")
        self._progress.stage("the author drafts")
        stored = self._draft(DraftPurpose.of(move.proposal, briefing), briefing, self._progress)
        return stored, stored.draft(briefing)

    def _await_ahead(self, move: Move, briefing: Briefing) -> None:
        if not (ahead := self._ahead) or not ahead.subject.is_for(move.proposal):
            return
        if not (ahead.is_done or ahead.subject.is_unchanged(briefing)):
            return self.drop_ahead("its files have changed")
        ahead.wait(self._progress)
        self._collect(ahead)

    def _collect(self, ahead: DraftAhead) -> None:
        """Its draft is on the shelf. Any other failure comes again when the step is asked for in earnest."""
        self._ahead = None
        if isinstance(ahead.error, Refused | BadReply):
            self._unanswered[ahead.subject.family, ahead.subject.step] = ahead.error

    def _stored(self, move: Move, beam: BeamState) -> list[StoredDraft]:
        drafts = self._shelf.of_family(beam.history.device_name, move.proposal.family)
        return [draft for draft in drafts if draft.subject.is_for(move.proposal)]

    def _draft(self, subject: DraftPurpose, briefing: Briefing, progress: Progress) -> StoredDraft:
        return self._shelf.put(StoredDraft.of(subject, Author(self._client, self._spending, progress).draft(briefing)))

    def _drafted(self, move: Move, draft: Draft, briefing: Briefing, beam: BeamState, fault: Fault | None) -> Move:
        uses, self._dropped = [*self._dropped, *draft.model_use], []
        kernel = briefing.kernel
        move = move.followed_by(*draft.answers).proposing(
            title=draft.title,
            hypothesis=draft.hypothesis or move.proposal.hypothesis,
            patch=Patch() if fault and fault.reason == Reason.NOT_APPLIED else draft.patch,
            model_use=uses,
            beam_changes=[BeamChange(action="park", title=_naming(kernel.name, idea)) for idea in draft.new_ideas],
        )
        if fault and fault.reason == Reason.NOT_APPLIED:
            return move.noted("INCONCLUSIVE", fault.reason, f"Nothing was timed. {fault.explanation}")
        move = move.followed_by(one_factor(kernel, draft.patch))
        is_tunable = not fault and briefing.goal in ("faster", "new")
        if is_tunable:
            is_tunable = has_choices(kernel.workspace.patched(draft.patch).kernel(kernel.name), draft.variant)
        job = DraftJob(move.proposal, [draft.variant] * is_tunable, waiting_tune=waiting_tune(kernel.name, beam))
        return Move(job, move.family)

    def _advise(self, move: Move, beam: BeamState) -> Move:
        self._progress.stage("the advisor thinks")
        advice = advise(self._client, self._spending, self._progress, briefings.for_advisor(beam))
        room = max(0, LARGEST_BEAM - sum(each.is_open and not each.family.is_cleanup for each in survey(beam)))
        joining, parked = advice.families[:room], [_parked(family) for family in advice.families[room:]]
        said = f"Ideas, not evidence: {len(joining)} joined the beam"
        said += f", and {len(parked)} were parked, as it is full." if parked else "."
        return move.proposing(beam_changes=[*joining, *parked], model_use=advice.model_use).noted(
            "RECORDED", Reason.ADVICE, said
        )


def _objection(draft: Draft, briefing: Briefing, beam: BeamState) -> str | None:
    """What keeps a draft from the device."""
    if draft.problem:
        return draft.problem
    findings = findings_decision(draft.title, beam)
    if findings.outcome == "rejected" and draft.title != briefing.family["Title"]:
        return f"{findings.reason} Try another idea."
    if briefing.goal == "faster" and (factors := one_factor(briefing.kernel, draft.patch)).outcome == "several":
        return f"{factors.reason} Change one."
    return None


def _unanswered(move: Move, error: Refused | BadReply, earlier: list[ModelUse]) -> Move:
    move = move.proposing(model_use=[*earlier, error.use])
    if isinstance(error, Refused):
        said = f"The model refused (category: {error.category}). {error.explanation} It is not asked this again."
        return move.noted("DEFERRED", Reason.REFUSED, said)
    return move.noted("DEFERRED", Reason.BAD_REPLY, f"Nothing was compiled: {error}")


def _naming(kernel: str, idea: str) -> str:
    """A parked idea has no fields, so its words must say which kernel it is for."""
    return idea if idea.startswith(kernel) else f"{kernel}: {idea}"


def _parked(family: BeamChange) -> BeamChange:
    title, words = (
        _naming(family.fields["Kernel"], family.title),
        [family.fields[key] for key in ("Hypothesis", "Next action")],
    )
    return BeamChange(action="park", title=title, reason=" ".join(words), advice=True)
