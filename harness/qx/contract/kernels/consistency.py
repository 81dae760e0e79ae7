# SPDX-License-Identifier: MIT
"""What the parts of a `kernel.yaml` must agree on. Each refusal carries the place in the file."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

from qx.base.limits import TENSOR_ELEMENTS
from qx.base.yamlfile import Location, Misplaced
from qx.contract.devices.device import DEVICE_NAMES
from qx.contract.kernels.dtypes import DTYPES
from qx.contract.kernels.formula import FormulaError, names_in

if TYPE_CHECKING:
    from qx.contract.kernels.kernel import Contract, Shapes


def check_contract(contract: "Contract", reserved: set[str]) -> None:
    if (contract.default or contract.variants) and contract.default not in contract.variants:
        known = ", ".join(contract.variants)
        raise Misplaced(["default"], f"no variant is named {contract.default!r}. Use one of: {known}")
    _check_tolerances(contract)
    _check_arguments(contract, reserved)
    _check_formulas(contract)
    _check_class_defaults(contract)
    for group, listed in (("priority", contract.priority), ("guards", contract.guards)):
        for index, shapes in enumerate(listed):
            _check_shapes(contract, [group, index], shapes)


def _check_tolerances(contract: "Contract") -> None:
    for key, given in (("tolerances", contract.tolerances), ("error_budget", contract.error_budget)):
        for dtype, error in given.items():
            if DTYPES[dtype].is_integer:
                raise Misplaced([key, dtype], "integers are compared exactly. Remove this")
            if key == "tolerances" and error > (loosest := DTYPES[dtype].loosest_tolerance):
                raise Misplaced([key, dtype], f"loosens qx's rule. Use {loosest} or less")
            if error > contract.tolerance(dtype):
                raise Misplaced([key, dtype], f"is over the tolerance. Use {contract.tolerance(dtype)} or less")


def _check_arguments(contract: "Contract", reserved: set[str]) -> None:
    if not contract.named("out", "in-out") or not contract.named("in", "in-out"):
        raise Misplaced(["arguments"], "a kernel reads and writes something. Give it an `in` and an `out`")
    for name in reserved & contract.dims.keys():
        raise Misplaced(["dims", name], "qx uses this name. Choose another")
    for name, argument in contract.arguments.items():
        if name in reserved or name in contract.dims:
            raise Misplaced(["arguments", name], "a dimension or qx itself uses this name. Choose another")
        is_drawn = argument.role == "scalar" and argument.dtype != "bool"
        if is_drawn and (not argument.range or argument.range[0] >= argument.range[1]):
            raise Misplaced(["arguments", name], "a scalar is drawn at random. Give it `range: [low, high]`")
        if argument.role != "scalar" and not argument.shape:
            raise Misplaced(["arguments", name], "a tensor needs a shape. Add one, such as `shape: [rows, dim]`")
        if argument.from_memory and argument.role != "in":
            raise Misplaced(["arguments", name], "only an `in` tensor can be `from_memory`. Remove that")
        if argument.default is not None and argument.role != "in":
            raise Misplaced(["arguments", name], "only an `in` tensor can be left out. Remove `default`")
        _check_values(contract, name)
        _check_aliases(contract, name)


def _check_values(contract: "Contract", name: str) -> None:
    argument = contract.arguments[name]
    location: Location = ["arguments", name]
    values = [*(argument.range or ()), *argument.special]
    if argument.range and argument.range[0] > argument.range[1]:
        raise Misplaced(location, "a range is [low, high]. Swap its ends")
    for dtype in {argument.element(each) for each in contract.dtypes}:
        if argument.role == "scalar" and DTYPES[dtype].is_fp8:
            raise Misplaced(location, "only a tensor can be fp8. Pass this scalar as f32")
        limits = DTYPES[dtype].limits
        if limits and not all(limits[0] <= value <= limits[1] for value in values):
            raise Misplaced(
                location, f"{dtype} holds {limits[0]} to {limits[1]}. Narrow the values, or widen the dtype"
            )


def _check_aliases(contract: "Contract", name: str) -> None:
    output, inputs = contract.arguments[name], contract.named("in")
    location: Location = ["arguments", name, "may_alias"]
    for other in output.may_alias:
        if output.role != "out":
            raise Misplaced(location, "only an `out` can be an input's buffer. Move this to the output")
        if other not in inputs:
            raise Misplaced(location, f"{other!r} is no `in` argument. Use: {', '.join(inputs)}")
        elements = [(output.element(dtype), contract.arguments[other].element(dtype)) for dtype in contract.dtypes]
        if all(own != theirs for own, theirs in elements):
            raise Misplaced(location, f"{name} and {other} differ in dtype, so they cannot share a buffer. Remove it")


def _check_class_defaults(contract: "Contract") -> None:
    for device_class, default in (
        (at, each) for at, first in contract.class_defaults.items() for each in first.in_order
    ):
        location: Location = ["class_defaults", device_class]
        if not contract.routed:
            raise Misplaced(location, f"with `routed: false` only {contract.default} runs. Remove this")
        if default.variant not in contract.variants:
            raise Misplaced(location, f"no variant is named {default.variant!r}. Use: {', '.join(contract.variants)}")
        for knob in sorted(default.knobs.keys() - contract.variants[default.variant].knobs):
            raise Misplaced(location, f"{default.variant} has no knob {knob!r}. Declare it, or remove it here")


def _check_formulas(contract: "Contract") -> None:
    known = [*contract.dims, "itemsize"]
    _check_names(["bytes"], [contract.bytes], known)
    _check_names(["flops"], [contract.flops], known)
    _check_names(["legal"], contract.legal, known)
    for name, argument in contract.arguments.items():
        _check_names(["arguments", name, "shape"], argument.shape, known)
    for name, variant in contract.variants.items():
        _check_names(["variants", name, "constraints"], variant.constraints, [*known, *variant.knobs, *DEVICE_NAMES])
        for knob in sorted(variant.knobs.keys() & {"q", "T", *contract.dims, *contract.arguments}):
            raise Misplaced(["variants", name, "knobs", knob], "an argument or a dimension has this name. Rename one")


def _check_shapes(contract: "Contract", location: Location, shapes: "Shapes") -> None:
    if shapes.shape.keys() != contract.dims.keys():
        raise Misplaced(location, f"a shape gives each dimension a size. Name exactly: {', '.join(contract.dims)}")
    if not set(shapes.dtypes or ()) <= set(contract.dtypes):
        raise Misplaced(location, f"has a dtype that the kernel lacks. Use: {', '.join(contract.dtypes)}")
    for case in contract.cases_at(shapes, 0):
        try:
            if not contract.is_legal(case):
                raise Misplaced(location, f"{case.label} is not legal under `dims` and `legal`. Change either")
            contract.bytes_moved(case), contract.flop_count(case)
            for variant in contract.variants.values():
                variant.permits({**case.values, **{knob: values[0] for knob, values in variant.knobs.items()}})
            sizes = {name: argument.sizes(case) for name, argument in contract.tensors.items()}
        except FormulaError as error:
            raise Misplaced(location, str(error)) from error
        for name, size in sizes.items():
            if min(size) < 1 or math.prod(size) > TENSOR_ELEMENTS:
                limit = f"a tensor has from 1 to the limit of {TENSOR_ELEMENTS} elements"
                raise Misplaced(location, f"makes {name} {size}, but {limit}. Change the shape")


def _check_names(location: Location, formulas: Iterable[str], known: list[str]) -> None:
    for formula in formulas:
        try:
            strangers = sorted(names_in(formula) - set(known))
        except FormulaError as error:
            raise Misplaced(location, str(error)) from error
        if strangers:
            raise Misplaced(location, f"{formula!r} uses the unknown name {strangers[0]!r}. Use: {', '.join(known)}")
