# SPDX-License-Identifier: MIT
"""Compiles as Ray tasks on any node's cores, and one build cache for the cluster."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError

from qx.base.files import digest
from qx.base.progress import Progress
from qx.contract.settings import Settings
from qx.device.builds.builder import COMPILE_BYTES, Builder, Built, Entry
from qx.device.builds.cache import BuildCache
from qx.device.builds.compiler import Compiled, Compiler
from qx.device.builds.units import Unit
from qx.device.sandbox import POLL_S
from qx.device.session import make_compiler
from qx.fleet.nodes import node_scratch


class SharedCache:
    """An actor on the driver's node, around the workspace's own cache, which so outlives the cluster."""

    def __init__(self, folder: Path) -> None:
        self._cache = BuildCache(folder)

    def fetch(self, wanted: Sequence[Sequence[str]]) -> list[tuple[list[str], bytes]]:
        """Each of `wanted` lists one unit's keys. Returns libraries, each with the first keys of its units."""
        found: dict[Path, list[str]] = {}
        for keys in wanted:
            if binary := next(filter(None, map(self._cache.find, keys)), None):
                found.setdefault(binary.path, []).append(keys[0])
        return [(keys, path.read_bytes()) for path, keys in found.items()]

    def store(self, keys: list[str], content: bytes) -> None:
        self._cache.store(keys, content)


@dataclass(frozen=True)
class BuildNodes:
    """Where one device's builds are made and kept."""

    shared_cache: Any
    settings: Settings
    nodes: Sequence[str]
    """Those with the same compiler as the device's own node."""
    cores: int
    """This device's share of theirs."""


@dataclass(frozen=True, kw_only=True)
class ClusterCompiler(Compiler):
    build_nodes: BuildNodes

    def compile(self, files: Mapping[str, str | bytes], arguments: Sequence[str], progress: Progress) -> Compiled:
        """Here, where no other node can: a node's trouble must not read as the candidate's."""
        if self.build_nodes.nodes:
            selector = {"ray.io/node-id": f"in({','.join(self.build_nodes.nodes)})"}
            task = _compile.options(label_selector=selector).remote(
                self.build_nodes.settings, self.target, files, arguments
            )
            try:
                while not ray.wait([task], timeout=POLL_S)[0]:
                    progress.check()
                with suppress(RayError):
                    compiled: Compiled = ray.get(task)
                    return compiled
            finally:
                ray.cancel(task)
        return super().compile(files, arguments, progress)


@ray.remote(num_cpus=1, memory=COMPILE_BYTES)
def _compile(settings: Settings, target: str, files: Mapping[str, str | bytes], arguments: Sequence[str]) -> Compiled:
    # The compiler takes its machine's lock, and so waits while that machine's CPU device is timed.
    with node_scratch(settings) as workspace:
        return make_compiler(workspace, workspace.root).for_target(target).compile(files, arguments, Progress())


class ClusterBuilder(Builder):
    def __init__(self, local: Builder, build_nodes: BuildNodes, extra_flags: tuple[str, ...] = ()) -> None:
        super().__init__(ClusterCompiler(**vars(local.compiler), build_nodes=build_nodes), local.cache, extra_flags)
        self._local, self._build_nodes = local, build_nodes
        # A node's own key names the compiler's file there, which another node's never equals.
        toolchain = local.compiler.toolchain
        self._shared_identity = json.dumps([toolchain.version, toolchain.system, local.compiler.flags(extra_flags)])

    def sanitizing(self) -> Builder:
        return ClusterBuilder(self._local, self._build_nodes, self.compiler.sanitizer_flags)

    def compiles_at_once(self) -> int:
        return max(super().compiles_at_once(), self._build_nodes.cores)

    def build(self, *groups: Iterable[Unit], progress: Progress) -> dict[Unit, Built]:
        listed = [list(group) for group in groups]
        if missing := [unit for group in listed for unit in group if not self.find(unit)]:
            with suppress(RayError):
                for keys, content in ray.get(
                    self._build_nodes.shared_cache.fetch.remote(list(map(self._keys, missing)))
                ):
                    self.cache.store(keys, content)
        new = [unit for unit in missing if not self.find(unit)]
        built = super().build(*listed, progress=progress)
        self._publish({unit: built[unit] for unit in new})
        return built

    def _keys(self, unit: Unit) -> list[str]:
        return [self.key(unit), digest(self._shared_identity + unit.symbol)]

    def _publish(self, built: Mapping[Unit, Built]) -> None:
        libraries: dict[Path, list[str]] = {}
        for unit, entry in built.items():
            if isinstance(entry, Entry) and entry.library:
                libraries.setdefault(entry.library.path, []).extend(self._keys(unit))
        for path, keys in libraries.items():
            self._build_nodes.shared_cache.store.remote(keys, path.read_bytes())
