# SPDX-License-Identifier: MIT
"""The model's money, and a draft that is thought out while the device works."""

import threading
from concurrent.futures import Future, wait
from contextlib import suppress

from qx.base.progress import Progress
from qx.beam.state import Move
from qx.contract.experiment import ModelUse
from qx.propose.models.author import Author, Draft
from qx.propose.models.clients import Client
from qx.propose.models.context import Briefing, editable_paths
from qx.record.recorder import Recorder


class Spending:
    """The `Ledger` of one call of qx. Its cap covers all that was spent since the last --new-run."""

    def __init__(self, recorder: Recorder, max_usd: float, new_run: bool) -> None:
        self._recorder = recorder
        self._lock = threading.Lock()
        self.max_usd = max_usd
        self.earlier_usd = 0 if new_run else recorder.store.spent_usd()
        self.uses: list[ModelUse] = []

    @property
    def spent_usd(self) -> float:
        return self.earlier_usd + sum(use.usd or 0 for use in self.uses)

    def charge(self, use: ModelUse) -> None:
        with self._lock:
            self.uses.append(use)
            self._recorder.charge(use)

    def save_transcript(self, text: str) -> str:
        return self._recorder.save_transcript(text)

    def usd_left(self) -> float:
        return self.max_usd - self.spent_usd


class DraftAhead:
    def __init__(self, move: Move, briefing: Briefing, client: Client, spending: Spending, progress: Progress) -> None:
        self._subject = self._subject_of(move, briefing)
        self.family = move.proposal.family
        # Its own, so that it can be called off, and so that the stage on show stays the device's.
        self._progress = Progress(on_note=progress.on_note, deadline=progress.deadline)
        self._future: Future[Draft] = Future()
        author = Author(client, spending, self._progress)
        threading.Thread(target=self._think, args=(author, briefing), daemon=True).start()

    def fits(self, move: Move, briefing: Briefing) -> bool:
        """Whether the step, its attempts and the kernel's files are still those that the model was shown."""
        return self._subject == self._subject_of(move, briefing)

    def result(self, progress: Progress) -> Draft:
        while not wait([self._future], timeout=0.1).done:
            progress.stage("waiting for the author's draft")
        return self._future.result()

    def drop(self) -> list[ModelUse]:
        """Calls it off, and waits until the call is charged. Returns what a finished draft has cost."""
        self._progress.deadline = 0
        with suppress(TimeoutError):
            if self._future.exception(timeout=2) is None:
                return self._future.result().model_use
        return []

    def _think(self, author: Author, briefing: Briefing) -> None:
        try:
            self._future.set_result(author.draft(briefing))
        except Exception as error:  # raised again in the loop's thread, by `result`
            self._future.set_exception(error)

    @staticmethod
    def _subject_of(move: Move, briefing: Briefing) -> list[object]:
        kernel = briefing.kernel
        paths = [kernel.contract_path, kernel.route_path(briefing.device), *editable_paths(kernel)]
        return [move.proposal.family, move.proposal.step, len(briefing.attempts), *map(kernel.workspace.read, paths)]
