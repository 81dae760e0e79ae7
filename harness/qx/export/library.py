# SPDX-License-Identifier: MIT
"""Building the routed kernels of one device into a shared library that needs no qx."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qx.base.errors import BadInput, NeedsPerson
from qx.base.files import digest, write_atomic
from qx.base.progress import Progress
from qx.contract.device import Device
from qx.contract.settings import names_device
from qx.contract.workspace import Kernel, Workspace
from qx.device.builds.builder import Builder
from qx.device.builds.compiler import check_flags, first_diagnostic
from qx.device.builds.pack import read_manifest
from qx.device.discovery import choose_device
from qx.device.session import Machine, scratch_folder
from qx.export.sources import NAME, Sources
from qx.record.store import Store

_LINK_FLAGS = ("-shared", "-fPIC", "-fvisibility=hidden", f"-Wl,-z,defs,--enable-new-dtags,-soname,lib{NAME}.so")


@dataclass(frozen=True)
class Library:
    device: Device
    sources: Sources
    path: Path
    """In the workspace's build cache."""
    runtime: Path
    """The folder of the SYCL runtime that it was built against."""

    def install(self, folder: Path) -> dict[str, Path]:
        files: dict[str, tuple[str, str | bytes]] = {
            "library": (f"lib/lib{NAME}.so", self.path.read_bytes()),
            "header": (f"include/{NAME}.hpp", self.sources.render("library.hpp")),
            "cmake": (
                f"lib/cmake/{NAME}/{NAME}-config.cmake",
                self.sources.render("config.cmake", runtime=self.runtime),
            ),
        }
        for path, content in files.values():
            write_atomic(folder / path, content)
        return {kind: folder / path for kind, (path, _) in files.items()}


def build_library(workspace: Workspace, kernels: Sequence[Kernel], asked: str | None, progress: Progress) -> Library:
    """For a device that is present, or else for one that the workspace's records describe."""
    if read_manifest(workspace):
        raise NeedsPerson(f"{workspace.root} runs from a pack and has no compiler. Export where it was packed.")
    with scratch_folder(workspace) as scratch:
        machine = Machine(workspace, scratch, progress)
        is_absent = asked and not any(names_device(asked, device) for device in machine.devices)
        devices = [*machine.devices, *(_recorded_devices(workspace) if is_absent else [])]
        device = choose_device(devices, workspace.settings, asked, need_target=True)
        builder = machine.session(device).builder
        sources = Sources([kernel.routing(device) for kernel in kernels])
        path = _compile(builder, sources, kernels[0], progress)
    return Library(device, sources, path, builder.compiler.toolchain.libraries)


def _recorded_devices(workspace: Workspace) -> list[Device]:
    return [each.environment.device for each in reversed(Store(workspace.root).experiments()) if each.environment]


def _compile(builder: Builder, sources: Sources, kernel: Kernel, progress: Progress) -> Path:
    compiler, flags = builder.compiler, kernel.contract.build.flags
    check_flags(flags, kernel.contract_path)
    files, inputs = sources.staged()
    arguments = [*compiler.flags(flags), *_LINK_FLAGS, f"-Wl,-rpath,{compiler.toolchain.libraries}", *inputs]
    key = digest(json.dumps([compiler.toolchain.identity, arguments, files]))
    if found := builder.cache.find(key):
        return found.path
    progress.stage("compiling the library")
    compiled = compiler.compile(files, arguments, progress)
    if not compiled.binary:
        raise BadInput(
            f"the routed variants do not build:\n{first_diagnostic(compiled.output)}\n"
            "Find the kernel with `qx gate KERNEL`, and mend it or leave it out."
        )
    return builder.cache.store([key], compiled.binary).path
