# SPDX-License-Identifier: MIT
"""Devices that measure nothing and take simulated time, under the real loop and recorder."""

import shutil
from concurrent.futures import Future

import yaml

from qx.base.progress import Progress
from qx.beam.state import BeamInputs
from qx.contract.kernels.routes import Setting
from qx.contract.records.experiment import Experiment, Proposal, new_id, now
from qx.contract.workspace import Workspace
from qx.experiment.jobs import NoteJob, OverallJob
from qx.experiment.pipeline import PipelineOptions, open_pipeline
from qx.fleet.scheduler import ManyDevices
from qx.judge.gates.runner import GateReport
from qx.judge.sides import Side
from qx.loop.phases import Phases, RunLimits, Watcher
from qx.loop.spending import Spending
from qx.propose.patches.candidates import routed_to


class SimulatedRunner:
    """`outcome(runner, job)` gives a record to take the verdict, figures and duration from, or raises."""

    runs_model_code = True

    def __init__(self, root, node, environment, outcome):
        self.workspace, self.node, self.environment, self._outcome = Workspace.find(root), node, environment, outcome
        self.device, self.setup, self.progress = environment.device, environment.device.driver, Progress()
        self.jobs, self.built_ahead = [], []

    def build_ahead(self, proposal):
        self.built_ahead.append(proposal)

    def gate(self, proposal):
        return GateReport()

    def run(self, job):
        self.jobs.append(job)
        where = {"device": self.device.name, "node": self.node, "environment": self.environment}
        if isinstance(job, NoteJob):
            return Experiment.of(job.proposal, **job.outcome._asdict(), **where)
        like = self._outcome(self, job)
        is_overall = isinstance(job, OverallJob)
        proposal = job.proposal
        kernel = self.workspace.kernel(proposal.kernel)
        side = Side(kernel.routing(self.device))
        fields = {name: getattr(proposal, name) for name in Proposal.model_fields} | where
        fields |= {"id": new_id(), "finished": now(), "incumbent": side.input_hashes(side.routed())}
        fields |= {"search": proposal.search or like.search, "waits": []}
        if is_overall:
            fields |= {"verdict": "RECORDED", "reason": "overall", "speedup": None}
        elif like.speedup:
            setting = Setting(variant=job.variants[0], knobs={"kRepeats": 1}) if job.variants else None
            patch = routed_to(kernel, self.device, setting) if setting else proposal.patch
            fields |= {"verdict": "CANDIDATE", "patch": patch}
        return like.replace(**fields)


class SimulatedFleet:
    """Its time is the driver's own, as `clock` tells it, with every wait for a device skipped."""

    def __init__(self, runners, clock=lambda: 0):
        self.runners, self._clock, self._offset = runners, clock, -clock()
        self._ends = {}
        self.spans = []

    @property
    def now(self):
        return self._clock() + self._offset

    def snapshot(self):
        return None

    def start(self, runner, snapshot, work):
        future, started, seconds = Future(), self.now, 1
        try:
            future.set_result(work())
            seconds = future.result().seconds
        except Exception as error:
            future.set_exception(error)
        # Making up the result is no work of the driver's.
        self._offset -= self.now - started
        self._ends[future] = started + seconds
        self.spans.append((started, started + seconds))
        return future

    def wait(self, futures):
        first = min(futures, key=self._ends.get)
        self._offset += max(0, self._ends.pop(first) - self.now)
        return first


def work(root, fleet, watcher=None, client=None, budget_s=float("inf")):
    """Returns why it stopped, and what it recorded."""
    workspace, watcher = Workspace.find(root), watcher or Watcher()
    with open_pipeline(workspace, watcher.progress, PipelineOptions(apply=True)) as pipeline:
        limits, spending = RunLimits(budget_s=budget_s), Spending(pipeline.recorder, 10, False)
        phases = Phases(BeamInputs.read(workspace), limits, fleet.runners, pipeline, spending, client, watcher)
        return ManyDevices(fleet).work(phases), pipeline.recorder.recorded


def copy_kernel(root, name, variants, knobs=None):
    """The planted kernel under another name, with further variants of the same source."""
    shutil.copytree(root / "kernels/scale", root / "kernels" / name)
    path = root / "kernels" / name / "kernel.yaml"
    contract = yaml.safe_load(path.read_text())
    for variant in variants:
        contract["variants"][variant] = {"source": "variants/plain.cpp", "knobs": {"kRepeats": list(knobs or [1, 16])}}
    path.write_text(yaml.safe_dump(contract, sort_keys=False))
