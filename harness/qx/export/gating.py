# SPDX-License-Identifier: MIT
"""Gating what an export is about to ship ungated, and recording that it passed."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from filelock import FileLock

from qx.base.errors import NeedsPerson
from qx.base.files import digest
from qx.contract.records.experiment import Experiment
from qx.contract.workspace import Kernel
from qx.experiment.jobs import Job, measurement_of
from qx.experiment.pipeline import Pipeline, PipelineOptions, open_pipeline
from qx.export.coverage import route_file
from qx.export.library import Exporter
from qx.export.mirror import filled_mirror, is_writable, mirror_of

if TYPE_CHECKING:
    from qx.judge.judge import Judge


@dataclass(frozen=True)
class GateJob(Job):
    def run(self, judge: "Judge") -> Experiment:
        # A borrowed route decides what is gated, just as the device's own does.
        routes = route_file(judge.workspace.kernel(self.kernel).routing(judge.device))
        hashes = {path: digest(judge.workspace.read(path) or "") for path in routes}
        record = judge.gated(self.kernel)
        return record.replace(incumbent=hashes | record.incumbent)


def gate_the_rest(exporter: Exporter, kernels: Sequence[Kernel], command: Sequence[str]) -> list[Experiment]:
    """Returns the new records. It raises for the first kernel that fails, and keeps those of the ones before."""
    if not exporter.ungated(kernels):
        return []
    lock = mirror_of(exporter.workspace).root.with_suffix(".lock")
    # The processes of one job load at the same moment. The first gates, and the others find its records.
    with FileLock(lock), ExitStack() as stack:
        if not (ungated := exporter.ungated(kernels)):
            return []
        pipeline = _open(exporter, ungated, PipelineOptions(command=command, device=exporter.device.selector), stack)
        for kernel in ungated:
            exporter.progress.note(f"Gating {kernel.name}, which has no record on {exporter.device.name} as it is now.")
            record = pipeline.submit(GateJob(measurement_of(kernel.name)))
            if record.verdict != "RECORDED":
                raise NeedsPerson(f"{kernel.name} cannot be gated here. {record.explanation} Leave it out.")
        return pipeline.recorder.recorded


def _open(exporter: Exporter, kernels: Sequence[Kernel], options: PipelineOptions, stack: ExitStack) -> Pipeline:
    workspace, progress = exporter.workspace, exporter.progress
    if is_writable(workspace):
        with suppress(NeedsPerson):  # a run holds the workspace, perhaps all night
            return stack.enter_context(open_pipeline(workspace, progress, options))
    mirror = filled_mirror(workspace, [kernel.routing(exporter.device) for kernel in kernels])
    progress.note(f"{workspace.root} is read-only or in use, so these records go to {mirror.root}.")
    return stack.enter_context(open_pipeline(mirror, progress, options))
