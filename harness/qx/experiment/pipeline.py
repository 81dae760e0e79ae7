# SPDX-License-Identifier: MIT
"""From a job to its record: a runner and the recorder, opened together."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property

from qx.base.progress import Progress
from qx.contract.records.experiment import Experiment
from qx.contract.workspace import Workspace
from qx.experiment.derived import narrowed
from qx.experiment.jobs import Job, TryJob
from qx.experiment.runner import Runner, open_runner
from qx.record.recorder import Recorder, open_recorder


@dataclass(frozen=True, kw_only=True)
class PipelineOptions:
    command: Sequence[str] = ()
    """qx's arguments, for the records."""
    device: str | None = None
    need_target: bool = False
    """Without `device`, stop unless a target is present."""
    apply: bool = False
    commit: bool = False
    push: bool = False
    new_run: bool = False


class Pipeline:
    def __init__(
        self, workspace: Workspace, progress: Progress, options: PipelineOptions, recorder: Recorder, stack: ExitStack
    ) -> None:
        self.workspace, self.progress, self.recorder, self.store = workspace, progress, recorder, recorder.store
        self._options, self._stack = options, stack

    @cached_property
    def runner(self) -> Runner:
        """Opened when first needed, so that a rejection or an import takes neither torch nor a compiler."""
        return self.runner_on(self.workspace)

    def runner_on(self, workspace: Workspace) -> Runner:
        """For the workspace as a patch would leave it."""
        device, need_target = self._options.device, self._options.need_target
        return self._stack.enter_context(open_runner(workspace, device, self.progress, need_target=need_target))

    def submit(self, job: Job) -> Experiment:
        return self.record(self.runner.run(job))

    def submit_and_narrow(self, job: TryJob) -> Experiment:
        """A MIXED result is recorded, and then judged afresh on the shapes where it wins."""
        record = self.submit(job)
        if proposal := narrowed(record, self.workspace.kernel(job.kernel), self.runner.device):
            self.progress.note(proposal.decisions[0].reason)
            return self.submit(TryJob(proposal))
        return record

    def record(self, experiment: Experiment, *, apply_patch: bool = False) -> Experiment:
        """A win that waits for nothing lands, as far as the options allow."""
        return self.recorder.record(experiment, apply_patch)


@contextmanager
def open_pipeline(workspace: Workspace, progress: Progress, options: PipelineOptions) -> Iterator[Pipeline]:
    with (
        open_recorder(
            workspace,
            progress,
            apply=options.apply,
            commit=options.commit,
            push=options.push,
            new_run=options.new_run,
            command=options.command,
        ) as recorder,
        ExitStack() as stack,
    ):
        yield Pipeline(workspace, progress, options, recorder, stack)
