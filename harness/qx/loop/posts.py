# SPDX-License-Identifier: MIT
"""What the loop needs of its devices, and the default: one device, in this process."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from typing import Any, Protocol

from qx.base.errors import DeviceFails
from qx.base.progress import Progress
from qx.contract.device import Device
from qx.contract.experiment import Experiment
from qx.contract.patch import Patch
from qx.judge.judge import GateReport, Judge
from qx.loop.station import Job, Station


class NodeLost(DeviceFails):
    """The process or the machine that held a device is gone."""


class Post(Protocol):
    """A `Station`, here or on another machine."""

    device: Device
    sandboxed: bool
    node: str | None
    setup: str
    """Equal for devices whose search timings may be pooled."""
    progress: Progress

    def gate(self, kernel: str, patch: Patch) -> GateReport: ...

    def perform(self, job: Job) -> Experiment: ...


class Fleet(Protocol):
    @property
    def posts(self) -> Sequence[Post]: ...

    def snapshot(self) -> Any:
        """The workspace as it is now, for work that may start later."""

    def start(self, post: Post, snapshot: Any, work: Callable[[], Experiment]) -> Future[Experiment]:
        """Runs `work`, during which `post` sees the workspace as in `snapshot`."""

    def wait(self, futures: Collection[Future[Experiment]]) -> Future[Experiment]:
        """One of them that has finished."""


class OneDevice:
    """It works in the caller's thread, where Ctrl-C reaches it, and on the files themselves."""

    def __init__(self, judge: Judge) -> None:
        self.posts = [Station(judge)]

    def snapshot(self) -> None:
        return None

    def start(self, post: Post, snapshot: None, work: Callable[[], Experiment]) -> Future[Experiment]:
        future: Future[Experiment] = Future()
        try:
            future.set_result(work())
        except Exception as error:  # raised again by `result`
            future.set_exception(error)
        return future

    def wait(self, futures: Collection[Future[Experiment]]) -> Future[Experiment]:
        return next(iter(futures))


def label(post: Post) -> str:
    return f"{post.device.name} ({post.device.selector} on node {post.node[:8]})" if post.node else post.device.name
