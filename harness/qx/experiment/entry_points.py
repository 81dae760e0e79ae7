# SPDX-License-Identifier: MIT
"""Which functions an edit of a source reaches that no contract would gate."""

import functools
import posixpath
from collections.abc import Mapping, Sequence

from qx.base.errors import BadInput
from qx.contract.kernels.knobs import call_of
from qx.contract.workspace import Workspace
from qx.cpp.declarations import Function, functions_in
from qx.cpp.launchers import QueueNames, is_called_by, queue_names, takes_queue
from qx.cpp.origins import CallerFiles
from qx.cpp.reach import reach_of
from qx.cpp.suffixes import CPP_SUFFIXES, HEADER_SUFFIXES
from qx.git.files import files_matching

_ALIASES_QUEUE = r"(typedef|using|define)\b.*[Qq]ueue"


def uncovered_entry_points(workspace: Workspace, path: str, judged: str | None = None) -> list[str]:
    """The functions that launch kernels for other code and that no contract calls, in `path` and what includes it.

    The contract of the kernel `judged` counts even while it is a draft.
    """
    texts = {source: workspace.read(source) or "" for source in _with_includers(workspace, path)}
    queues = workspace_queue_names(workspace, texts)
    everything = [function for text in texts.values() for function in functions_in(text)]
    launchers = [each for each in everything if each.launches or takes_queue(each.parameters, queues)]
    hosts = [each for each in everything if each not in launchers]
    calls, uncovered = _calls_of_contracts(workspace, judged), set()
    for source, text in texts.items():
        called = " ".join(calls.get(user, "") for user in (texts if source.endswith(HEADER_SUFFIXES) else [source]))
        for function in functions_in(text):
            if function not in launchers or function.is_constructor or is_called_by(function, called):
                continue
            # One that is local or has no symbol is covered through whatever calls it, unless that is plain host code.
            is_helper = not function.is_visible or (function.has_no_symbol and _has_caller(function, everything))
            if not is_helper or (
                _has_caller(function, hosts) and not reach_of(called, texts).holds(source, function.span.start)
            ):
                uncovered.add(function.title)
    return sorted(uncovered)


def workspace_queue_names(workspace: Workspace, texts: Mapping[str, str]) -> QueueNames:
    """From `texts`, and from every header of the workspace that may give a queue another name."""
    headers = files_matching(workspace.root, _ALIASES_QUEUE, HEADER_SUFFIXES)
    return queue_names([*(read_or_skip(workspace, path) for path in headers), *texts.values()])


def searching(workspace: Workspace, folders: Sequence[str]) -> CallerFiles:
    @functools.cache
    def naming(word: str) -> dict[str, str]:
        paths = files_matching(workspace.root, rf"\b{word}\b", CPP_SUFFIXES) if word.isidentifier() else []
        return {path: read_or_skip(workspace, path) for path in paths}

    return CallerFiles(naming, functools.cache(lambda path: read_or_skip(workspace, path) or None), folders)


def read_or_skip(workspace: Workspace, path: str) -> str:
    """For a search through many files, where one that is too large or is no text holds nothing."""
    try:
        return workspace.read(path) or ""
    except BadInput:
        return ""


def _has_caller(function: Function, others: list[Function]) -> bool:
    return any(other.name != function.name and is_called_by(function, other.body) for other in others)


def _calls_of_contracts(workspace: Workspace, judged: str | None) -> dict[str, str]:
    calls: dict[str, str] = {}
    for name in {*workspace.kernel_names(), *filter(None, [judged])}:
        try:
            kernel = workspace.kernel(name)
        except BadInput:
            continue  # A contract that cannot be read gates nothing.
        for variant in kernel.contract.variants:
            path = kernel.source_path(variant)
            calls[path] = f"{calls.get(path, '')} {call_of(kernel, variant)}"
    return calls


def _with_includers(workspace: Workspace, path: str) -> list[str]:
    reached = [path]
    for header in reached:
        if header.endswith(HEADER_SUFFIXES):
            name = posixpath.basename(header).replace(".", r"\.")
            includers = files_matching(workspace.root, rf'#\s*include\s*["<](.*/)?{name}[">]', CPP_SUFFIXES)
            reached += [includer for includer in includers if includer not in reached]
    return reached
