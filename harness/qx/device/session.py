# SPDX-License-Identifier: MIT
"""One device, ready for work: its compiler, build cache, workers, lock and measured ceilings."""

import contextlib
import fcntl
import importlib.metadata
import os
import platform
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from qx.base.errors import DeviceFails, NeedsPerson
from qx.base.files import digest, write_atomic
from qx.base.limits import MIB
from qx.base.progress import Progress
from qx.contract.devices.device import Device, Roofline
from qx.contract.devices.device_classes import JIT_TARGET
from qx.contract.records.experiment import Environment
from qx.contract.workspace import Workspace, build_ignores
from qx.device import locks
from qx.device.builds.builder import Builder, Entry
from qx.device.builds.cache import BuildCache
from qx.device.builds.compiler import Compiler, check_flags
from qx.device.builds.pack import PackedCompiler, packed_worker, read_manifest, runtime_toolchain
from qx.device.clock import ClockName, clock_fault, own_clock, read_clocks
from qx.device.discovery import choose_device, list_devices, with_users_wrapper
from qx.device.driver_environment import SELECTOR, SIMULATION, driver_settings
from qx.device.probes import measure_roofline, self_test_failure
from qx.device.sandbox import make_sandbox
from qx.device.toolchain import find_toolchain, for_other_machines
from qx.device.worker import Launcher, Worker, WorkerLost, build_worker

_JIT_CACHE_BYTES = 256 * MIB


