# SPDX-License-Identifier: MIT
"""What the scheduler needs of many devices. Ray provides it, and so does a simulation."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from typing import Any, Protocol

from qx.base.errors import DeviceFails
from qx.contract.records.experiment import Experiment
from qx.experiment.runner import JobRunner


class NodeLost(DeviceFails):
    """The process or the machine that held a device is gone."""


class FleetRunner(JobRunner, Protocol):
    node: str
    setup: str
    """Equal for devices whose search timings may be pooled."""


class Fleet(Protocol):
    @property
    def runners(self) -> Sequence[FleetRunner]: ...

    def snapshot(self) -> Any:
        """The workspace as it is now, for work that may start later."""

    def start(self, runner: FleetRunner, snapshot: Any, work: Callable[[], Experiment]) -> Future[Experiment]:
        """Runs `work`, during which `runner` sees the workspace as in `snapshot`."""

    def wait(self, futures: Collection[Future[Experiment]]) -> Future[Experiment]:
        """One of them that has finished."""


def label(runner: FleetRunner) -> str:
    return f"{runner.device.name} ({runner.device.selector} on node {runner.node[:8]})"
