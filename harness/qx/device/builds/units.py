# SPDX-License-Identifier: MIT
"""A unit is all that one setting needs to compile for one dtype. Many units become one translation unit."""

import functools
import json
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

from qx.base.files import digest, without_bom
from qx.contract.dtypes import DTYPES, Dtype
from qx.contract.kernel import Contract
from qx.contract.routes import Setting
from qx.contract.workspace import Kernel
from qx.cpp.knobs import code_only, set_knobs

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(?:include|define|undef|if|el|endif)(?:\\\r?\n|[^\n])*", re.MULTILINE)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)", re.MULTILINE)
_SCOPE = re.compile(r"(?<!inline )\bnamespace\s+([\w:]+)\s*\{|\{|\}")


@dataclass(frozen=True)
class CompileOptions:
    """What units must have in common to share a compile."""

    headers: tuple[tuple[str, str], ...]
    include: tuple[str, ...]
    flags: tuple[str, ...]
    link: tuple[str, ...]


@dataclass(frozen=True)
class Unit:
    path: str
    source: str
    knobs: tuple[tuple[str, int], ...]
    glue: str
    options: CompileOptions

    @functools.cached_property
    def namespace(self) -> str:
        """Kernels of the same name replace each other in a process, so each distinct code gets its own names."""
        return f"qx_{digest(json.dumps([self.source, self.knobs, vars(self.options)]))[:12]}"

    @functools.cached_property
    def symbol(self) -> str:
        return f"{self.namespace}_{digest(self.glue)[:12]}"

    @property
    def copy_path(self) -> str:
        return f"{self.path}.{self.namespace}"


def make_unit(kernel: Kernel, setting: Setting, dtype: Dtype) -> Unit:
    variant, build = kernel.contract.variants[setting.variant], kernel.contract.build
    headers = tuple(sorted(local_headers(kernel, setting.variant).items()))
    return Unit(
        kernel.source_path(setting.variant),
        without_bom(kernel.source(setting.variant)),
        tuple(sorted(kernel.complete(setting).knobs.items())),
        glue_for(kernel.contract, variant.call or kernel.contract.call, dtype),
        CompileOptions(headers, tuple(build.include), tuple(build.flags), tuple(variant.link)),
    )


def local_headers(kernel: Kernel, variant: str) -> dict[str, str]:
    """The workspace's files that a variant includes. The compiler sees no others, so the cache key is complete."""
    headers: dict[str, str] = {}
    pending = [(kernel.source_path(variant), kernel.source(variant))]
    while pending:
        includer, text = pending.pop()
        for name in _INCLUDE.findall(without_bom(text)):
            for folder in (posixpath.dirname(includer), *kernel.contract.build.include):
                path = posixpath.normpath(posixpath.join(folder, name))
                if path.startswith(("../", "/")) or (header := kernel.workspace.read(path)) is None:
                    continue
                if path not in headers:
                    headers[path] = header
                    pending.append((path, header))
                break
    return headers


def glue_for(contract: Contract, call: str, dtype: Dtype) -> str:
    lines = [f"using T = {DTYPES[dtype].cpp};"]
    if dtype in contract.build.dtype_names:
        lines.append(f"const auto dtype = {contract.build.dtype_names[dtype]};")
    lines += [f"const std::int64_t {name} = qx_dims[{index}];" for index, name in enumerate(contract.dims)]
    for index, (name, argument) in enumerate(contract.tensors.items()):
        pointer = f"{'const ' * (argument.role == 'in')}{DTYPES[argument.element(dtype)].cpp}*"
        lines.append(f"auto* {name} = static_cast<{pointer}>(qx_buffers[{index}]);")
    for index, name in enumerate(contract.named("scalar")):
        scalar = DTYPES[contract.arguments[name].element(dtype)].cpp
        lines.append(f"const auto {name} = static_cast<{scalar}>(qx_scalars[{index}]);")
    return "\n  ".join([*lines, f"static_cast<void>({call});"])


def staged_files(units: Sequence[Unit]) -> dict[str, str]:
    """Path to text for one compile; `batch.cpp` is the file to compile.

    Each distinct source is included twice: its directives alone at global scope, which reads its headers there,
    and then all of it inside its own namespace, where the include guards skip them.
    """
    files = dict(units[0].options.headers)
    preamble, copies, entries = {}, {}, {}
    for unit in units:
        if unit.namespace not in copies:
            directives, undefine, outer_names = _surroundings(unit.source)
            files[unit.copy_path] = set_knobs(unit.source, dict(unit.knobs)) + "\n"
            files[f"{unit.copy_path}.h"] = directives
            preamble[unit.source] = f'#include "{unit.copy_path}.h"\n{undefine}'
            copies[unit.namespace] = (
                f"{outer_names.replace('@', unit.namespace)}"
                f'namespace {unit.namespace} {{\n#include "{unit.copy_path}"\n}}\n{undefine}'
            )
        # Two files with the same text are one copy, with one entry.
        entries[unit.symbol] = (
            f'namespace {unit.namespace} {{\nextern "C" __attribute__((visibility("default"))) void {unit.symbol}(\n'
            "    sycl::queue& q, void* const* qx_buffers, const std::int64_t* qx_dims, const double* qx_scalars) {\n"
            f"  {unit.glue}\n}}\n}}\n"
        )
    standard = "#include <cstdint>\n#include <sycl/sycl.hpp>\n"
    return files | {"batch.cpp": "".join([*preamble.values(), standard, *copies.values(), *entries.values()])}


@functools.lru_cache(maxsize=64)
def _surroundings(source: str) -> tuple[str, str, str]:
    """A source's directives on their own lines; the #undefs of its macros; using-directives, with @ for its copy."""
    code = code_only(source)
    directives, line = [], 0
    for found in _DIRECTIVE.finditer(code):
        start = code.count("\n", 0, found.start())
        # From the source, since a header's quoted name is blank in `code`; but a comment may run past the line.
        text = re.sub(r"/\*(?!.*\*/).*", "", source[found.start() : found.end()])
        directives.append("\n" * (start - line) + text)
        line = start + text.count("\n")
    undefine = "".join(f"#undef {name}\n" for name in _DEFINE.findall(code))
    outer_names = "".join(
        f"namespace {name} {{}}\nnamespace @::{name} {{ using namespace ::{name}; }}\n" for name in _namespaces(code)
    )
    return "".join(directives) + "\n", undefine, outer_names


def _namespaces(code: str) -> list[str]:
    """The named namespaces that the code opens, in which it expects to see what its headers declared."""
    found: dict[str, None] = {}
    scopes: list[str | None] = []
    for token in _SCOPE.finditer(code):
        if token[0] == "}":
            del scopes[-1:]
            continue
        scopes.append(token[1])
        if all(scopes):
            parts = "::".join(map(str, scopes)).split("::")
            found |= {"::".join(parts[: depth + 1]): None for depth in range(len(parts))}
    return list(found)
