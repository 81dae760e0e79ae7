# SPDX-License-Identifier: MIT
"""`qx export`: the routed kernels as a C++ library."""

from pathlib import Path
from typing import Annotated

import typer

from qx.base.errors import BadInput
from qx.cli.commands.bench import KernelNames, say_where_unrouted
from qx.cli.output import DeviceOption, JsonFlag, plain_progress, print_json, say

app = typer.Typer()


@app.command()
def export(
    names: KernelNames = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default build/export.")] = None,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write one device's routed kernels as a C++ header and a shared library, with a CMake target."""
    from qx.contract.workspace import Workspace
    from qx.export.library import build_library
    from qx.export.sources import NAME

    workspace = Workspace.find(Path.cwd())
    kernels, folder = workspace.kernels(names or []), (out or workspace.root / "build" / "export").resolve()
    if file := next((path for path in (folder, *folder.parents) if path.is_file()), None):
        raise BadInput(f"--out {out}: {file} is a file. Name a folder.")
    library = build_library(workspace, kernels, device, plain_progress())
    routings = [kernel.routing(library.device) for kernel in kernels]
    for routing in routings:
        say_where_unrouted(routing, as_json)
    files = library.install(folder)
    say(f"Wrote {', '.join(kernel.name for kernel in kernels)} for {library.device.name} to {folder}.", as_json)
    say(f"With that in CMAKE_PREFIX_PATH, find_package({NAME}) gives the target qx::kernels.", as_json)
    if as_json:
        routes = {routing.kernel.name: routing.origin for routing in routings}
        paths = {kind: str(path) for kind, path in files.items()}
        print_json({"device": library.device.name, "folder": str(folder), **paths, "kernels": routes})
