# SPDX-License-Identifier: MIT
"""A torch function as one side of a benchmark, under the conditions that the worker gives a kernel."""

import contextlib
import itertools
import os
import sys
import time
import types
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from qx.base.errors import BadInput
from qx.contract.dtypes import DTYPES
from qx.device.toolchain import cache_folder
from qx.device.worker import Sample
from qx.judge.gates.problems import Problem
from qx.judge.gates.reference import Reference, Tensors

EAGER, COMPILED, AUTOTUNED = "torch_eager", "torch_compile", "torch_max_autotune"
# A CUDA graph would add a copy of each input, and spare only the submission, which is never timed.
_COMPILE_MODES = {COMPILED: "default", AUTOTUNED: "max-autotune-no-cudagraphs"}
_BASELINE, _PREPARE = "baseline_", "prepare_"
MOST_EVICTIONS = 256
# Several times what one core can keep in its caches.
UNCACHED_BYTES = 256 << 20
# More than the calls of one side, so that a small tensor needs no more.
MOST_COPIES = 128


def add_gpu_baselines(reference: Reference) -> None:
    """They have a file of their own, since Triton is missing on most CPUs and compiles only what it finds on disk."""
    kernel = reference.kernel
    path = kernel.workspace.root / kernel.gpu_baselines_path
    if not path.is_file():
        return
    module = types.ModuleType(f"qx_gpu_baselines_{kernel.name}")
    sys.modules[module.__name__] = module
    try:
        with contextlib.redirect_stdout(sys.stderr):
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise BadInput(
            f"{kernel.gpu_baselines_path}: {type(error).__name__}: {error}. Correct or remove it."
        ) from error
    vars(reference.module).update(
        {key: each for key, each in vars(module).items() if key.startswith((_BASELINE, _PREPARE))}
    )


def torch_baselines(reference: Reference) -> dict[str, str]:
    """Each baseline's name, with the function that it calls."""
    own = [name for name, value in vars(reference.module).items() if name.startswith(_BASELINE) and callable(value)]
    return dict.fromkeys([EAGER, *_COMPILE_MODES], "parity") | {
        name.removeprefix(_BASELINE).lower(): name for name in own
    }


def autotuning_helps(reference: Reference, problem: Problem) -> bool:
    """On the CPU, max-autotune differs from the default mode only in products."""
    if reference.torch_device.type != "cpu":
        return True
    with FlopCounterMode(display=False) as counter:
        reference.parity(problem.case, problem.inputs, problem.scalars)
    return bool(counter.get_total_flops())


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


def make_side(clock: Clock, reference: Reference, name: str, problem: Problem, inputs: Tensors) -> TorchSide:
    """`inputs` are the problem's, on torch's device."""
    case, function_name = problem.case, torch_baselines(reference)[name]
    offered = {**inputs, **problem.scalars, "dtype": DTYPES[case.dtype].torch}
    from_memory = {name for name, argument in reference.contract.tensors.items() if argument.from_memory}
    if hasattr(reference.module, preparer := _PREPARE + function_name.removeprefix(_BASELINE)):
        prepare, arguments = reference.bound(preparer, case, offered)
        prepared = prepare(**arguments)
        offered |= prepared
        # What is made of a weight is a weight.
        from_memory |= prepared.keys() if from_memory & arguments.keys() else set()
    function, arguments = reference.bound(function_name, case, offered)
    if name in _COMPILE_MODES:
        function = _compiled(function, reference, _COMPILE_MODES[name])
    with torch.no_grad():
        return TorchSide(clock, function, arguments, from_memory if isinstance(clock, HostClock) else ())


def start_case() -> None:
    """Forgets the last case, since after a few shapes of one function, Dynamo would silently run it eagerly."""
    # Torch's own place for what it has compiled is in /tmp, which a restart empties.
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache_folder() / "torch"))
    torch.compiler.reset()


def _compiled(function: Callable[..., Any], reference: Reference, mode: str) -> Callable[..., Any]:
    """For one shape alone, as the kernel's route is."""
    # A pool of compilers would still be starting while calls are timed.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    # Dynamo imports the module of each function that it inlines.
    sys.modules[reference.module.__name__] = reference.module
    compiled: Callable[..., Any] = torch.compile(function, dynamic=False, mode=mode)
    return compiled
