# SPDX-License-Identifier: MIT
"""Finding the function that launches an operation, and all such functions of a repository."""

import posixpath
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from qx.base.errors import BadInput, unknown
from qx.contract.workspace import Workspace
from qx.cpp.declarations import Function, functions_in
from qx.cpp.launchers import is_callable_with_queue, is_called_by, queue_names
from qx.cpp.suffixes import CPP_SUFFIXES
from qx.experiment.entry_points import read_or_skip, workspace_queue_names
from qx.git.files import files_matching
from qx.record.landing.manifest import Operation

_DECORATIONS = {"launch", "run", "submit", "sycl", "xpu", "kernel", "launcher", "forward", "fwd", "impl", "cuda", "gpu"}
_LAUNCHES = r"(submit|parallel_for\w*|single_task|nd_launch)\s*[(<]"
_NOT_SHIPPED = re.compile(r"(^|/)(tests?|third[_-]?party|external|vendor)/", re.IGNORECASE)


@dataclass(frozen=True)
class LaunchingFunction:
    path: str
    function: Function


class SeveralFunctions(BadInput):
    def __init__(self, name: str, launchers: list[LaunchingFunction]) -> None:
        choices = "; ".join(f"--source {each.path} --function {each.function.title}" for each in launchers[:8])
        super().__init__(f"{name}: several functions could be meant. Choose one: {choices}.")
        self.launchers = launchers


def plain_name(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", unicodedata.normalize("NFKD", name).lower())


def name_words(name: str) -> list[str]:
    """`moe` and `gather` for MoeGatherLauncher."""
    words = [word.lower() for word in re.findall(r"[A-Z]+[0-9]*(?![a-z])|[A-Z]?[a-z0-9]+", name)]
    return [word for word in words if word not in _DECORATIONS] or words


def kernel_name_for(function: Function) -> str:
    is_general = function.name.startswith("operator") or function.name in _DECORATIONS
    return "_".join(name_words(function.scope.owner if is_general and function.scope.owner else function.title))[:60]


def relative_source(workspace: Workspace, given: Path) -> str:
    if not given.is_file():
        raise BadInput(f"--source {given}: no such file. Name the C++ source that defines the function.")
    if not given.resolve().is_relative_to(workspace.root):
        raise BadInput(f"--source {given}: outside the workspace. Copy it into {workspace.root} first.")
    return given.resolve().relative_to(workspace.root).as_posix()


class Finder:
    def __init__(self, workspace: Workspace, files: list[str]) -> None:
        self._workspace, self._sources = workspace, [path for path in files if path.endswith(CPP_SUFFIXES)]
        self.queues = workspace_queue_names(workspace, {})

    def find(
        self, name: str, operation: Operation | None, path: str | None, function: str | None
    ) -> LaunchingFunction | None:
        """The one function that launches `name`; None where the workspace has nothing like it."""
        if path:
            self._workspace.read(path)
        places = [f"{posixpath.normpath(place)}/" for place in operation.places] if operation and not path else []
        scopes = [[file for file in self._sources if f"{file}/".startswith(place)] for place in places]
        scopes = [[path]] if path else [*scopes, self._naming(function or name)]
        launchers = [self._launchers(scope) for scope in scopes]
        matches = [[each for each in found if _is_named(each.function, name, function)] for found in launchers]
        # What lies in the operation's own folder comes before a namesake elsewhere, such as its dispatcher.
        own = launchers if path else launchers[:-1]
        guesses = [] if function else [_likeliest(_outermost(found), name) for found in own]
        for found in filter(None, [*matches[: len(own)], *guesses, matches[-1]]):
            found = [each for each in found if each.function.is_visible] or found
            if len({(each.path, each.function.qualified_name) for each in found}) > 1:
                raise SeveralFunctions(name, found)
            return found[0]
        if function:
            raise unknown(
                "function that takes a sycl::queue", function, {each.function.title for each in launchers[-1]}
            )
        if path:
            raise BadInput(f"{path}: defines no function that takes a sycl::queue. Name another with --source.")
        return None

    def entry_points(self) -> list[LaunchingFunction]:
        """In each file that launches kernels, the functions that get a queue and that no other such function calls."""
        paths = [
            path
            for path in files_matching(self._workspace.root, _LAUNCHES, CPP_SUFFIXES)
            if not _NOT_SHIPPED.search(path)
        ]
        return [each for path in paths for each in _launching(self._launchers([path]))]

    def _naming(self, name: str) -> list[str]:
        letters = plain_name(name.rpartition("::")[2].removeprefix("operator").strip("()") or name.partition("::")[0])
        pattern = "_?".join(f"[{letter}{letter.upper()}]" for letter in letters)
        return files_matching(self._workspace.root, pattern, CPP_SUFFIXES) if letters else []

    def _launchers(self, paths: list[str]) -> list[LaunchingFunction]:
        found = []
        for path in paths:
            text = read_or_skip(self._workspace, path)
            if any(name in text for name in self.queues):
                functions, queues = functions_in(text), queue_names([text], self.queues)
                found += [
                    LaunchingFunction(path, each)
                    for each in functions
                    if is_callable_with_queue(each, functions, queues)
                ]
        return found


def _is_named(function: Function, name: str, function_name: str | None) -> bool:
    if function_name:
        return function_name.removeprefix("::") in (function.name, function.title, function.qualified_name)
    return function.name == name or plain_name(kernel_name_for(function)) == plain_name(name)


def _is_called(launcher: LaunchingFunction, others: list[LaunchingFunction]) -> bool:
    function = launcher.function
    return any(each.function.name != function.name and is_called_by(function, each.function.body) for each in others)


def _outermost(launchers: list[LaunchingFunction]) -> list[LaunchingFunction]:
    visible = [each for each in launchers if each.function.is_visible]
    return [each for each in visible if not _is_called(each, visible)] or [
        each for each in launchers if not _is_called(each, launchers)
    ]


def _launching(launchers: list[LaunchingFunction]) -> list[LaunchingFunction]:
    """A visible function that launches is an entry point even if a dispatcher in its file calls it too."""
    direct = [
        each for each in launchers if each.function.launches and each.function.is_visible and not each.function.template
    ]
    outer = [each for each in launchers if not _is_called(each, launchers) and each not in direct]
    calling = [
        each
        for each in outer
        if each.function.launches
        or any(other not in direct and is_called_by(other.function, each.function.body) for other in launchers)
        or not any(is_called_by(other.function, each.function.body) for other in direct)
    ]
    return [each for each in launchers if each in direct or each in calling]


def _likeliest(launchers: list[LaunchingFunction], name: str) -> list[LaunchingFunction]:
    """Those whose name has all the operation's words, if any does."""
    return [each for each in launchers if set(name_words(name)) <= set(name_words(each.function.title))] or launchers
