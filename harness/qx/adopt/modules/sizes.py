# SPDX-License-Identifier: MIT
"""The shapes that a traced module allows, and how a large one is cut down."""

import math
import random
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import sympy
from torch.utils._sympy.functions import Mod, PythonMod

from qx.adopt.modules.recording import values_in
from qx.adopt.modules.tracing import Trace
from qx.contract.kernels.formula import FormulaError, evaluate

Shape = dict[str, int]
# A batch is cut before the other axes, since it changes the operation least.
BATCH_BIAS = 8
LONGEST_PROBE = 1 << 16


class Budget(NamedTuple):
    elements: float
    """Of the inputs, and of every tensor that torch makes on the way."""
    flops: float

    def times(self, factor: float) -> "Budget":
        return Budget(self.elements * factor, self.flops * factor)


class Sizes:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._flops = trace, trace.flops
        made = [value for step in trace.steps for value in values_in(step.result)]
        tensors = {id(value.tensor): value for value in [*trace.inputs.values(), *made]}.values()
        self._extents = {size for value in tensors for size in trace.shape_of(value)}
        self._stored = [trace.shape_of(value) for value in tensors if not value.tensor._is_view()]
        self.steps, self.least = dict.fromkeys(trace.dims, 1), dict.fromkeys(trace.dims, 1)
        self.legal: list[str] = []
        for guard in (guard for guard, is_firm in trace.guards.items() if is_firm):
            self._require(guard)
        self.legal = [rule for rule in self.legal if not self._is_identity(rule)]
        self.least = self._smallest()

    def allows(self, shape: Mapping[str, int]) -> bool:
        return (
            all(size >= self.least[name] and size % self.steps[name] == 0 for name, size in shape.items())
            and all(evaluate(rule, shape) for rule in self.legal)
            and all(evaluate(extent, shape) >= 1 for extent in self._extents)
        )

    def fits(self, shape: Shape, budget: Budget) -> bool:
        elements = sum(math.prod(evaluate(size, shape) for size in sizes) for sizes in self._stored)
        return elements <= budget.elements and evaluate(self._flops, shape) <= budget.flops

    def cut(self, shape: Shape, budget: Budget) -> Shape:
        """Halves the largest dimension until the budget holds, or until nothing can be halved."""
        while not self.fits(shape, budget):
            order = sorted(shape, key=lambda name: -shape[name] * (BATCH_BIAS if self._is_batch(name) else 1))
            # With one sample, or one element in each group, a normalization would give a constant.
            lowest = {name: min(shape[name], 4 * step if step > 1 else 2) for name, step in self.steps.items()}
            halved = [{name: self.nearest(name, max(shape[name] // 2, lowest[name]))} for name in order]
            # A rule such as `a == b * c` lets two dimensions shrink only together.
            halved += [one | other for index, one in enumerate(halved) for other in halved[index + 1 :]]
            smaller = (shape | each for each in halved if shape | each != shape and self.allows(shape | each))
            if (found := next(smaller, None)) is None:
                break
            shape = found
        return shape

    def nearest(self, name: str, size: int) -> int:
        return max(self.least[name], size // self.steps[name] * self.steps[name])

    def above_least(self, steps: int) -> Shape:
        return {name: least + steps * self.steps[name] for name, least in self.least.items()}

    def to_probe(self, budget: Budget) -> Iterator[Shape]:
        """Shapes at which a false assumption of the trace would show: all sizes apart, and each far from the rest."""
        names, small = list(self.least), self.above_least(1)
        shapes = [
            {name: self.least[name] + (2 + offset) * self.steps[name] for offset, name in enumerate(order)}
            for order in (names, names[::-1])
        ]
        for name in names:
            guards = [guard for guard in self._trace.guards if name in map(str, guard.free_symbols)]
            limits = {abs(int(number)) for guard in guards for number in guard.atoms(sympy.Integer)}
            for size in sorted({11, *(limit + self.steps[name] for limit in limits if 8 < limit < LONGEST_PROBE)}):
                shapes.append(small | {name: self.nearest(name, small[name] + size)})
        yield from (shape for shape in shapes if self.allows(shape) and self.fits(shape, budget))

    def exclude(self, shape: Shape) -> bool:
        """Makes a rule of each of torch's assumptions that `shape` breaks. False if there is none."""
        broken = [guard for guard in self._trace.guards if not evaluate(self._trace.formula(guard), shape)]
        for guard in broken:
            self._require(guard)
        return bool(broken)

    def _is_identity(self, rule: str) -> bool:
        """An equation that holds at all of many random sizes, such as one that only repeats a `multiple_of`."""
        rng = random.Random(0)
        shapes = (
            {key: step * rng.randint(1, 2**bits) for key, step in self.steps.items()} for bits in [*range(12)] * 8
        )
        try:
            return " == " in rule and all(evaluate(rule, shape) for shape in shapes)
        except FormulaError:
            return False

    def _is_batch(self, name: str) -> bool:
        tensor, axis = self._trace.axes[name]
        return axis == 0 and tensor == next(iter(self._trace.inputs)) and self._trace.inputs[tensor].tensor.dim() > 2

    def _require(self, guard: Any) -> None:
        left, right = guard.args if isinstance(guard, sympy.Eq) else (None, None)
        if right == 0 and isinstance(left, Mod | PythonMod) and left.args[0].is_Symbol and left.args[1].is_Integer:
            self.steps[str(left.args[0])] = math.lcm(self.steps[str(left.args[0])], int(left.args[1]))
        elif (rule := self._trace.formula(guard)) not in self.legal:
            self.legal.append(rule)

    def _smallest(self) -> Shape:
        """Where the rules tie dimensions together, this is one small shape among several."""
        shape, last = dict(self._trace.dims), None
        while shape != last:
            last = shape
            for name, step in self.steps.items():
                sizes = [*range(step, min(shape[name], 64 * step), step), self.nearest(name, shape[name] // 2)]
                shape = next((shape | {name: size} for size in sizes if self.allows(shape | {name: size})), shape)
            halved = {name: self.nearest(name, size // 2) for name, size in shape.items()}
            pairs = (shape | {one: halved[one], other: halved[other]} for one in shape for other in shape)
            shape = next((each for each in pairs if each != shape and self.allows(each)), shape)
        return shape