class DeviceSession:
    def __init__(
        self, workspace: Workspace, device: Device, builder: Builder, launcher: Launcher, progress: Progress
    ) -> None:
        self.workspace, self.device, self.builder, self.progress = workspace, device, builder, progress
        self.sandbox = launcher.sandbox
        caches = {name: str(launcher.scratch / name.lower()) for name in ("NEO_CACHE_DIR", "CUDA_CACHE_PATH")}
        for folder in caches.values():
            Path(folder).mkdir(exist_ok=True)
        # The drivers' JIT caches last for one command, so that none outlives the toolchain that filled it.
        # The runtime's own (SYCL_CACHE_PERSISTENT) stays off: it crashes on kernels that convert bf16, on a CPU too.
        limits = dict.fromkeys(("NEO_CACHE_MAX_SIZE", "CUDA_CACHE_MAXSIZE"), str(_JIT_CACHE_BYTES))
        env = (*launcher.env, *(device_variables(device) | caches | limits).items())
        self.launcher = replace(launcher, env=env, libraries=(builder.cache.binaries,))
        self.clock: ClockName | None = None
        """Chosen when the first worker is made ready for timing."""
        self._roofline: Roofline | None = None
        self._runtime = ""
        self._is_held_alone = False

    @property
    def sandboxed(self) -> bool:
        return self.sandbox.bwrap is not None

    @property
    def is_cold(self) -> bool:
        """Whether the caches are emptied before each timed call. On the CPU, refilling the inputs leaves them warm."""
        return not self.device.traits.is_host

    @property
    def compiles_while_timing(self) -> bool:
        """A compile would disturb the CPU device, and a GPU that is timed by the host's clock."""
        return not self.device.traits.is_host and self.clock != "host"

    @property
    def eviction_bytes(self) -> int:
        return min(max(4 * self.device.cache_bytes, 128 * MIB), self.device.max_allocation_bytes)

    @contextlib.contextmanager
    def hold(self, *, alone: bool) -> Iterator[None]:
        """Whoever has the device alone may ask again, but must not compile until it lets go."""
        if self._is_held_alone:
            yield
            return
        with locks.hold(locks.lock_name(self.device), self.progress, alone=alone):
            self._is_held_alone = alone
            try:
                yield
            finally:
                self._is_held_alone = False

    def start(self, entries: Iterable[Entry] = (), variables: Mapping[str, str] = {}) -> Worker:
        return Worker(replace(self.launcher, env=(*self.launcher.env, *variables.items())), self.progress, entries)

    def ready(self, worker: Worker, *, timed: bool) -> Worker:
        """Waits for a started worker, which must prove that it has this device."""
        greeting = worker.greet()
        self._runtime = greeting.runtime
        seen = [(report["name"].strip(), report["driver"], report.get("uuid")) for report in greeting.devices]
        if seen[:1] != [(self.device.name, self.device.driver, self.device.uuid)]:
            raise DeviceFails(f"a worker sees {seen or 'no device'} in place of {self.device.name}. Run `qx doctor`.")
        if timed and self.is_cold:
            worker.evict_before_calls(self.eviction_bytes)
        if timed:
            self.clock = self.clock or self._choose_clock(worker)
            worker.use_clock(self.clock)
        return worker

    def _choose_clock(self, worker: Worker) -> ClockName:
        """A CPU's tags are read from the host's clock, so there is no second opinion to ask."""
        if self.device.traits.is_host:
            return own_clock(self.device)
        if fault := clock_fault(*read_clocks(worker, self.device), queues_ahead=self.is_cold):
            self.progress.note(f"The timer of {self.device.name} fails its check: {fault}. The host's clock times.")
            return "host"
        return own_clock(self.device)

    def self_test(self, occasion: str = "") -> None:
        """Runs a known-good kernel in a fresh process."""
        try:
            with self.hold(alone=False), self.start() as worker:
                failure = self_test_failure(self.ready(worker, timed=False))
        except WorkerLost as lost:
            failure = str(lost)
        if failure:
            remedy = (
                f"With {SIMULATION} set, the driver compiles but executes nothing. Unset it to use a card."
                if self.device.backend == "level_zero" and SIMULATION in driver_settings()
                else "Reset the device or restart the machine, check with `qx doctor`, and run qx again."
            )
            raise DeviceFails(
                f"{self.device.name} fails its self-test{occasion}: {failure}. No candidate is blamed. {remedy}"
            )

    def roofline(self, *, again: bool = False) -> Roofline:
        if self._roofline is None or again:
            self.progress.stage("measuring the roofline")
            try:
                with self.hold(alone=True), self.start() as worker:
                    roofline = measure_roofline(self.ready(worker, timed=True), self.device)
                    self._roofline = roofline.replace(matrix_gflops=self._matrix_gflops())
            except WorkerLost as lost:
                raise DeviceFails(f"cannot measure {self.device.name}: {lost}. Check with `qx doctor`.") from lost
        return self._roofline

    def _matrix_gflops(self) -> float | None:
        if self.device.traits.is_host or not self.device.xmx:
            return None
        from qx.device.torch_device import matrix_gflops, torch_device_for  # torch takes seconds to import

        try:
            return matrix_gflops(torch_device_for(self.device))
        except NeedsPerson:  # parity says so, with the remedy
            return None

    def environment(self) -> Environment:
        compiler = self.builder.compiler
        machine = f"{platform.node()} {platform.machine()} {os.cpu_count()} {psutil.virtual_memory().total >> 30}"
        return Environment(
            device=self.device,
            compiler=compiler.toolchain.version,
            flags=[without_paths(flag) for flag in compiler.flags()],
            runtime=self._runtime,
            host=digest(machine)[:12],
            torch=importlib.metadata.version("torch"),
            cache="cold" if self.is_cold else "warm",
            sandboxed=self.sandboxed,
            roofline=self._roofline,
            clock=self.clock,
            driver_settings={name: without_paths(value) for name, value in driver_settings().items()},
        )


def device_variables(device: Device) -> dict[str, str]:
    variables = {SELECTOR: device.selector}
    if device.backend == "level_zero":
        # oneDNN opens the card through OpenCL too, and conda's loader reads only its own folder of drivers.
        variables["OCL_ICD_VENDORS"] = os.environ.get("OCL_ICD_VENDORS", "/etc/OpenCL/vendors")
    return variables


def without_paths(argument: str) -> str:
    """Records get committed, so an absolute path is cut to its last part."""
    head, slash, path = argument.partition("/")
    is_absolute = slash and (not head or head.endswith("=") or head in ("-I", "-L"))
    return head + Path(path).name if is_absolute else argument


