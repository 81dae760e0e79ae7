# SPDX-License-Identifier: MIT
"""A unit is all that one setting needs to compile for one dtype. Many units become one translation unit."""

import functools
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from qx.base.errors import BadInput
from qx.base.files import digest, without_bom
from qx.contract.kernels.dtypes import Dtype
from qx.contract.kernels.knobs import call_of, call_with, flags_with, headers_of, knob_places, rewritten_files
from qx.contract.kernels.routes import Setting
from qx.contract.workspace import Kernel
from qx.cpp.knobs import set_knobs
from qx.cpp.text import code_only, macros_in, words_in
from qx.device.builds.glue import glue_for, template_words

GLOBAL_NAMES_MARK = "qx_global_names"
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(?:include|define|undef|if|el|endif)(?:\\\r?\n|[^\n])*", re.MULTILINE)
_SCOPE = re.compile(r"(?<!inline )\bnamespace\s+([\w:]+)\s*\{|\{|\}")
_STANDARD_HEADERS = "#include <cstdint>\n#include <sycl/sycl.hpp>\n"


@dataclass(frozen=True)
class CompileOptions:
    """What units must have in common to share a compile."""

    headers: tuple[tuple[str, str], ...]
    include: tuple[str, ...]
    flags: tuple[str, ...]
    link: tuple[str, ...]
    # Each of the rest is None where a contract does not use it, and is then no part of a key.
    shipped_flags: tuple[str, ...] | None = None
    sources: tuple[tuple[str, tuple[str, ...]], ...] | None = None
    """Further files to link, with their own flags. Their texts are among the headers."""
    libraries: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Unit:
    path: str
    source: str
    knobs: tuple[tuple[str, int], ...]
    """Those that are still to be written into `source`."""
    glue: str
    options: CompileOptions
    template_knobs: tuple[tuple[str, int], ...] = ()
    """Those that the call passes to a template. One value may fail to compile, and must not take others with it."""
    stands_alone: bool = field(default=False, compare=False)
    """It cannot be put into a namespace, so it shares a compile with no other setting."""
    existing: "Unit | None" = field(default=None, compare=False)
    """For an adopted repository: what it has today, which is not held against a candidate."""
    is_edited: bool = field(default=True, compare=False)
    """It differs from `existing` in more than its knobs."""

    @functools.cached_property
    def namespace(self) -> str:
        """Kernels of the same name replace each other in a process, so each distinct code gets its own names."""
        options = {name: value for name, value in vars(self.options).items() if value is not None}
        return f"qx_{digest(json.dumps([self.source, self.knobs, options, *self.template_knobs]))[:12]}"

    @functools.cached_property
    def symbol(self) -> str:
        return f"{self.namespace}_{digest(self.glue)[:12]}"

    @property
    def copy_path(self) -> str:
        return f"{self.path}.{self.namespace}"


def make_unit(kernel: Kernel, setting: Setting, dtype: Dtype) -> Unit:
    unit, variant = _unit(kernel, setting, dtype), setting.variant
    if kernel.contract.build.shipped_flags is None or not (saved := _as_saved(kernel, variant, dtype)):
        return unit
    existing = replace(_unit(saved, Setting(variant=variant), dtype), is_edited=False)
    return replace(unit, existing=existing, is_edited=_code(kernel, variant) != _code(saved, variant))


def local_headers(kernel: Kernel, variant: str) -> dict[str, str]:
    """The workspace's files that a variant includes or links. The compiler sees no others, so the key is complete."""
    return headers_of(kernel, variant)


