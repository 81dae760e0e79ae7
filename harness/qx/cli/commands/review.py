# SPDX-License-Identifier: MIT
"""`qx review` and `qx report`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qx.cli.help import examples, experiment_ids, kernel_names
from qx.cli.output import DeviceOption, JsonFlag, command_line, console, plain_progress, print_json, say
from qx.contract.records.reasons import Reason

if TYPE_CHECKING:
    from qx.contract.records.experiment import Experiment
    from qx.contract.workspace import Workspace
    from qx.review.actions import Reviewer
    from qx.review.overview import Overview

app = typer.Typer()
review = typer.Typer(rich_markup_mode=None)
app.add_typer(review, name="review")

Id = Annotated[
    str,
    typer.Argument(metavar="ID", autocompletion=experiment_ids, help="An experiment's id, as `qx review` lists it."),
]
Commit = Annotated[bool, typer.Option("--commit", help="Commit the change and its record.")]
Push = Annotated[bool, typer.Option("--push", help="Push the current branch to its upstream afterwards.")]
Since = Annotated[
    str | None,
    typer.Option("--since", metavar="WHEN", help="Only from then on: 12h, 18:00, yesterday, a date, or a run's id."),
]
KernelOption = Annotated[
    str | None, typer.Option("--kernel", metavar="NAME", autocompletion=kernel_names, help="Only this kernel.")
]


@review.callback(invoke_without_command=True, epilog=examples("qx review", "qx review --since 12h --kernel softmax"))
def overview(
    context: typer.Context,
    everything: Annotated[bool, typer.Option("--all", help="List every device and experiment.")] = False,
    since: Since = None,
    kernel: KernelOption = None,
    device: DeviceOption = None,
    commit: Commit = False,
    push: Push = False,
    as_json: JsonFlag = False,
) -> None:
    """See what waits for you and what won; accept, reject or undo it.

    In a terminal it steps through the waiting candidates.
    """
    if context.invoked_subcommand:
        if everything or since or kernel or device or commit or push or as_json:
            context.fail(f"Put options after `{context.invoked_subcommand}`.")
        return
    from qx.cli.views.overview import show_overview

    seen = _overview().narrowed(since, kernel, device)
    if as_json:
        print_json(seen.as_json())
        return
    show_overview(console(), seen, everything)
    if seen.waiting and sys.stdin.isatty() and sys.stdout.isatty():
        from qx.cli.views.stepping import step_through

        step_through(console(), _reviewer(device, commit, push), seen.history, seen.waiting)


@review.command(epilog=examples("qx review show xc7d54e12"))
def show(experiment_id: Id, as_json: JsonFlag = False) -> None:
    """Show an experiment's diff, gates, timings and provenance."""
    from qx.cli.views.actions import show_in_context
    from qx.review.lookup import in_context

    experiment, history, damaged = in_context(_workspace(), experiment_id)
    _name_damaged(damaged)
    if as_json:
        standing, doubt = history.standing(experiment), history.doubt(experiment)
        _print_record(experiment, diff=experiment.patch.diff(), standing=standing, doubt=doubt)
    else:
        show_in_context(console(), history, experiment)


@review.command(epilog=examples("qx review accept xc7d54e12 --commit"))
def accept(
    experiment_id: Id,
    device: DeviceOption = None,
    commit: Commit = False,
    push: Push = False,
    as_json: JsonFlag = False,
) -> None:
    """Apply a waiting win, measuring it again if things have changed."""
    accepted = _reviewer(device, commit, push).accept(experiment_id)
    _conclude(accepted, as_json)
    if accepted.verdict == "CANDIDATE":
        raise typer.Exit(3)


@review.command(epilog=examples("qx review reject xc7d54e12 --why 'too hard to maintain'"))
def reject(
    experiment_id: Id,
    why: Annotated[str, typer.Option("--why", help="The reason, for the findings.")],
    commit: Commit = False,
    push: Push = False,
    as_json: JsonFlag = False,
) -> None:
    """Turn a candidate down, so that qx does not propose it again."""
    _conclude(_reviewer(None, commit, push).reject(experiment_id, why), as_json)


