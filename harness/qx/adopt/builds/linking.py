# SPDX-License-Identifier: MIT
"""Building a draft's call without a device, and adding the files that define what the linker misses."""

import posixpath
import re
from dataclasses import replace
from typing import Any

from qx.adopt.builds.settings import RepositoryBuild
from qx.base.progress import Progress
from qx.contract.kernels.routes import Setting
from qx.contract.workspace import Kernel
from qx.cpp.declarations import outline_of
from qx.cpp.suffixes import C_SUFFIX, SOURCE_SUFFIXES
from qx.device.builds.builder import BuildFailure
from qx.device.builds.units import make_unit
from qx.device.session import make_builder, make_compiler, scratch_folder
from qx.experiment.entry_points import read_or_skip
from qx.git.files import files_matching

_UNDEFINED = re.compile(r"undefined (?:hidden )?(?:symbol: |reference to [`'])(?:vtable for |typeinfo for )?([^(\n']+)")


def build_failure(kernel: Kernel, progress: Progress) -> str | None:
    """The compiler's complaint about the call, if it has one."""
    workspace, contract = kernel.workspace, kernel.contract
    setting = Setting(variant=contract.default)
    units = [replace(make_unit(kernel, setting, dtype), is_edited=False) for dtype in contract.dtypes]
    with scratch_folder(workspace) as scratch:
        built = make_builder(workspace, make_compiler(workspace, scratch)).build(units, progress=progress)
    return next((each.diagnostic for each in built.values() if isinstance(each, BuildFailure)), None)


def with_definers(repository: RepositoryBuild, source: str, build: dict[str, Any], diagnostic: str) -> dict[str, Any]:
    """A contract's `build`, with a further source for each undefined symbol that the repository defines."""
    sources, include, libraries = (
        dict(build.get("sources", {})),
        list(build.get("include", [])),
        build.get("libraries", []),
    )
    for symbol in _UNDEFINED.findall(diagnostic):
        path = _definer(repository, re.sub(r"\[abi:\w+\]|<.*>", "", symbol).strip().split("::"), source)
        if path and path not in (source, *sources):
            own = repository.of(path)
            shared = [] if path.endswith(C_SUFFIX) else build.get("flags", [])
            is_same = own.compilation.flags == shared
            sources[path] = (
                [] if is_same else [flag for flag in own.compilation.flags if flag[:2] != "-D" or flag not in shared]
            )
            include += [folder for folder in own.compilation.include if folder not in include]
            libraries = sorted({*libraries, *own.libraries})
    grown = {"include": include, "sources": sources, "libraries": libraries}
    return build | {key: value for key, value in grown.items() if value}


def _definer(repository: RepositoryBuild, qualified: list[str], near: str) -> str | None:
    workspace, name = repository.workspace, qualified[-1].lstrip("~")
    if not name.isidentifier():
        return None
    found = []
    for path in files_matching(workspace.root, rf"\b{name}\b", (*SOURCE_SUFFIXES, C_SUFFIX)):
        outline = outline_of(read_or_skip(workspace, path))
        functions = [each for each in outline.functions if each.name.lstrip("~") == name]
        is_variable = not functions and any(defined == name for defined, _ in outline.definitions)
        if is_variable or any(
            each.is_visible and each.qualified_name.split("::")[-2:] == qualified[-2:] for each in functions
        ):
            found.append(path)
    return max(found, key=lambda path: len(posixpath.commonprefix([path, near])), default=None)
