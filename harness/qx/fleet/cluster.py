# SPDX-License-Identifier: MIT
"""The driver's side: an actor for each device, each behind the interface of a `Station`."""

import math
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from qx.base.errors import BadInput, NeedsPerson, QxError
from qx.base.progress import Progress
from qx.contract.device import Device
from qx.contract.experiment import Experiment
from qx.contract.models import ModelSettings
from qx.contract.patch import Patch
from qx.contract.settings import Settings, names_device
from qx.contract.workspace import Workspace
from qx.device.builds.builder import COMPILE_BYTES
from qx.device.builds.pack import read_manifest
from qx.device.discovery import choose_device
from qx.device.session import without_paths
from qx.fleet.builds import Depot, Yard
from qx.fleet.inventory import Node, mismatches, owners
from qx.fleet.nodes import answers, last_words, pinned_to, survey
from qx.fleet.owner import Credentials, News, Owner
from qx.fleet.snapshots import Files, Snapshots
from qx.git.repo import Git
from qx.judge.judge import GateReport
from qx.loop.posts import NodeLost, Post
from qx.loop.station import Job, Station

# Each question takes a moment of the node's CPU, which may be what is being timed.
NEWS_S = 1
# An actor keeps the deadline itself. This is for one that does not answer.
GRACE_S = 2
CLOSING_S = 1


@dataclass(frozen=True)
class Seat:
    node: Node
    device: Device
    actor: Any


@dataclass(frozen=True)
class Snapshot:
    files: Any
    """In Ray's object store."""
    commit: str | None


class RemotePost:
    snapshot: Snapshot

    def __init__(self, seat: Seat, credentials: Credentials, progress: Progress) -> None:
        self.device = credentials.device.model_copy(update={"selector": seat.device.selector})
        self.sandboxed, self.setup = credentials.sandboxed, credentials.setup
        self.node: str | None = seat.node.id
        self.progress = Progress(progress.on_stage, progress.on_note)
        self._actor, self._stage = seat.actor, ("", 0, 0)

    def gate(self, kernel: str, patch: Patch) -> GateReport:
        report: GateReport = self._call(Station.gate, kernel, patch)
        return report

    def perform(self, job: Job) -> Experiment:
        experiment: Experiment = self._call(Station.perform, job)
        command = ["qx", *map(without_paths, sys.argv[1:])]
        return experiment.model_copy(update={"node": self.node, "commit": self.snapshot.commit, "command": command})

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        self.progress.check()
        call = self._actor.call.remote(self.snapshot.files, self.progress.seconds_left, method, *arguments)
        question = None
        try:
            while not ray.wait([call], timeout=NEWS_S)[0]:
                if self.progress.seconds_left < -GRACE_S:
                    self.progress.check()
                question = question or self._actor.news.remote()
                if ray.wait([question], timeout=NEWS_S / 10)[0]:
                    self._relay(ray.get(question))
                    question = None
            result, news = ray.get(call)
        except RayTaskError:
            raise  # a bug in qx, with its traceback from the node
        except RayError as error:
            raise NodeLost(
                f"node {str(self.node)[:8]} or its actor is lost ({last_words(error).rstrip('.')}). "
                "Check it with `qx doctor --ray`, then run qx again."
            ) from error
        self._relay(News(self._stage, news.notes))
        if isinstance(result, QxError):
            raise result
        return result

    def _relay(self, news: News) -> None:
        for note in news.notes:
            self.progress.note(note)
        if news.stage != self._stage:
            self._stage = name, done, total = news.stage
            self.progress.on_stage(f"{str(self.node)[:8]} {self.device.selector}: {name}", done, total)


