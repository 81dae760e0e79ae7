# SPDX-License-Identifier: MIT
"""The driver's side: an actor for each device, each behind the interface of a `Runner`."""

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
from qx.contract.devices.device import Device
from qx.contract.models import ModelSettings
from qx.contract.records.experiment import Experiment, Proposal
from qx.contract.settings import Settings, names_device
from qx.contract.workspace import Workspace
from qx.device.builds.builder import COMPILE_BYTES
from qx.device.builds.pack import read_manifest
from qx.device.discovery import choose_device
from qx.experiment.jobs import Job
from qx.experiment.runner import Runner
from qx.fleet.actor import DeviceFacts, RunnerActor, StatusUpdate
from qx.fleet.builds import BuildNodes, SharedCache
from qx.fleet.interface import FleetRunner, NodeLost
from qx.fleet.inventory import Node, mismatches, owners
from qx.fleet.nodes import answers, error_summary, pinned_to, survey
from qx.fleet.snapshots import Files, Snapshots
from qx.git.repo import head_commit
from qx.judge.gates.runner import GateReport

# Each question takes a moment of the node's CPU, which may be what is being timed.
NEWS_S = 1
# An actor keeps the deadline itself. This is for one that does not answer.
GRACE_S = 2
CLOSING_S = 1


@dataclass(frozen=True)
class DeviceActor:
    node: Node
    device: Device
    handle: Any


@dataclass(frozen=True)
class Snapshot:
    files: Any
    """In Ray's object store."""
    commit: str | None


class RemoteRunner:
    snapshot: Snapshot

    def __init__(self, actor: DeviceActor, facts: DeviceFacts, progress: Progress) -> None:
        self.device = facts.device.model_copy(update={"selector": actor.device.selector})
        self.runs_model_code, self.setup = facts.runs_model_code, facts.setup
        self.node = actor.node.id
        self.progress = Progress(progress.on_stage, progress.on_note)
        self._actor, self._stage = actor.handle, ("", 0, 0)

    def gate(self, proposal: Proposal) -> GateReport:
        report: GateReport = self._call(Runner.gate, proposal)
        return report

    def run(self, job: Job) -> Experiment:
        experiment: Experiment = self._call(Runner.run, job)
        return experiment.replace(node=self.node, commit=self.snapshot.commit)

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        self.progress.check()
        call = self._actor.call.remote(self.snapshot.files, self.progress.seconds_left, method, *arguments)
        question = None
        try:
            while not ray.wait([call], timeout=NEWS_S)[0]:
                if self.progress.seconds_left < -GRACE_S:
                    self.progress.check()
                question = question or self._actor.update.remote()
                if ray.wait([question], timeout=NEWS_S / 10)[0]:
                    self._relay(ray.get(question))
                    question = None
            result, update = ray.get(call)
        except RayTaskError:
            raise  # a bug in qx, with its traceback from the node
        except RayError as error:
            raise NodeLost(
                f"node {self.node[:8]} or its actor is lost ({error_summary(error).rstrip('.')}). "
                "Check it with `qx doctor --ray`, then run qx again."
            ) from error
        self._relay(StatusUpdate(self._stage, update.notes))
        if isinstance(result, QxError):
            raise result
        return result

    def _relay(self, update: StatusUpdate) -> None:
        for note in update.notes:
            self.progress.note(note)
        if update.stage != self._stage:
            self._stage = name, done, total = update.stage
            self.progress.on_stage(f"{self.node[:8]} {self.device.selector}: {name}", done, total)


class RayFleet:
    """Each busy device has a thread here, which asks the models and waits for its actor."""

    def __init__(self, runners: Sequence[RemoteRunner], workspace: Workspace, threads: ThreadPoolExecutor) -> None:
        self.runners, self._threads = runners, threads
        self._root, self._snapshots = workspace.root, Snapshots(workspace.root)
        self._sent: tuple[Files, Any] | None = None

    def snapshot(self) -> Snapshot:
        files = self._snapshots.take()
        if self._sent is None or self._sent[0] is not files:
            self._sent = files, ray.put(files)
        return Snapshot(self._sent[1], head_commit(self._root))

    def start(self, runner: FleetRunner, snapshot: Snapshot, work: Callable[[], Experiment]) -> Future[Experiment]:
        assert isinstance(runner, RemoteRunner)
        runner.snapshot = snapshot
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
    runners: list[RemoteRunner] = []
    # The actors end first, and with them what the threads wait for.
    with ThreadPoolExecutor(sum(len(node.devices) for node in nodes)) as threads:  # noqa: SIM117
        with started_actors(workspace, nodes, is_wanted) as actors:
            opened = answers([actor.handle.open.remote() for actor in actors], "self-test", progress)
            for actor, answer in zip(actors, opened, strict=True):
                if isinstance(answer, str):
                    progress.note(f"Set aside {actor.device.name} on node {actor.node.id[:8]}: {answer}")
                else:
                    runners.append(RemoteRunner(actor, answer, progress))
            if not runners:
                raise NeedsPerson(f"no device of the cluster can work: {opened[0]}")
            try:
                yield RayFleet(runners, workspace, threads)
            finally:
                for runner in runners:
                    runner.progress.cancel()


def find_nodes(workspace: Workspace, progress: Progress) -> list[Node]:
    if read_manifest(workspace):
        raise BadInput("a workspace opened from a pack has no compiler to build with on Ray. Leave out --ray.")
    return survey(_for_nodes(workspace.settings), progress)


@contextmanager
def started_actors(
    workspace: Workspace, nodes: Sequence[Node], is_wanted: Callable[[Device], bool]
) -> Iterator[list[DeviceActor]]:
    owned = owners(nodes, is_wanted)
    per_node = Counter(node.id for node, _ in owned)
    here = pinned_to(ray.get_runtime_context().get_node_id())
    shared_cache = ray.remote(SharedCache).options(**here).remote(workspace.root / workspace.settings.build_folder)
    actor_class, actors = ray.remote(RunnerActor), []
    for node, device in owned:
        build_nodes = _build_nodes(shared_cache, workspace.settings, node, nodes, len(owned))
        handle = actor_class.options(**pinned_to(node.id), max_concurrency=3).remote(
            device, build_nodes, per_node[node.id]
        )
        actors.append(DeviceActor(node, device, handle))
    try:
        yield actors
    finally:
        ray.wait([actor.handle.close.remote() for actor in actors], num_returns=len(actors), timeout=CLOSING_S)
        for actor in actors:
            ray.kill(actor.handle)


def _build_nodes(shared_cache: Any, settings: Settings, own: Node, nodes: Sequence[Node], devices: int) -> BuildNodes:
    # The device's own node outlives it. Without that one among them, a build could wait for a dead node for ever.
    able = [node for node in nodes if node.compiler == own.compiler and node.memory_bytes >= COMPILE_BYTES]
    able = able if own in able else []
    return BuildNodes(
        shared_cache, _for_nodes(settings), [node.id for node in able], sum(node.cores for node in able) // devices
    )


def _for_nodes(settings: Settings) -> Settings:
    """Without a word about the models, whose command may hold a key."""
    return settings.model_copy(update={"models": ModelSettings()})
