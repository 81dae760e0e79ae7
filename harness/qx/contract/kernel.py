# SPDX-License-Identifier: MIT
"""`kernel.yaml`: one operation's arguments, cases, tolerances and variants."""

import math
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, StringConstraints, model_validator

from qx.base.limits import TENSOR_ELEMENTS, TENSOR_RANK
from qx.base.yamlfile import Location, Lowercase, Misplaced, Text, Written
from qx.contract.device import DEVICE_NAMES, Capability
from qx.contract.device_classes import DeviceClass
from qx.contract.dtypes import DEFAULT_DTYPE, DTYPES, Dtype, Element
from qx.contract.formula import FormulaError, Values, evaluate, names_in
from qx.contract.rules import Rules

Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$")]
RESERVED_NAMES = {"q", "T", "dtype", "itemsize", *DEVICE_NAMES}


class Case(BaseModel, frozen=True):
    dtype: Dtype
    shape: dict[str, int]
    weight: float = 0
    """Above 0 for a priority case."""

    @property
    def label(self) -> str:
        return f"{self.dtype} {' '.join(f'{name}={size}' for name, size in self.shape.items())}"

    @property
    def values(self) -> Values:
        return {**self.shape, "itemsize": DTYPES[self.dtype].itemsize}

    def __hash__(self) -> int:
        return hash(self.label)


class Dimension(Written):
    """A size, or with `values` a switch such as a transposition. Both reach the call as std::int64_t."""

    min: PositiveInt = 1
    max: PositiveInt | None = None
    multiple_of: PositiveInt = 1
    values: Annotated[list[int], Field(min_length=1)] | None = None

    def allows(self, size: int) -> bool:
        if self.values:
            return size in self.values
        return self.min <= size <= (self.max or size) and size % self.multiple_of == 0


class Argument(Written):
    role: Annotated[Literal["in", "out", "in-out", "scratch", "scalar"], Lowercase]
    dtype: Element = "t"
    """`T` is the case's dtype; for a scalar it means f32."""
    shape: Annotated[list[Text], Field(max_length=TENSOR_RANK)] = []
    range: tuple[float, float] | None = None
    """Values are drawn from here. Scalars need it; without it a tensor gets signed, tiny, large and outlying values."""
    special: list[float] = []
    """Values of a scalar that a kernel may treat apart, such as a beta of 0. Some hidden cases use them."""
    made: bool = False
    """The data has structure, so `make_inputs` in reference.py makes it."""

    def element(self, dtype: str) -> str:
        return self.dtype if self.dtype != "t" else DEFAULT_DTYPE if self.role == "scalar" else dtype

    def sizes(self, case: Case) -> tuple[int, ...]:
        return tuple(int(evaluate(formula, case.values)) for formula in self.shape)


class Shapes(Written):
    shape: dict[str, int]
    weight: PositiveFloat = 1
    dtypes: list[Dtype] | None = None
    classes: list[DeviceClass] | None = None
    """The device classes that time this shape; all, by default."""


class Variant(Written):
    source: str
    """Relative to the kernel's folder."""
    summary: str = ""
    call: str | None = None
    knobs: dict[Identifier, Annotated[list[int], Field(min_length=1)]] = {}
    constraints: list[Text] = []
    """Over knobs, dimensions, `itemsize` and the device's limits. Where one is false the variant is not used."""
    requires: list[Capability] = []
    vendor: str | None = None
    """The library that does the work, if one does. Records carry the label."""
    link: list[Annotated[str, StringConstraints(pattern=r"^[\w.+-]+$")]] = []

    def limits_shapes(self, dims: Iterable[str]) -> bool:
        return any(names_in(rule) & {*dims, "itemsize"} for rule in self.constraints)

    def permits(self, values: Values) -> bool:
        """Whether every constraint holds that can be decided from `values`."""
        return all(evaluate(rule, values) for rule in self.constraints if names_in(rule) <= values.keys())


class ClassDefault(Written):
    variant: Identifier
    knobs: dict[Identifier, int] = {}


class Build(Written):
    include: list[str] = []
    """Folders, relative to the workspace."""
    flags: list[str] = []
    dtype_names: dict[Dtype, str] = {}
    """A C++ constant per dtype, which the call can pass as `dtype`."""


