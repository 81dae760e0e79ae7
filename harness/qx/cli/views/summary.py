# SPDX-License-Identifier: MIT
"""A run from the terminal's side: its view while it works, then the report, the summary and the JSON."""

import os
import shlex
import signal
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import typer
from rich.console import Console

from qx.base.errors import QxError
from qx.cli.output import console, print_json, say
from qx.cli.views.experiment import text, verdict_line
from qx.cli.views.live import watching
from qx.contract.experiment import WINS, Experiment
from qx.contract.workspace import Workspace
from qx.loop.run import RunOptions, RunResult
from qx.loop.session import Watcher
from qx.record.documents.notebook import PATH as NOTEBOOK
from qx.review import wording


def conduct(work: Callable[[Workspace, RunOptions, Watcher], RunResult], options: RunOptions, as_json: bool) -> None:
    workspace, out = Workspace.find(Path.cwd()), console(as_json)
    # Held fast, since sys.stdout is diverted while Ray is connected.
    out.file = out.file
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT, signal.SIGTERM])
        with watching(out, options) as watcher:
            outcome = work(workspace, options, watcher)
    except KeyboardInterrupt:
        outcome = RunResult()
    report = _report(workspace) if outcome.device else None
    seconds = time.monotonic() - options.started
    if outcome.device or not outcome.error:
        _summarize(out, outcome, seconds, workspace, report)
    if outcome.error:
        say(f"qx: {outcome.error}", as_json=True)
    if as_json:
        print_json(_document(outcome, seconds, report))
    raise typer.Exit(outcome.error.status if outcome.error else 0)


def _report(workspace: Workspace) -> Path | None:
    from qx.review.report.page import write_report

    try:
        return write_report(workspace)
    except (QxError, KeyboardInterrupt) as error:
        say(f"The report is not written ({str(error) or 'interrupted'}). `qx report` writes it.", as_json=True)
        return None


def _document(outcome: RunResult, seconds: float, report: Path | None) -> dict[str, object]:
    spending, error = outcome.spending, outcome.error
    return {
        "experiments": [experiment.model_dump(mode="json") for experiment in outcome.experiments],
        "stop_reason": outcome.stop.reason,
        "explanation": outcome.stop.explanation,
        "device": outcome.device,
        "seconds": round(seconds, 1),
        "usd": sum(use.usd or 0 for use in spending.uses) if spending else 0,
        "report": str(report) if report else None,
    } | ({"error": str(error), "status": error.status} if error else {})


def _summarize(out: Console, outcome: RunResult, seconds: float, workspace: Workspace, report: Path | None) -> None:
    experiments, spending = outcome.experiments, outcome.spending
    counts = ", ".join(f"{count} {verdict}" for verdict, count in Counter(each.verdict for each in experiments).items())
    where = f" on {outcome.device}" if outcome.device else ""
    headline = f"{wording.counted(len(experiments), 'experiment')} in {wording.duration(seconds)}{where}"
    lines = [text(""), text(f"{headline}: {counts}." if counts else f"{headline}.", "bold")]
    lines += [verdict_line(each) for each in experiments if each.verdict in WINS]
    lines += [text(_overall(each), "bold") for each in experiments if each.reason == "overall" and each.comparison]
    if spending and spending.uses:
        cap = f"${spending.spent_usd:,.2f} of the ${spending.max_usd:,.2f} cap is used"
        lines.append(
            text(f"Models: {wording.counted(len(spending.uses), 'call')}, {wording.dollars(spending.uses)}; {cap}.")
        )
    lines.append(text(f"Stopped ({outcome.stop.reason}). {'' if outcome.error else outcome.stop.explanation}"))
    if any(each.verdict == "KEPT" for each in experiments):
        lines.append(text("KEPT wins are in the working tree, uncommitted."))
    if report:
        here = "" if os.environ.get("PWD") == str(workspace.root) else f" -C {shlex.quote(str(workspace.root))}"
        lines += [
            text(f"Review:   qx{here} review"),
            text(f"Report:   {report}"),
            text(f"Notebook: {workspace.root / NOTEBOOK}"),
        ]
    for line in lines:
        out.print(line, soft_wrap=True)


def _overall(experiment: Experiment) -> str:
    assert experiment.comparison
    figure = f"{experiment.comparison.ratio:.2f}× ({wording.rounds(experiment.comparison)})"
    return f"{experiment.kernel}, today against its first incumbent: {figure}"
