# SPDX-License-Identifier: MIT
"""qx's end of the native worker: a process that can be killed, and whose replies are checked like any input."""

import contextlib
import json
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from qx.base.errors import DeviceFails, NeedsPerson
from qx.base.files import digest
from qx.base.limits import MIB
from qx.base.progress import Progress
from qx.contract.records.reasons import Reason
from qx.device.builds.builder import Entry
from qx.device.builds.cache import Binary, BuildCache
from qx.device.builds.compiler import Compiler, first_diagnostic
from qx.device.sandbox import POLL_S, Sandbox
from qx.device.toolchain import cache_folder

ReplyT = TypeVar("ReplyT", bound=BaseModel)
START_TIMEOUT_S = 120
_REPLY_BYTES = 16 * MIB
_NO_ROOM = "the device has no room for"


class WorkerLost(Exception):
    """The worker hung, died or made no sense. Whatever it was running has no result."""

    def __init__(self, reason: Reason, detail: str, output: str = "") -> None:
        super().__init__(detail)
        self.reason, self.output = reason, output


@contextlib.contextmanager
def _own_allocation() -> Iterator[None]:
    try:
        yield
    except WorkerLost as lost:
        if _NO_ROOM not in str(lost):
            raise
        raise DeviceFails(f"{lost}. Another program may hold its memory. End it and run qx again.") from lost


class Greeting(BaseModel, strict=True):
    runtime: str
    devices: list[dict[str, Any]]


class Sample(BaseModel, strict=True):
    device_ns: int
    host_ns: int
    ahead: bool = True
    """Whether the host had submitted the whole call before the device began it."""


class Mirrored(BaseModel, strict=True):
    modules: int = 0
    """How many of those that the driver has compiled so far."""
    refusal: str = ""
    """Why one was left as it is."""


class _Done(BaseModel, strict=True, extra="forbid"):
    pass


class _Read(BaseModel, strict=True):
    late: bool


class _Kernels(BaseModel, strict=True):
    kernels: list[dict[str, Any]]


@dataclass(frozen=True)
class Buffer:
    size: int
    data: memoryview | None = None
    """None for a buffer that is poisoned before each call."""
    is_output: bool = False
    before: int = 0
    """Bytes of guard band; `before` also sets the alignment."""
    after: int = 0
    band_byte: int = 0
    from_memory: bool = False
    """It is taken out of the caches before each call."""

    @property
    def total(self) -> int:
        return self.before + self.size + self.after


def build_worker(compiler: Compiler, progress: Progress) -> Binary:
    # The worker is qx's own code, so a workspace's flags and time limit are not for it.
    compiler = replace(compiler, profile_flags=("-O2", *compiler.toolkit_flags), timeout_s=600)
    sources = {path.name: path.read_text() for path in sorted((Path(__file__).parent / "native").glob("*pp"))}
    arguments = [*compiler.flags(), "worker.cpp", "-ldl", "-Xlinker", f"-rpath={compiler.toolchain.libraries}"]
    arguments.append("-Wl,--export-dynamic-symbol=clCreateProgramWithIL")
    key = digest(json.dumps([compiler.toolchain.identity, arguments, sources]))
    cache = BuildCache(cache_folder() / "workers")
    if found := cache.find(key):
        return found
    progress.stage("compiling the worker, once for this toolchain")
    compiled = compiler.compile(sources, arguments, progress)
    if not compiled.binary:
        raise NeedsPerson(
            f"{compiler.toolchain.compiler} cannot build qx's worker for {compiler.target}:\n"
            f"{first_diagnostic(compiled.output)}\nCheck that g++ is installed, and that this compiler knows the "
            "target and the flags in qx.yaml. `qx toolchain install --pinned` brings one that builds for spir64."
        )
    return cache.store([key], compiled.binary)


@dataclass(frozen=True)
class Launcher:
    """How to start workers for one device."""

    program: Binary
    sandbox: Sandbox
    scratch: Path
    libraries: tuple[Path, ...] = ()
    """The folders from which a worker may load."""
    env: tuple[tuple[str, str], ...] = ()
    timeout_s: float = 30
    wrapper: tuple[str, ...] = ()
    """A profiler's command line, to run the worker under."""


