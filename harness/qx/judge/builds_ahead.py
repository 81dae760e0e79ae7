# SPDX-License-Identifier: MIT
"""Compiles what is wanted next while a GPU measures. It only fills the cache, so no verdict depends on it."""

import contextlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from qx.base.errors import QxError
from qx.base.progress import Progress
from qx.contract.kernels.formula import FormulaError
from qx.contract.records.experiment import Proposal
from qx.device.builds.units import Unit
from qx.device.session import DeviceSession
from qx.judge.scope import out_of_scope
from qx.judge.sides import Change, Side

# Whatever goes wrong here goes wrong again when the judge gets there, which reports it.
_REPORTED_LATER = (QxError, FormulaError, OSError)


class BuildsAhead(contextlib.ExitStack):
    def __init__(self, session: DeviceSession) -> None:
        super().__init__()
        self._session, self._progress = session, Progress()
        self._pool = self.enter_context(ThreadPoolExecutor(1, thread_name_prefix="builds-ahead"))
        self.callback(self._progress.cancel)

    def add(self, *groups: Sequence[Unit]) -> None:
        if self._session.compiles_while_timing and not self._progress.cancelled:
            self._pool.submit(self._build, groups)

    def add_candidate(self, proposal: Proposal) -> None:
        workspace, device = self._session.workspace, self._session.device
        if not (proposal.kernel and self._session.compiles_while_timing):
            return
        with contextlib.suppress(*_REPORTED_LATER):
            kernel = workspace.kernel(proposal.kernel)
            if not out_of_scope(kernel, proposal.patch, device):
                before = Side(kernel.routing(device))
                after = Side(workspace.patched(proposal.patch).kernel(kernel.name).routing(device))
                self.add([*map(before.unit, before.routed())], [*map(after.unit, Change(before, after).to_gate())])

    def _build(self, groups: Sequence[Sequence[Unit]]) -> None:
        with contextlib.suppress(*_REPORTED_LATER):
            self._session.builder.build(*groups, progress=self._progress)
