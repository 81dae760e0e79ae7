# SPDX-License-Identifier: MIT
"""Runs a module on tensors that have symbolic sizes and no data, and turns what torch learns into formulas."""

import keyword
import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import sympy
import torch
from sympy.printing.precedence import PRECEDENCE
from torch._dynamo.source import ConstantSource
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._sympy.printers import PythonPrinter
from torch.utils.flop_counter import FlopCounterMode

from qx.adopt.modules.example import Example, Source, UnsuitableModule, is_state
from qx.adopt.modules.recording import CallRecorder, Value, needed_steps
from qx.contract.kernels.kernel import RESERVED_NAMES

# A weight's axis up to this size, such as three colours, is part of the operation. So is a convolution's window.
SMALL_AXIS, LARGEST_WINDOW = 4, 32
_CPP_WORDS = (
    "alignas alignof asm auto bitand bitor case catch char compl concept const constexpr decltype default delete do "
    "double enum explicit export extern false friend goto inline long mutable namespace new noexcept nullptr operator "
    "private protected public register requires short signed sizeof static std struct switch sycl template this throw "
    "true typedef typeid typename union unsigned using virtual void volatile xor"
)
_TAKEN = {*RESERVED_NAMES, *_CPP_WORDS.split(), *keyword.kwlist, "torch", "math", "F", "generator", "ceil_div"}
_TAKEN |= {"min", "max", "int", "float", "bool", "slice", "round", "abs"}


@dataclass(frozen=True)
class Freedom:
    """What a trace lets vary."""

    sizes: Literal["all", "tied", "inputs", "none"]
    """With `tied`, axes of equal size share one dimension."""
    leading_ones: bool = False
    """The inputs' first axes, even where they are 1 in every example."""
    floats: bool = False


class _Printer(PythonPrinter):
    def _print_Add(self, expr: Any, order: str | None = None) -> str:
        """`n - 2`, where torch prints `(-2) + n`."""
        terms = sorted(expr.args, key=lambda term: (term.could_extract_minus_sign(), term.is_number))
        signed = (("-", -term) if term.could_extract_minus_sign() else ("+", term) for term in terms)
        text = " ".join(f"{sign} {self.parenthesize(term, PRECEDENCE['Add'])}" for sign, term in signed)
        return text.removeprefix("+ ")


