# SPDX-License-Identifier: MIT
"""A kernel's reference.py, run in qx's own process, which never loads a candidate."""

import contextlib
import ctypes
import inspect
import traceback
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from qx.base.errors import BadInput
from qx.base.files import without_bom
from qx.base.progress import Progress
from qx.contract.devices.device_classes import DEVICE_CLASSES
from qx.contract.kernels.dtypes import DTYPES
from qx.contract.kernels.kernel import Case
from qx.contract.workspace import Kernel
from qx.judge.gates.expected.containment import UserCodeRaised, run_contained

Tensors = dict[str, torch.Tensor]
Scalars = Mapping[str, float]
# A function's time limit, in limits of one launch: fp64 on the host is far slower than a kernel.
LIMIT_LAUNCHES, LARGE_LIMIT_LAUNCHES, LARGE_ELEMENTS = 2, 20, 1 << 16


class ReferenceRaised(BadInput):
    """A function of reference.py raised an exception."""


def keep_freed_memory() -> None:
    """glibc returns each large tensor to the system, and faulting the pages back in costs more than the oracle."""
    trim_threshold, mmap_max, arena_max = -1, -4, -8
    for option, value in ((mmap_max, 0), (trim_threshold, 1 << 29), (arena_max, 1)):
        ctypes.CDLL(None).mallopt(option, value)


