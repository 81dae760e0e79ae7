# SPDX-License-Identifier: MIT
"""Compile here, run there: `qx build`, `qx pack` and `qx import`."""

from pathlib import Path
from typing import Annotated

import typer

from qx.cli.help import examples, kernel_names
from qx.cli.output import JsonFlag, command_line, console, plain_progress, print_json, say

app = typer.Typer()
pack_app = typer.Typer(no_args_is_help=True)
app.add_typer(
    pack_app,
    name="pack",
    help="Work from a pack, on a machine with only the SYCL runtime.",
    epilog=examples("qx pack open night.qxpack night"),
)


@app.command(epilog=examples("qx build --target intel_gpu_bmg_g21 --pack night.qxpack"))
def build(
    kernels: Annotated[
        list[str] | None, typer.Argument(metavar="[KERNEL...]", autocompletion=kernel_names, help="All, by default.")
    ] = None,
    target: Annotated[str | None, typer.Option(help="spir64 (JIT), intel_gpu_bmg_g21, nvidia_gpu_sm_90, ...")] = None,
    pack: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the workspace and its builds here.")] = None,
    patch: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Build this candidate too.")] = None,
    uncommitted: Annotated[bool, typer.Option("--uncommitted", help="Pack your uncommitted work too.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Compile every setting ahead, for a named target. Needs no device. Exits with 1 if any does not build."""
    import dataclasses

    from qx.contract.devices.device_classes import JIT_TARGET
    from qx.contract.workspace import Workspace
    from qx.packs.building import build_ahead

    workspace = Workspace.find(Path.cwd())
    target = target or workspace.settings.profile.target or JIT_TARGET
    summary = build_ahead(workspace, kernels or [], patch or [], target, pack, plain_progress(), uncommitted)
    for path, diagnostic in summary.failures.items():
        say(f"{path}:\n{diagnostic}", as_json)
    say(f"{summary.built} builds (one per setting and dtype) for {summary.target}; {summary.failed} failed.", as_json)
    if pack:
        say(f"Wrote {pack}. On the other machine, run `qx pack open {pack.name} DIR`.", as_json)
    if as_json:
        print_json(dataclasses.asdict(summary) | {"pack": pack and str(pack)})
    raise typer.Exit(1 if summary.failed else 0)


@pack_app.command("open", epilog=examples("qx pack open night.qxpack night"))
def open_command(
    pack: Annotated[Path, typer.Argument(metavar="FILE")],
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    as_json: JsonFlag = False,
) -> None:
    """Make a workspace of a pack. `run`, `tune`, `try` and `gate` work there as at home."""
    from qx.packs.opening import open_pack

    open_pack(pack, folder)
    say(f"Opened {pack} in {folder}. When the work there is done, run `qx pack results FILE`.", as_json)
    if as_json:
        print_json({"workspace": str(folder)})


@pack_app.command(epilog=examples("qx -C night pack results ../results.json"))
def results(out: Annotated[Path, typer.Argument(metavar="FILE")], as_json: JsonFlag = False) -> None:
    """Write the records as one file, for `qx import` at home."""
    from qx.contract.workspace import Workspace
    from qx.packs.results import export_results

    count = export_results(Workspace.find(Path.cwd()), out)
    say(f"Wrote {count} experiments to {out}. At home, run `qx import {out.name}`.", as_json)
    if as_json:
        print_json({"file": str(out), "count": count})


@app.command("import", epilog=examples("qx import results.json --commit"))
def import_command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Written by `qx pack results`.")],
    commit: Annotated[bool, typer.Option("--commit", help="Commit each record, and each win with its own.")] = False,
    review: Annotated[bool, typer.Option("--review", help="Apply nothing: wins wait as CANDIDATE.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Take in a pack's results, and apply the wins.

    They are checked against the sources here, and entered in the notebook.
    """
    from qx.cli.views.experiment import verdict_line
    from qx.contract.workspace import Workspace
    from qx.experiment.pipeline import PipelineOptions, open_pipeline
    from qx.packs.results import import_results

    workspace = Workspace.find(Path.cwd())
    options = PipelineOptions(command=command_line(), apply=not review, commit=commit)
    with open_pipeline(workspace, plain_progress(), options) as pipeline:
        imported = import_results(pipeline, file)
    for experiment in imported:
        console(as_json).print(verdict_line(experiment))
    say(f"Imported {len(imported)} new experiments.", as_json)
    if as_json:
        print_json({"experiments": [experiment.model_dump(mode="json") for experiment in imported]})