class Worker(contextlib.ExitStack):
    """Starts at once and in the background; `greet` waits for it."""

    def __init__(self, launcher: Launcher, progress: Progress, entries: Iterable[Entry] = ()) -> None:
        super().__init__()
        self._timeout_s, self._progress = launcher.timeout_s, progress
        entries = list(entries)
        self._loaded = {entry.library.path for entry in entries if entry.library}
        self._called: set[tuple[int, str]] = set()
        self._buffers: dict[int, Sequence[Buffer]] = {}
        self._received, self._unanswered = bytearray(), 0
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(POLL_S)
        self.enter_context(self._socket)
        with theirs:
            self._child = launcher.sandbox.start(
                [*launcher.wrapper, launcher.program.path, str(theirs.fileno()), *sorted(self._loaded)],
                launcher.scratch,
                readable=[launcher.program.path, *launcher.libraries, *(at for each in entries for at in each.folders)],
                devices=True,
                env=dict(launcher.env),
                pass_fds=[theirs.fileno()],
            )
        self.enter_context(self._child)

    def greet(self) -> Greeting:
        return self._reply(Greeting, START_TIMEOUT_S)

    def evict_before_calls(self, size: int) -> None:
        with _own_allocation():
            self._ask(_Done, ["cold", size], START_TIMEOUT_S)

    def use_clock(self, name: Literal["tags", "cuda", "host"]) -> None:
        self._ask(_Done, ["clock", name], START_TIMEOUT_S)

    def define(self, slot: int, dims: Sequence[int], scalars: Sequence[float], buffers: Sequence[Buffer]) -> None:
        """Like the next two, it does not wait: the slot's next call does."""
        words: list[object] = ["case", slot, len(dims), *dims, len(scalars), *scalars, len(buffers)]
        for buffer in buffers:
            has_data = buffer.data is not None
            words += [buffer.size, buffer.before, buffer.after, int(buffer.is_output), buffer.band_byte, int(has_data)]
        self._buffers[slot] = buffers
        with _own_allocation():
            self._tell(words, [buffer.data for buffer in buffers if buffer.data is not None])
        for index in (index for index, buffer in enumerate(buffers) if buffer.from_memory):
            self._ask(_Done, ["uncached", slot, index], self._timeout_s)

    def mirror(self) -> Mirrored:
        """Kernels that are first called from now on run their work-items in the opposite order."""
        return self._ask(Mirrored, ["mirror"], self._timeout_s)

    def keep_leftovers(self, keep: bool) -> None:
        """Whether calls run only on threads whose local memory stays as the last call left it."""
        self._tell(["pool", int(keep)])

    def keep_addresses(self, slot: int) -> None:
        """The slot's next buffers lie where its present ones do, if they fit."""
        self._tell(["keep", slot])

    def alias(self, slot: int, index: int, other: int) -> None:
        """Calls get the pointer of the buffer `other` for the buffer `index` too."""
        self._tell(["alias", slot, index, other])

    def call_stretched(self, slot: int, entry: Entry, dims: Sequence[int], gaps: Sequence[int]) -> None:
        """A call at larger `dims`, with so many bytes of zeros between the two halves of each buffer."""
        with _own_allocation():
            self._ask(_Done, ["stretch", slot, entry.symbol, len(dims), *dims, len(gaps), *gaps], 20 * self._timeout_s)

    def drop(self, slot: int) -> None:
        del self._buffers[slot]
        self._ask(_Done, ["drop", slot], self._timeout_s)

    def call(self, slot: int, entry: Entry) -> Sample:
        return self.submit(slot, entry)()

    def submit(
        self, slot: int, entry: Entry, rotations: Mapping[int, int] = {}, poison: int = 0xFF, draw: int = 0
    ) -> Callable[[], Sample]:
        """Starts a call, and returns the wait for its end.

        `rotations` are in bytes, by the buffer's index. `draw` picks where the outputs are glimpsed.
        """
        if entry.library and entry.library.path not in self._loaded:
            self._ask(_Done, ["load", entry.library.path], self._timeout_s)
            self._loaded.add(entry.library.path)
        timeout_s = self._timeout_s * (1 if (slot, entry.symbol) in self._called else 2)
        self._called.add((slot, entry.symbol))
        amounts = [rotations.get(index, 0) for index in range(len(self._buffers[slot]))]
        with _own_allocation():
            self._send(["call", slot, entry.symbol, poison, draw, *amounts], timeout_s)
        return lambda: self._reply(Sample, timeout_s)

    def read(self, slot: int, index: int) -> tuple[bytearray, bool]:
        """A buffer with its bands, and whether it changed after the call's end marker."""
        return self.read_all(slot, [index])[0]

    def read_all(self, slot: int, indices: Sequence[int]) -> list[tuple[bytearray, bool]]:
        for index in indices:
            self._send(["read", slot, index], self._timeout_s)
        return [self._content(slot, index) for index in indices]

    def _content(self, slot: int, index: int) -> tuple[bytearray, bool]:
        late = self._reply(_Read, self._timeout_s).late
        content = bytearray(self._buffers[slot][index].total)
        filled = min(len(self._received), len(content))
        content[:filled], self._received = self._received[:filled], self._received[filled:]
        deadline = time.monotonic() + START_TIMEOUT_S
        while filled < len(content):
            filled += self._transfer(self._socket.recv_into, memoryview(content)[filled:], deadline)
        return content, late

    def kernel_memory(self, name_part: str) -> list[dict[str, Any]]:
        return self._ask(_Kernels, ["kernels", name_part], START_TIMEOUT_S).kernels

    def finish(self) -> str:
        """Lets the worker end by itself, as a profiler needs, and returns what it printed."""
        self._socket.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.process.wait(START_TIMEOUT_S)
        return self._child.output()

    def _tell(self, words: Iterable[object], payloads: Sequence[memoryview] = ()) -> None:
        self._send(words, START_TIMEOUT_S, payloads)
        self._unanswered += 1

    def _ask(self, reply: type[ReplyT], words: Iterable[object], timeout_s: float) -> ReplyT:
        self._send(words, timeout_s)
        return self._reply(reply, timeout_s)

    def _send(self, words: Iterable[object], timeout_s: float, payloads: Sequence[memoryview] = ()) -> None:
        self._progress.check()
        deadline = time.monotonic() + timeout_s
        for payload in (memoryview(f"{' '.join(map(str, words))}\n".encode()), *payloads):
            while payload:
                payload = payload[self._transfer(self._socket.send, payload, deadline) :]

    def _reply(self, reply: type[ReplyT], timeout_s: float) -> ReplyT:
        unanswered, self._unanswered = self._unanswered, 0
        with _own_allocation():
            for _ in range(unanswered):
                self._reply(_Done, START_TIMEOUT_S)
        deadline, chunk = time.monotonic() + timeout_s, memoryview(bytearray(4096))
        while b"\n" not in self._received and len(self._received) < _REPLY_BYTES:
            self._received += chunk[: self._transfer(self._socket.recv_into, chunk, deadline)]
        line, _, self._received = self._received.partition(b"\n")
        try:
            return reply.model_validate_json(line)
        except ValidationError as error:
            raise WorkerLost(Reason.CRASH, _complaint(bytes(line)), self._child.output()) from error

    def _transfer(self, operation: Callable[[memoryview], int], view: memoryview, deadline: float) -> int:
        while time.monotonic() < deadline:
            try:
                moved = operation(view)
            except TimeoutError:
                self._progress.check()
                if self._child.over_memory():
                    raise WorkerLost(Reason.CRASH, "the worker used over half of the machine's memory") from None
                continue
            except ConnectionError:
                moved = 0
            if not moved:
                raise WorkerLost(Reason.CRASH, self._death(), self._child.output())
            return moved
        raise WorkerLost(Reason.TIMEOUT, "the worker gave no answer in time and was killed", self._child.output())

    def _death(self) -> str:
        # A worker that fails while qx is still sending has said why.
        with contextlib.suppress(OSError):
            if said := self._socket.recv(4096).replace(b"{}\n", b""):
                return _complaint(said.partition(b"\n")[0])
        try:
            status = self._child.process.wait(2)
        except subprocess.TimeoutExpired:
            return "the worker closed its channel"
        # Bubblewrap reports a signal as a shell does.
        number = -status if status < 0 else status - 128
        cause = signal.strsignal(number) if 0 < number < signal.NSIG else f"exit status {status}"
        return f"the worker died ({cause})"


def _complaint(line: bytes) -> str:
    return "the worker failed: " + line[:600].decode(errors="replace").removeprefix('{"error":"').removesuffix('"}')
