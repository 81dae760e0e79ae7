# SPDX-License-Identifier: MIT
"""Which functions an edit of a source reaches that no contract would gate."""

import posixpath
import re

from qx.base.errors import BadInput
from qx.contract.workspace import Workspace
from qx.cpp.declarations import Function, functions_in, words_in
from qx.cpp.suffixes import CPP_SUFFIXES, HEADER_SUFFIXES
from qx.git.files import files_matching


def uncovered_entry_points(workspace: Workspace, path: str) -> list[str]:
    """Externally visible functions that take a queue and that no contract calls, in `path` and what includes it."""
    functions = {source: functions_in(workspace.read(source) or "") for source in _with_includers(workspace, path)}
    everything = [function for found in functions.values() for function in found]
    called = _called_by_contracts(workspace)
    return sorted(
        {
            function.name
            for source, found in functions.items()
            for function in found
            if function.is_visible and function.takes_queue and not _is_helper(function, everything)
            if function.name.rpartition("::")[2] not in _names_for(source, functions, called)
        }
    )


def _names_for(source: str, reached: dict[str, list[Function]], called: dict[str, set[str]]) -> set[str]:
    users = reached if source.endswith(HEADER_SUFFIXES) else [source]
    return {name for user in users for name in called.get(user, ())}


def _is_helper(function: Function, others: list[Function]) -> bool:
    """A template or inline function has no symbol of its own, so it is covered through whatever calls it."""
    return (function.is_template or "inline" in function.specifiers.split()) and any(
        other.name != function.name and function.name in words_in(other.body) for other in others
    )


def _called_by_contracts(workspace: Workspace) -> dict[str, set[str]]:
    called: dict[str, set[str]] = {}
    for name in workspace.kernel_names():
        try:
            kernel = workspace.kernel(name)
        except BadInput:
            continue  # A contract that cannot be read gates nothing.
        for variant_name, variant in kernel.contract.variants.items():
            names = re.findall(r"(\w+)\s*[<(]", variant.call or kernel.contract.call)
            called.setdefault(kernel.source_path(variant_name), set()).update(names)
    return called


def _with_includers(workspace: Workspace, path: str) -> list[str]:
    reached = [path]
    for header in reached:
        if header.endswith(HEADER_SUFFIXES):
            name = posixpath.basename(header).replace(".", r"\.")
            includers = files_matching(workspace.root, rf'#\s*include\s*["<](.*/)?{name}[">]', CPP_SUFFIXES)
            reached += [includer for includer in includers if includer not in reached]
    return reached
