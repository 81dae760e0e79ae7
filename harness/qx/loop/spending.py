# SPDX-License-Identifier: MIT
"""What a run pays for models, against its cap."""

import threading
from contextlib import AbstractContextManager

from qx.contract.records.experiment import ModelUse
from qx.record.local import own_spending, reserved
from qx.record.recorder import Recorder


class Spending:
    """The `Ledger` of one call of qx. Its cap covers all that this user has spent here since the last --new-run."""

    def __init__(self, recorder: Recorder, max_usd: float, new_run: bool) -> None:
        self._recorder = recorder
        self._lock = threading.Lock()
        self.root, self.max_usd = recorder.store.root, max_usd
        self.earlier_usd = 0 if new_run else own_spending(recorder.store)
        self.uses: list[ModelUse] = []

    @property
    def spent_usd(self) -> float:
        return self.earlier_usd + sum(use.usd or 0 for use in self.uses)

    def reserve(self, usd: float) -> AbstractContextManager[None]:
        return reserved(self.root, usd)

    def charge(self, use: ModelUse) -> None:
        with self._lock:
            self.uses.append(use)
            self._recorder.charge(use)

    def save_transcript(self, text: str) -> str:
        return self._recorder.save_transcript(text)

    def usd_left(self) -> float:
        return self.max_usd - self.spent_usd