def _unit(kernel: Kernel, setting: Setting, dtype: Dtype) -> Unit:
    name, build, knobs = setting.variant, kernel.contract.build, kernel.complete(setting).knobs
    path, headers, places = kernel.source_path(name), headers_of(kernel, name), knob_places(kernel, name)
    source, stands_alone = kernel.source(name), _stands_alone(kernel, name, headers)
    if stands_alone or build.shipped_flags is not None:
        rewritten = rewritten_files(kernel, name, knobs)
        source, unwritten = rewritten.pop(path, source), {}
        headers |= rewritten
    else:
        unwritten = {knob: value for knob, value in knobs.items() if knob not in places or places[knob].literals}
    options = CompileOptions(
        tuple(sorted(headers.items())),
        tuple(build.include),
        tuple(flags_with(kernel, name, knobs)),
        tuple(kernel.contract.variants[name].link),
        None if build.shipped_flags is None else tuple(build.shipped_flags),
        tuple((other, tuple(flags)) for other, flags in build.sources.items()) or None,
        tuple(build.libraries) or None,
    )
    glue = glue_for(kernel.contract, call_with(kernel, name, knobs), dtype)
    in_templates = template_words(call_of(kernel, name))
    templated = tuple((knob, knobs[knob]) for knob, place in places.items() if place.in_call and knob in in_templates)
    return Unit(path, without_bom(source), tuple(sorted(unwritten.items())), glue, options, templated, stands_alone)


def _stands_alone(kernel: Kernel, variant: str, headers: Mapping[str, str]) -> bool:
    """Where a header would see another value than the source, or two copies would define one name."""
    contract, path, source = kernel.contract, kernel.source_path(variant), kernel.source(variant)
    places, is_shipped = knob_places(kernel, variant), contract.build.shipped_flags is not None
    macros = {macro.name for macro in macros_in(source) if is_shipped or macro.name in places}
    flagged = words_in(" ".join(contract.build.flags).replace("-D", " "))
    around = [*map(_words_of, headers.values()), flagged] if macros else []
    shared = sorted(name for words in around for name in macros & words)
    if contract.routed and (shared or is_shipped):
        cause = "build.shipped_flags" if is_shipped else f"the knob {shared[0]}, which a header or a flag also names,"
        raise BadInput(f"{kernel.contract_path}: {cause} allows one setting for all shapes. Add `routed: false`.")
    is_set_outside = any(place.in_flags or any(at != path for at, _ in place.literals) for place in places.values())
    return bool(shared) or is_set_outside or (is_shipped and bool(re.search(r'extern\s*"C"', source)))


@functools.lru_cache(maxsize=256)
def _words_of(source: str) -> set[str]:
    return words_in(code_only(source))


def _as_saved(kernel: Kernel, variant: str, dtype: Dtype) -> Kernel | None:
    """The kernel without any patch, if it has this variant then."""
    try:
        saved = replace(kernel.workspace, overlay={}).kernel(kernel.name) if kernel.workspace.overlay else kernel
    except BadInput:
        return None
    return saved if variant in saved.contract.variants and dtype in saved.contract.dtypes else None


def _code(kernel: Kernel, variant: str) -> tuple[str, dict[str, str]]:
    files = headers_of(kernel, variant) | {kernel.source_path(variant): kernel.source(variant)}
    return call_of(kernel, variant), files


def staged_alone(units: Sequence[Unit]) -> dict[str, str]:
    """As `staged_files`, for units of one setting, whose source is compiled just as it stands."""
    unit = units[0]
    parts = [
        f'#include "{unit.copy_path}"\n{_surroundings(unit.source)[1]}{_STANDARD_HEADERS}',
        f'extern "C" __attribute__((visibility("default"))) void {GLOBAL_NAMES_MARK}() {{}}\n',
        *dict.fromkeys(map(_entry, units)),
    ]
    source = set_knobs(unit.source, dict(unit.knobs)) + "\n"
    return dict(unit.options.headers) | {unit.copy_path: source, "batch.cpp": "".join(parts)}


def _entry(unit: Unit) -> str:
    return (
        f'namespace {unit.namespace} {{\nextern "C" __attribute__((visibility("default"))) void {unit.symbol}(\n'
        "    sycl::queue& q, void* const* qx_buffers, const std::int64_t* qx_dims, const double* qx_scalars) {\n"
        f"  {unit.glue}\n}}\n}}\n"
    )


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
        entries[unit.symbol] = _entry(unit)
    return files | {"batch.cpp": "".join([*preamble.values(), _STANDARD_HEADERS, *copies.values(), *entries.values()])}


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
    undefine = "".join(f"#undef {macro.name}\n" for macro in macros_in(source))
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
