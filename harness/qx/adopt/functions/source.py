# SPDX-License-Identifier: MIT
"""A launcher, with all that can be read around it: its headers, what it reaches, and its callers."""

import functools
import re
from dataclasses import dataclass

from qx.adopt.builds.settings import SourceBuild
from qx.contract.kernels.dtypes import DEFAULT_DTYPE, DTYPES
from qx.cpp.declarations import Function, functions_in, outline_of
from qx.cpp.flow import Flow
from qx.cpp.launchers import QueueNames, constructor_for
from qx.cpp.origins import CallerFiles, Origin, origins_of
from qx.cpp.reach import Reach, reach_of

WIDE_LOAD_BYTES = 16
_UNKNOWN_VECTOR_BYTES = 32
_VECTOR = re.compile(r"\bvec\s*<\s*([\w:]+)\s*,\s*(\d+)?")


@dataclass(frozen=True)
class Source:
    path: str
    function: Function
    build: SourceBuild
    queues: QueueNames
    search: CallerFiles

    @property
    def texts(self) -> dict[str, str]:
        return self.build.texts

    @functools.cached_property
    def constructor(self) -> Function | None:
        """What makes the object, for a method."""
        functions = [each for text in self.texts.values() for each in functions_in(text)]
        return constructor_for(self.function, functions, self.queues) if self.function.scope.owner else None

    @functools.cached_property
    def reach(self) -> Reach:
        return reach_of(self.function.title, self.texts)

    @functools.cached_property
    def flow(self) -> Flow:
        return Flow([text for path, text in self.texts.items() if path in self.reach.spans])

    @functools.cached_property
    def enums(self) -> dict[str, dict[str, int | None]]:
        return {name: members for text in self.texts.values() for name, members in outline_of(text).enums.items()}

    def enum_named(self, type_name: str) -> str | None:
        bare = re.sub(r"\b(const|enum)\b|[&\s]", "", type_name).removeprefix("::")
        return next((name for name in self.enums if f"::{name}".endswith(f"::{bare}")), None)

    def resolved(self, type_name: str) -> str:
        """With an alias such as `half_t` or `index_t` replaced by what it stands for."""
        aliases = {name: meaning for text in self.texts.values() for name, meaning in outline_of(text).aliases.items()}
        for _ in range(4):
            type_name = re.sub(r"(?<![\w:])(?:\w+::)*(\w+)", lambda found: aliases.get(found[1], found[0]), type_name)
        return type_name

    def origins(self, parameter: str) -> list[Origin]:
        """Where the repository's callers get this argument."""
        function = self.function
        if any(each.name == parameter for each in (*function.template, *function.parameters)):
            return origins_of(self.path, function, parameter, self.search)
        return []

    @property
    def alignment(self) -> int:
        """The bytes to which pointers must be aligned, where the code reads them as vectors."""
        code = self.reach.code
        if "reinterpret_cast" not in code:
            return 1
        widths = [_element_bytes(element) * int(count or 1) for element, count in _VECTOR.findall(code)]
        widths += [_UNKNOWN_VECTOR_BYTES] * bool(re.search(r"\b(alignas|__attribute__\s*\(\(aligned)\b", code))
        widths += [WIDE_LOAD_BYTES] * bool(re.search(r"reinterpret_cast\s*<[^>]*\b(float|half|u?int)(2|4|8)\b", code))
        return min(max(WIDE_LOAD_BYTES, 1 << (max(widths) - 1).bit_length()), 256) if widths else 1

    @property
    def requires(self) -> list[str]:
        return ["xmx"] * bool(re.search(r"\b(joint_matrix\w*|dpas)\s*[(<]", self.reach.code))


def _element_bytes(element: str) -> int:
    bits = re.search(r"8|16|32|64", element)
    return int(bits[0]) // 8 if bits else 2 if "half" in element else DTYPES[DEFAULT_DTYPE].itemsize
