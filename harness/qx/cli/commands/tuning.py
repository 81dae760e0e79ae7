# SPDX-License-Identifier: MIT
"""`qx tune`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qx.base.duration import parse_duration
from qx.cli.output import DeviceOption, JsonFlag, console, plain_progress, print_json

if TYPE_CHECKING:
    from collections.abc import Sequence

    from qx.contract.experiment import Experiment
    from qx.judge.judge import Judge

app = typer.Typer()


@app.command()
def tune(
    kernel: Annotated[str, typer.Argument(metavar="KERNEL")],
    variant: Annotated[
        list[str] | None, typer.Option(help="Search only this variant; may be repeated. By default, all.")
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
    variants = searchable(workspace.kernel(kernel), variant or [])

    from qx.cli.views.experiment import show_experiment
    from qx.device.session import open_session
    from qx.judge.judge import Judge
    from qx.record.recorder import open_recorder

    progress = plain_progress()
    with (
        open_recorder(workspace, progress, apply=apply or commit, commit=commit) as recorder,
        open_session(workspace, device, progress, need_target=True) as session,
    ):
        history = recorder.store.experiments()
        experiment = recorder.record(_search_and_judge(Judge(session), kernel, variants, history, seconds, seed))
    if as_json:
        print_json(experiment.model_dump(mode="json"))
    else:
        show_experiment(console(), experiment)


def _search_and_judge(
    judge: "Judge", name: str, variants: list[str], history: "Sequence[Experiment]", seconds: float, seed: int | None
) -> "Experiment":
    from qx.contract.experiment import Proposal
    from qx.loop.station import Station, Try
    from qx.propose.routes.narrowing import separate

    proposal = Proposal(
        kernel=name,
        title=f"{name}: tune {', '.join(variants)}",
        hypothesis="Other knob values, or another variant, suit this device better than what runs now.",
        proposer="search",
    )
    station = Station(judge)
    experiment = station.perform(Try(proposal, variants, seconds, history, seed=seed))
    if experiment.verdict == "MIXED" and (narrowed := separate(judge.workspace.kernel(name), judge.device, experiment)):
        judge.progress.note("It loses on some shapes. Judging it again with a route that spares them.")
        return station.perform(Try(proposal.model_copy(update={"patch": narrowed, "search": experiment.search})))
    return experiment
