# SPDX-License-Identifier: MIT
"""Writes a trace as the functions of a reference.py, which needs nothing but torch."""

import inspect
import itertools
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.overrides import resolve_name

from qx.adopt.modules.example import UnsuitableModule
from qx.adopt.modules.recording import RecordedCall, Value, values_in
from qx.adopt.modules.tracing import Trace

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "matmul": "@", "pow": "**"}
_REFLECTED = {"__rsub__": "-", "__rdiv__": "/", "__rtruediv__": "/", "__rpow__": "**"}
_CASTS = ("float", "double", "half", "bfloat16")
_NAMESPACES = {"F": torch.nn.functional, "torch": torch}
_HEADER = '''\
"""The torch calls of {module}, as qx traced them. Its parameters and buffers are inputs here."""

{math}import torch
{functional}'''


def reference_text(trace: Trace, indices: Mapping[str, tuple[int, str]]) -> str:
    """`indices` are the integer inputs whose values end at a dimension: their least value, and a formula of the end."""
    functions = [_Function(trace, name).text() for name in ("oracle", "parity")]
    if indices:
        drawn = "".join(
            f'        "{name}": torch.randint({low}, {end}, [{", ".join(trace.shape_of(trace.inputs[name]) or "1")}], '
            "generator=generator),\n"
            for name, (low, end) in indices.items()
        )
        functions.append(_defined("make_inputs", ["generator"], f"    return {{\n{drawn}    }}\n", list(trace.dims)))
    body = "\n\n".join(functions)
    module = re.sub(r"\W", "_", type(trace.example.module).__name__)
    functional = "import torch.nn.functional as F\n" * bool(re.search(r"\bF\.", body))
    header = _HEADER.format(module=module, math="import math\n\n" * ("math." in body), functional=functional)
    return f"{header}\n\n{body}"


def _defined(name: str, parameters: list[str], body: str, if_used: list[str]) -> str:
    used = [word for word in if_used if re.search(rf"(?<![\w.]){word}\b(?!=)", body)]
    return f"def {name}({', '.join([*parameters, *used])}):\n{body}"


class _Function:
    """In the oracle every floating-point type is `dtype`, which qx sets to fp64."""

    def __init__(self, trace: Trace, name: str) -> None:
        self._trace, self._name, self._is_oracle = trace, name, name == "oracle"
        self._names = {value: name for name, value in trace.inputs.items()}
        self._device = f"{next(name for name in trace.inputs if name not in trace.scalars)}.device"

    def text(self) -> str:
        trace = self._trace
        lone = [name for name, value in trace.inputs.items() if not value.tensor.dim() and name not in trace.scalars]
        lines = [f"{name} = {name}.reshape(())" for name in lone]
        last_read = {value: index for index, step in enumerate(trace.steps) for value in step.reads}
        last_read |= dict.fromkeys(trace.outputs.values(), len(trace.steps))
        for index, step in enumerate(trace.steps):
            call = self._call(step)
            # A name is used again once its tensor is done with, which frees that tensor, as the module's code does.
            self._names = {value: name for value, name in self._names.items() if last_read.get(value, -1) > index}
            for value in values_in(step.result):
                words = (f"y{number or ''}" for number in itertools.count())
                self._names[value] = next(w for w in words if w not in trace.names and w not in self._names.values())
            lines.append(f"{self._targets(step.result)} = {call}" if values_in(step.result) else call)
        results = [self._names[value] + ".reshape(1)" * (not value.tensor.dim()) for value in trace.outputs.values()]
        body = "".join(f"    {line}\n" for line in [*lines, f"return {', '.join(results)}"])
        return _defined(self._name, list(trace.inputs), body, [*trace.dims, "dtype"])

    def _targets(self, result: Any) -> str:
        if not isinstance(result, list):
            return self._names[result]
        return ", ".join(self._names[each] if isinstance(each, Value) else "_" for each in result) + "," * (
            not result[1:]
        )

    def _call(self, step: RecordedCall) -> str:
        function: Any = step.function
        name, kwargs = function.__name__, _without_defaults(function, step.kwargs)
        given = [self._text(value) for value in step.args]
        if name == "__get__":
            return f"{given[0]}.{function.__self__.__name__}"
        keywords = {key: self._text(value) for key, value in kwargs.items()}
        if not step.reads:
            keywords["device"] = self._device
            if self._is_oracle and values_in(step.result)[0].tensor.is_floating_point():
                keywords["dtype"] = "dtype"
        spelled = [f"{key}={value}" for key, value in keywords.items()]
        if path := _path_of(function):
            return f"{path}({', '.join([*given, *spelled])})"
        if len(given) == 2 and not spelled and (name in _OPERATORS or name in _REFLECTED):
            left, right = (each if re.fullmatch(r"[\w.]+", each) else f"({each})" for each in given)
            return f"{left} {_OPERATORS[name]} {right}" if name in _OPERATORS else f"{right} {_REFLECTED[name]} {left}"
        if name in _CASTS and self._is_oracle:
            return f"{given[0]}.to(dtype)"
        if name in ("__getitem__", "__setitem__"):
            return f"{given[0]}[{self._index(step.args[1])}]" + "".join(f" = {value}" for value in given[2:])
        return f"{given[0]}.{name}({', '.join([*given[1:], *spelled])})"

    def _index(self, index: Any) -> str:
        if isinstance(index, tuple) and index:
            return ", ".join(map(self._index, index))
        if isinstance(index, slice):
            parts = ["" if part is None else self._text(part) for part in (index.start, index.stop, index.step)]
            return ":".join(parts if parts[2] else parts[:2])
        return self._text(index)

    def _text(self, value: Any) -> str:
        match value:
            case Value():
                return self._names[value]
            case torch.SymInt() | torch.SymFloat() | torch.SymBool():
                return self._trace.formula(value)
            case slice():
                return f"slice{self._text((value.start, value.stop, value.step))}"
            case list():
                return f"[{', '.join(map(self._text, value))}]"
            case tuple():
                return f"({', '.join(map(self._text, value))}{',' * (len(value) == 1)})"
            case torch.dtype():
                return "dtype" if self._is_oracle and value.is_floating_point else str(value)
            case torch.device() | "cpu":
                return self._device
            case torch.memory_format() | torch.layout():
                return str(value)
            case float():
                return repr(float(value)) if math.isfinite(value) else f'float("{value}")'
            case None | int() | str():
                return repr(value)
        if value is Ellipsis:
            return "..."
        raise UnsuitableModule(
            f"it passes a {type(value).__name__} to torch, which qx cannot write down. Pass plain values."
        )


def _path_of(function: Callable[..., Any]) -> str | None:
    """None for a method of a tensor."""
    for prefix, namespace in _NAMESPACES.items():
        if getattr(namespace, function.__name__, None) is function:
            return f"{prefix}.{function.__name__}"
    path = resolve_name(function) or ""
    if path.startswith("torch.Tensor.") or (not path and hasattr(torch.Tensor, function.__name__)):
        return None
    if not path.startswith(("torch.", "aten.")):
        raise UnsuitableModule(
            f"it calls {path or function.__name__}, which is no part of torch. Use torch's own operations."
        )
    return f"torch.ops.{path}" if path.startswith("aten.") else path.replace("torch.nn.functional.", "F.")


def _without_defaults(function: Callable[..., Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters if inspect.isfunction(inspect.unwrap(function)) else {}
    defaults = {name: repr(parameter.default) for name, parameter in parameters.items()}
    return {key: value for key, value in kwargs.items() if defaults.get(key) != repr(value) and key[0] != "_"}
