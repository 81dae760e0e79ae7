# SPDX-License-Identifier: MIT
"""A kernel's reference.py, run in qx's own process, which never loads a candidate."""

import ctypes
import inspect
import traceback
import types
from collections.abc import Callable, Mapping
from typing import Any

import torch

from qx.base.errors import BadInput
from qx.base.files import without_bom
from qx.contract.device_classes import DEVICE_CLASSES
from qx.contract.dtypes import DTYPES
from qx.contract.kernel import Case
from qx.contract.workspace import Kernel

Tensors = dict[str, torch.Tensor]


def keep_freed_memory() -> None:
    """glibc returns each large tensor to the system, and faulting the pages back in costs more than the oracle."""
    trim_threshold, mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(mmap_max, 0)
    ctypes.CDLL(None).mallopt(trim_threshold, 1 << 29)


class Reference:
    def __init__(self, kernel: Kernel, torch_device: torch.device) -> None:
        self.kernel, self.contract, self.torch_device = kernel, kernel.contract, torch_device
        runs_oracle = any(
            each.runs_oracle and each.torch_backend == torch_device.type for each in DEVICE_CLASSES.values()
        )
        self.oracle_device = torch_device if runs_oracle else torch.device("cpu")
        self.outputs = self.contract.named("out", "in-out")
        self._path = kernel.reference_path
        self.module = types.ModuleType(f"qx_reference_{kernel.name}")
        source = without_bom(kernel.workspace.read(self._path) or "")
        self._guarded(lambda: exec(compile(source, self._path, "exec"), vars(self.module)))

    def oracle(self, case: Case, inputs: Tensors, scalars: Mapping[str, float], precision: torch.dtype) -> Tensors:
        wide = {
            name: tensor.to(self.oracle_device, precision if tensor.is_floating_point() else None, copy=True)
            for name, tensor in inputs.items()
        }
        return self._outputs("oracle", case, {**wide, **scalars, "dtype": precision})

    def parity(self, case: Case, inputs: Tensors, scalars: Mapping[str, float]) -> Tensors:
        there = {name: tensor.to(self.torch_device, copy=True) for name, tensor in inputs.items()}
        results = self._outputs("parity", case, {**there, **scalars, "dtype": DTYPES[case.dtype].torch})
        return {name: tensor.to(self.oracle_device) for name, tensor in results.items()}

    def made_inputs(self, case: Case, generator: torch.Generator) -> Tensors:
        made = {name: argument for name, argument in self.contract.tensors.items() if argument.made}
        if not made:
            return {}
        results = self._call("make_inputs", case, {"generator": generator, "dtype": DTYPES[case.dtype].torch})
        if not isinstance(results, dict):
            raise BadInput(f"{self._path}: `make_inputs` must return a dict with {', '.join(made)}. Correct it.")
        return {
            name: self._shaped("make_inputs", name, results.get(name), case).to(
                DTYPES[argument.element(case.dtype)].torch
            )
            for name, argument in made.items()
        }

    def _outputs(self, function: str, case: Case, offered: Mapping[str, object]) -> Tensors:
        return self.named_outputs(function, case, self._call(function, case, offered))

    def named_outputs(self, function: str, case: Case, result: object) -> Tensors:
        results = result if isinstance(result, tuple | list) else (result,)
        if len(results) != len(self.outputs):
            raise BadInput(f"{self._path}: `{function}` must return {', '.join(self.outputs)}, in that order.")
        return {
            name: self._shaped(function, name, value, case) for name, value in zip(self.outputs, results, strict=True)
        }

    def _shaped(self, function: str, name: str, value: object, case: Case) -> torch.Tensor:
        sizes = self.contract.arguments[name].sizes(case)
        if not isinstance(value, torch.Tensor) or value.shape != sizes:
            got = tuple(value.shape) if isinstance(value, torch.Tensor) else type(value).__name__
            raise BadInput(
                f"{self._path}: `{function}` gives {got} for {name} at {case.label}, "
                f"where kernel.yaml says a tensor of {sizes}. Make them agree."
            )
        return value.contiguous()

    def _call(self, name: str, case: Case, offered: Mapping[str, object]) -> Any:
        function, arguments = self.bound(name, case, offered)
        return self._guarded(lambda: function(**arguments))

    def bound(self, name: str, case: Case, offered: Mapping[str, object]) -> tuple[Callable[..., Any], dict[str, Any]]:
        """A function of reference.py, and those of the dimensions and of `offered` that it takes."""
        function = getattr(self.module, name, None)
        if not callable(function):
            raise BadInput(f"{self._path}: has no function `{name}`. Add it.")
        wanted = inspect.signature(function).parameters
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted.values())
        return function, {key: value for key, value in {**case.shape, **offered}.items() if takes_all or key in wanted}

    def _guarded(self, action: Callable[[], object]) -> Any:
        try:
            return action()
        except Exception as error:  # the user's code may raise anything
            lines = [
                frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self._path
            ]
            line = error.lineno if isinstance(error, SyntaxError) else lines[-1] if lines else 1
            raise BadInput(f"{self._path}:{line}: {type(error).__name__}: {error}. Correct the reference.") from error
