# SPDX-License-Identifier: MIT
"""`qx toolchain` and `qx doctor`."""

import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qx.base.errors import BadInput, NeedsPerson
from qx.base.files import find_root, write_atomic
from qx.cli.commands import inspection
from qx.cli.help import examples
from qx.cli.output import DeviceOption, JsonFlag, RayOption, plain_progress, print_json, say

if TYPE_CHECKING:
    from qx.contract.workspace import Workspace

_REPORT = "qx-doctor.json"

app = typer.Typer()
app.add_typer(inspection.app)
toolchain_app = typer.Typer(no_args_is_help=True)
app.add_typer(
    toolchain_app, name="toolchain", help="Install the SYCL compiler.", epilog=examples("qx toolchain install")
)


@toolchain_app.command(epilog=examples("qx toolchain install --yes"))
def install(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Accept the download and its licence.")] = False,
    pinned: Annotated[bool, typer.Option("--pinned", help="Install even though `icpx` is on PATH.")] = False,
    reinstall: Annotated[bool, typer.Option("--reinstall", help="Install afresh, even over a whole one.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Install the pinned DPC++ and bubblewrap, or mend them."""
    import shutil

    from qx.device import installation, toolchain

    is_wanted = pinned or not (shutil.which("icpx") and shutil.which("bwrap"))
    if reinstall or (is_wanted and not installation.is_whole()):
        say(f"{installation.NOTICE}\nIt goes into {toolchain.pinned_prefix()}.", as_json)
        if not yes and not (sys.stdin.isatty() and typer.confirm("Install it?", err=True)):
            options = " --reinstall" * reinstall + " --pinned" * pinned
            raise NeedsPerson(f"nothing was installed. To accept, run `qx toolchain install --yes{options}`.")
        installation.install_pinned(again=reinstall)
    found = toolchain.find_toolchain()
    say(f"qx uses {found.compiler}: {found.version}", as_json)
    if as_json:
        print_json({"compiler": str(found.compiler), "version": found.version})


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
        say(f"\n{_describe(report)}", as_json)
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
            say(_describe(report) + "\n  sandbox    none" * (report["sandboxed"] is False), as_json)
    agreement = "The nodes agree on compiler and drivers." if nodes else "No node offers a CPU core, so none can work."
    say("\n" + "\n".join(fleet["mismatches"] or [agreement]), as_json)
    if as_json:
        print_json(fleet)
    if not nodes or any(each["problem"] for node in nodes for each in (node, *node["devices"])):
        raise typer.Exit(NeedsPerson.status)


def _describe(report: dict[str, Any]) -> str:
    def yes_or_no(name: str) -> str:
        return f"{'XMX' if name == 'xmx' else name} {'yes' if report[name] else 'no'}"

    optional = {
        "eu_count": "{} EUs",
        "simd_width": "SIMD width {}",
        "subslices": "{} subslices",
        "bandwidth_gbps": "{:.0f} GB/s stated",
    }
    hardware = [
        f"{report['compute_units']} compute units",
        *(text.format(report[name]) for name, text in optional.items() if report[name]),
    ]
    roofline = report["roofline"]
    sub_groups = ", ".join(map(str, report["sub_group_sizes"]))
    rows = {
        "class": f"{report['device_class']} ({report['selector']}, driver {report['driver']})",
        "tier": report["tier"],
        "features": ", ".join(map(yes_or_no, ("fp16", "fp64", "bf16", "atomic64", "xmx", "integrated"))),
        "groups": f"work-groups up to {report['max_work_group']}, sub-groups of {sub_groups}",
        "memory": f"{report['local_memory_bytes'] >> 10} KiB local, {report['global_memory_bytes'] >> 20} MiB global",
        "hardware": ", ".join(hardware),
        "self-test": report["self_test"],
        "roofline": roofline
        and "{bandwidth_gbps} GB/s, {gflops} GFLOP/s in f32, {launch_us} us a launch".format(**roofline),
        "matrices": roofline and roofline["matrix_gflops"] and f"{roofline['matrix_gflops']} GFLOP/s in bf16",
        "parity": report["parity"],
        "warning": "; ".join(report["torch_disagrees"]),
        "advice": report.get("advice"),
        "problem": report["problem"],
    }
    label = report["name"] + (f" ({report['architecture']})" if report["architecture"] else "")
    return "\n".join([label, *(f"  {name:<10} {value}" for name, value in rows.items() if value)])
