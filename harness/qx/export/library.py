# SPDX-License-Identifier: MIT
"""Building the routed kernels of one device into a shared library that needs no qx."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from qx.base.errors import NeedsPerson
from qx.base.files import digest, write_atomic
from qx.base.overwriting import opens_with, require_replaceable
from qx.base.progress import Progress
from qx.contract.devices.device import Device
from qx.contract.records.experiment import Environment
from qx.contract.settings import names_device
from qx.contract.workspace import Kernel, Workspace
from qx.device.builds.builder import Builder
from qx.device.builds.cache import Binary
from qx.device.builds.compiler import first_diagnostic
from qx.device.builds.pack import read_manifest
from qx.device.discovery import choose_device
from qx.device.session import Machine, scratch_folder
from qx.export.coverage import is_gated
from qx.export.mirror import is_writable, mirror_of
from qx.export.names import ExportName, require_distinct
from qx.export.parts import build_parts, with_own_kernel_names
from qx.export.sources import Sources, native_files
from qx.record.store import Store

_LINK_FLAGS = ("-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-z,defs,--enable-new-dtags,--no-as-needed", "-ldl")
_HEADERS = ("cpu_queue.hpp", "description.hpp", "dispatch.hpp", "formula.hpp")
_TAG_CHARACTERS = 12
_TAG = f"[0-9a-f]{{{_TAG_CHARACTERS}}}"


def tag_of(*identity: object) -> str:
    return digest(repr(identity))[:_TAG_CHARACTERS]


@dataclass(frozen=True)
class Library:
    sources: Sources
    name: ExportName
    dispatch: Binary
    parts: dict[str, Binary]
    """By their paths from the dispatching library's folder."""
    runtime: Path
    """The folder of the SYCL runtime that it was built against."""

    def install(self, folder: Path) -> dict[str, Path]:
        files, library = installed_files(folder, self.name), folder / "lib" / self.name.soname
        for path, part in self.parts.items():
            write_atomic(folder / "lib" / path, with_own_kernel_names(part.path.read_bytes()))
        if files["library"].is_symlink() or files["library"] != library:
            files["library"].unlink(missing_ok=True)
        write_atomic(library, self.dispatch.path.read_bytes())
        if files["library"] != library:
            files["library"].symlink_to(library.name)
        write_atomic(files["header"], self.sources.render("library.hpp", self.name))
        write_atomic(files["cmake"], self.sources.render("config.cmake", self.name, runtime=self.runtime))
        self._remove_earlier_export(folder / "lib")
        return files

    def _remove_earlier_export(self, folder: Path) -> None:
        """A program that was linked to it would otherwise go on running the old kernels."""
        ours = re.compile(rf"(lib{self.name.name}-|{self.name.name}/){_TAG}\.so")
        for path in (*folder.glob("*.so"), *folder.glob(f"{self.name.name}/*.so")):
            relative = path.relative_to(folder).as_posix()
            if ours.fullmatch(relative) and relative not in (self.name.soname, *self.parts):
                path.unlink()


def installed_files(folder: Path, name: ExportName) -> dict[str, Path]:
    return {
        "library": folder / "lib" / f"lib{name.name}.so",
        "header": folder / "include" / f"{name.name}.hpp",
        "cmake": folder / "lib" / "cmake" / name.name / f"{name.name}-config.cmake",
    }


def require_room(folder: Path, name: ExportName, root: Path) -> None:
    """Refuses a folder in which the export would replace a file that no export wrote."""
    has_notice, symbol = opens_with(rb"(//|#) Written by `qx export`"), f"{name.name}_find_cpu".encode()
    for kind, path in installed_files(folder, name).items():
        is_ours = (lambda found: symbol in found.read_bytes()) if kind == "library" else has_notice
        require_replaceable(path, root, "a file of `qx export`", is_ours)


@dataclass(frozen=True)
class Exporter:
    workspace: Workspace
    device: Device
    builder: Builder
    today: Environment | None
    """None for a device that is absent."""
    progress: Progress

    def ungated(self, kernels: Sequence[Kernel]) -> list[Kernel]:
        """Those that would run code here which no record shows to pass the gates on this device."""
        roots = (self.workspace.root, mirror_of(self.workspace).root)
        records = sorted((each for root in roots for each in Store(root).experiments()), key=lambda each: each.finished)
        return [kernel for kernel in kernels if not is_gated(kernel.routing(self.device), records, self.today)]

    def build(self, kernels: Sequence[Kernel], name: ExportName | None = None) -> Library:
        """Without a `name`, the library is named after its code."""
        require_distinct(kernel.name for kernel in kernels)
        sources = Sources([kernel.routing(self.device) for kernel in kernels])
        parts = build_parts(self.builder, sources.units, self.progress)
        name = name or ExportName(tag=tag_of(sources.identity, *(part.sha256 for part in parts.values())))
        paths = {unit: f"{name.name}/{part.sha256[:_TAG_CHARACTERS]}.so" for unit, part in parts.items()}
        files = native_files(*_HEADERS) | {
            "library.hpp": sources.render("library.hpp", name),
            "library.cpp": sources.render("library.cpp", name, parts=paths),
        }
        # A part has no rpath, so it finds its libraries loaded already.
        linked = dict.fromkeys(f"-l{library}" for unit in sources.units for library in unit.options.link)
        dispatch = self._compile(files, ["library.cpp", f"-Wl,-soname,{name.soname}", *linked])
        runtime = self.builder.compiler.toolchain.libraries
        return Library(sources, name, dispatch, {paths[unit]: part for unit, part in parts.items()}, runtime)

    def _compile(self, files: dict[str, str], inputs: list[str]) -> Binary:
        compiler, cache = self.builder.compiler, self.builder.cache
        arguments = [*compiler.flags(), *_LINK_FLAGS, f"-Wl,-rpath,{compiler.toolchain.libraries}", *inputs]
        key = digest(json.dumps([compiler.toolchain.identity, arguments, files]))
        if found := cache.find(key):
            return found
        self.progress.stage("compiling the library")
        compiled = compiler.compile(files, arguments, self.progress)
        if not compiled.binary:
            raise NeedsPerson(
                f"the library that calls the variants does not build:\n{first_diagnostic(compiled.output)}\n"
                "If a macro or a type has the name of a kernel, an argument or the export, rename that."
            )
        return cache.store([key], compiled.binary)


@contextmanager
def open_exporter(workspace: Workspace, asked: str | None, progress: Progress) -> Iterator[Exporter]:
    """For a device that is present, or else for one that the workspace's records describe."""
    if read_manifest(workspace):
        raise NeedsPerson(f"{workspace.root} runs from a pack and has no compiler. Export where it was packed.")
    home = workspace if is_writable(workspace) else mirror_of(workspace)
    with scratch_folder(home) as scratch:
        machine = Machine(home, scratch, progress)
        is_absent = asked and not any(names_device(asked, device) for device in machine.devices)
        devices = [*machine.devices, *(_recorded_devices(workspace) if is_absent else [])]
        session = machine.session(choose_device(devices, workspace.settings, asked, need_target=True))
        yield Exporter(
            workspace, session.device, session.builder, None if is_absent else session.environment(), progress
        )


def _recorded_devices(workspace: Workspace) -> list[Device]:
    return [each.environment.device for each in reversed(Store(workspace.root).experiments()) if each.environment]
