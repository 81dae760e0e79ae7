# SPDX-License-Identifier: MIT
"""A job's way through one device: the sandbox rule, the judge, and what a win then waits for."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

from qx.base.errors import NeedsPerson
from qx.base.progress import Progress
from qx.contract.devices.device import Device
from qx.contract.records.experiment import Experiment, Outcome, Proposal
from qx.contract.records.patch import Patch
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Workspace
from qx.experiment.jobs import Job, NoteJob
from qx.experiment.waits import with_waits

if TYPE_CHECKING:
    from qx.judge.gates.runner import GateReport
    from qx.judge.judge import Judge

NO_SANDBOX = (
    "A model's code runs only in the sandbox, which this system forbids. "
    "Mend what `qx doctor` names, or set `allow_unsandboxed: true` in qx.yaml."
)


class JobRunner(Protocol):
    """A `Runner`, here or on another machine."""

    device: Device
    runs_model_code: bool
    progress: Progress

    def gate(self, proposal: Proposal) -> "GateReport": ...

    def run(self, job: Job) -> Experiment: ...


class Runner:
    def __init__(self, judge: "Judge") -> None:
        self.judge, self.device, self.progress = judge, judge.device, judge.progress
        self.runs_model_code = judge.session.sandboxed or judge.workspace.settings.allow_unsandboxed

    def gate(self, proposal: Proposal, seed: int | None = None, large: bool = False) -> "GateReport":
        """The two gates alone, which make no record."""
        assert proposal.kernel
        self._require_sandbox(proposal)
        return self.judge.gate(proposal.kernel, proposal.patch, seed, large)

    def run(self, job: Job) -> Experiment:
        if not isinstance(job, NoteJob):
            self._require_sandbox(job.proposal)
        # A search that other devices made for it is part of its time.
        started = time.monotonic() - (job.proposal.search.seconds if job.proposal.search else 0)
        with _timed_stages(self.progress) as spent:
            experiment = with_waits(self._judged(job), self.judge.workspace, self.device)
        stages = {name: round(seconds, 1) for name, seconds in spent.items() if round(seconds, 1)}
        return experiment.replace(seconds=round(time.monotonic() - started, 1), stage_seconds=stages)

    def _judged(self, job: Job) -> Experiment:
        from qx.judge.evaluation import IncumbentFails

        try:
            return _as_asked(job.run(self.judge), job.proposal)
        except IncumbentFails as failure:
            if not job.in_run:
                raise
            return self.judge.experiment(
                job.proposal.replace(patch=Patch()),
                Outcome("DEFERRED", Reason.INCUMBENT_FAILS, f"{str(failure)[0].upper()}{str(failure)[1:]}"),
                gates=failure.report.gates,
                gate_results=dict(failure.report.results),
                diagnostic=failure.report.diagnostic,
            )

    def _require_sandbox(self, proposal: Proposal) -> None:
        if proposal.proposer == "author" and proposal.patch.files and not self.runs_model_code:
            raise NeedsPerson(NO_SANDBOX)


@contextmanager
def _timed_stages(progress: Progress) -> Iterator[Mapping[str, float]]:
    """A stage lasts until the next one is reported."""
    spent: dict[str, float] = defaultdict(float)
    report, current, since = progress.on_stage, "starting", time.monotonic()

    def enter(name: str) -> None:
        nonlocal current, since
        spent[current] += time.monotonic() - since
        # Without the case or the occasion, so that records can be added up.
        current, since = re.split(r" at |, ", name)[0], time.monotonic()

    def on_stage(name: str, done: int, total: int) -> None:
        enter(name)
        report(name, done, total)

    progress.on_stage = on_stage
    try:
        yield spent
    finally:
        enter("")
        progress.on_stage = report


def _as_asked(record: Experiment, asked: Proposal) -> Experiment:
    """The judge measures an incumbent without knowing why, so the job's family and step are added here."""
    if asked.proposer != "qx":
        return record
    return record.replace(
        family=asked.family,
        step=asked.step,
        hypothesis=asked.hypothesis,
        decisions=[*asked.decisions, *(each for each in record.decisions if each not in asked.decisions)],
        refers_to=asked.refers_to or record.refers_to,
    )


@contextmanager
def open_runner(
    workspace: Workspace, device: str | None, progress: Progress, *, need_target: bool = False
) -> Iterator[Runner]:
    # Imported late, so that bad input or a missing device is named before torch has loaded.
    from qx.device.session import open_session

    with open_session(workspace, device, progress, need_target) as session:
        from qx.judge.gates.expected.reference import keep_freed_memory
        from qx.judge.judge import Judge

        keep_freed_memory()
        yield Runner(Judge(session))
