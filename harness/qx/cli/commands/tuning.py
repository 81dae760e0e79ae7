# SPDX-License-Identifier: MIT
"""`qx tune`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from qx.base.duration import parse_duration
from qx.cli.help import examples, kernel_names
from qx.cli.output import DeviceOption, JsonFlag, command_line, console, plain_progress, print_json
from qx.cli.shapes import parse_sizes

app = typer.Typer()


@app.command(epilog=examples("qx tune rms_norm --budget 5m --apply", "qx tune rms_norm --shape rows=1,dim=576"))
def tune(
    kernel: Annotated[str, typer.Argument(metavar="KERNEL", autocompletion=kernel_names)],
    variant: Annotated[
        list[str] | None, typer.Option(help="Search only this variant; may be repeated. By default, all.")
    ] = None,
    shape: Annotated[
        list[str] | None,
        typer.Option(metavar="DIM=N,...", help="Tune for this shape, and only guard the contract's. May be repeated."),
    ] = None,
    budget: Annotated[str, typer.Option(help="Time for the search, as in 90s or 10m. The judge runs after it.")] = "2m",
    apply: Annotated[bool, typer.Option("--apply", help="Apply a win to the working tree.")] = False,
    commit: Annotated[bool, typer.Option("--commit", help="Apply a win, and commit it with its record.")] = False,
    seed: Annotated[int | None, typer.Option(help="For the search's random choices.")] = None,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Search a kernel's knobs, derive a route, and have it judged."""
    from qx.contract.workspace import Workspace
    from qx.propose.search.tune import searchable

    seconds = parse_duration(budget)
    workspace = Workspace.find(Path.cwd())
    (tuned,) = workspace.kernels([kernel])
    variants = searchable(tuned, variant or [])
    workspace = replace(workspace, timed_at={kernel: [tuned.shapes_with(parse_sizes(each)) for each in shape or []]})

    from qx.cli.views.experiment import show_experiment
    from qx.contract.records.experiment import Proposal
    from qx.experiment.jobs import TryJob
    from qx.experiment.pipeline import PipelineOptions, open_pipeline

    proposal = Proposal(
        kernel=kernel,
        title=f"{kernel}: tune {', '.join(variants)}" + "".join(f" at {each}" for each in shape or []),
        hypothesis="Other knob values, or another variant, suit this device better than what runs now.",
        proposer="search",
    )
    options = PipelineOptions(
        command=command_line(), device=device, need_target=True, apply=apply or commit, commit=commit
    )
    with open_pipeline(workspace, plain_progress(), options) as pipeline:
        job = TryJob(proposal, variants, seconds, pipeline.store.experiments(), search_seed=seed)
        experiment = pipeline.submit_and_narrow(job)
    if as_json:
        print_json(experiment.model_dump(mode="json"))
    else:
        show_experiment(console(), experiment)
