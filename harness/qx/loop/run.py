# SPDX-License-Identifier: MIT
"""One call of `qx run` or `qx advise`: what it opens, in which order, and how it ended."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from qx.base.errors import BadInput, NeedsPerson, OutOfTime, QxError
from qx.base.progress import Progress
from qx.beam import budget
from qx.beam.escalation import advice_move
from qx.beam.moves import Stop, profile_move
from qx.beam.state import BeamInputs, Focus
from qx.contract.records.experiment import Decision, Experiment
from qx.contract.records.reasons import StopReason
from qx.contract.workspace import Workspace
from qx.experiment.pipeline import Pipeline, PipelineOptions, open_pipeline
from qx.experiment.runner import JobRunner
from qx.loop.briefings import pressing_kernels
from qx.loop.loop import OneDevice, open_one_device
from qx.loop.phases import Phases, RunLimits, Watcher
from qx.loop.spending import Spending
from qx.propose.models.advisor import MOST_KERNELS
from qx.propose.models.clients import Client, connect, why_no_model
from qx.record.local import own_spending
from qx.record.store import Store


class Devices(Protocol):
    """One device in this process, or a fleet."""

    @property
    def runners(self) -> Sequence[JobRunner]: ...

    def work(self, phases: Phases) -> Stop: ...


DevicesT = TypeVar("DevicesT", bound=Devices)
INTERRUPTED = Stop(StopReason.INTERRUPTED, "Stopped on request. Run qx again to go on.")


@dataclass(frozen=True)
class RunOptions:
    started: float
    """Of the process, on the clock of time.monotonic."""
    pipeline: PipelineOptions
    budget_s: float = math.inf
    max_usd: float | None = None
    no_model: bool = False
    family: str | None = None
    kernel: str | None = None


@dataclass
class RunResult:
    stop: Stop = INTERRUPTED
    experiments: list[Experiment] = field(default_factory=list)
    """Those of this call."""
    device: str | None = None
    spending: Spending | None = None
    error: QxError | None = None


def work_beam(
    workspace: Workspace,
    options: RunOptions,
    watcher: Watcher,
    open_devices: Callable[[Pipeline], AbstractContextManager[Devices]] = open_one_device,
) -> RunResult:
    """Raises BadInput for what is wrong at the start. Every later end is told in the result."""
    inputs = BeamInputs.read(workspace)
    client = connect(workspace.settings.models, options.no_model, workspace.root)
    if client:
        client.waits = False
    return _run(open_devices, lambda devices, phases: devices.work(phases), inputs, client, options, watcher)


def ask_advisor(workspace: Workspace, options: RunOptions, watcher: Watcher) -> RunResult:
    inputs = BeamInputs.read(workspace)
    if not inputs.kernels:
        raise BadInput("there is no kernel to advise on. Start a contract with `qx kernel add`.")
    client = connect(workspace.settings.models, root=workspace.root)
    if client is None:
        raise NeedsPerson(f"the advisor is a model, and there is none. {why_no_model(workspace.settings.models)}")
    return _run(open_one_device, _advise, inputs, client, options, watcher)


def _advise(device: OneDevice, phases: Phases) -> Stop:
    name = device.runners[0].device.label
    beam = phases.look(name)
    for kernel in pressing_kernels(beam)[:MOST_KERNELS]:
        if beam.history.current_profile(kernel.name) is None:
            device.take(profile_move(kernel.name, "The advisor needs to know what holds it back."), beam, phases)
    asked = Decision(rule="escalation", outcome="advisor", reason="A person asked, with `qx advise`.")
    record = device.take(advice_move(beam).because(asked), phases.look(name), phases)
    return Stop(StopReason(record.reason), record.explanation)


def _run(
    open_devices: Callable[[Pipeline], AbstractContextManager[DevicesT]],
    work: Callable[[DevicesT, Phases], Stop],
    inputs: BeamInputs,
    client: Client | None,
    options: RunOptions,
    watcher: Watcher,
) -> RunResult:
    workspace, progress, result = inputs.workspace, watcher.progress, RunResult()
    focus = Focus.of(inputs, options.family, options.kernel)
    limits = RunLimits(options.started + options.budget_s, options.budget_s, focus)
    max_usd = workspace.settings.models.max_usd if options.max_usd is None else options.max_usd
    progress.note(_money_cap(client, max_usd, workspace, options))
    try:
        with open_pipeline(workspace, progress, options.pipeline) as pipeline:
            result.experiments = pipeline.recorder.recorded
            result.spending = Spending(pipeline.recorder, max_usd, options.pipeline.new_run)
            progress.deadline = limits.ends - budget.report_seconds(0)
            with open_devices(pipeline) as devices:
                result.device = _introduce(devices.runners, workspace, progress)
                phases = Phases(inputs, limits, devices.runners, pipeline, result.spending, client, watcher)
                result.stop = phases.explained(work(devices, phases))
            progress.deadline = math.inf
            pipeline.recorder.stop(result.stop.reason)
    except KeyboardInterrupt:
        result.stop = INTERRUPTED
    except OutOfTime:
        result.stop = Stop(StopReason.BUDGET, "The budget ended before the device was ready. Give a longer one.")
    except OSError as error:
        result.error = NeedsPerson(f"{error}. Mend that, then run qx again: finished experiments are kept.")
        result.stop = Stop(StopReason.NEEDS_PERSON, str(result.error))
    except QxError as error:
        if isinstance(error, BadInput) and not result.experiments:
            raise
        reason = StopReason.NEEDS_PERSON if isinstance(error, NeedsPerson) else StopReason.BAD_INPUT
        result.error, result.stop = error, Stop(reason, str(error))
    return result


def _introduce(runners: Sequence[JobRunner], workspace: Workspace, progress: Progress) -> str:
    counts = Counter(runner.device.label for runner in runners)
    for name, device in {runner.device.label: runner.device for runner in runners}.items():
        several = f", {counts[name]} of them" if counts[name] > 1 else ""
        lands = "" if workspace.settings.is_target(device) else ". It is no target, so wins stay CANDIDATE"
        progress.note(f"Device: {name} ({device.device_class}){several}{lands}.")
    return ", ".join(dict.fromkeys(runner.device.name for runner in runners))


def _money_cap(client: Client | None, max_usd: float, workspace: Workspace, options: RunOptions) -> str:
    if client is None:
        hint = "" if options.no_model else f" {why_no_model(workspace.settings.models)}"
        return f"No model, so no money is spent, and steps that need one are DEFERRED.{hint}"
    spent = 0 if options.pipeline.new_run else own_spending(Store(workspace.root))
    earlier = f", of which ${spent:,.2f} is spent (--new-run counts afresh)" if spent else ""
    return f"Money cap: ${max_usd:,.2f}{earlier}. Model: {client.description}. {client.billing}".rstrip()
