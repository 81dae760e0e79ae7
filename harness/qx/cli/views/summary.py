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
from qx.contract.records.experiment import WINS, Experiment
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Workspace
from qx.loop.phases import Watcher
from qx.loop.run import RunOptions, RunResult
from qx.record.documents.notebook import PATH as NOTEBOOK
from qx.review import wording


def conduct(work: Callable[[Workspace, RunOptions, Watcher], RunResult], options: RunOptions, as_json: bool) -> None:
    workspace, out = Workspace.find(Path.cwd()), console(as_json)
    # Held fast, since sys.stdout is diverted while Ray is connected.
    out.file = out.file
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT, signal.SIGTERM])
        with watching(out, options) as watcher:
            result = work(workspace, options, watcher)
    except KeyboardInterrupt:
        result = RunResult()
    report = _report(workspace) if result.device else None
    seconds = time.monotonic() - options.started
    if result.device or not result.error:
        _summarize(out, result, seconds, workspace, report)
    if result.error:
        say(f"qx: {result.error}", as_json=True)
    if as_json:
        print_json(_document(result, seconds, report))
    raise typer.Exit(result.error.status if result.error else 0)


def _report(workspace: Workspace) -> Path | None:
    from qx.review.report.page import write_report

    try:
        return write_report(workspace)
    except (QxError, KeyboardInterrupt) as error:
        say(f"The report is not written ({str(error) or 'interrupted'}). `qx report` writes it.", as_json=True)
        return None


def _document(result: RunResult, seconds: float, report: Path | None) -> dict[str, object]:
    spending, error = result.spending, result.error
    return {
        "experiments": [experiment.model_dump(mode="json") for experiment in result.experiments],
        "stop_reason": result.stop.reason,
        "explanation": result.stop.explanation,
        "device": result.device,
        "seconds": round(seconds, 1),
        "usd": sum(use.usd or 0 for use in spending.uses) if spending else 0,
        "report": str(report) if report else None,
    } | ({"error": str(error), "status": error.status} if error else {})


def _summarize(out: Console, result: RunResult, seconds: float, workspace: Workspace, report: Path | None) -> None:
    experiments, spending = result.experiments, result.spending
    counts = ", ".join(f"{count} {verdict}" for verdict, count in Counter(each.verdict for each in experiments).items())
    where = f" on {result.device}" if result.device else ""
    headline = f"{wording.counted(len(experiments), 'experiment')} in {wording.duration(seconds)}{where}"
    lines = [text(""), text(f"{headline}: {counts}." if counts else f"{headline}.", "bold")]
    lines += [verdict_line(each) for each in experiments if each.verdict in WINS]
    lines += [text(_overall(each), "bold") for each in experiments if each.reason == Reason.OVERALL and each.comparison]
    if spending and spending.uses:
        cap = f"${spending.spent_usd:,.2f} of the ${spending.max_usd:,.2f} cap is used"
        lines.append(
            text(f"Models: {wording.counted(len(spending.uses), 'call')}, {wording.dollars(spending.uses)}; {cap}.")
        )
    lines.append(text(f"Stopped ({result.stop.reason}). {'' if result.error else result.stop.explanation}"))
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
