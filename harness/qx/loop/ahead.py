# SPDX-License-Identifier: MIT
"""What comes after the candidate that the device judges: the next patch, and the draft that is written meanwhile."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import replace

from qx.base.progress import Progress
from qx.beam import budget
from qx.beam.goals.endings import conclude
from qx.beam.moves import AskAuthor, Move
from qx.beam.planner import plan
from qx.beam.state import BeamState
from qx.beam.status import survey
from qx.contract.records.experiment import Experiment, Proposal
from qx.contract.records.reasons import Reason
from qx.loop.credit import tuned_first
from qx.loop.shelf import DraftPurpose, StoredDraft

BuildAhead = Callable[[Proposal], None]


class DraftAhead:
    def __init__(self, subject: DraftPurpose, draft: Callable[[Progress], StoredDraft], progress: Progress) -> None:
        self.subject = subject
        # Its own, so that it can be called off, and so that the stage on show stays the device's.
        self._progress = Progress(on_note=progress.on_note, deadline=progress.deadline)
        self._future: Future[StoredDraft] = Future()
        threading.Thread(target=self._work, args=[draft], daemon=True).start()

    @property
    def is_done(self) -> bool:
        return self._future.done()

    @property
    def error(self) -> BaseException | None:
        return self._future.exception() if self.is_done else None

    def wait(self, progress: Progress) -> None:
        while not wait([self._future], timeout=0.1).done:
            progress.stage("waiting for the author's draft")

    def call_off(self) -> None:
        """Waits until the call is charged."""
        self._progress.cancel()
        wait([self._future], timeout=2)

    def _work(self, draft: Callable[[Progress], StoredDraft]) -> None:
        try:
            self._future.set_result(draft(self._progress))
        except Exception as error:  # raised again in the loop's thread
            self._future.set_exception(error)


def drafts_after(move: Move, beam: BeamState) -> list[Move]:
    """The drafts that are wanted even if `move` loses, and that there is time to judge. The least like it first."""
    proposal, left = move.proposal, beam.seconds_left - budget.seconds_needed(move, beam)
    is_draft = proposal.proposer == "author" and proposal.goal == "faster"
    beam = _if_lost(move, beam) if is_draft else beam
    statuses = [tuned_first(status, beam) for status in survey(beam)]
    passed_over = [*conclude(statuses, beam).ended, *([] if is_draft else [proposal.family])]
    moves = [each.move for each in statuses if each.move and beam.focus.covers(each.family)]
    drafts = [each for each in moves if isinstance(each.work, AskAuthor) and each.proposal.family not in passed_over]
    return sorted(
        (each for each in drafts if budget.seconds_needed(each, beam) <= left),
        key=lambda each: (each.proposal.kernel == proposal.kernel, each.proposal.family == proposal.family),
    )


def patch_after(move: Move, beam: BeamState) -> Proposal | None:
    """The backlog's patch that is next if `move` loses, as most do."""
    beam = _if_lost(move, beam)
    statuses = survey(beam)
    ended = conclude(statuses, beam).ended
    following = plan([each for each in statuses if each.family.title not in ended], beam)
    return following.proposal if isinstance(following, Move) and following.proposal.patch.files else None


def _if_lost(move: Move, beam: BeamState) -> BeamState:
    where = {"device": beam.history.device_name, "explanation": ""}
    lost = Experiment.of(move.proposal, verdict="REJECTED", reason=Reason.SLOWER, **where)
    return replace(beam, history=beam.history.including(lost))
