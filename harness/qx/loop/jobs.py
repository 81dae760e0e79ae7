# SPDX-License-Identifier: MIT
"""From a move to the job that a device carries out, by way of a model where one is needed."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from qx.contract.errors import OutOfTime
from qx.loop import budget
from qx.loop.overtaking import pinned
from qx.loop.posts import Post
from qx.loop.situation import Move, Situation
from qx.loop.standing import Standing
from qx.loop.station import Job, Note, Overall, Profile, Try
from qx.loop.thinking import Purse
from qx.loop.writing import Writer
from qx.propose.clients import Client

# The search starts from these, and more would only make each start slower than the last.
EARLIER_SEARCHES = 20


class Jobs:
    def __init__(
        self, posts: Sequence[Post], client: Client | None, purse: Purse, on_move: Callable[[Move], None]
    ) -> None:
        self._writers = {post: Writer(client, purse, post, post.progress) for post in posts} if client else {}
        self._is_alone, self._on_move = len(posts) == 1, on_move

    def for_move(self, move: Move, situation: Situation, standings: Sequence[Standing]) -> Job | Callable[[Post], Job]:
        """Where a model has a part in it, the job is made later, in the thread that waits for its device."""
        needs_model = move.kind in ("write", "advise")
        if not self._writers or not (self._is_alone or needs_model):
            return _job(move, situation, situation.seconds_left)
        if not self._is_alone:
            assert situation.device
            move, situation = pinned(move, situation.device), replace(situation, history=situation.history.copy())

        def make(post: Post) -> Job:
            writer, made = self._writers[post], move
            if needs_model:
                made = (writer.write if move.kind == "write" else writer.advise)(move, situation)
                self._on_move(made)
            # With several devices, the other families' drafts are some other device's.
            if self._is_alone and made.kind != "note":
                writer.think_ahead(_drafts_after(made, standings, situation), situation)
            return _job(made, situation, post.progress.seconds_left)

        return make

    def drop_drafts(self) -> None:
        for writer in self._writers.values():
            writer.drop_ahead("the run ends")


def _job(move: Move, situation: Situation, seconds_left: float) -> Job:
    if move.kind == "note":
        return Note(move.proposal, move.verdict, move.reason, move.explanation)
    if move.kind == "profile":
        return Profile(move.proposal)
    history, kernel = situation.history, move.proposal.kernel
    searches = [record for record in history.of_kernel[kernel] if record.search][-EARLIER_SEARCHES:]
    seconds = budget.search_seconds(kernel, situation, seconds_left)
    return Try(move.proposal, move.variants, seconds, searches, history.judged_patches(kernel))


def if_in_time(job: Overall, seconds_needed: float, post: Post) -> Job:
    if seconds_needed > post.progress.seconds_left:
        raise OutOfTime
    post.progress.note(f"Measuring {job.kernel} against its first incumbent.")
    return job


def _drafts_after(move: Move, standings: Sequence[Standing], situation: Situation) -> list[Move]:
    """Other families' drafts that there is time to judge. Other kernels come first: `move` cannot spoil those."""
    left = situation.seconds_left - budget.seconds_needed(move, situation)
    moves = [each.move for each in standings if each.move and situation.focus.covers(each.idea)]
    drafts = [each for each in moves if each.kind == "write" and each.proposal.family != move.proposal.family]
    timely = [each for each in drafts if budget.seconds_needed(each, situation) <= left]
    return sorted(timely, key=lambda each: each.proposal.kernel == move.proposal.kernel)