@review.command(epilog=examples("qx review revert xc7d54e12 --why 'slower in the full model'"))
def revert(
    experiment_id: Id,
    why: Annotated[str, typer.Option("--why", help="The reason, for the notebook.")] = "",
    device: DeviceOption = None,
    commit: Commit = False,
    push: Push = False,
    as_json: JsonFlag = False,
) -> None:
    """Undo an applied win."""
    _conclude(_reviewer(device, commit, push).revert(experiment_id, why), as_json)


@review.command(epilog=examples("qx review rerun xc7d54e12 --device intel-gpu"))
def rerun(
    experiment_id: Id,
    device: DeviceOption = None,
    commit: Commit = False,
    push: Push = False,
    as_json: JsonFlag = False,
) -> None:
    """Judge the same candidate again, beside the recorded result."""
    from qx.cli.views.actions import show_rerun
    from qx.record.store import Store
    from qx.review.history import verdict_of

    reviewer = _reviewer(device, commit, push)
    recorded = Store(reviewer.workspace.root).get(experiment_id)
    again = reviewer.rerun(experiment_id)
    if as_json:
        _print_record(again, judged=verdict_of(again)[0], recorded=recorded.model_dump(mode="json"))
    else:
        show_rerun(console(), recorded, again)


@review.command(epilog=examples("qx review summary --base origin/main"))
def summary(
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]...", autocompletion=experiment_ids, help="By default, every applied win."),
    ] = None,
    base: Annotated[str | None, typer.Option(metavar="REF", help="Leave out wins that this branch has.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a pull request's title and text for the applied wins."""
    from qx.record.store import Store
    from qx.review.summary import summarize

    seen = _overview()
    store = Store(seen.workspace.root)
    written = summarize(seen, [store.get(experiment_id) for experiment_id in dict.fromkeys(ids or [])], base)
    if as_json:
        print_json(written._asdict())
    else:
        say(f"{written.title}\n\n{written.body}".strip())


@app.command(epilog=examples("qx report --since yesterday --out night.html"))
def report(
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="By default build/report.html.")] = None,
    measure: Annotated[bool, typer.Option("--measure", help="First time the gains that no record gives.")] = False,
    since: Since = None,
    kernel: KernelOption = None,
    device: DeviceOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write all results as one HTML page that works offline."""
    from qx.review.report.page import page_path, write_page

    page_path(_workspace(), out)
    if measure:
        _overview(quiet=True).narrowed(since, kernel)
        for attempt in _reviewer(device, commit=False, push=False).measure_gains(kernel):
            if attempt.reason != Reason.OVERALL:
                say(f"{attempt.kernel} could not be measured ({attempt.id}): {attempt.explanation}", as_json=True)
    # With --measure, --device says where to measure, and the page still shows every device.
    seen = _overview(samples=True).narrowed(since, kernel, None if measure else device)
    path = write_page(seen, out).resolve()
    for gain in seen.gains if measure else []:
        say(f"{gain.kernel} on {gain.device}: {gain.headline}. {gain.note}", as_json)
    if as_json:
        gains = [gain.as_json() for gain in seen.gains]
        count = len(seen.experiments)
        print_json({"path": str(path), "experiments": count, "gains": gains, "damaged": seen.damaged})
    else:
        say(f"Wrote {path}")


def _workspace() -> "Workspace":
    from qx.contract.workspace import Workspace

    return Workspace.find(Path.cwd())


def _overview(*, samples: bool = False, quiet: bool = False) -> "Overview":
    from qx.review.overview import Overview

    seen = Overview.read(_workspace(), samples=samples)
    _name_damaged([] if quiet else seen.damaged)
    return seen


def _reviewer(device: str | None, commit: bool, push: bool) -> "Reviewer":
    from qx.experiment.pipeline import PipelineOptions
    from qx.review.actions import Reviewer

    options = PipelineOptions(command=command_line(), device=device, commit=commit, push=push)
    return Reviewer(_workspace(), plain_progress(), options)


def _name_damaged(problems: list[str]) -> None:
    for problem in problems:
        say(f"qx: skipped {problem}", as_json=True)


def _print_record(experiment: "Experiment", **more: object) -> None:
    print_json(experiment.model_dump(mode="json") | more)


def _conclude(experiment: "Experiment", as_json: bool) -> None:
    from qx.cli.views.actions import show_action

    show_action(console(as_json), experiment)
    if as_json:
        _print_record(experiment)
