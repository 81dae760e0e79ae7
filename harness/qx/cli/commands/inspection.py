# SPDX-License-Identifier: MIT
"""`qx inspect`."""

import itertools
from pathlib import Path
from typing import Annotated, Any

import typer

from qx.base.errors import BadInput
from qx.cli.help import examples, kernel_names
from qx.cli.output import DeviceOption, JsonFlag, plain_progress, print_json, say

app = typer.Typer()

_COLUMNS = {
    "registers": "registers",
    "spill_bytes": "spills B",
    "private_bytes": "private B",
    "simd": "SIMD",
    "local_bytes": "local B",
    "matrix_engine": "matrix",
}


@app.command(epilog=examples("qx inspect gemm --variant local_tiles --target b60"))
def inspect(
    kernel_name: Annotated[
        str, typer.Argument(metavar="KERNEL", autocompletion=kernel_names, help="A folder under kernels/.")
    ],
    variant: Annotated[list[str] | None, typer.Option(help="By default, what the device runs.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every variant that the device can run.")] = False,
    source: Annotated[Path | None, typer.Option(metavar="FILE", help="A SYCL source in place of a variant.")] = None,
    dtype: Annotated[list[str] | None, typer.Option(help="By default, all.")] = None,
    target: Annotated[str | None, typer.Option(help="b60, max, intel_gpu_bmg_g21, ... Needs no device.")] = None,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show what the device's compiler made of a kernel.

    Gives the registers, spills, SIMD width and local memory. Exits with 1 if a build fails.
    """
    from qx.base.files import read_text
    from qx.base.limits import SOURCE_BYTES
    from qx.contract.workspace import Workspace
    from qx.device.inspection.inspect import InspectedSettings, inspect_for_target, inspect_on_device
    from qx.device.inspection.settings import with_source

    if sum(map(bool, (variant, every, source))) > 1:
        raise BadInput("--variant, --all and --source each say what to inspect. Give one of them.")
    if target and device:
        raise BadInput("--target compiles for a device that need not be here, and --device asks one that is. Give one.")
    kernel = Workspace.find(Path.cwd()).kernel(kernel_name)
    if source:
        kernel = with_source(kernel, source.stem, read_text(source, SOURCE_BYTES))
    kernel.require_variant()
    variants = list(kernel.contract.variants) if every or source else variant or []
    selection, progress = InspectedSettings(kernel, variants, [name.lower() for name in dtype or []]), plain_progress()
    found = (
        inspect_for_target(selection, target, progress) if target else inspect_on_device(selection, device, progress)
    )
    say(f"{kernel_name}, compiled for {found.compiled_for}", as_json)
    columns = {name: title for name, title in _COLUMNS.items() if any(each[name] is not None for each in found.kernels)}
    for heading, rows in itertools.groupby(found.kernels, _heading):
        say(f"\n{heading}\n{''.join(f'{title:>11}' for title in columns.values())}  kernel", as_json)
        for row in rows:
            say(f"{''.join(f'{_cell(row[name]):>11}' for name in columns)}  {row['name'][:100]}", as_json)
    for failure in found.failures:
        say(f"\n{_heading(failure)} does not build:\n{failure['diagnostic']}", as_json)
    if not found.kernels and not found.failures:
        say("It launches no kernel in these dtypes.", as_json)
    if as_json:
        print_json(
            {"kernel": kernel_name, "target": found.compiled_for, "kernels": found.kernels, "failures": found.failures}
        )
    raise typer.Exit(1 if found.failures else 0)


def _heading(row: dict[str, Any]) -> str:
    return " ".join([row["variant"], *(f"{name}={value}" for name, value in row["knobs"].items()), "in", row["dtype"]])


def _cell(value: int | None) -> str:
    return {"None": "-", "True": "yes", "False": "no"}.get(str(value), str(value))
