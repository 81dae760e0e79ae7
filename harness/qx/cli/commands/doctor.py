# SPDX-License-Identifier: MIT
"""`qx doctor`."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qx.base.errors import BadInput, NeedsPerson
from qx.base.files import find_root, write_atomic
from qx.cli.help import examples
from qx.cli.output import DeviceOption, JsonFlag, RayOption, plain_progress, print_json, say
from qx.cli.views.devices import describe_device

if TYPE_CHECKING:
    from qx.contract.workspace import Workspace

_REPORT = "qx-doctor.json"

app = typer.Typer()


@app.command(epilog=examples("qx doctor", "qx doctor --full --device intel-gpu"))
def doctor(
    full: Annotated[
        bool, typer.Option("--full", help="Try all that qx needs of one device, and write a report.")
    ] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help=f"The report. By default {_REPORT}.")] = None,
    kernel: Annotated[list[str] | None, typer.Option(help="Gate only these kernels of the library.")] = None,
    device: DeviceOption = None,
    ray: RayOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Check the toolchain and the devices.

    Shows each device's capabilities, self-test and measured roofline.
    """
    if full and ray is not None:
        raise BadInput("--full checks this machine. Run it on each node, without --ray.")
    if full:
        return _doctor_full(out or Path(_REPORT), device, kernel or [], as_json)
    if out or kernel:
        raise BadInput("--out and --kernel belong to `qx doctor --full`. Add --full.")

    from qx.contract.settings import Settings
    from qx.contract.workspace import Workspace
    from qx.device.checkup import driver_problem, examine
    from qx.device.discovery import choose_device
    from qx.device.session import Machine, scratch_folder

    with tempfile.TemporaryDirectory() as elsewhere:
        workspace = Workspace.find(Path.cwd()) if find_root(Path.cwd()) else Workspace(Path(elsewhere), Settings())
        if ray is not None:
            return _doctor_fleet(workspace, ray, device, as_json)
        with scratch_folder(workspace) as scratch:
            machine = Machine(workspace, scratch, plain_progress())
            if hidden := driver_problem(machine.devices):
                say(" ".join(hidden), as_json)
            taken = choose_device(machine.devices, workspace.settings, device, need_target=False)
            others = [] if device else [each for each in machine.devices if each.selector != taken.selector]
            reports = [examine(machine.session(each)) for each in (taken, *others)]
    toolchain, sandbox = machine.compiler.toolchain, machine.compiler.sandbox
    say(f"Compiler: {toolchain.version}, {toolchain.compiler}", as_json)
    say(f"Sandbox:  {'bubblewrap' if sandbox.bwrap else f'none, as {sandbox.refusal}'}", as_json)
    for report in reports:
        say(f"\n{describe_device(report)}", as_json)
    if as_json:
        compiler = {"compiler": str(toolchain.compiler), "version": toolchain.version}
        print_json(
            {
                "toolchain": compiler,
                "sandboxed": bool(sandbox.bwrap),
                "devices": reports,
                "driver": hidden and " ".join(hidden),
            }
        )
    if any(report["problem"] for report in reports):
        raise typer.Exit(NeedsPerson.status)


def _doctor_full(out: Path, device: str | None, kernels: list[str], as_json: bool) -> None:
    import json

    from qx.base.overwriting import opens_with, require_replaceable
    from qx.checkup.full import REPORT_KEY, full_checkup
    from qx.contract.workspace import Workspace

    root = find_root(Path.cwd())
    require_replaceable(out, root, "a report of `qx doctor`", opens_with(rb'\{\s*"%s"' % REPORT_KEY.encode()))
    report = full_checkup(Workspace.find(root) if root else None, device, kernels, plain_progress())
    for check in report["checks"]:
        say(f"{check['status']:<8} {check['name']}: {check['detail']}", as_json)
        if check["remedy"]:
            say(f"{'':<8} {check['remedy']}", as_json)
    write_atomic(out, json.dumps(report, indent=2) + "\n")
    say(f"\nWrote {out}, to attach to a bug report.", as_json)
    if as_json:
        print_json(report)
    if not report["passed"]:
        raise typer.Exit(NeedsPerson.status)


def _doctor_fleet(workspace: "Workspace", address: str, device: str | None, as_json: bool) -> None:
    from qx.fleet.connection import connected

    progress = plain_progress()
    with connected(address, progress):
        from qx.fleet.checkup import examine_fleet

        fleet = examine_fleet(workspace, device, progress)
    nodes = fleet["nodes"]
    for node in nodes:
        state = f"problem: {node['problem']}" if node["problem"] else node["compiler"]
        say(f"\nNode {node['node'][:8]} at {node['address']}, {node['cores']} cores: {state}", as_json)
        for report in node["devices"]:
            say(describe_device(report) + "\n  sandbox    none" * (report["sandboxed"] is False), as_json)
    agreement = "The nodes agree on compiler and drivers." if nodes else "No node offers a CPU core, so none can work."
    say("\n" + "\n".join(fleet["mismatches"] or [agreement]), as_json)
    if as_json:
        print_json(fleet)
    if not nodes or any(each["problem"] for node in nodes for each in (node, *node["devices"])):
        raise typer.Exit(NeedsPerson.status)
