# SPDX-License-Identifier: MIT
"""`kernel.yaml`: one operation's arguments, cases, tolerances and variants."""

import math
import re
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat, PositiveInt, StringConstraints, model_validator

from qx.base.limits import TENSOR_RANK
from qx.base.yamlfile import Lowercase, Text, Written
from qx.contract.devices.device import DEVICE_NAMES, Capability
from qx.contract.devices.device_classes import DeviceClass
from qx.contract.kernels.consistency import check_contract
from qx.contract.kernels.dtypes import DEFAULT_DTYPE, DTYPES, Dtype, Element
from qx.contract.kernels.formula import Values, evaluate, names_in
from qx.contract.rules import Rules

Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$")]
RESERVED_NAMES = {"q", "T", "dtype", "itemsize", *DEVICE_NAMES}
EXACT_IN_DOUBLE = 1 << 53
MOST_NAMES, MOST_SHAPES = 100, 1000
Formulas = Annotated[list[Text], Field(max_length=MOST_NAMES)]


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

    min: NonNegativeInt = 1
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
    range: tuple[int | float, int | float] | None = None
    """Values are drawn from here. Scalars need it; without it a tensor gets signed, tiny, large and outlying values."""
    special: list[int | float] = []
    """Values of a scalar that a kernel may treat apart, such as a beta of 0. Some hidden cases use them."""
    made: bool = False
    """The data has structure, so `make_inputs` in reference.py makes it."""
    may_alias: list[Identifier] = []
    """Of an output: the inputs whose buffer a caller may pass for it."""
    from_memory: bool = False
    """For an `in` tensor, such as a weight: a model finds it in memory and not in a cache, and so it is timed."""
    default: float | None = None
    """For an `in` tensor: an operator's caller may pass None, which stands for a tensor full of this value."""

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
    constraints: Formulas = []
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
    otherwise: "ClassDefault | None" = None
    """For the cases and devices that this variant cannot serve."""

    @property
    def in_order(self) -> list["ClassDefault"]:
        return [self, *(self.otherwise.in_order if self.otherwise else [])]


class Build(Written):
    include: list[str] = []
    """Folders, relative to the workspace or absolute."""
    flags: list[str] = []
    shipped_flags: list[str] | None = None
    """The optimization and floating-point flags of the repository's own build, in place of qx's.

    With them, qx also takes the source as it stands.
    """
    sources: dict[str, list[str]] = {}
    """Further files, relative to the workspace, that define what the call reaches; each with flags of its own."""
    libraries: list[Literal["torch", "mkl"]] = []
    """Whose headers the source includes. qx finds them on each machine."""
    dtype_names: dict[Dtype, str] = {}
    """A C++ constant per dtype, which the call can pass as `dtype`."""

    @property
    def has_fast_math(self) -> bool:
        """icpx's default, unless the last flag on the subject says otherwise."""
        chosen = [flag for flag in self.shipped_flags or () if re.search("fp-model|fast-math|-Ofast", flag)]
        is_precise = chosen and re.search("precise|strict|consistent|no-", chosen[-1])
        return self.shipped_flags is not None and not is_precise


class Contract(Written):
    format_version: Literal[1] = Field(1, alias="schema")
    summary: str = ""
    call: str
    dtypes: Annotated[list[Dtype], Field(min_length=1)]
    dims: Annotated[dict[Identifier, Dimension], Field(min_length=1, max_length=MOST_NAMES)]
    legal: Formulas = []
    arguments: Annotated[dict[Identifier, Argument], Field(max_length=MOST_NAMES)]
    alignment: Literal[1, 2, 4, 8, 16, 32, 64, 128, 256] = 1
    """Bytes that callers promise for every pointer. Elements are always aligned to their own size."""
    priority: Annotated[list[Shapes], Field(min_length=1, max_length=MOST_SHAPES)]
    guards: Annotated[list[Shapes], Field(max_length=MOST_SHAPES)] = []
    bytes: Text
    flops: Text
    tolerances: dict[Dtype, PositiveFloat] = {}
    error_budget: dict[Dtype, PositiveFloat] = {}
    """The error that code which is approximate on purpose may have, up to the tolerance. Only a person sets it."""
    deterministic: bool = False
    rules: Rules = Rules()
    build: Build = Build()
    routed: bool = True
    """False where the user's own build reads no routes: a win is then an edit of the source."""
    default: Identifier | Literal[""] = ""
    class_defaults: dict[DeviceClass, ClassDefault] = {}
    """What a class of devices runs where no route applies and the variant's constraints hold, before `default`."""
    variants: dict[Identifier, Variant] = {}
    """Until there is one, torch is the incumbent."""

    @property
    def tensors(self) -> dict[str, Argument]:
        return {name: argument for name, argument in self.arguments.items() if argument.role != "scalar"}

    @property
    def wide_scalars(self) -> list[str]:
        """The integer scalars that a double cannot hold. They reach the glue after the dimensions."""
        return [
            name
            for name, argument in self.arguments.items()
            if argument.role == "scalar"
            and argument.dtype in ("i64", "u64")
            and max(map(abs, [*(argument.range or ()), *argument.special])) > EXACT_IN_DOUBLE
        ]

    def named(self, *roles: str) -> list[str]:
        return [name for name, argument in self.arguments.items() if argument.role in roles]

    def is_free(self, name: str, dtype: str) -> bool:
        """Whether an input holds floats of any size."""
        argument = self.arguments[name]
        return not (argument.made or argument.range or DTYPES[argument.element(dtype)].is_integer)

    def tolerance(self, element: str) -> float:
        return self.tolerances.get(element, DTYPES[element].loosest_tolerance)

    def is_legal(self, case: Case) -> bool:
        return all(self.dims[name].allows(size) for name, size in case.shape.items()) and all(
            evaluate(rule, case.values) for rule in self.legal
        )

    def priority_cases(self, device_class: str) -> list[Case]:
        return [
            case for shapes in _timed_on(self.priority, device_class) for case in self.cases_at(shapes, shapes.weight)
        ]

    def guard_cases(self, device_class: str) -> list[Case]:
        return [case for shapes in _timed_on(self.guards, device_class) for case in self.cases_at(shapes, 0)]

    def bytes_moved(self, case: Case) -> float:
        return evaluate(self.bytes, case.values)

    def bytes_from_memory(self, case: Case) -> int:
        marked = [argument for argument in self.tensors.values() if argument.from_memory]
        return sum(math.prod(each.sizes(case)) * DTYPES[each.element(case.dtype)].itemsize for each in marked)

    def flop_count(self, case: Case) -> float:
        return evaluate(self.flops, case.values)

    def element_count(self, case: Case) -> int:
        return sum(math.prod(argument.sizes(case)) for argument in self.tensors.values())

    def cases_at(self, shapes: Shapes, weight: float) -> list[Case]:
        shape = {name: shapes.shape[name] for name in self.dims}
        return [Case(dtype=dtype, shape=shape, weight=weight) for dtype in shapes.dtypes or self.dtypes]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_contract(self, RESERVED_NAMES)
        return self


def _timed_on(listed: list[Shapes], device_class: str) -> list[Shapes]:
    return [shapes for shapes in listed if not shapes.classes or device_class in shapes.classes]