class Reference:
    def __init__(self, kernel: Kernel, torch_device: torch.device, progress: Progress | None = None) -> None:
        self.kernel, self.contract, self.torch_device = kernel, kernel.contract, torch_device
        runs_oracle = any(
            each.runs_oracle and each.torch_backend == torch_device.type for each in DEVICE_CLASSES.values()
        )
        self.oracle_device = torch_device if runs_oracle else torch.device("cpu")
        self.outputs = self.contract.named("out", "in-out")
        self._path, self._progress = kernel.reference_path, progress or Progress()
        self.module = types.ModuleType(f"qx_reference_{kernel.name}")
        source = without_bom(kernel.workspace.read(self._path) or "")
        self._contained(lambda: exec(compile(source, self._path, "exec"), vars(self.module)), "its top level")
        self.has_canonical = hasattr(self.module, "canonical")

    def oracle(
        self,
        case: Case,
        inputs: Tensors,
        scalars: Scalars,
        precision: torch.dtype,
        modes: Sequence[TorchFunctionMode] = (),
    ) -> Tensors:
        offered = {**self._widened(inputs, precision), **scalars, "dtype": precision}
        return self.named_outputs("oracle", case, self._call("oracle", case, offered, modes))

    def parity(self, case: Case, inputs: Tensors, scalars: Scalars) -> Tensors:
        there = {name: tensor.to(self.torch_device, copy=True) for name, tensor in inputs.items()}
        result = self._call("parity", case, {**there, **scalars, "dtype": DTYPES[case.dtype].torch})
        return {name: data.to(self.oracle_device) for name, data in self.named_outputs("parity", case, result).items()}

    def canonical(self, case: Case, inputs: Tensors, scalars: Scalars, outputs: Tensors) -> Tensors:
        """What is compared of anyone's `outputs`. They reach the function in fp64, or as the declared integer."""
        declared = {name: DTYPES[self.contract.arguments[name].element(case.dtype)] for name in outputs}
        alike = {
            name: data.to(declared[name].torch) if declared[name].is_integer else data for name, data in outputs.items()
        }
        wanted = self.bound("canonical", case, inputs | alike)[1]
        tensors = self._widened({name: data for name, data in wanted.items() if name not in case.shape}, torch.float64)
        result = self._call("canonical", case, {**tensors, **scalars, "dtype": torch.float64})
        if not isinstance(result, dict):
            results = result if isinstance(result, tuple | list) else [result]
            others = [f"canonical()[{index}]" for index in range(len(results))]
            result = dict(zip(self.outputs if len(results) == len(self.outputs) else others, results, strict=True))
        if not result or not all(isinstance(value, torch.Tensor | int | float) for value in result.values()):
            raise BadInput(f"{self._path}: `canonical` must return a tensor, or a tuple of them. Correct it.")
        compared = {name: torch.as_tensor(data, device=self.oracle_device) for name, data in result.items()}
        return {name: data if data.dim() else data[None] for name, data in compared.items()}

    def made_inputs(self, case: Case, generator: torch.Generator, scalars: Scalars) -> Tensors:
        made = {name: argument for name, argument in self.contract.tensors.items() if argument.made}
        if not made:
            return {}
        # A seed replays the data even of a function that ignores its generator.
        torch.default_generator.manual_seed(int(torch.randint(1 << 62, (), generator=generator)))
        results = self._call(
            "make_inputs", case, {**scalars, "generator": generator, "dtype": DTYPES[case.dtype].torch}
        )
        if not isinstance(results, dict):
            raise BadInput(f"{self._path}: `make_inputs` must return a dict with {', '.join(made)}. Correct it.")
        return {
            name: self._shaped("make_inputs", name, results.get(name), case).to(
                "cpu", DTYPES[argument.element(case.dtype)].torch, copy=True
            )
            for name, argument in made.items()
        }

    def named_outputs(self, function: str, case: Case, result: object) -> Tensors:
        results = result if isinstance(result, tuple | list) else (result,)
        if len(results) != len(self.outputs):
            raise BadInput(f"{self._path}: `{function}` must return {', '.join(self.outputs)}, in that order.")
        return {
            name: self._shaped(function, name, value, case) for name, value in zip(self.outputs, results, strict=True)
        }

    def bound(self, name: str, case: Case, offered: Mapping[str, object]) -> tuple[Callable[..., Any], dict[str, Any]]:
        """A function of reference.py, and those of the dimensions and of `offered` that it takes."""
        function = getattr(self.module, name, None)
        if not callable(function):
            raise BadInput(f"{self._path}: has no function `{name}`. Add it.")
        wanted = inspect.signature(function).parameters
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted.values())
        return function, {key: value for key, value in {**case.shape, **offered}.items() if takes_all or key in wanted}

    def _widened(self, tensors: Tensors, precision: torch.dtype) -> Tensors:
        return {
            name: tensor.to(self.oracle_device, precision if tensor.is_floating_point() else None, copy=True)
            for name, tensor in tensors.items()
        }

    def _shaped(self, function: str, name: str, value: object, case: Case) -> torch.Tensor:
        sizes = self.contract.arguments[name].sizes(case)
        if not isinstance(value, torch.Tensor) or value.shape != sizes:
            got = tuple(value.shape) if isinstance(value, torch.Tensor) else type(value).__name__
            raise BadInput(
                f"{self._path}: `{function}` gives {got} for {name} at {case.label}, "
                f"where kernel.yaml says a tensor of {sizes}. Make them agree."
            )
        return value.detach().contiguous()

    def _call(
        self, name: str, case: Case, offered: Mapping[str, object], modes: Sequence[TorchFunctionMode] = ()
    ) -> Any:
        function, arguments = self.bound(name, case, offered)

        def call() -> object:
            with contextlib.ExitStack() as stack:
                for mode in modes:
                    stack.enter_context(mode)
                return function(**arguments)

        is_large = sum(each.numel() for each in arguments.values() if isinstance(each, torch.Tensor)) > LARGE_ELEMENTS
        return self._contained(call, f"`{name}` at {case.label}", LARGE_LIMIT_LAUNCHES if is_large else LIMIT_LAUNCHES)

    def _contained(self, action: Callable[[], object], what: str, launches: int = LIMIT_LAUNCHES) -> Any:
        limit_s = launches * self.kernel.workspace.settings.timeouts.launch_s
        try:
            return run_contained(action, f"{self._path}: {what}", limit_s, self._progress)
        except UserCodeRaised as raised:
            error = raised.__cause__
            assert error
            lines = [
                frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self._path
            ]
            line = error.lineno if isinstance(error, SyntaxError) else lines[-1] if lines else 1
            problem = (
                "it tries to end the process" if isinstance(error, SystemExit) else f"{type(error).__name__}: {error}"
            )
            raise ReferenceRaised(f"{self._path}:{line}: {problem}. Correct the reference.") from error
