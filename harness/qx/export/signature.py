# SPDX-License-Identifier: MIT
"""A contract as a PyTorch operator's signature: which dimensions its tensors tell, and which a caller passes."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from qx.contract.kernels.dtypes import DEFAULT_DTYPE, DTYPES
from qx.contract.kernels.formula import evaluate, names_in, parse
from qx.contract.kernels.kernel import Contract
from qx.export.names import python_name


class TellingAxis(NamedTuple):
    """An axis of an input whose size is a dimension."""

    tensor: str
    axis: int
    when: str | None
    """A formula over the passed dimensions; None for always."""


class Signature:
    def __init__(self, contract: Contract, *, takes_outputs: bool = False) -> None:
        """With `takes_outputs` the caller brings the outputs too, and nothing is returned."""
        self.contract = contract
        self.inputs, self.scalars = contract.named("in", "in-out"), contract.named("scalar")
        self.given_outputs = contract.named("out") if takes_outputs else []
        self.outputs = [] if takes_outputs else contract.named("out")
        self.mutated = [*contract.named("in-out"), *self.given_outputs]
        optional = [name for name in self.inputs if contract.arguments[name].default is not None]
        # Some tensor has to tell the device.
        self.optional = optional[1:] if optional == self.inputs else optional
        axes = [(name, *each) for name in self.inputs for each in enumerate(contract.arguments[name].shape)]
        choices = [axis for _, _, formula in axes if isinstance(axis := parse(formula), ast.IfExp)]
        switches = {name for axis in choices for name in names_in(ast.unparse(axis.test))}
        required = [axis for axis in axes if axis[0] not in self.optional]
        telling = {name: list(_telling(required, name)) for name in contract.dims if name not in switches}
        self.told = {name: found for name, found in telling.items() if _always_tell(found)}
        self.passed = [name for name in contract.dims if name not in self.told]

    @property
    def parameters(self) -> list[str]:
        return [*self.inputs, *self.scalars, *self.passed, *self.given_outputs]

    @property
    def schema(self) -> str:
        parameters = [f"{self._type(name)} {python_name(name)}" for name in self.parameters]
        if self.given_outputs:
            parameters.insert(-len(self.given_outputs), "*")
        results = ", ".join(["Tensor"] * len(self.outputs))
        return f"({', '.join(parameters)}) -> {results if len(self.outputs) == 1 else f'({results})'}"

    @property
    def takes(self) -> str:
        """The inputs' dtypes that go together, for an error."""
        arguments = [self.contract.arguments[name] for name in self.inputs]
        allowed = [", ".join(each.element(dtype) for each in arguments) for dtype in self.contract.dtypes]
        return f"({', '.join(self.inputs)}) takes ({') or ('.join(allowed)})"

    def dimensions(self, shapes: Sequence[Sequence[int] | None], passed: Sequence[int]) -> dict[str, int]:
        """The first input to tell a dimension decides it. Sizes may be symbolic, so nothing is compared here."""
        found = dict(zip(self.passed, passed, strict=True))
        given = {name: shape for name, shape in zip(self.inputs, shapes, strict=True) if shape is not None}
        for name, shape in given.items():
            formulas = self.contract.arguments[name].shape
            if len(shape) != len(formulas):
                raise ValueError(f"{name} has the shape {list(shape)}, but must be [{', '.join(formulas)}]")
        for name, axes in self.told.items():
            found[name] = next(
                given[tensor][axis]
                for tensor, axis, when in axes
                if not when or evaluate(when, {used: int(found[used]) for used in names_in(when)})
            )
        return {name: found[name] for name in self.contract.dims}

    def _type(self, name: str) -> str:
        if name in self.mutated:
            return f"Tensor(a{self.mutated.index(name)}!)"
        if name in self.inputs:
            return "Tensor?" if name in self.optional else "Tensor"
        element = "i64" if name in self.passed else self.contract.arguments[name].element(DEFAULT_DTYPE)
        return "bool" if element == "bool" else "SymInt" if DTYPES[element].is_integer else "float"


def _telling(axes: Sequence[tuple[str, int, str]], dim: str) -> Iterator[TellingAxis]:
    for tensor, index, formula in axes:
        axis = parse(formula)
        sides: list[tuple[ast.expr, str | None]] = [(axis, None)]
        if isinstance(axis, ast.IfExp):
            sides = [(axis.body, f"({ast.unparse(axis.test)})"), (axis.orelse, f"not ({ast.unparse(axis.test)})")]
        yield from (TellingAxis(tensor, index, when) for size, when in sides if ast.unparse(size) == dim)


def _always_tell(axes: Sequence[TellingAxis]) -> bool:
    """Whichever way a switch stands."""
    conditions = {axis.when for axis in axes}
    return None in conditions or any(f"not {when}" in conditions for when in conditions)
