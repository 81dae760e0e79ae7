# SPDX-License-Identifier: MIT
"""An operator on tensors without contents, for torch.compile and the meta device: its checks and its shapes."""

import ast
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch

from qx.contract.kernels.dtypes import DTYPES, Dtype
from qx.contract.kernels.formula import evaluate, names_in, parse
from qx.export.signature import Signature

Results = torch.Tensor | tuple[torch.Tensor, ...] | None

_OPERATORS: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "min": torch.sym_min,
    "max": torch.sym_max,
    "ceil_div": lambda a, b: (a + b - 1) // b,
}


def packed(outputs: list[torch.Tensor]) -> Results:
    return outputs[0] if len(outputs) == 1 else tuple(outputs) or None


def empty_results(kernel: str, signature: Signature, /, *arguments: Any, **outputs: torch.Tensor) -> Results:
    given: dict[str, Any] = dict(zip(signature.parameters, (*arguments, *outputs.values()), strict=True))
    tensors = {name: given[name] for name in (*signature.inputs, *signature.given_outputs) if given[name] is not None}
    for name in {*signature.inputs, *signature.given_outputs} - {*tensors, *signature.optional}:
        raise TypeError(f"{kernel} needs a tensor for {name}, not None")
    first = next(iter(tensors.values()))
    # One meta tensor among real ones leads here too, and must not get a real tensor that holds nothing.
    if any(tensor.device != first.device for tensor in tensors.values()):
        raise ValueError(f"{kernel} needs all its tensors on one device")
    dtype, contract = _dtype(kernel, signature, tensors), signature.contract
    shapes = [tensors[name].shape if name in tensors else None for name in signature.inputs]
    dims = signature.dimensions(shapes, [given[name] for name in signature.passed])
    values = dims | {"itemsize": DTYPES[dtype].itemsize}

    def shape_of(name: str) -> list[int]:
        return [_size(formula, values) for formula in contract.arguments[name].shape]

    for name, tensor in tensors.items():
        expected = shape_of(name)
        problem = f"{kernel} needs {name} to have the shape {expected}, not {list(tensor.shape)}"
        for holds in (tensor.ndim == len(expected), *map(operator.eq, tensor.shape, expected)):
            torch._check_value(holds, functools.partial(str, problem))  # type: ignore[no-untyped-call]
    return packed([first.new_empty(shape_of(name), dtype=_type(signature, name, dtype)) for name in signature.outputs])


def _type(signature: Signature, name: str, dtype: Dtype) -> torch.dtype:
    return DTYPES[signature.contract.arguments[name].element(dtype)].torch


def _dtype(kernel: str, signature: Signature, tensors: Mapping[str, torch.Tensor]) -> Dtype:
    for dtype in signature.contract.dtypes:
        if all(tensor.dtype == _type(signature, name, dtype) for name, tensor in tensors.items()):
            return dtype
    raise TypeError(f"{kernel}{signature.takes}, not ({', '.join(str(each.dtype) for each in tensors.values())})")


def _size(formula: str, values: Mapping[str, int]) -> Any:
    """Whole-number arithmetic keeps a size symbolic. Any other formula fixes the sizes that it uses."""
    node = parse(formula)
    if all(map(_stays_whole, ast.walk(node))):
        return _symbolic(node, values)
    return int(evaluate(formula, {name: int(values[name]) for name in names_in(formula)}))


def _stays_whole(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int)
    return isinstance(node, (ast.Name, ast.Load, ast.BinOp, ast.Call, *_OPERATORS))


def _symbolic(node: ast.expr, values: Mapping[str, int]) -> Any:
    match node:
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)](_symbolic(left, values), _symbolic(right, values))
        case ast.Call(func=ast.Name(id=name), args=arguments):
            return functools.reduce(_FUNCTIONS[name], (_symbolic(each, values) for each in arguments))
        case ast.Name(id=name):
            return values[name]
    return ast.literal_eval(node)
