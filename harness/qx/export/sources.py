# SPDX-License-Identifier: MIT
"""The text of an exported library: its header, its dispatch, its variants and its CMake package."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2

from qx.base.errors import BadInput
from qx.contract.dtypes import DTYPES, Dtype
from qx.contract.workspace import Kernel, Routing
from qx.device.builds.units import CompileOptions, Unit, make_unit, staged_files
from qx.export.conditions import Branch, branches, legal_shape

NAME = "qx_kernels"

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


def identifier(kernel: Kernel) -> str:
    return re.sub(r"^(?=\d)|\W", "_", kernel.name, flags=re.ASCII)


def c_name(kernel: Kernel, dtype: Dtype) -> str:
    return f"{NAME}_{identifier(kernel)}_{dtype}"


@dataclass(frozen=True)
class ExportedFunction:
    """One kernel in one dtype."""

    routing: Routing
    dtype: Dtype

    @property
    def kernel(self) -> Kernel:
        return self.routing.kernel

    @property
    def name(self) -> str:
        """The dtypes overload one name, unless no tensor has the type T to tell them apart."""
        overloads = any(argument.dtype == "t" for argument in self.kernel.contract.tensors.values())
        return identifier(self.kernel) + ("" if overloads else f"_{self.dtype}")

    @property
    def c_name(self) -> str:
        return c_name(self.kernel, self.dtype)

    @property
    def parameters(self) -> list[str]:
        contract = self.kernel.contract
        types = {name: DTYPES[argument.element(self.dtype)].cpp for name, argument in contract.arguments.items()}
        return [
            "sycl::queue& q",
            *(f"{'const ' * (each.role == 'in')}{types[name]}* {name}" for name, each in contract.tensors.items()),
            *(f"std::int64_t {name}" for name in contract.dims),
            *(f"{types[name]} {name}" for name in contract.named("scalar")),
        ]

    @property
    def alignments(self) -> dict[str, int]:
        contract = self.kernel.contract
        sizes = {name: DTYPES[argument.element(self.dtype)].itemsize for name, argument in contract.tensors.items()}
        return {name: max(size, contract.alignment) for name, size in sizes.items()}

    @property
    def legal(self) -> dict[str, str]:
        return legal_shape(self.kernel.contract, self.dtype)

    @property
    def branches(self) -> list[tuple[Branch, Unit]]:
        return [(each, make_unit(self.kernel, each.setting, self.dtype)) for each in branches(self.routing, self.dtype)]


class Sources:
    def __init__(self, routings: Sequence[Routing]) -> None:
        self._routings = routings
        self.functions = [ExportedFunction(each, dtype) for each in routings for dtype in each.kernel.contract.dtypes]
        self._units = list(dict.fromkeys(unit for function in self.functions for _, unit in function.branches))
        first = routings[0].kernel
        for kernel in (routing.kernel for routing in routings):
            if kernel.contract.build.flags != first.contract.build.flags:
                raise BadInput(
                    f"{kernel.contract_path}: its build flags differ from those of {first.name}, and one library has "
                    "one set. Export them apart, by naming the kernels and another --out."
                )

    def render(self, template: str, **values: object) -> str:
        shared = {"name": NAME, "functions": self.functions, "units": self._units, "device": self._routings[0].device}
        return _TEMPLATES.get_template(f"{template}.jinja").render(shared | values)

    def staged(self) -> tuple[dict[str, str], list[str]]:
        """The files of one compile, and its arguments. Variants share a file only where the judge's builds may."""
        alike: dict[CompileOptions, list[Unit]] = defaultdict(list)
        for unit in self._units:
            alike[unit.options].append(unit)
        files, compiled = {f"{NAME}.hpp": self.render("library.hpp")}, []
        for index, units in enumerate(alike.values()):
            files |= staged_files(units)
            compiled.append(f"variants_{index}.cpp")
            files[compiled[-1]] = files.pop("batch.cpp")
        # In a variants' file, since another would read the SYCL headers again.
        files[compiled[-1]] += self.render("library.cpp")
        folders = dict.fromkeys(f"-I./{folder}" for options in alike for folder in options.include)
        libraries = dict.fromkeys(f"-l{library}" for options in alike for library in options.link)
        return files, [*folders, *compiled, *libraries]
