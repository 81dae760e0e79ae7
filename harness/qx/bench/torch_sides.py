# SPDX-License-Identifier: MIT
"""A torch function as one side of a benchmark, under the conditions that the worker gives a kernel."""

import os
import sys
import types
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from qx.base.errors import BadInput
from qx.base.progress import Progress
from qx.contract.kernels.dtypes import DTYPES
from qx.contract.workspace import Kernel
from qx.device.toolchain import cache_folder
from qx.judge.gates.expected.containment import UserCodeRaised, run_contained
from qx.judge.gates.expected.reference import LARGE_LIMIT_LAUNCHES, Reference, Tensors
from qx.judge.gates.problems import Problem
from qx.judge.timing.torch_calls import Clock, TorchSide, from_memory

EAGER, COMPILED, AUTOTUNED = "torch_eager", "torch_compile", "torch_max_autotune"
# A CUDA graph would add a copy of each input, and spare only the submission, which is never timed.
_COMPILE_MODES = {COMPILED: "default", AUTOTUNED: "max-autotune-no-cudagraphs"}
_BASELINE, _PREPARE = "baseline_", "prepare_"


def load_gpu_baselines(kernel: Kernel, progress: Progress) -> dict[str, object]:
    """They have a file of their own, since Triton is missing on most CPUs and compiles only what it finds on disk."""
    name, path = kernel.gpu_baselines_path, kernel.workspace.root / kernel.gpu_baselines_path
    if not path.is_file():
        return {}
    module = types.ModuleType(f"qx_gpu_baselines_{kernel.name}")
    sys.modules[module.__name__] = module
    # The longer limit, since the file imports large libraries.
    limit_s = LARGE_LIMIT_LAUNCHES * kernel.workspace.settings.timeouts.launch_s
    try:
        run_contained(lambda: exec(compile(path.read_bytes(), path, "exec"), vars(module)), name, limit_s, progress)
    except UserCodeRaised as raised:
        error = raised.__cause__
        raise BadInput(f"{name}: {type(error).__name__}: {error}. Correct or remove it.") from error
    return {key: each for key, each in vars(module).items() if key.startswith((_BASELINE, _PREPARE))}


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


def make_side(clock: Clock, reference: Reference, name: str, problem: Problem, inputs: Tensors) -> TorchSide:
    """`inputs` are the problem's, on torch's device."""
    case, function_name = problem.case, torch_baselines(reference)[name]
    offered = {**inputs, **problem.scalars, "dtype": DTYPES[case.dtype].torch}
    uncached = from_memory(clock, reference.contract)
    if hasattr(reference.module, preparer := _PREPARE + function_name.removeprefix(_BASELINE)):
        prepare, arguments = reference.bound(preparer, case, offered)
        prepared = prepare(**arguments)
        offered |= prepared
        # What is made of a weight is a weight.
        uncached |= prepared.keys() if uncached & arguments.keys() else set()
    function, arguments = reference.bound(function_name, case, offered)
    if name in _COMPILE_MODES:
        function = _compiled(function, reference, _COMPILE_MODES[name])
    with torch.no_grad():
        return TorchSide(clock, function, arguments, uncached)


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
