# SPDX-License-Identifier: MIT
"""Reads a file in KernelBench's form: `Model`, `get_inputs()` and `get_init_inputs()`."""

import ast
import contextlib
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from qx.adopt.modules.example import Example, brief
from qx.base.errors import BadInput
from qx.base.files import digest, read_text, without_bom
from qx.base.limits import SOURCE_BYTES

_NEEDED = ("Model", "get_inputs", "get_init_inputs")


def load_module(path: Path, device: str = "meta", largest: int | None = None) -> Example:
    """On the meta device nothing is allocated. `largest` caps the whole numbers outside the file's classes."""
    source = without_bom(read_text(path, SOURCE_BYTES))
    file = types.ModuleType(f"qx_module_{digest(str(path.resolve()))[:12]}")
    file.__file__, sys.modules[file.__name__] = str(path), file
    with _as_users_code(path, device), torch.device(device), _IntegerBounds() as integers:
        tree = ast.parse(source, str(path))
        if largest:
            _cap_numbers(tree, largest)
        exec(compile(tree, str(path), "exec"), vars(file))
        if missing := [name for name in _NEEDED if not callable(getattr(file, name, None))]:
            raise BadInput(
                f"{path}: defines no {' and no '.join(missing)}. Give it a torch module `Model`, `get_init_inputs()` "
                "for the list of its constructor's arguments, and `get_inputs()` for the list of those of `forward`."
            )
        module, inputs = file.Model(*_listed(file.get_init_inputs())), _listed(file.get_inputs())
    if not isinstance(module, torch.nn.Module):
        raise BadInput(f"{path}: `Model` is no torch.nn.Module. Derive it from that class.")
    return Example(module, inputs, bounds=integers.bounds)


def _listed(values: Any) -> tuple[Any, ...]:
    return tuple(values) if isinstance(values, list | tuple) else () if values is None else (values,)


def _cap_numbers(tree: ast.Module, largest: int) -> None:
    for statement in tree.body:
        for node in () if isinstance(statement, ast.ClassDef) else ast.walk(statement):
            if isinstance(node, ast.Constant) and type(node.value) is int:
                node.value = min(node.value, largest)


@contextlib.contextmanager
def _as_users_code(path: Path, device: str) -> Iterator[None]:
    """It may import the files beside it, as a script does, and what it prints stays out of qx's JSON."""
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except BadInput:
        raise
    except (Exception, SystemExit) as error:  # the user's code may raise anything
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = error.lineno if isinstance(error, SyntaxError) else lines[-1] if lines else 1
        lacks_data = device == "meta" and "meta" in str(error).lower()
        remedy = "qx builds the model without data, so read no tensor's values there" if lacks_data else "Correct it"
        raise BadInput(f"{path}:{line}: {brief(error)}. {remedy}.") from error
    finally:
        sys.path.remove(folder)


class _IntegerBounds(TorchFunctionMode):
    """Notes where indices are drawn from, since a meta tensor cannot tell afterwards."""

    def __init__(self) -> None:
        self.bounds: dict[torch.Tensor, tuple[int, int]] = {}

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and not result.is_floating_point():
            if func in (torch.randint, torch.randperm, torch.arange):
                given = [*args, *((kwargs or {}).get(key) for key in ("low", "high"))]
                ends = [each for each in given if isinstance(each, int)][:2]
                self.bounds[result] = (ends[0] if len(ends) > 1 else 0, ends[-1] if ends else 2)
            elif args and isinstance(args[0], torch.Tensor) and args[0] in self.bounds:
                self.bounds[result] = self.bounds[args[0]]
        return result
