# SPDX-License-Identifier: MIT
"""Times a torch function under the conditions that the worker gives a kernel."""

import itertools
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import torch

from qx.contract.kernels.kernel import Contract
from qx.device.session import DeviceSession
from qx.device.worker import Sample, Worker

MOST_EVICTIONS = 256
# Several times what one core can keep in its caches.
UNCACHED_BYTES = 256 << 20
# More than the calls of one side, so that a small tensor needs no more.
MOST_COPIES = 128
# OpenMP's and TBB's threads spin for some milliseconds after their work, which would take cores from the next side.
SETTLE_S = 0.02


class HostClock:
    """On the CPU a torch call returns when its work is done."""

    def time(self, work: Callable[[], None], refill: Callable[[], None]) -> Sample:
        refill()
        started = time.perf_counter_ns()
        work()
        elapsed = time.perf_counter_ns() - started
        return Sample(device_ns=elapsed, host_ns=elapsed)


class EventClock:
    """As the worker does on a GPU: a read that empties the cache, then the call between two events."""

    def __init__(self, backend: Any, eviction: torch.Tensor) -> None:
        self._backend, self._eviction, self._evictions = backend, eviction, 1

    def time(self, work: Callable[[], None], refill: Callable[[], None]) -> Sample:
        """The read is repeated until it outlasts Python's submitting the call, which is therefore never timed."""
        while self._evictions <= MOST_EVICTIONS:
            start, end = (self._backend.Event(enable_timing=True) for _ in range(2))
            refill()
            self._backend.synchronize()
            submitted = time.perf_counter_ns()
            for _ in range(self._evictions):
                self._eviction.sum()
            start.record()
            work()
            end.record()
            host_was_ahead = not start.query()
            self._backend.synchronize()
            if host_was_ahead:
                host_ns = time.perf_counter_ns() - submitted
                return Sample(device_ns=round(start.elapsed_time(end) * 1e6), host_ns=host_ns)
            self._evictions *= 2
        self._evictions = 1  # the other sides share this clock
        raise RuntimeError("it waits for the device, so its time there cannot be told from Python's")


Clock = HostClock | EventClock


class TorchSide:
    def __init__(
        self,
        clock: Clock,
        function: Callable[..., Any],
        arguments: Mapping[str, Any],
        from_memory: Collection[str] = (),
    ) -> None:
        self._clock, self._function = clock, function
        tensors = {name: value for name, value in arguments.items() if isinstance(value, torch.Tensor)}
        self._pristine = {name: tensor for name, tensor in tensors.items() if name not in from_memory}
        self._copies = {name: _uncached_copies(tensors[name]) for name in tensors if name in from_memory}
        self._arguments = {**arguments, **{name: tensor.clone() for name, tensor in self._pristine.items()}}
        self.result: Any = None
        # Compiling and autotuning wait for the device, so the first call cannot be a timed one.
        self._work()

    def call(self) -> Sample:
        with torch.no_grad():
            return self._clock.time(self._work, self._refill)

    def _work(self) -> None:
        self.result = self._function(**self._arguments)

    def _refill(self) -> None:
        """The last outputs are overwritten and freed, so that the next get memory as warm as the worker's."""
        for output in self.result if isinstance(self.result, tuple | list) else [self.result]:
            if isinstance(output, torch.Tensor):
                output.zero_()
        self.result = output = None
        for name, tensor in self._pristine.items():
            self._arguments[name].copy_(tensor)
        self._arguments |= {name: next(copies) for name, copies in self._copies.items()}


def _uncached_copies(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    """Python cannot flush a cache. So each call gets another copy, and by its next turn the others have replaced it."""
    count = -(-UNCACHED_BYTES // max(tensor.nbytes, 1))
    copies = [tensor.clone() for _ in range(min(count, MOST_COPIES))]
    torch.ones(UNCACHED_BYTES, dtype=torch.uint8)  # it replaces the copies that were just written
    return itertools.cycle(copies)


def from_memory(clock: Clock, contract: Contract) -> set[str]:
    """The inputs to keep out of the caches. A GPU's clock empties them all."""
    return {name for name, each in contract.tensors.items() if each.from_memory and isinstance(clock, HostClock)}


def torch_clock(session: DeviceSession, device: torch.device) -> Clock:
    """On the CPU it also gives torch the cores that a kernel has."""
    if not session.is_cold:
        torch.set_num_threads(session.device.compute_units)
        return HostClock()
    backend = torch.get_device_module(device)
    backend.set_device(device)
    return EventClock(backend, torch.rand(session.eviction_bytes // 4, device=device))


def ready_beside_torch(session: DeviceSession, worker: Worker) -> Worker:
    """On a GPU a worker has torch's kind of clock already."""
    session.ready(worker, timed=True)
    if not session.is_cold:
        worker.use_clock("host")
    return worker
