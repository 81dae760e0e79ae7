# SPDX-License-Identifier: MIT
"""Running the compiler and the worker contained: under bubblewrap, with limits, in a process group that can die."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import psutil

from qx.base.errors import NeedsPerson
from qx.base.limits import MIB
from qx.base.progress import Progress
from qx.contract.devices.device_classes import DEVICE_CLASSES
from qx.device.driver_environment import named_paths, passed_variables
from qx.device.toolchain import Toolchain, pinned_prefix

FILE_LIMIT_BYTES = 512 * MIB
OUTPUT_KEPT_BYTES = 1 * MIB
MEMORY_LIMIT_SHARE = 0.5
POLL_S = 0.25
# A process stuck in a GPU driver may outlive SIGKILL; qx does not wait for it.
REAP_S = 10

_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/sys", "/etc/ld.so.cache", "/etc/alternatives", "/etc/OpenCL")
DEVICE_FOLDER = Path("/dev")
# AppArmor on Ubuntu lets only the program at this path make a user namespace.
SYSTEM_BWRAP = Path("/usr/bin/bwrap")


@dataclass(frozen=True)
class Finished:
    status: int | None
    """None where it was killed for its time or memory."""
    output: str


class Contained(contextlib.AbstractContextManager["Contained"]):
    """A started process. Leaving the `with` block kills it and all that it started."""

    def __init__(self, process: subprocess.Popen[bytes], log: IO[bytes]) -> None:
        self.process = process
        self._log = log

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(REAP_S)
        self._log.close()

    def output(self) -> str:
        """The start and the end of what it printed."""
        size, half = os.fstat(self._log.fileno()).st_size, OUTPUT_KEPT_BYTES // 2
        parts = [os.pread(self._log.fileno(), half, start) for start in (0, max(half, size - half))]
        return b"".join(parts).decode(errors="replace")

    def over_memory(self) -> bool:
        # An address-space limit would break GPU runtimes, which reserve terabytes, so resident memory is watched.
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(self.process.pid)
            resident = sum(process.memory_info().rss for process in (root, *root.children(recursive=True)))
            return bool(resident > psutil.virtual_memory().total * MEMORY_LIMIT_SHARE)
        return False


@dataclass(frozen=True)
class Sandbox:
    bwrap: Path | None
    installed: tuple[Path, ...]
    """Folders beyond the system's that hold the compiler and the runtime."""
    refusal: str = ""
    """Why there is no bubblewrap."""

    def showing(self, program: Path) -> "Sandbox":
        """With the installation that holds `program` in view too, unless that would show the user's home."""
        program = program.resolve()
        folder = next(path for path in (*program.parents[1::-1], program) if not holds_home(path))
        return replace(self, installed=(*self.installed, folder))

    def start(
        self,
        argv: Sequence[str | Path],
        cwd: Path,
        *,
        readable: Iterable[Path] = (),
        writable: Iterable[Path] = (),
        devices: bool = False,
        env: Mapping[str, str] = {},
        pass_fds: Sequence[int] = (),
    ) -> Contained:
        require_folder(cwd)
        passed = passed_variables(devices=devices)
        path = os.pathsep.join([*(f"{folder}/bin" for folder in self.installed), "/usr/bin", "/bin"])
        environment = {"PATH": path, "HOME": str(cwd), "TMPDIR": str(cwd), "LC_ALL": "C", **passed, **env}
        limits = ["/bin/sh", "-c", f'ulimit -c 0; ulimit -f {FILE_LIMIT_BYTES // 512}; exec "$@"', "sh"]
        readable = [*readable, *_search_folders()]
        bwrap = self._bwrap_command(cwd, readable, [cwd, *writable], devices) if self.bwrap else []
        log = tempfile.TemporaryFile(dir=cwd)  # noqa: SIM115 - Contained closes it
        process = subprocess.Popen(
            [*limits, *bwrap, *map(str, argv)],
            cwd=cwd,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=pass_fds,
            start_new_session=True,
        )
        return Contained(process, log)

    def run(
        self,
        argv: Sequence[str | Path],
        cwd: Path,
        timeout_s: float,
        progress: Progress,
        *,
        readable: Iterable[Path] = (),
        writable: Iterable[Path] = (),
        devices: bool = False,
        env: Mapping[str, str] = {},
    ) -> Finished:
        deadline = time.monotonic() + timeout_s
        with self.start(argv, cwd, readable=readable, writable=writable, devices=devices, env=env) as child:
            while time.monotonic() < deadline:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return Finished(child.process.wait(POLL_S), child.output())
                progress.check()
                if child.over_memory():
                    return Finished(None, f"killed for using over half of the machine's memory\n{child.output()}")
            return Finished(None, f"killed after {timeout_s:g} s\n{child.output()}")

    def _bwrap_command(self, cwd: Path, readable: list[Path], writable: list[Path], devices: bool) -> list[str]:
        command = [str(self.bwrap), "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
        command += ["--proc", "/proc", "--dev", "/dev", "--size", str(FILE_LIMIT_BYTES), "--tmpfs", "/tmp"]
        mounts = (
            ("--ro-bind-try", [*_SYSTEM, *self.installed, *readable]),
            ("--bind", writable),
            ("--dev-bind-try", device_files() if devices else []),
        )
        for option, paths in mounts:
            for path in paths:
                command += [option, str(path), str(path)]
        return [*command, "--remount-ro", "/", "--chdir", str(cwd)]


def make_sandbox(toolchain: Toolchain) -> Sandbox:
    """With bubblewrap where this system lets it run. Otherwise only the limits and the clean environment hold."""
    installed = (toolchain.prefix, toolchain.compiler)
    refusal = "bubblewrap is missing; `qx toolchain install --pinned` brings it"
    for program in dict.fromkeys(
        shutil.which(str(name)) for name in (pinned_prefix() / "bin/bwrap", "bwrap", SYSTEM_BWRAP)
    ):
        if not program:
            continue
        sandbox = Sandbox(Path(program), installed)
        with tempfile.TemporaryDirectory() as folder:
            trial = sandbox.run(["/bin/true"], Path(folder), 30, Progress())
        if trial.status == 0:
            return sandbox
        refusal = (
            f"this system does not let bubblewrap run ({trial.output.strip()}). "
            "On Ubuntu, install the package bubblewrap and enable AppArmor's profile bwrap-userns-restrict"
        )
    return Sandbox(None, installed, refusal)


def device_files() -> list[Path]:
    patterns = {pattern for traits in DEVICE_CLASSES.values() for pattern in traits.device_files}
    return sorted(path for pattern in patterns for path in DEVICE_FOLDER.glob(pattern))


def require_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise NeedsPerson(f"{folder} was deleted while qx ran. Run qx again: finished experiments are kept.")


def holds_home(folder: Path) -> bool:
    """By HOME or by the account, since a Ray node runs with a HOME of its own."""
    homes = [Path.home()]
    with contextlib.suppress(KeyError):
        homes.append(Path(pwd.getpwuid(os.getuid()).pw_dir))
    return any(home.is_relative_to(folder) for home in homes)


def _search_folders() -> list[Path]:
    """Where a sourced oneAPI keeps its libraries and headers, unless that would show the user's home."""
    unseen = [entry for entry in named_paths() if not any(map(entry.is_relative_to, _SYSTEM))]
    return [entry for entry in unseen if not holds_home(entry)]