class RayFleet:
    """Each busy device has a thread here, which asks the models and waits for its actor."""

    def __init__(self, posts: Sequence[RemotePost], workspace: Workspace, threads: ThreadPoolExecutor) -> None:
        self.posts, self._threads = posts, threads
        self._snapshots, self._git = Snapshots(workspace.root), Git.at(workspace.root)
        self._sent: tuple[Files, Any] | None = None

    def snapshot(self) -> Snapshot:
        files = self._snapshots.take()
        if self._sent is None or self._sent[0] is not files:
            self._sent = files, ray.put(files)
        return Snapshot(self._sent[1], self._git.commit_id("HEAD") if self._git else None)

    def start(self, post: Post, snapshot: Snapshot, work: Callable[[], Experiment]) -> Future[Experiment]:
        assert isinstance(post, RemotePost)
        post.snapshot = snapshot
        return self._threads.submit(work)

    def wait(self, futures: Collection[Future[Experiment]]) -> Future[Experiment]:
        done = wait(futures, return_when=FIRST_COMPLETED).done
        return next(future for future in futures if future in done)


@contextmanager
def open_fleet(workspace: Workspace, asked: str | None, progress: Progress) -> Iterator[RayFleet]:
    """The devices that `asked` names, or else the targets, less those that fail their self-test."""
    nodes = find_nodes(workspace, progress)
    problems = [f"node {node.id[:8]}: {node.problem}" for node in nodes if node.problem]
    for problem in problems:
        progress.note(f"Set aside {problem}")
    if len(problems) == len(nodes):
        raise NeedsPerson(f"no node of the cluster can work. {' '.join(problems) or 'None offers a CPU core.'}")
    choose_device([device for node in nodes for device in node.devices], workspace.settings, asked, need_target=True)

    def is_wanted(device: Device) -> bool:
        return names_device(asked, device) if asked else workspace.settings.is_target(device)

    for mismatch in mismatches(nodes, is_wanted):
        progress.note(mismatch)
    posts: list[RemotePost] = []
    # The actors end first, and with them what the threads wait for.
    with ThreadPoolExecutor(sum(len(node.devices) for node in nodes)) as threads:  # noqa: SIM117
        with seated(workspace, nodes, is_wanted) as seats:
            opened = answers([seat.actor.open.remote() for seat in seats], "self-test", progress)
            for seat, answer in zip(seats, opened, strict=True):
                if isinstance(answer, str):
                    progress.note(f"Set aside {seat.device.name} on node {seat.node.id[:8]}: {answer}")
                else:
                    posts.append(RemotePost(seat, answer, progress))
            if not posts:
                raise NeedsPerson(f"no device of the cluster can work: {opened[0]}")
            try:
                yield RayFleet(posts, workspace, threads)
            finally:
                for post in posts:
                    post.progress.deadline = -math.inf


def find_nodes(workspace: Workspace, progress: Progress) -> list[Node]:
    if read_manifest(workspace):
        raise BadInput("a workspace opened from a pack has no compiler to build with on Ray. Leave out --ray.")
    return survey(_for_nodes(workspace.settings), progress)


@contextmanager
def seated(workspace: Workspace, nodes: Sequence[Node], is_wanted: Callable[[Device], bool]) -> Iterator[list[Seat]]:
    owned = owners(nodes, is_wanted)
    per_node = Counter(node.id for node, _ in owned)
    here = pinned_to(ray.get_runtime_context().get_node_id())
    depot = ray.remote(Depot).options(**here).remote(workspace.root / workspace.settings.build_folder)
    owner, seats = ray.remote(Owner), []
    for node, device in owned:
        yard = _yard(depot, workspace.settings, node, nodes, len(owned))
        actor = owner.options(**pinned_to(node.id), max_concurrency=3).remote(device, yard, per_node[node.id])
        seats.append(Seat(node, device, actor))
    try:
        yield seats
    finally:
        ray.wait([seat.actor.close.remote() for seat in seats], num_returns=len(seats), timeout=CLOSING_S)
        for seat in seats:
            ray.kill(seat.actor)


def _yard(depot: Any, settings: Settings, own: Node, nodes: Sequence[Node], devices: int) -> Yard:
    # The device's own node outlives it. Without that one among them, a build could wait for a dead node for ever.
    able = [node for node in nodes if node.compiler == own.compiler and node.memory_bytes >= COMPILE_BYTES]
    able = able if own in able else []
    return Yard(depot, _for_nodes(settings), [node.id for node in able], sum(node.cores for node in able) // devices)


def _for_nodes(settings: Settings) -> Settings:
    """Without a word about the models, whose command may hold a key."""
    return settings.model_copy(update={"models": ModelSettings()})
