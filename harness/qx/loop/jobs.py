# SPDX-License-Identifier: MIT
"""From a move to the job that a device carries out, by way of a model where one is needed."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from qx.base.errors import OutOfTime
from qx.beam import budget
from qx.beam.state import BeamState, Move
from qx.beam.status import FamilyStatus
from qx.fleet.overtaking import pinned
from qx.loop.posts import Post
from qx.loop.station import Job, Note, Overall, Profile, Try
from qx.loop.thinking import Spending
from qx.loop.writing import Writer
from qx.propose.models.clients import Client

# The search starts from these, and more would only make each start slower than the last.
EARLIER_SEARCHES = 20


class Jobs:
    def __init__(
        self, posts: Sequence[Post], client: Client | None, spending: Spending, on_move: Callable[[Move], None]
    ) -> None:
        self._writers = {post: Writer(client, spending, post, post.progress) for post in posts} if client else {}
        self._is_alone, self._on_move = len(posts) == 1, on_move

    def for_move(self, move: Move, beam: BeamState, standings: Sequence[FamilyStatus]) -> Job | Callable[[Post], Job]:
        """Where a model has a part in it, the job is made later, in the thread that waits for its device."""
        needs_model = move.kind in ("write", "advise")
        if not self._writers or not (self._is_alone or needs_model):
            return _job(move, beam, beam.seconds_left)
        if not self._is_alone:
            assert beam.device
            move, beam = pinned(move, beam.device), replace(beam, history=beam.history.copy())

        def make(post: Post) -> Job:
            writer, made = self._writers[post], move
            if needs_model:
                made = (writer.write if move.kind == "write" else writer.advise)(move, beam)
                self._on_move(made)
            # With several devices, the other families' drafts are some other device's.
            if self._is_alone and made.kind != "note":
                writer.think_ahead(_drafts_after(made, standings, beam), beam)
            return _job(made, beam, post.progress.seconds_left)

        return make

    def drop_drafts(self) -> None:
        for writer in self._writers.values():
            writer.drop_ahead("the run ends")


def _job(move: Move, beam: BeamState, seconds_left: float) -> Job:
    if move.kind == "note":
        return Note(move.proposal, move.verdict, move.reason, move.explanation)
    if move.kind == "profile":
        return Profile(move.proposal)
    history, kernel = beam.history, move.proposal.kernel
    searches = [record for record in history.of_kernel[kernel] if record.search][-EARLIER_SEARCHES:]
    seconds = budget.search_seconds(kernel, beam, seconds_left)
    return Try(move.proposal, move.variants, seconds, searches, history.judged_patches(kernel))


def if_in_time(job: Overall, seconds_needed: float, post: Post) -> Job:
    if seconds_needed > post.progress.seconds_left:
        raise OutOfTime
    post.progress.note(f"Measuring {job.kernel} against its first incumbent.")
    return job


def _drafts_after(move: Move, standings: Sequence[FamilyStatus], beam: BeamState) -> list[Move]:
    """Other families' drafts that there is time to judge. Other kernels come first: `move` cannot spoil those."""
    left = beam.seconds_left - budget.seconds_needed(move, beam)
    moves = [each.move for each in standings if each.move and beam.focus.covers(each.idea)]
    drafts = [each for each in moves if each.kind == "write" and each.proposal.family != move.proposal.family]
    timely = [each for each in drafts if budget.seconds_needed(each, beam) <= left]
    return sorted(timely, key=lambda each: each.proposal.kernel == move.proposal.kernel)
