# SPDX-License-Identifier: MIT
"""Finding an operation's function in a repository, with the headers that it needs."""

import posixpath
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from qx.base.errors import BadInput, unknown
from qx.base.files import without_bom
from qx.contract.workspace import Workspace
from qx.cpp.declarations import Function, functions_in
from qx.cpp.launchers import takes_queue
from qx.cpp.suffixes import SOURCE_SUFFIXES
from qx.cpp.text import code_only, words_in
from qx.git.files import repository_files
from qx.record.landing.manifest import Operation

_INCLUDE = re.compile(r'^[ \t]*#\s*include\s*(?:"([^"\n]+)"|<([^>\n]+)>)', re.MULTILINE)
_CONSTANT = re.compile(r"\bconstexpr\s[\w:\s]{1,80}?\s(\w+)\s*=([^;{}]+);")
_DECORATION = re.compile(r"^(launch|run|submit)_|_(sycl|xpu|kernel|launch|forward|fwd|impl)$")


@dataclass(frozen=True)
class Source:
    path: str
    function: Function
    texts: dict[str, str]
    """The source, then each header of the workspace that it includes, by path."""
    include: list[str]
    """The folders in which those headers were found."""

    @property
    def text(self) -> str:
        return self.texts[self.path]

    @property
    def constants(self) -> dict[str, str]:
        return {name: value.strip() for name, value in _CONSTANT.findall(code_only(self.text))}

    def reached_code(self) -> str:
        """The function's body, and that of each function and constant that it uses, however indirectly."""
        unreached = {name: f"{value};" for name, value in self.constants.items()}
        for text in self.texts.values():
            for function in functions_in(text):
                unreached[function.name] = unreached.get(function.name, "") + function.body
        pieces = [self.function.body]
        for piece in pieces:
            pieces += [unreached.pop(name) for name in sorted(words_in(piece) & unreached.keys())]
        return "\n".join(pieces)


def relative_source(workspace: Workspace, given: Path) -> str:
    if not given.is_file():
        raise BadInput(f"--source {given}: no such file. Name the C++ source that defines the function.")
    if not given.resolve().is_relative_to(workspace.root):
        raise BadInput(f"--source {given}: outside the workspace. Copy it into {workspace.root} first.")
    return given.resolve().relative_to(workspace.root).as_posix()


def find_function(
    workspace: Workspace, name: str, operation: Operation | None, path: str | None, function_name: str | None
) -> tuple[str, Function] | None:
    """The one function that launches `name`; None where the workspace has nothing like it."""
    sources = [path] if path else [file for file in repository_files(workspace.root) if file.endswith(SOURCE_SUFFIXES)]
    places = [] if path or not operation else [f"{posixpath.normpath(place)}/" for place in operation.places]
    for place in [*places, ""]:
        launchers = _launchers(workspace, [file for file in sources if f"{file}/".startswith(place)])
        named = [found for found in launchers if _is_named(found[1], name, function_name)]
        visible = [found for found in named if found[1].is_visible] or named
        if not visible and not function_name and (path or place):
            visible = [found for found in launchers if found[1].is_visible]
        if len(visible) == 1:
            return visible[0]
        if visible:
            choices = "; ".join(f"--source {file} --function {function.name}" for file, function in visible[:8])
            raise BadInput(f"{name}: several functions could be meant. Choose one: {choices}.")
    if function_name:
        raise unknown("function that takes a sycl::queue", function_name, {found[1].name for found in launchers})
    if path:
        raise BadInput(f"{path}: defines no function that takes a sycl::queue. Name another with --source.")
    return None


def read_source(workspace: Workspace, path: str, function: Function, known_folders: list[str]) -> Source:
    """Follows the includes. One that `known_folders` do not hold is looked for in the whole repository."""
    files = set(repository_files(workspace.root))
    texts, folders, pending = {}, list(known_folders), [path]
    for current in pending:
        texts[current] = workspace.read(current) or ""
        for quoted, angled in _INCLUDE.findall(without_bom(texts[current])):
            nearby = [posixpath.dirname(current)] * bool(quoted) + folders
            header = _first_file(workspace, nearby, quoted or angled)
            if not header and (folder := _folder_holding(quoted or angled, files, current, bool(quoted))):
                folders.append(folder)
                header = _first_file(workspace, [folder], quoted or angled)
            if header and header not in pending:
                pending.append(header)
    return Source(path, function, texts, folders)


def _launchers(workspace: Workspace, sources: list[str]) -> list[tuple[str, Function]]:
    found = []
    for path in sources:
        try:
            found += [
                (path, function)
                for function in functions_in(workspace.read(path) or "")
                if takes_queue(function.parameters, {"queue": False})
            ]
        except BadInput:
            if len(sources) == 1:
                raise
    return found


def _is_named(function: Function, name: str, function_name: str | None) -> bool:
    if function_name:
        return function_name.removeprefix("::") in (function.name, function.qualified_name)
    return plain_name(_DECORATION.sub("", function.name)) == plain_name(name) or function.name == name


def plain_name(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", unicodedata.normalize("NFKD", name).lower())


def _first_file(workspace: Workspace, folders: list[str], header: str) -> str | None:
    paths = (posixpath.normpath(posixpath.join(folder, header)) for folder in folders)
    return next(
        (path for path in paths if not path.startswith(("..", "/")) and (workspace.root / path).is_file()), None
    )


def _folder_holding(header: str, files: set[str], includer: str, quoted: bool) -> str | None:
    if not quoted and "/" not in header:
        return None  # <vector> must not find a file of that name.
    folders = sorted(file.removesuffix(header) for file in files if f"/{file}".endswith(f"/{header}"))
    nearest = max(folders, key=lambda folder: len(posixpath.commonpath([folder, includer])), default=None)
    return None if nearest is None else posixpath.normpath(nearest)
