# SPDX-License-Identifier: MIT
"""What a function's parameters mean to a contract: tensors, sizes, scalars, and how the dtype is chosen."""

import keyword
import re
from dataclasses import dataclass
from typing import Literal

from qx.adopt.contracts.source import Source, plain_name
from qx.contract.dtypes import CASE_DTYPES, DEFAULT_DTYPE, DTYPES
from qx.contract.kernel import RESERVED_NAMES
from qx.cpp.declarations import Parameter, outline_of
from qx.cpp.text import words_in

Kind = Literal["queue", "dtype", "input", "output", "size", "scalar", "unknown"]
_INTEGER = re.compile(r"\b(s?size_t|ptrdiff_t|u?int\d*(_t)?|long|short|unsigned|bool)\b")


@dataclass(frozen=True)
class Slot:
    kind: Kind
    name: str
    """The parameter's own, unless Python or qx reserves it."""
    type: str
    element: str | None = None
    """For a tensor: `t` where it follows the case's dtype; None where the type does not tell."""


@dataclass(frozen=True)
class FunctionSignature:
    callee: str
    slots: list[Slot]
    dtypes: list[str]
    dtype_names: dict[str, str]

    def of_kind(self, kind: Kind) -> list[Slot]:
        return [slot for slot in self.slots if slot.kind == kind]

    def call(self, names: dict[str, str]) -> str:
        """The C++ call; `names` gives the contract's name for each slot that has another."""
        passed = [_passed(slot, names) for slot in self.slots]
        return f"{self.callee}({', '.join(passed)})"


def dtype_named(name: str) -> str | None:
    """`f16` for fp16, kHalf, sycl::half, half_t and the like."""
    plain = plain_name(re.sub(r"\b(const|\w*restrict\w*)\b|\w+::|_t\b|^k(?=[A-Z_])|^(DT|DTYPE)_", "", name))
    return next((dtype for dtype, element in DTYPES.items() if re.fullmatch(element.spellings, plain)), None)


def read_signature(source: Source) -> FunctionSignature:
    function = source.function
    enums = {name: list(members) for text in source.texts.values() for name, members in outline_of(text).enums.items()}
    generic = [each.name for each in function.template if each.type == "typename" and not each.default]
    slots: list[Slot] = []
    dtype_names: dict[str, str] = {}
    for index, parameter in enumerate(function.parameters):
        if names := _dtype_constants(parameter.type, enums):
            dtype_names = names
        slot = _slot(parameter, index, generic, is_dtype=bool(names))
        if slot.kind == "unknown" and parameter.default:
            break
        slots.append(slot)
    callee = function.qualified_name + (f"<{', '.join('T' for _ in generic)}>" if generic else "")
    if dtype_names:
        cases = words_in(" ".join(re.findall(r"\bcase\s+([\w:]+)", source.reached_code())))
        handled = [dtype for dtype, constant in dtype_names.items() if constant.rpartition("::")[2] in cases]
        complete = handled and not re.search(r"\bdefault\s*:", function.body)
        return FunctionSignature(callee, slots, handled if complete else list(dtype_names), dtype_names)
    if generic:
        return FunctionSignature(callee, slots, list(CASE_DTYPES), {})
    only = next((slot.element for slot in slots if slot.element in CASE_DTYPES), DEFAULT_DTYPE)
    slots = [Slot(slot.kind, slot.name, slot.type, "t") if slot.element == only else slot for slot in slots]
    return FunctionSignature(callee, slots, [only], {})


def _dtype_constants(type_name: str, enums: dict[str, list[str]]) -> dict[str, str]:
    bare = re.sub(r"\b(const|enum)\b|[&\s]", "", type_name).removeprefix("::")
    for name, members in enums.items():
        if f"::{name}".endswith(f"::{bare}"):
            named = {dtype_named(member): f"{name}::{member}" for member in reversed(members)}
            return {dtype: named[dtype] for dtype in CASE_DTYPES if dtype in named}
    return {}


def _slot(parameter: Parameter, index: int, generic: list[str], is_dtype: bool) -> Slot:
    name, type_name = parameter.name or f"argument{index}", parameter.type
    if keyword.iskeyword(name) or name in (*RESERVED_NAMES, "generator"):
        name += "_"
    if is_dtype:
        return Slot("dtype", name, type_name)
    if "queue" in words_in(type_name):
        return Slot("queue", name, type_name)
    if type_name.count("*") == 1:
        pointee = type_name.partition("*")[0]
        element = "t" if words_in(pointee) & {*generic} else dtype_named(pointee)
        return Slot("input" if "const" in words_in(pointee) else "output", name, type_name, element)
    if "*" in type_name or "<" in type_name:
        return Slot("unknown", name, type_name)
    if words_in(type_name) & {"float", "double", *generic}:
        return Slot("scalar", name, type_name)
    return Slot("size" if _INTEGER.search(type_name) else "unknown", name, type_name)


def _passed(slot: Slot, names: dict[str, str]) -> str:
    if slot.kind == "queue":
        return "&q" if "*" in slot.type else "q"
    return {"dtype": "dtype", "unknown": "TODO"}.get(slot.kind) or names.get(slot.name, slot.name)
