# SPDX-License-Identifier: MIT
"""The tools of `qx mcp`: a coding agent reads what qx knows, and its candidates meet the same judge."""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from qx import __version__
from qx.base.errors import BadInput, QxError
from qx.base.limits import SOURCE_BYTES
from qx.base.progress import Progress
from qx.beam.describe import describe_beam
from qx.cli.output import command_line, plain_progress
from qx.contract.devices.device import Device
from qx.contract.records.experiment import Decision, Experiment, Proposal
from qx.contract.records.patch import Patch
from qx.contract.workspace import Kernel, Workspace
from qx.experiment.jobs import ProfileJob, TryJob, measurement_of
from qx.experiment.pipeline import PipelineOptions, open_pipeline
from qx.experiment.runner import open_runner
from qx.propose.models.author import SENTENCES_LIMIT, TITLE_LIMIT
from qx.propose.models.prose import for_the_record
from qx.propose.patches.candidates import from_diff, from_source
from qx.record.documents.findings import read_findings
from qx.record.store import record_path

Json = dict[str, Any]
KernelName = Annotated[str, Field(description="The name of a folder under kernels/.")]
Source = Annotated[str, Field(description="The whole C++ text of a new variant.", max_length=SOURCE_BYTES // 4)]
Diff = Annotated[str, Field(description="In place of `source`: the text of a unified diff against the workspace.")]

INSTRUCTIONS = """\
qx judges SYCL kernels. Read `beam` and `findings` first, and do not retry what the findings reject. A kernel's contract
is kernels/<name>/kernel.yaml, beside its reference.py and its variants. Change one factor per candidate, check it with
`gate`, then judge it with `try`. Hidden cases have odd shapes and misaligned pointers. A variant may not create queues,
threads or files, or call a library. Only a result's `speedup` is a claim. No tool applies a candidate: a person accepts
it with `qx review`. The device tools take from seconds to minutes."""

READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
HEARTBEAT_S = 2
_SHOWN = {"id", "kernel", "family", "verdict", "reason", "device", "gates", "speedup", "waits", "diagnostic"}


class Tools:
    """Each call reads the workspace afresh and holds no lock afterwards, so the agent and qx's commands take turns."""

    def __init__(self, root: Path, device: str | None) -> None:
        self._root, self._device = root, device
        self._options = PipelineOptions(command=command_line(), device=device)
        self._one_at_a_time = ThreadPoolExecutor(1)

    def beam(self) -> Json:
        """The families of ideas, best first, each with its hypothesis, evidence, next action and state."""
        with _errors_for_the_agent():
            return describe_beam(Workspace.find(self._root), self._device)

    def findings(self) -> Json:
        """What has won, what was rejected and why, and the patterns that people noted."""
        with _errors_for_the_agent():
            return asdict(read_findings(self._root))

    async def profile(self, kernel: KernelName, context: Context) -> Json:
        """Runs a kernel, measures it against the device's roofline, names its bottleneck, and records that."""
        return await self._on_device(context, lambda progress: self._profile(kernel, progress))

    async def gate(self, kernel: KernelName, context: Context, source: Source = "", patch: Diff = "") -> Json:
        """Compiles and runs a candidate, or else the incumbent, against the oracle and torch. Records nothing."""
        return await self._on_device(context, lambda progress: self._gate(kernel, source, patch, progress))

    async def try_(
        self,
        kernel: KernelName,
        context: Context,
        source: Source = "",
        patch: Diff = "",
        title: Annotated[str, Field(description="What changes, in a few words.")] = "",
        hypothesis: Annotated[str, Field(description="The cost that it removes. Figures are taken out.")] = "",
    ) -> Json:
        """Compiles, runs and times a candidate against the incumbent, and records the verdict. Applies nothing."""
        proposal = Proposal(
            kernel=kernel,
            title=for_the_record(title, TITLE_LIMIT) or "An agent's candidate",
            hypothesis=for_the_record(hypothesis, SENTENCES_LIMIT),
            proposer="author",
            decisions=[Decision(rule="origin", outcome="mcp", reason="A coding agent sent it through qx mcp.")],
        )
        return await self._on_device(context, lambda progress: self._try(proposal, source, patch, progress))

    def _profile(self, name: str, progress: Progress) -> Json:
        kernel = Workspace.find(self._root).kernel(name)
        with open_pipeline(kernel.workspace, progress, self._options) as pipeline:
            return _summary(pipeline.submit(ProfileJob(measurement_of(name))))

    def _gate(self, name: str, source: str, diff: str, progress: Progress) -> Json:
        kernel = Workspace.find(self._root).kernel(name)
        patch_for = _candidate(kernel, source, diff, "from_agent")
        with open_runner(kernel.workspace, self._device, progress) as runner:
            report = runner.gate(Proposal(kernel=name, title="", proposer="author", patch=patch_for(runner.device)))
        outcome = {key: getattr(report, key) for key in ("passed", "reason", "gates", "diagnostic")}
        return {"kernel": name, "device": runner.device.name} | outcome

    def _try(self, proposal: Proposal, source: str, diff: str, progress: Progress) -> Json:
        kernel = Workspace.find(self._root).kernel(proposal.kernel or "")
        if not source and not diff:
            raise BadInput("there is no candidate. Give `source` or `patch`.")
        patch_for = _candidate(kernel, source, diff, proposal.title.lower())
        with open_pipeline(kernel.workspace, progress, self._options) as pipeline:
            return _summary(pipeline.submit(TryJob(proposal.replace(patch=patch_for(pipeline.runner.device)))))

    async def _on_device(self, context: Context, work: Callable[[Progress], Json]) -> Json:
        """In a thread, with a heartbeat for clients that time out. A cancelled call stops its compiler and workers."""
        stages = deque(["waiting for an earlier call to finish with the device"], maxlen=1)
        progress = Progress(lambda stage, done, total: stages.append(stage), plain_progress().on_note)

        def in_turn() -> Json:
            progress.stage("starting")
            return work(progress)

        working = asyncio.get_running_loop().run_in_executor(self._one_at_a_time, in_turn)
        try:
            for beat in itertools.count(1):
                if (await asyncio.wait([working], timeout=HEARTBEAT_S))[0]:
                    break
                await context.report_progress(beat, message=stages[-1])
        finally:
            progress.cancel()
            working.cancel()
        with _errors_for_the_agent():
            return working.result()


def make_server(root: Path, device: str | None) -> MCPServer:
    server: MCPServer = MCPServer("qx", instructions=INSTRUCTIONS, version=__version__, log_level="WARNING")
    tools = Tools(root, device)
    # Where the sandbox may be missing, nothing limits what the code that these tools run can reach or destroy.
    is_loose = Workspace.find(root).settings.allow_unsandboxed
    runs_code = ToolAnnotations(read_only_hint=False, destructive_hint=is_loose, open_world_hint=is_loose)
    server.add_tool(tools.beam, annotations=READS)
    server.add_tool(tools.findings, annotations=READS)
    server.add_tool(tools.profile, annotations=runs_code)
    server.add_tool(tools.gate, annotations=runs_code)
    server.add_tool(tools.try_, name="try", annotations=runs_code)
    return server


def _candidate(kernel: Kernel, source: str, diff: str, variant: str) -> Callable[[Device], Patch]:
    """A diff is read at once, so that a bad one is refused before any device is opened."""
    if source and diff:
        raise BadInput("`source` and `patch` are both given. Give one.")
    patch = from_diff(kernel.workspace, diff, "patch") if diff else Patch()
    return lambda device: from_source(kernel, device, variant, source) if source else patch


@contextmanager
def _errors_for_the_agent() -> Iterator[None]:
    """The SDK withholds the words of any other exception."""
    try:
        yield
    except (QxError, OSError) as error:
        raise ToolError(str(error)) from error


def _summary(experiment: Experiment) -> Json:
    """Without raw samples, and without what would name a hidden case."""
    summary = experiment.model_dump(mode="json", include=_SHOWN | {"comparison", "profile"})
    samples = {"samples_us"}
    return summary | {
        "explanation": experiment.diagnostic.partition("\n")[0] or experiment.explanation,
        "timings": [
            timing.model_dump(mode="json", exclude={"baseline": samples, "candidate": samples})
            for timing in experiment.timings
        ],
        "record": record_path(experiment),
    }
