# SPDX-License-Identifier: MIT
"""A function's call, as slots that a contract fills."""

import re
from dataclasses import dataclass, field
from typing import Literal

from qx.adopt.functions.finding import plain_name
from qx.contract.kernels.dtypes import DTYPES
from qx.cpp.declarations import Parameter

Kind = Literal["fixed", "tensor", "size", "switch", "scalar", "knob", "unknown"]


@dataclass(frozen=True)
class Slot:
    kind: Kind
    name: str
    """The parameter's own, unless Python or qx reserves it."""
    parameter: Parameter
    passed: str = "{}"
    """What the call passes, with {} for the contract's name."""
    element: str | None = None
    """Of a tensor or scalar: `t` where it follows the case's dtype; None where the code does not tell."""
    role: str | None = None
    values: tuple[int, ...] = ()
    """A switch's, or those that callers give a knob."""
    remark: str = ""
    """The question for an unknown, or a choice that the draft made."""


@dataclass
class FunctionSignature:
    pattern: str
    """The call, with a {} for each slot."""
    slots: list[Slot]
    dtypes: list[str]
    dtype_names: dict[str, str] = field(default_factory=dict)

    def of_kind(self, *kinds: Kind) -> list[Slot]:
        return [slot for slot in self.slots if slot.kind in kinds]

    def call(self, names: dict[str, str]) -> str:
        """The C++ call; `names` gives the contract's name for each slot that has another."""
        return self.pattern.format(*(slot.passed.replace("{}", names.get(slot.name, slot.name)) for slot in self.slots))


def dtype_named(name: str) -> str | None:
    """`f16` for fp16, kHalf, sycl::half, half_t and the like."""
    plain = plain_name(re.sub(r"\b(const|\w*restrict\w*)\b|\w*::|_t\b|^k(?=[A-Z_])|^(\w+_)?(DT|D?TYPE)_", "", name))
    return next((dtype for dtype, element in DTYPES.items() if re.fullmatch(element.spellings, plain)), None)
