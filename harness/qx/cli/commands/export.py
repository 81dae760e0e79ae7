# SPDX-License-Identifier: MIT
"""`qx export`: the routed kernels as a C++ library."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qx.base.errors import BadInput, NeedsPerson
from qx.cli.commands.bench import KernelNames, say_where_unrouted
from qx.cli.help import examples
from qx.cli.output import DeviceOption, JsonFlag, command_line, plain_progress, print_json, say

if TYPE_CHECKING:
    from qx.contract.workspace import Kernel
    from qx.export.library import Exporter

app = typer.Typer()


@app.command(epilog=examples("qx export rms_norm softmax --out dist"))
def export(
    names: KernelNames = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default build/export.")] = None,
    name: Annotated[
        str | None, typer.Option(help="Of the header, namespace, library and CMake package. By default qx_kernels.")
    ] = None,
    gate_only: Annotated[
        bool, typer.Option("--gate-only", help="Only gate and record what an export for this device would.")
    ] = False,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write the kernels as a C++ header and a shared library.

    It holds one device's routes. What is ungated is gated first.
    """
    from qx.contract.workspace import Workspace
    from qx.export.gating import gate_the_rest
    from qx.export.library import open_exporter, require_room, tag_of
    from qx.export.names import ExportName, require_distinct

    workspace, called = Workspace.find(Path.cwd()), ExportName(name) if name else ExportName()
    kernels, folder = workspace.implemented_kernels(names or []), (out or workspace.root / "build" / "export").resolve()
    require_distinct(kernel.name for kernel in kernels)
    if not gate_only:
        if file := next((path for path in (folder, *folder.parents) if path.is_file()), None):
            raise BadInput(f"--out {out}: {file} is a file. Name a folder.")
        require_room(folder, called, workspace.root)
    with open_exporter(workspace, device, plain_progress()) as exporter:
        left_out = [] if exporter.today else _left_out(exporter, kernels, bool(names), as_json)
        kernels = [kernel for kernel in kernels if kernel.name not in left_out]
        gated = gate_the_rest(exporter, kernels, command_line()) if exporter.today else []
        shipped, device = [kernel.name for kernel in kernels], exporter.device.name
        document = {"device": device, "gated": {record.kernel: record.id for record in gated}, "left_out": left_out}
        if gate_only:
            say(f"{', '.join(shipped)}: gated on {device}.", as_json)
            return print_json(document) if as_json else None
        # It stays the same from one export of these kernels to the next, so that no program has to be linked again.
        called = called if name else ExportName(tag=tag_of(str(workspace.root), exporter.device.label, shipped))
        library = exporter.build(kernels, called)
    for routing in library.sources.routings:
        say_where_unrouted(routing, as_json)
    files = library.install(folder)
    say(f"Wrote {', '.join(shipped)} for {device} to {folder}.", as_json)
    say(f"With that in CMAKE_PREFIX_PATH, find_package({called.name}) gives the target {called.target}.", as_json)
    if as_json:
        routes = {routing.kernel.name: routing.origin for routing in library.sources.routings}
        paths = {kind: str(path) for kind, path in files.items()}
        print_json({**document, "folder": str(folder), **paths, "kernels": routes})


def _left_out(exporter: "Exporter", kernels: list["Kernel"], were_named: bool, as_json: bool) -> list[str]:
    """For a device that is absent, nothing can be gated."""
    ungated = [kernel.name for kernel in exporter.ungated(kernels)]
    problem = (
        f"{', '.join(ungated)}: no record shows that today's code passes the gates on {exporter.device.name}, which "
        f"is not here. Run `qx export {' '.join(ungated)} --gate-only` on that device, and commit its records."
    )
    if ungated and (were_named or len(ungated) == len(kernels)):
        raise NeedsPerson(problem)
    if ungated:
        say(f"Left out {problem}", as_json)
    return ungated
