# SPDX-License-Identifier: MIT
"""A runner that outlasts the deletion of build/, which holds its binaries and its scratch files."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from qx.base.errors import NeedsPerson, OutOfTime
from qx.contract.records.experiment import Experiment, Proposal
from qx.experiment.jobs import Job
from qx.experiment.pipeline import Pipeline
from qx.experiment.runner import Runner

if TYPE_CHECKING:
    from qx.judge.builds_ahead import BuildsAhead
    from qx.judge.gates.runner import GateReport

ResultT = TypeVar("ResultT")

MOST_DELETIONS = 5
# A deletion removes the files first, and their folders a moment later.
DELETION_S = 0.5


class LastingRunner(ExitStack):
    """Work during which the folder went is done again, since whatever failed in it is no candidate's fault."""

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__()
        self._pipeline, self.progress = pipeline, pipeline.progress
        self._runner: Runner | None = None
        self._ahead: BuildsAhead | None = None
        self._folders: dict[Path, int] = {}
        self.callback(self._forget)
        first = self._lasting(lambda runner: runner)
        self.device, self.runs_model_code = first.device, first.runs_model_code

    def gate(self, proposal: Proposal) -> "GateReport":
        return self._lasting(lambda runner: runner.gate(proposal))

    def run(self, job: Job) -> Experiment:
        return self._lasting(lambda runner: runner.run(job))

    def build_ahead(self, proposal: Proposal) -> None:
        """Returns at once, in any thread."""
        if ahead := self._ahead:
            ahead.add_candidate(proposal)

    def _lasting(self, work: Callable[[Runner], ResultT]) -> ResultT:
        for _ in range(MOST_DELETIONS):
            try:
                result = work(self._runner if self._runner and self._is_intact() else self._open())
                if self._is_intact():
                    return result
            except OutOfTime:
                raise
            except Exception:
                time.sleep(DELETION_S)
                if self._is_intact():
                    raise
        raise NeedsPerson("build/ is deleted again and again. Stop what deletes it, then run qx again.")

    def _open(self) -> Runner:
        from qx.judge.builds_ahead import BuildsAhead

        if self._folders:
            self.progress.note("build/ was deleted, so qx builds again what it needs. No experiment is lost.")
        self._forget()
        workspace = self._pipeline.workspace
        self._watch(workspace.root / "build" / "scratch")
        self._runner = self._pipeline.runner_on(workspace)
        session = self._runner.judge.session
        self._ahead = BuildsAhead(session)
        self._watch(session.launcher.scratch)
        self._watch(session.builder.cache.binaries)
        return self._runner

    def _watch(self, folder: Path) -> None:
        """Held open, so that a new folder of that name cannot get the same inode."""
        folder.mkdir(parents=True, exist_ok=True)
        self._folders[folder] = os.open(folder, os.O_RDONLY)

    def _is_intact(self) -> bool:
        try:
            return all(os.path.samestat(folder.stat(), os.fstat(held)) for folder, held in self._folders.items())
        except FileNotFoundError:
            return False

    def _forget(self) -> None:
        if self._ahead:
            self._ahead.close()
        self._runner = self._ahead = None
        while self._folders:
            os.close(self._folders.popitem()[1])
