# SPDX-License-Identifier: MIT
"""From prose to a candidate (draft, gate, repair), and from a stuck beam to new families."""

import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

from qx.base.errors import OutOfTime
from qx.base.progress import Progress
from qx.beam.endings import LARGEST_BEAM
from qx.beam.moves import Move
from qx.beam.questions import one_factor
from qx.beam.state import BeamState
from qx.beam.status import findings_decision, survey
from qx.contract.experiment import BeamChange, Decision, ModelUse, Proposal
from qx.contract.patch import Patch
from qx.contract.reasons import Reason
from qx.experiment.jobs import TryJob
from qx.experiment.runner import JobRunner
from qx.loop import briefings
from qx.loop.draft_ahead import DraftAhead
from qx.loop.spending import Spending
from qx.propose.models.advisor import advise
from qx.propose.models.author import Author, Draft
from qx.propose.models.clients import BadReply, Client, OverBudget, Refused
from qx.propose.models.context import Briefing


class _Fault(NamedTuple):
    reason: Reason
    explanation: str
    diagnostic: str
    """For the model. Unlike the explanation, it never names a hidden case."""


class Drafter:
    """Turns the moves that need a model into moves that do not."""

    def __init__(self, client: Client, spending: Spending, runner: JobRunner, progress: Progress) -> None:
        self._client, self._spending, self._runner, self._progress = client, spending, runner, progress
        self._author = Author(client, spending, progress)
        self._ahead: DraftAhead | None = None
        self._dropped: list[ModelUse] = []

    def write(self, move: Move, beam: BeamState) -> Move:
        return self._asking(self._write, move, beam)

    def advise(self, move: Move, beam: BeamState) -> Move:
        return self._asking(self._advise, move, beam)

    def draft_ahead(self, upcoming: Sequence[Move], beam: BeamState) -> None:
        """Starts on the first of `upcoming`, unless a draft for one of them is under way or ready."""
        if self._ahead and not any(self._ahead.fits(move, briefings.for_author(move, beam)) for move in upcoming):
            self.drop_ahead("its step or its files have changed")
        if upcoming and not self._ahead:
            move, briefing = upcoming[0], briefings.for_author(upcoming[0], beam)
            self._progress.note(f"The author drafts for {move.proposal.family!r} while the device works.")
            self._ahead = DraftAhead(move, briefing, self._client, self._spending, self._progress)

    def drop_ahead(self, why: str) -> None:
        if ahead := self._ahead:
            self._ahead = None
            self._dropped += ahead.drop()
            self._progress.note(f"Dropped the draft for {ahead.family!r}: {why}.")

    def _asking(self, ask: Callable[[Move, BeamState], Move], move: Move, beam: BeamState) -> Move:
        """What a model fails to answer says nothing about the family, so it is DEFERRED."""
        move = move.followed_by(Decision(rule="model", outcome=beam.model, reason=f"Asked {beam.model}."))
        try:
            return ask(move, beam)
        except (Refused, BadReply) as error:
            return _unanswered(move, error, [])

    def _write(self, move: Move, beam: BeamState) -> Move:
        briefing = briefings.for_author(move, beam)
        draft = self._first_draft(move, briefing)
        most = beam.inputs.workspace.settings.models.max_repairs
        fault = self._fault(draft, briefing, beam)
        for repair in range(1, most + 1):
            if fault is None:
                break
            reason = f"Repair {repair} of {most}: {textwrap.shorten(fault.explanation, 300)}"
            self._progress.note(reason)
            move = move.followed_by(Decision(rule="repair", outcome=fault.reason, reason=reason))
            try:
                self._progress.stage("the author repairs its draft")
                draft = self._author.repair(briefing, draft, fault.diagnostic)
            except (Refused, BadReply) as error:
                return _unanswered(move, error, draft.model_use)
            except OverBudget:
                break
            fault = self._fault(draft, briefing, beam)
        return self._drafted(move, draft, briefing, fault)

    def _fault(self, draft: Draft, briefing: Briefing, beam: BeamState) -> _Fault | None:
        if objection := _objection(draft, briefing, beam):
            return _Fault(Reason.NOT_APPLIED, objection, objection)
        proposal = Proposal(kernel=briefing.kernel.name, title=draft.title, proposer="author", patch=draft.patch)
        report = self._runner.gate(proposal)
        return _Fault(report.reason, report.explanation, report.diagnostic or report.reason) if report.reason else None

    def _first_draft(self, move: Move, briefing: Briefing) -> Draft:
        ahead = self._ahead
        if ahead and ahead.fits(move, briefing):
            try:
                return ahead.result(self._progress)
            except OutOfTime:
                self._progress.check()  # otherwise it was only the deadline of the moment when it began
            finally:
                self._ahead = None
                ahead.drop()
        elif ahead and ahead.family == move.proposal.family:
            self.drop_ahead("its step or its files have changed")
        self._progress.stage("the author drafts")
        return self._author.draft(briefing)

    def _drafted(self, move: Move, draft: Draft, briefing: Briefing, fault: _Fault | None) -> Move:
        uses, self._dropped = [*self._dropped, *draft.model_use], []
        move = move.followed_by(*draft.answers).proposing(
            title=draft.title,
            hypothesis=draft.hypothesis or move.proposal.hypothesis,
            patch=Patch() if fault and fault.reason == Reason.NOT_APPLIED else draft.patch,
            model_use=uses,
            beam_changes=[
                BeamChange(action="park", title=_naming(briefing.kernel.name, idea)) for idea in draft.new_ideas
            ],
        )
        if fault and fault.reason == Reason.NOT_APPLIED:
            return move.noted("INCONCLUSIVE", fault.reason, f"Nothing was timed. {fault.explanation}")
        move = move.followed_by(one_factor(briefing.kernel, draft.patch))
        if not fault and move.proposal.goal == "faster":
            variants = briefing.kernel.workspace.patched(draft.patch).kernel(briefing.kernel.name).contract.variants
            if any(len(values) > 1 for values in variants[draft.variant].knobs.values()):
                return Move(TryJob(move.proposal, [draft.variant]), move.family)
        return Move(TryJob(move.proposal), move.family)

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
