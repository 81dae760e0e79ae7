# SPDX-License-Identifier: MIT
"""The text of an exported library: its header, its dispatch and its CMake package."""

import itertools
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import jinja2

from qx.contract.kernels.dtypes import DTYPES, Dtype, ElementType
from qx.contract.kernels.routes import Setting
from qx.contract.workspace import Kernel, Routing
from qx.device.builds.units import Unit, make_unit
from qx.export.conditions import Branch, branches, legal_shape, to_cpp
from qx.export.names import ExportName, cpp_name, identifier, python_name
from qx.export.signature import Signature

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("qx.export"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
# A line break would end a comment, and a backslash at its end would take in the next line.
_TEMPLATES.filters["comment"] = lambda text: " ".join(str(text).replace("\\", " ").split())
_TEMPLATES.filters["literal"] = lambda text: json.dumps(" ".join(str(text).split()), ensure_ascii=False)
_TEMPLATES.filters["double"] = lambda value: repr(float(value)) if math.isfinite(value) else f'std::atof("{value}")'
_TEMPLATES.globals |= {"identifier": identifier, "python_name": python_name}


def native_files(*names: str) -> dict[str, str]:
    return {name: (Path(__file__).parent / "native" / name).read_text() for name in names}


@dataclass(frozen=True)
class ExportedFunction:
    """One kernel in one dtype."""

    routing: Routing
    dtype: Dtype

    @property
    def kernel(self) -> Kernel:
        return self.routing.kernel

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.kernel.contract)

    @property
    def stem(self) -> str:
        return f"{identifier(self.kernel.name)}_{self.dtype}"

    @property
    def name(self) -> str:
        """The dtypes overload one name, unless the tensors' C++ types do not tell them apart."""
        contract = self.kernel.contract
        others = [replace(self, dtype=dtype) for dtype in contract.dtypes if dtype != self.dtype]
        has_t = any(argument.dtype == "t" for argument in contract.tensors.values())
        overloads = has_t and all(other.parameters != self.parameters for other in others)
        return cpp_name(self.kernel.name) if overloads else self.stem

    def element(self, argument: str) -> ElementType:
        return DTYPES[self.kernel.contract.arguments[argument].element(self.dtype)]

    @property
    def scalars(self) -> list[str]:
        return self.kernel.contract.named("scalar")

    @property
    def bit_scalars(self) -> list[str]:
        """The 64-bit integers that the judge's glue takes as doubles. Here they travel as a double's bits."""
        wide = [name for name in self.scalars if self.element(name).is_integer and self.element(name).itemsize == 8]
        return [name for name in wide if name not in self.kernel.contract.wide_scalars]

    @property
    def parameters(self) -> list[str]:
        contract = self.kernel.contract
        types = {name: self.element(name).cpp for name in contract.arguments}
        return [
            "sycl::queue& q",
            *(f"{'const ' * (each.role == 'in')}{types[name]}* {name}" for name, each in contract.tensors.items()),
            *(f"std::int64_t {name}" for name in contract.dims),
            *(f"{types[name]} {name}" for name in self.scalars),
        ]

    @property
    def alignments(self) -> dict[str, int]:
        contract = self.kernel.contract
        return {name: max(self.element(name).itemsize, contract.alignment) for name in contract.tensors}

    @property
    def disjoint(self) -> list[tuple[str, str, bool]]:
        """The pairs of tensors of which one is written, and whether the contract lets them be one buffer."""
        return [
            (a, b, a in second.may_alias or b in first.may_alias)
            for (a, first), (b, second) in itertools.combinations(self.kernel.contract.tensors.items(), 2)
            if {first.role, second.role} != {"in"}
        ]

    def sizes(self, tensor: str) -> list[str]:
        return [self._cpp(formula) for formula in self.kernel.contract.arguments[tensor].shape]

    @property
    def flops(self) -> str:
        return self._cpp(self.kernel.contract.flops)

    @property
    def told(self) -> dict[str, str]:
        """For each dimension that an operator reads off its inputs, the expression that does."""
        tensors = list(self.kernel.contract.tensors)
        return {
            dim: "".join(
                f"{self._cpp(when or '1')} ? qx_sizes[{tensors.index(tensor)}][{axis}] : "
                for tensor, axis, when in axes
            )
            + "0"
            for dim, axes in self.signature.told.items()
        }

    @property
    def legal(self) -> dict[str, str]:
        return legal_shape(self.kernel.contract, self.dtype)

    @cached_property
    def branches(self) -> list[tuple[Branch, Unit]]:
        return [(each, self._unit(each.setting)) for each in branches(self.routing, self.dtype)]

    def _unit(self, setting: Setting) -> Unit:
        unit = make_unit(self.kernel, setting, self.dtype)
        for name in self.bit_scalars:
            read = f"qx_scalars[{self.scalars.index(name)}]"
            assert read in unit.glue
            unit = replace(unit, glue=unit.glue.replace(read, f"sycl::bit_cast<{self.element(name).cpp}>({read})"))
        return unit

    def _cpp(self, formula: str) -> str:
        return to_cpp(formula, {"itemsize": DTYPES[self.dtype].itemsize})


class Sources:
    def __init__(self, routings: Sequence[Routing]) -> None:
        self.routings = routings
        self.functions = [ExportedFunction(each, dtype) for each in routings for dtype in each.kernel.contract.dtypes]
        self.units = list(dict.fromkeys(unit for function in self.functions for _, unit in function.branches))

    @property
    def identity(self) -> list[object]:
        """Equal where the same calls reach the same code."""
        return [
            (
                function.stem,
                function.kernel.contract,
                [(each.conditions, unit.symbol) for each, unit in function.branches],
            )
            for function in self.functions
        ]

    def render(self, template: str, name: ExportName, **values: object) -> str:
        names = {"name": name.name, "inner": f"qx_export_{name.tag}", "soname": name.soname, "target": name.target}
        shared = {"functions": self.functions, "units": self.units, "device": self.routings[0].device}
        return _TEMPLATES.get_template(f"{template}.jinja").render(names | shared | values)
