# SPDX-License-Identifier: MIT
"""A source's build, from the best account that the repository gives: its database, its CMake, or its build files."""

import functools
import posixpath
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from qx.adopt.builds.build_files import read_compilation
from qx.adopt.builds.compile_commands import Compilation, find_compilation, own_databases
from qx.adopt.builds.configure import configure_command, configured_database
from qx.base.progress import Progress
from qx.contract.workspace import Workspace
from qx.cpp.includes import includes_in
from qx.cpp.suffixes import HEADER_SUFFIXES, SOURCE_SUFFIXES
from qx.device.builds.compiler import FLOATING_POINT_FLAGS
from qx.device.builds.outside import library_of
from qx.experiment.entry_points import read_or_skip
from qx.git.files import files_matching, repository_files

# The compiler has these already, and naming them again breaks its own headers' order.
_KNOWN_FOLDER = re.compile(r"^/usr(/local)?/include(/[\w-]+-linux-gnu|/c\+\+.*)?$|/include/sycl$|/torch/include\b")
_MOST_INCLUDERS = 20


@dataclass
class SourceBuild:
    compilation: Compilation
    texts: dict[str, str]
    """The source, then each header of the workspace that it includes, by path."""
    libraries: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class RepositoryBuild:
    def __init__(self, workspace: Workspace, progress: Progress) -> None:
        self.workspace, self._progress = workspace, progress

    @functools.cached_property
    def files(self) -> list[str]:
        return repository_files(self.workspace.root)

    @functools.cached_property
    def _configured(self) -> tuple[Path | None, str]:
        return configured_database(self.workspace, self._progress)

    def of(self, path: str) -> SourceBuild:
        workspace, notes = self.workspace, list[str]()
        compilation = self._from_databases(path, notes) if workspace.settings.repository.adopted else None
        folders = [folder for folder in (compilation.include if compilation else []) if not _is_known(folder)]
        flags = compilation.flags if compilation else []
        forced = [file for flag, file in zip(flags, flags[1:], strict=False) if flag == "-include"]  # noqa: RUF007
        texts, outside = self._follow([path, *(file for file in forced if not file.startswith("/"))], folders)
        if not workspace.settings.repository.adopted:
            own = [*workspace.settings.profile.flags, *FLOATING_POINT_FLAGS]
            compilation = Compilation("Folders come from its #include lines, and flags are qx's.", shipped_flags=own)
        elif not compilation:
            compilation = read_compilation(workspace, path, texts, self._configured[1])
            if path.endswith(HEADER_SUFFIXES) and not self._includers(path):
                origin = "No source here includes it, so it gets the compiler's default flags. Check `build`."
                compilation = replace(compilation, origin=origin, shipped_flags=[])
        left_out = f" Left out: {' '.join(compilation.left_out)}." * bool(compilation.left_out)
        libraries = sorted({library for library in map(library_of, outside) if library})
        return SourceBuild(
            replace(compilation, include=folders), texts, libraries, [compilation.origin + left_out, *notes]
        )

    def _from_databases(self, path: str, notes: list[str]) -> Compilation | None:
        root, targets = self.workspace.root, self.workspace.settings.targets
        compiled = self._includers(path) if path.endswith(HEADER_SUFFIXES) else [path]

        def first_in(databases: dict[Path, str]) -> Compilation | None:
            return next(filter(None, (find_compilation(root, databases, each, targets) for each in compiled)), None)

        if found := first_in({file: file.relative_to(root).as_posix() for file in own_databases(root)}):
            return found
        if not (database := self._configured[0]):
            return None
        command = configure_command(self.workspace)
        if not (found := first_in({database: f"`{command}`"})):
            notes.append(f"The gate in qx.yaml, `{command}`, does not build {path}. A win will wait until one does.")
        return found

    def _includers(self, header: str) -> list[str]:
        name = re.escape(posixpath.basename(header)).replace("\\-", "-")
        found = files_matching(self.workspace.root, rf'#\s*include\s*["<](.*/)?{name}[">]', SOURCE_SUFFIXES)
        return sorted(found, key=lambda path: -_nearness(path, header))[:_MOST_INCLUDERS]

    def _follow(self, pending: list[str], folders: list[str]) -> tuple[dict[str, str], list[str]]:
        """The texts, and the headers that lie outside. `folders` grows by those that the repository is searched for."""
        texts, outside = {}, []
        for current in pending:
            texts[current] = read_or_skip(self.workspace, current)
            for name, is_quoted in includes_in(texts[current]):
                header = self._first_file([posixpath.dirname(current)] * is_quoted + folders, name)
                if not header and (folder := self._folder_holding(name, pending[0], is_quoted)):
                    folders.append(folder)
                    header = self._first_file([folder], name)
                outside += [name] * (not header)
                pending += [header] if header and header not in pending else []
        return texts, outside

    def _first_file(self, folders: list[str], header: str) -> str | None:
        paths = (posixpath.normpath(posixpath.join(folder, header)) for folder in folders)
        inside = (path for path in paths if not path.startswith(("..", "/")))
        return next((path for path in inside if (self.workspace.root / path).is_file()), None)

    def _folder_holding(self, header: str, source: str, is_quoted: bool) -> str | None:
        """One that a build file beside the source names; else the one whose path is most like the source's."""
        if not is_quoted and "/" not in header and not header.endswith(HEADER_SUFFIXES):
            return None  # <vector> must not find a file of that name.
        folders = [
            posixpath.normpath(file.removesuffix(header)) for file in self.files if f"/{file}".endswith(f"/{header}")
        ]
        if not is_quoted and "/" not in header:
            folders = [folder for folder in folders if posixpath.basename(folder) == "include"]
        beside = posixpath.dirname(source)
        said = " ".join(
            read_or_skip(self.workspace, posixpath.join(beside, name)) for name in ("Makefile", "CMakeLists.txt")
        )
        return max(
            folders,
            key=lambda folder: (posixpath.relpath(folder, beside or ".") in said, _nearness(folder, source)),
            default=None,
        )


def _nearness(one: str, other: str) -> int:
    return len(posixpath.commonprefix([one, other]))


def _is_known(folder: str) -> bool:
    """Also a folder that CMake names and that is not there, and that of the compiler's own SYCL headers."""
    outside = Path(folder)
    return outside.is_absolute() and bool(
        _KNOWN_FOLDER.search(folder) or not outside.is_dir() or (outside / "sycl/sycl.hpp").is_file()
    )
