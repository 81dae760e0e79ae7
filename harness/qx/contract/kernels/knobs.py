# SPDX-License-Identifier: MIT
"""Where a variant's knobs get their values: in its source, in a header, in its call, or in a -D flag."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from qx.cpp.calls import calls_in
from qx.cpp.declarations import functions_in
from qx.cpp.includes import included_files
from qx.cpp.knobs import Constant, constants_in, definitions_of, with_literals
from qx.cpp.origins import CallerFiles, Origin, origins_of
from qx.cpp.reach import reach_of
from qx.cpp.text import Span, substituted, words_in

if TYPE_CHECKING:
    from qx.contract.workspace import Kernel

_DEFINITION = re.compile(r"-D(\w+)=.*")


@dataclass(frozen=True)
class KnobPlace:
    value: int
    """Today's. Where no file defines the knob, that is the first that the contract lists."""
    literals: tuple[tuple[str, Span], ...] = ()
    in_call: bool = False
    in_flags: bool = False


def call_of(kernel: "Kernel", variant: str) -> str:
    return kernel.contract.variants[variant].call or kernel.contract.call


def headers_of(kernel: "Kernel", variant: str) -> dict[str, str]:
    """Every file of the workspace that a variant's build reads, apart from the variant's source."""
    build, read = kernel.contract.build, kernel.workspace.read
    flags = [*build.flags, *(flag for own in build.sources.values() for flag in own)]
    named = [*build.sources, *(path for flag, path in itertools.pairwise(flags) if flag == "-include")]
    further = {path: text for path in named if not path.startswith(("/", "../")) and (text := read(path)) is not None}
    return further | included_files(
        further | {kernel.source_path(variant): kernel.source(variant)}, build.include, read
    )


def knob_places(kernel: "Kernel", variant: str) -> dict[str, KnobPlace]:
    """Of each declared knob that has one."""
    contract, declared = kernel.contract, kernel.contract.variants[variant].knobs
    if not declared:
        return {}
    passed = words_in(call_of(kernel, variant)) - {*contract.dims, *contract.arguments}
    # A header or a flag also changes code whose kernels keep their names, so only one of its values can be routed.
    flagged = (
        set() if contract.routed else {found[1] for found in map(_DEFINITION.match, contract.build.flags) if found}
    )
    defined, places = _definitions(kernel, variant), {}
    for name, values in declared.items():
        found = [(path, each) for path, each in defined.get(name, []) if not (name in passed and each.is_local)]
        if name in flagged:
            places[name] = KnobPlace(values[0], in_call=name in passed, in_flags=True)
        elif found:
            # The call can name a constant itself, but a macro has ended with its source.
            in_call = name in passed and found[0][1].kind == "macro"
            places[name] = KnobPlace(found[0][1].value, tuple((path, each.literal) for path, each in found), in_call)
        elif name in passed:
            places[name] = KnobPlace(values[0], in_call=True)
    return places


def literal_edits(kernel: "Kernel", variant: str, knobs: Mapping[str, int]) -> dict[str, dict[Span, int]]:
    edits: dict[str, dict[Span, int]] = {}
    for name, place in knob_places(kernel, variant).items():
        for path, literal in place.literals if name in knobs else ():
            if knobs[name] != place.value or kernel.contract.build.shipped_flags is None:
                edits.setdefault(path, {})[literal] = knobs[name]
    return edits


def rewritten_files(kernel: "Kernel", variant: str, knobs: Mapping[str, int]) -> dict[str, str]:
    """The files that differ with these values, by path."""
    edits = literal_edits(kernel, variant, knobs)
    return {path: with_literals(kernel.workspace.read(path) or "", values) for path, values in edits.items()}


def call_with(kernel: "Kernel", variant: str, knobs: Mapping[str, int]) -> str:
    places = knob_places(kernel, variant)
    return substituted(call_of(kernel, variant), {name: str(knobs[name]) for name in places if places[name].in_call})


def knob_origins(kernel: "Kernel", variant: str, knob: str, search: CallerFiles) -> list[Origin]:
    """Where the repository's own callers get the argument that the contract's call names `knob`."""
    call, origins = call_of(kernel, variant), []
    texts = {kernel.source_path(variant): kernel.source(variant)} | headers_of(kernel, variant)
    for made in calls_in(call):
        callees = [
            (path, each) for path, text in texts.items() for each in functions_in(text) if each.name == made.name
        ]
        for path, function in callees:
            pairs = [
                *zip(made.template_arguments, function.template, strict=False),
                *zip(made.arguments, function.parameters, strict=False),
            ]
            for parameter in (parameter.name for span, parameter in pairs if span.of(call).strip() == knob):
                origins += origins_of(path, function, parameter, search) if parameter else []
    return origins


def flags_with(kernel: "Kernel", variant: str, knobs: Mapping[str, int]) -> list[str]:
    flagged = {name for name, place in knob_places(kernel, variant).items() if place.in_flags}
    return [
        f"-D{found[1]}={knobs[found[1]]}" if (found := _DEFINITION.match(flag)) and found[1] in flagged else flag
        for flag in kernel.contract.build.flags
    ]


def _definitions(kernel: "Kernel", variant: str) -> dict[str, list[tuple[str, Constant]]]:
    contract, path, source = kernel.contract, kernel.source_path(variant), kernel.source(variant)
    own = {name: [(path, each) for each in found] for name, found in definitions_of(constants_in(source)).items()}
    is_shipped = contract.build.shipped_flags is not None
    if not is_shipped and (contract.routed or contract.variants[variant].knobs.keys() <= own.keys()):
        return own
    headers = {at: text for at, text in headers_of(kernel, variant).items() if at not in contract.build.sources}
    # A repository's file often has one name in several functions. Those that the call never reaches are not its knob.
    reached = reach_of(call_of(kernel, variant), {path: source} | headers).constants
    return own | reached if is_shipped else reached | own
