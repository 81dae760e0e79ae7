# SPDX-License-Identifier: MIT
"""An existing function, and all that can be said of its contract without knowing what it computes."""

import posixpath
import re
from dataclasses import dataclass
from typing import Any

from qx.adopt.builds.settings import RepositoryBuild
from qx.adopt.contracts.seeds import format_note
from qx.adopt.functions.evidence import Evidence
from qx.adopt.functions.finding import LaunchingFunction
from qx.adopt.functions.signature import read_signature
from qx.adopt.functions.slots import FunctionSignature, dtype_named
from qx.adopt.functions.source import Source
from qx.contract.workspace import BLANK, Workspace
from qx.cpp.launchers import queue_names
from qx.cpp.tunables import find_tunables
from qx.experiment.entry_points import searching
from qx.record.landing.manifest import Operation

_UNKNOWN_KNOB = 64


@dataclass(frozen=True)
class Subject:
    workspace: Workspace
    name: str
    operation: Operation | None
    source: Source
    signature: FunctionSignature
    evidence: Evidence
    fields: dict[str, Any]
    comments: list[str]


def examine(
    repository: RepositoryBuild, name: str, operation: Operation | None, launcher: LaunchingFunction
) -> Subject:
    workspace, path = repository.workspace, launcher.path
    build = repository.of(path)
    search = searching(workspace, build.compilation.include)
    source = Source(path, launcher.function, build, queue_names(build.texts.values()), search)
    signature = read_signature(source)
    is_routed = not workspace.settings.repository.adopted and path.startswith(f"kernels/{name}/")
    knobs, constraints, passed_over = _knobs(source, signature, is_routed)
    comments = [f"The function is {launcher.function.title} in {path}.", *build.notes]
    comments += [slot.remark for slot in signature.of_kind("fixed") if slot.remark]
    comments += [f"Taken for limits or facts, not knobs: {', '.join(passed_over[:12])}."] * bool(passed_over)
    if note := format_note(workspace, operation):
        comments.append(f"Its format is {note}")
    listed = {dtype_named(dtype) for dtype in operation.dtypes} if operation else set()
    dtypes = [dtype for dtype in signature.dtypes if dtype in listed] or signature.dtypes
    variant, relative = _variant_name(operation, path), posixpath.relpath(path, f"kernels/{name}")
    declared = {"source": relative, "knobs": knobs, "constraints": constraints, "requires": source.requires}
    built = {
        "include": build.compilation.include,
        "flags": build.compilation.flags,
        "libraries": build.libraries,
        "dtype_names": {dtype: constant for dtype, constant in signature.dtype_names.items() if dtype in dtypes},
    }
    fields = {
        "schema": 1,
        "dtypes": dtypes,
        "alignment": source.alignment,
        "build": _stated(built) | ({} if is_routed else {"shipped_flags": build.compilation.shipped_flags}),
        "routed": is_routed,
        "default": variant,
        "variants": {variant: _stated(declared)},
    }
    return Subject(workspace, name, operation, source, signature, Evidence(source, signature), fields, comments)


def _stated(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def _knobs(
    source: Source, signature: FunctionSignature, is_routed: bool
) -> tuple[dict[str, Any], list[str], list[str]]:
    reach, arguments = source.reach, signature.of_kind("knob")
    defined = (re.fullmatch(r"-D(\w+)=([1-9]\d*)", flag) for flag in source.build.compilation.flags)
    passed = {found[1]: int(found[2]) for found in defined if found and found[1] in reach.words}
    passed |= {slot.name: (*slot.values, _UNKNOWN_KNOB)[0] for slot in arguments}
    found = find_tunables(reach, passed)
    taken = {slot.name for slot in signature.slots if slot.kind != "knob"}
    # A route cannot set what a header defines.
    taken |= {name for name, places in reach.constants.items() if is_routed and places[0][0] != source.path}
    knobs: dict[str, Any] = {name: values for name, values in found.knobs.items() if name not in taken}
    for slot in arguments:
        step = re.search(rf"\b{slot.parameter.name}\s*%\s*(\d+)\s*==\s*0", source.function.body)
        others = slot.values if len(slot.values) > 1 else knobs.get(slot.name, [])
        allowed = [value for value in others if not step or value % int(step[1]) == 0]
        knobs[slot.name] = list(dict.fromkeys([(*slot.values, BLANK)[0], *allowed]))
    dropped = re.compile("|".join(rf"\b{name}\b" for name in found.knobs.keys() - knobs.keys()) or "$^")
    return knobs, [rule for rule in found.constraints if not dropped.search(rule)], found.passed_over


def _variant_name(operation: Operation | None, path: str) -> str:
    listed = next((variant.name for variant in (operation.variants if operation else []) if variant.holds(path)), "")
    names = (name.replace("-", "_") for name in (listed, posixpath.basename(path).partition(".")[0]))
    return next((name[:64] for name in names if name.isascii() and name.isidentifier()), "existing")
