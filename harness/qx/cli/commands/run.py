# SPDX-License-Identifier: MIT
"""`qx run`, `qx beam` and `qx advise`."""

import math
import time
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from qx.base.duration import parse_duration
from qx.base.errors import BadInput
from qx.cli.help import device_classes, examples, kernel_names
from qx.cli.output import DeviceOption, JsonFlag, RayOption, command_line, console, print_json
from qx.cli.signals import stop_on_signals

app = typer.Typer()

KernelOption = Annotated[
    str | None, typer.Option("--kernel", metavar="NAME", autocompletion=kernel_names, help="Work on this kernel only.")
]
MaxUsdOption = Annotated[
    float | None,
    typer.Option("--max-usd", metavar="N", help="The money cap, across resumes. Default: qx.yaml's, or 25."),
]
NewRunFlag = Annotated[bool, typer.Option("--new-run", help="Count the money from zero again.")]
CommitFlag = Annotated[bool, typer.Option("--commit", help="Commit each experiment, with its change if it wins.")]


@app.command(
    epilog=examples(
        "qx run --beam --budget 8h --commit", "qx run --beam --budget 10m --kernel softmax --review --no-model"
    )
)
def run(
    beam: Annotated[bool, typer.Option("--beam", help="Work the beam of perf/backlog.md.")] = False,
    budget: Annotated[str, typer.Option(metavar="TIME", help="End within this time: 90s, 10m, 8h.")] = "8h",
    max_usd: MaxUsdOption = None,
    new_run: NewRunFlag = False,
    commit: CommitFlag = False,
    push: Annotated[bool, typer.Option("--push", help="Push those commits to the branch of the same name.")] = False,
    review: Annotated[bool, typer.Option("--review", help="Apply nothing: wins wait as CANDIDATE.")] = False,
    no_model: Annotated[bool, typer.Option("--no-model", help="Leave steps that need a model DEFERRED.")] = False,
    family: Annotated[str | None, typer.Option(metavar="NUMBER|TITLE", help="Work on this family only.")] = None,
    kernel: KernelOption = None,
    device: DeviceOption = None,
    ray: RayOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Work the beam until the budget ends. Run again, it resumes."""
    started = _process_start()
    if not beam:
        raise BadInput("say what to run: `qx run --beam` works the beam of perf/backlog.md.")
    budget_s = parse_duration(budget)
    _check_money(max_usd)
    from qx.fleet.connection import check_address, open_many_devices

    if ray is not None:
        check_address(ray)
    stop_on_signals()
    from qx.cli.views.summary import conduct
    from qx.experiment.pipeline import PipelineOptions
    from qx.loop.run import RunOptions, work_beam

    pipeline = PipelineOptions(
        command=command_line(),
        device=device,
        need_target=True,
        apply=not review,
        commit=commit,
        push=push,
        new_run=new_run,
    )
    work = work_beam if ray is None else partial(work_beam, open_devices=partial(open_many_devices, ray, device))
    conduct(work, RunOptions(started, pipeline, budget_s, max_usd, no_model, family, kernel), as_json)


@app.command(epilog=examples("qx advise --kernel gemm --max-usd 2"))
def advise(
    kernel: KernelOption = None,
    max_usd: MaxUsdOption = None,
    new_run: NewRunFlag = False,
    commit: CommitFlag = False,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Ask the advisor for new families. They enter the backlog marked as advice."""
    started = _process_start()
    _check_money(max_usd)
    stop_on_signals()
    from qx.cli.views.summary import conduct
    from qx.experiment.pipeline import PipelineOptions
    from qx.loop.run import RunOptions, ask_advisor

    pipeline = PipelineOptions(
        command=command_line(), device=device, need_target=True, apply=True, commit=commit, new_run=new_run
    )
    conduct(ask_advisor, RunOptions(started, pipeline, max_usd=max_usd, kernel=kernel), as_json)


@app.command("beam", epilog=examples("qx beam"))
def show_beam(
    device: Annotated[
        str | None,
        typer.Option(autocompletion=device_classes, help="Whose progress to show. Default: the newest record's."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the families, where each stands, and what comes next."""
    from qx.beam.describe import describe_beam
    from qx.cli.views.beam import print_beam
    from qx.contract.workspace import Workspace

    described = describe_beam(Workspace.find(Path.cwd()), device)
    if as_json:
        print_json(described)
    else:
        print_beam(console(), described)


def _process_start() -> float:
    """Until here the process has only loaded modules, so its CPU time is its age."""
    return time.monotonic() - time.process_time()


def _check_money(max_usd: float | None) -> None:
    if max_usd is not None and not 0 <= max_usd < math.inf:
        raise BadInput(f"--max-usd {max_usd:g}: not an amount of money. Give US dollars, as in `--max-usd 20`.")