class Contract(Written):
    format_version: Literal[1] = Field(1, alias="schema")
    summary: str = ""
    call: str
    dtypes: Annotated[list[Dtype], Field(min_length=1)]
    dims: Annotated[dict[Identifier, Dimension], Field(min_length=1)]
    legal: list[Text] = []
    arguments: dict[Identifier, Argument]
    alignment: Literal[1, 2, 4, 8, 16, 32, 64, 128, 256] = 1
    """Bytes that callers promise for every pointer. Elements are always aligned to their own size."""
    priority: Annotated[list[Shapes], Field(min_length=1)]
    guards: list[Shapes] = []
    bytes: Text
    flops: Text
    tolerances: dict[Dtype, PositiveFloat] = {}
    deterministic: bool = False
    rules: Rules = Rules()
    build: Build = Build()
    routed: bool = True
    """False where the user's own build reads no routes: a win is then an edit of the source."""
    default: Identifier
    class_defaults: dict[DeviceClass, ClassDefault] = {}
    """What a class of devices runs where no route applies and the variant's constraints hold, before `default`."""
    variants: dict[Identifier, Variant]

    @property
    def tensors(self) -> dict[str, Argument]:
        return {name: argument for name, argument in self.arguments.items() if argument.role != "scalar"}

    def named(self, *roles: str) -> list[str]:
        return [name for name, argument in self.arguments.items() if argument.role in roles]

    def tolerance(self, element: str) -> float:
        return self.tolerances.get(element, DTYPES[element].loosest_tolerance)

    def is_legal(self, case: Case) -> bool:
        return all(self.dims[name].allows(size) for name, size in case.shape.items()) and all(
            evaluate(rule, case.values) for rule in self.legal
        )

    def priority_cases(self, device_class: str) -> list[Case]:
        return [
            case for shapes in _timed_on(self.priority, device_class) for case in self._cases(shapes, shapes.weight)
        ]

    def guard_cases(self, device_class: str) -> list[Case]:
        return [case for shapes in _timed_on(self.guards, device_class) for case in self._cases(shapes, 0)]

    def bytes_moved(self, case: Case) -> float:
        return evaluate(self.bytes, case.values)

    def flop_count(self, case: Case) -> float:
        return evaluate(self.flops, case.values)

    def element_count(self, case: Case) -> int:
        return sum(math.prod(argument.sizes(case)) for argument in self.tensors.values())

    def _cases(self, shapes: Shapes, weight: float) -> list[Case]:
        shape = {name: shapes.shape[name] for name in self.dims}
        return [Case(dtype=dtype, shape=shape, weight=weight) for dtype in shapes.dtypes or self.dtypes]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.default not in self.variants:
            raise Misplaced(
                ["default"], f"no variant is named {self.default!r}. Use one of: {', '.join(self.variants)}"
            )
        for dtype, tolerance in self.tolerances.items():
            if tolerance > DTYPES[dtype].loosest_tolerance:
                raise Misplaced(
                    ["tolerances", dtype], f"loosens qx's rule. Use {DTYPES[dtype].loosest_tolerance} or less"
                )
        self._check_arguments()
        self._check_formulas()
        self._check_class_defaults()
        for group, listed in (("priority", self.priority), ("guards", self.guards)):
            for index, shapes in enumerate(listed):
                self._check_shapes([group, index], shapes)
        return self

    def _check_arguments(self) -> None:
        if not self.named("out", "in-out") or not self.named("in", "in-out"):
            raise Misplaced(["arguments"], "a kernel reads and writes something. Give it an `in` and an `out`")
        for name in RESERVED_NAMES & self.dims.keys():
            raise Misplaced(["dims", name], "qx uses this name. Choose another")
        for name, argument in self.arguments.items():
            if name in RESERVED_NAMES or name in self.dims:
                raise Misplaced(["arguments", name], "a dimension or qx itself uses this name. Choose another")
            if argument.role == "scalar" and (not argument.range or argument.range[0] >= argument.range[1]):
                raise Misplaced(["arguments", name], "a scalar is drawn at random. Give it `range: [low, high]`")
            if argument.role != "scalar" and not argument.shape:
                raise Misplaced(["arguments", name], "a tensor needs a shape. Add one, such as `shape: [rows, dim]`")

    def _check_class_defaults(self) -> None:
        for device_class, default in self.class_defaults.items():
            location: Location = ["class_defaults", device_class]
            if not self.routed:
                raise Misplaced(location, f"with `routed: false` only {self.default} runs. Remove this")
            if default.variant not in self.variants:
                raise Misplaced(location, f"no variant is named {default.variant!r}. Use: {', '.join(self.variants)}")
            for knob in sorted(default.knobs.keys() - self.variants[default.variant].knobs):
                raise Misplaced(location, f"{default.variant} has no knob {knob!r}. Declare it, or remove it here")

    def _check_formulas(self) -> None:
        known = [*self.dims, "itemsize"]
        _check_names(["bytes"], [self.bytes], known)
        _check_names(["flops"], [self.flops], known)
        _check_names(["legal"], self.legal, known)
        for name, argument in self.arguments.items():
            _check_names(["arguments", name, "shape"], argument.shape, known)
        for name, variant in self.variants.items():
            _check_names(
                ["variants", name, "constraints"], variant.constraints, [*known, *variant.knobs, *DEVICE_NAMES]
            )

    def _check_shapes(self, location: Location, shapes: Shapes) -> None:
        if shapes.shape.keys() != self.dims.keys():
            raise Misplaced(location, f"a shape gives each dimension a size. Name exactly: {', '.join(self.dims)}")
        if not set(shapes.dtypes or ()) <= set(self.dtypes):
            raise Misplaced(location, f"has a dtype that the kernel lacks. Use: {', '.join(self.dtypes)}")
        for case in self._cases(shapes, 0):
            try:
                if not self.is_legal(case):
                    raise Misplaced(location, f"{case.label} is not legal under `dims` and `legal`. Change either")
                self.bytes_moved(case), self.flop_count(case)
                sizes = {name: argument.sizes(case) for name, argument in self.tensors.items()}
            except FormulaError as error:
                raise Misplaced(location, str(error)) from error
            for name, size in sizes.items():
                if min(size) < 1 or math.prod(size) > TENSOR_ELEMENTS:
                    limit = f"a tensor has from 1 to the limit of {TENSOR_ELEMENTS} elements"
                    raise Misplaced(location, f"makes {name} {size}, but {limit}. Change the shape")


def _timed_on(listed: list[Shapes], device_class: str) -> list[Shapes]:
    return [shapes for shapes in listed if not shapes.classes or device_class in shapes.classes]


def _check_names(location: Location, formulas: Iterable[str], known: list[str]) -> None:
    for formula in formulas:
        try:
            strangers = sorted(names_in(formula) - set(known))
        except FormulaError as error:
            raise Misplaced(location, str(error)) from error
        if strangers:
            raise Misplaced(location, f"{formula!r} uses the unknown name {strangers[0]!r}. Use: {', '.join(known)}")