@contextlib.contextmanager
def scratch_folder(workspace: Workspace) -> Iterator[Path]:
    """A folder of this command's own under build/scratch. Those of dead commands are cleared first."""
    parent = workspace.root / "build" / "scratch"
    parent.mkdir(parents=True, exist_ok=True)
    _require_loadable(parent.parent)
    # An adopted repository's own .gitignore is not qx's to edit.
    if not (parent.parent / ".gitignore").exists():
        write_atomic(parent.parent / ".gitignore", build_ignores(workspace.root, workspace.settings))
    descriptor = os.open(parent, os.O_RDONLY)
    try:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for left in parent.glob("session-*"):
                shutil.rmtree(left, ignore_errors=True)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        with tempfile.TemporaryDirectory(prefix="session-", dir=parent, ignore_cleanup_errors=True) as name:
            yield Path(name).resolve()
    finally:
        os.close(descriptor)


def _require_loadable(builds: Path) -> None:
    """A worker that cannot load a library would look like a candidate that crashes."""
    if found := re.search(r"[\n\ud800-\udfff]|\$\{?(ORIGIN|LIB|PLATFORM)\b", str(builds.resolve())):
        raise NeedsPerson(f"{str(builds)!a}: no library loads from a path with {found[0]!a} in it. Rename the folder.")
    if os.statvfs(builds).f_flag & os.ST_NOEXEC:
        raise NeedsPerson(f"{builds} is on a disk mounted noexec. Make it a link to a folder on another disk.")


def make_compiler(workspace: Workspace, scratch: Path, *, portable: bool = False) -> Compiler:
    """For JIT SPIR-V; or, in a workspace opened from a pack, the stand-in for the compiler that made the pack."""
    settings, manifest = workspace.settings, read_manifest(workspace)
    flags = tuple(settings.profile.flags)
    check_flags(flags, "qx.yaml")
    toolchain = runtime_toolchain(manifest) if manifest else find_toolchain(settings.compiler)
    if portable and not manifest:
        toolchain = for_other_machines(toolchain)
    kind, target = (PackedCompiler, manifest.target) if manifest else (Compiler, JIT_TARGET)
    return kind(toolchain, make_sandbox(toolchain), scratch, target, flags, settings.timeouts.build_s)


def make_builder(workspace: Workspace, compiler: Compiler) -> Builder:
    return Builder(compiler, BuildCache(workspace.root / workspace.settings.build_folder))


class Machine:
    """This machine's devices and the means to open each."""

    def __init__(self, workspace: Workspace, scratch: Path, progress: Progress) -> None:
        self.workspace, self.progress = workspace, progress
        self.compiler = make_compiler(workspace, scratch)
        self.devices = list_devices(self._launcher(self.compiler), progress)

    def session(self, device: Device) -> DeviceSession:
        compiler = self.compiler
        if not isinstance(compiler, PackedCompiler):
            compiler = compiler.for_target(self.workspace.settings.profile.target or device.traits.default_target)
        if not device.traits.runs(compiler.target):
            raise NeedsPerson(
                f"builds for {compiler.target} do not run on {device.name}. Choose another device or target."
            )
        return DeviceSession(
            self.workspace, device, make_builder(self.workspace, compiler), self._launcher(compiler), self.progress
        )

    def _launcher(self, compiler: Compiler) -> Launcher:
        folder = compiler.scratch / "workers"
        folder.mkdir(exist_ok=True)
        launcher = partial(
            Launcher, sandbox=compiler.sandbox, scratch=folder, timeout_s=self.workspace.settings.timeouts.launch_s
        )
        if not isinstance(compiler, PackedCompiler):
            return with_users_wrapper(launcher(build_worker(compiler, self.progress)))
        # The worker's rpath names the machine that built it.
        search = os.pathsep.join(filter(None, [str(compiler.toolchain.libraries), os.environ.get("LD_LIBRARY_PATH")]))
        worker = packed_worker(make_builder(self.workspace, compiler).cache)
        return with_users_wrapper(launcher(worker, env=(("LD_LIBRARY_PATH", search),)))


@contextlib.contextmanager
def open_session(
    workspace: Workspace, device: str | None, progress: Progress, need_target: bool = False
) -> Iterator[DeviceSession]:
    with scratch_folder(workspace) as scratch:
        machine = Machine(workspace, scratch, progress)
        session = machine.session(choose_device(machine.devices, workspace.settings, device, need_target))
        if not session.sandboxed:
            progress.note(
                f"No sandbox: {session.sandbox.refusal}. Model-written code needs `allow_unsandboxed` in qx.yaml."
            )
        progress.stage("self-test")
        session.self_test()
        yield session
