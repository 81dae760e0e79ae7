# SPDX-License-Identifier: MIT
"""A draft that the author writes while the device works."""

import threading
from concurrent.futures import Future, wait
from contextlib import suppress

from qx.base.progress import Progress
from qx.beam.moves import Move
from qx.contract.experiment import ModelUse
from qx.loop.spending import Spending
from qx.propose.models.author import Author, Draft
from qx.propose.models.clients import Client
from qx.propose.models.context import Briefing, editable_paths


class DraftAhead:
    def __init__(self, move: Move, briefing: Briefing, client: Client, spending: Spending, progress: Progress) -> None:
        self._subject = self._subject_of(move, briefing)
        self.family = move.proposal.family
        # Its own, so that it can be called off, and so that the stage on show stays the device's.
        self._progress = Progress(on_note=progress.on_note, deadline=progress.deadline)
        self._future: Future[Draft] = Future()
        author = Author(client, spending, self._progress)
        threading.Thread(target=self._draft, args=(author, briefing), daemon=True).start()

    def fits(self, move: Move, briefing: Briefing) -> bool:
        """Whether the step, its attempts and the kernel's files are still those that the model was shown."""
        return self._subject == self._subject_of(move, briefing)

    def result(self, progress: Progress) -> Draft:
        while not wait([self._future], timeout=0.1).done:
            progress.stage("waiting for the author's draft")
        return self._future.result()

    def drop(self) -> list[ModelUse]:
        """Calls it off, and waits until the call is charged. Returns what a finished draft has cost."""
        self._progress.cancel()
        with suppress(TimeoutError):
            if self._future.exception(timeout=2) is None:
                return self._future.result().model_use
        return []

    def _draft(self, author: Author, briefing: Briefing) -> None:
        try:
            self._future.set_result(author.draft(briefing))
        except Exception as error:  # raised again in the loop's thread, by `result`
            self._future.set_exception(error)

    @staticmethod
    def _subject_of(move: Move, briefing: Briefing) -> list[object]:
        kernel = briefing.kernel
        paths = [kernel.contract_path, kernel.route_path(briefing.device), *editable_paths(kernel)]
        return [move.proposal.family, move.proposal.step, len(briefing.attempts), *map(kernel.workspace.read, paths)]