class Trace:
    def __init__(self, examples: Sequence[Example], freedom: Freedom, kernel: str) -> None:
        self.example, self._examples, self._freedom = examples[0], examples, freedom
        self._shapes = ShapeEnv(duck_shape=False, allow_scalar_outputs=False, allow_dynamic_output_shape_ops=False)
        self._symbols: dict[object, Any] = {}
        self._hints: dict[sympy.Symbol, int] = {}
        # torch logs each exception of a traced call, and the caller reports the one that matters.
        logging.getLogger("torch._subclasses.fake_tensor").setLevel(logging.CRITICAL)
        with torch.inference_mode(False), FakeTensorMode(shape_env=self._shapes), sdpa_kernel(SDPBackend.MATH):
            self.offered = {
                source: Value(self._fake(source, value))
                for source, value in self.example.values.items()
                if isinstance(value, torch.Tensor) or (freedom.floats and value)
            }
            recorder = CallRecorder(self.offered.values(), self._shapes)
            with FlopCounterMode(display=False) as counter, recorder:
                results = self.example.call({source: value.tensor for source, value in self.offered.items()})
        if not results or not all(isinstance(result, torch.Tensor) for result in results):
            raise UnsuitableModule("it returns something else than tensors. Return a tensor, or a tuple of them.")
        self._torch_guards, self._flops = recorder.torch_guards, counter.get_total_flops()
        outputs = [recorder.value_of(result) for result in results]
        state = {value: self.example.word_for(key) for key, value in self.offered.items() if is_state(key)}
        self.steps = needed_steps(recorder.steps, outputs, state)
        read = [*(value for step in self.steps for value in step.reads), *outputs]
        used = [source for source, value in self.offered.items() if value in read]
        used.sort(key=lambda source: read.index(self.offered[source]) if is_state(source) else -1)
        self._taken = {*_TAKEN, kernel}
        self.sources = {self._new_name(self.example.word_for(source)): source for source in used}
        self.inputs = {name: self.offered[source] for name, source in self.sources.items()}
        self.scalars = [name for name, key in self.sources.items() if isinstance(self.example.values[key], float)]
        self.outputs = {self._new_name(f"out{index}" if outputs[1:] else "out"): v for index, v in enumerate(outputs)}
        self.axes: dict[str, tuple[str, int]] = {}
        """Each dimension, with the first input and axis that it sizes."""
        self.dims: dict[str, int] = {}
        """Each dimension's size in the trace."""
        self._renamed: dict[sympy.Symbol, sympy.Expr] = {key: sympy.Integer(n) for key, n in self._hints.items()}
        self._name_dimensions()

    @property
    def names(self) -> Collection[str]:
        return self._taken

    def formula(self, size: Any) -> str:
        text: str = _Printer().doprint(self._expression(size))
        return text

    def shape_of(self, value: Value) -> list[str]:
        return [self.formula(size) for size in value.tensor.shape]

    @property
    def flops(self) -> str:
        """torch counts products and convolutions alone. Other work is taken as one operation for each element."""
        if isinstance(self._flops, int) and not self._flops:
            return self._elements(dict.fromkeys(self.outputs.values(), 1))
        return self.formula(self._flops)

    @property
    def bytes(self) -> str:
        tensors = [value for name, value in (self.inputs | self.outputs).items() if name not in self.scalars]
        return self._elements({value: value.tensor.element_size() for value in tensors})

    @cached_property
    def guards(self) -> Mapping[Any, bool]:
        """What the trace assumed of the sizes. True for what must hold; the rest may be torch's choice of a method."""
        found: dict[Any, bool] = {}
        for index, guard in enumerate(self._shapes.guards):
            if (condition := self._expression(guard.expr)).free_symbols:
                is_firm = index not in self._torch_guards or isinstance(condition, sympy.Eq)
                found[condition] = found.get(condition, False) or is_firm
        return found

    def _elements(self, factors: Mapping[Value, int]) -> str:
        total = sum(sympy.prod(map(self._expression, value.tensor.shape), n) for value, n in factors.items())
        return self.formula(total)

    def _expression(self, size: Any) -> Any:
        known = size.node.expr if isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool) else size
        return self._shapes.replace(sympy.sympify(known)).xreplace(self._renamed)

    def _name_dimensions(self) -> None:
        for name, value in self.inputs.items():
            for axis, size in enumerate(value.tensor.shape):
                symbol = size.node.expr if isinstance(size, torch.SymInt) else None
                if symbol in self._hints and self._renamed[symbol].is_number:
                    dimension = self._new_name(f"{name}_dim{axis}")
                    self._renamed[symbol] = sympy.Symbol(dimension, integer=True, positive=True)
                    self.axes[dimension], self.dims[dimension] = (name, axis), self._hints[symbol]

    def _new_name(self, word: str) -> str:
        name = re.sub(r"[\W_]+", "_", word, flags=re.ASCII).strip("_")[-48:]
        name = name if name[:1].isalpha() else f"layer_{name.lstrip('_')}"
        name += "_in" * (name in self._taken)
        while name in self._taken:
            name += "2"
        self._taken.add(name)
        return name

    def _fake(self, source: Source, value: torch.Tensor | float) -> torch.Tensor:
        if isinstance(value, float):
            return torch.empty(())
        return torch.empty([self._size(source, axis) for axis in range(value.dim())], dtype=value.dtype, device="cpu")

    def _size(self, source: Source, axis: int) -> Any:
        shapes, freedom = [example.values[source].shape for example in self._examples], self._freedom
        size, varies = max(shape[axis] for shape in shapes), len({shape[axis] for shape in shapes}) > 1
        if is_state(source):
            is_free = freedom.sizes in ("all", "tied") and size > (LARGEST_WINDOW if axis > 1 else SMALL_AXIS)
        else:
            is_leading = freedom.leading_ones and axis < len(shapes[0]) - 1 and max(shapes[0][: axis + 1]) == 1
            is_free = freedom.sizes != "none" and (size > 1 or is_leading)
        if not (is_free or varies):
            return size
        size = max(size, 2)  # torch never keeps a 1 symbolic
        key = size if freedom.sizes == "tied" else (source, axis)
        if key not in self._symbols:
            symbol = self._shapes.create_symbol(size, ConstantSource(f"s{len(self._symbols)}"), DimDynamic.DYNAMIC)
            self._hints[symbol], self._symbols[key] = size, self._shapes.create_symintnode(symbol, hint=size)
        return self._symbols[key]
