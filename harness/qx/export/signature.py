# SPDX-License-Identifier: MIT
"""A contract as a PyTorch operator's signature: which dimensions its tensors tell, and which a caller passes."""

import ast
from collections.abc import Mapping, Sequence

from qx.contract.dtypes import DEFAULT_DTYPE, DTYPES
from qx.contract.formula import evaluate, names_in, parse
from qx.contract.kernel import Contract


class Signature:
    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        self.inputs, self.mutated = contract.named("in", "in-out"), contract.named("in-out")
        self.outputs, self.scalars = contract.named("out"), contract.named("scalar")
        axes = [parse(formula) for name in self.inputs for formula in contract.arguments[name].shape]
        switches = {name for axis in axes if isinstance(axis, ast.IfExp) for name in names_in(ast.unparse(axis.test))}
        told = {name for name in contract.dims if _tells(axes, name)}
        self.passed = [name for name in contract.dims if name in switches or name not in told]

    @property
    def schema(self) -> str:
        types = {name: DTYPES[self.contract.arguments[name].element(DEFAULT_DTYPE)] for name in self.scalars}
        parameters = [
            *(f"Tensor{f'(a{index}!)' * (name in self.mutated)} {name}" for index, name in enumerate(self.inputs)),
            *(f"{'int' if element.is_integer else 'float'} {name}" for name, element in types.items()),
            *(f"int {name}" for name in self.passed),
        ]
        results = ", ".join(["Tensor"] * len(self.outputs))
        return f"({', '.join(parameters)}) -> {results if len(self.outputs) == 1 else f'({results})'}"

    def dimensions(self, shapes: Sequence[Sequence[int]], passed: Sequence[int]) -> dict[str, int]:
        """The first input to tell a dimension decides it. Sizes may be symbolic, so nothing is compared here."""
        switches = dict(zip(self.passed, passed, strict=True))
        found = dict(switches)
        for name, shape in zip(self.inputs, shapes, strict=True):
            formulas = self.contract.arguments[name].shape
            if len(shape) != len(formulas):
                raise ValueError(f"{name} has the shape {list(shape)}, but must be [{', '.join(formulas)}]")
            for axis, size in zip(map(parse, formulas), shape, strict=True):
                if isinstance(axis, ast.IfExp):
                    axis = axis.body if evaluate(ast.unparse(axis.test), switches) else axis.orelse
                if isinstance(axis, ast.Name):
                    found.setdefault(axis.id, size)
        return {name: found[name] for name in self.contract.dims}

    def shape(self, name: str, values: Mapping[str, int]) -> list[int]:
        """A symbolic size stays one where an axis is a dimension. A formula fixes the sizes that it uses."""
        return [
            values[formula]
            if formula in values
            else int(evaluate(formula, {used: int(values[used]) for used in names_in(formula)}))
            for formula in self.contract.arguments[name].shape
        ]


def _tells(axes: Sequence[ast.expr], name: str) -> bool:
    """Whether some axis is the dimension itself, whichever way a switch stands."""

    def is_it(axis: ast.expr) -> bool:
        return isinstance(axis, ast.Name) and axis.id == name

    choices = [axis for axis in axes if isinstance(axis, ast.IfExp)]
    when_on, when_off = (
        {ast.dump(axis.test) for axis in choices if is_it(getattr(axis, side))} for side in ("body", "orelse")
    )
    return any(map(is_it, axes)) or bool(when_on & when_off)
