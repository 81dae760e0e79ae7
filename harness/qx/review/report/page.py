# SPDX-License-Identifier: MIT
"""The report: one HTML file that needs no network and lets nothing in a record run."""

import base64
import hashlib
from pathlib import Path

import jinja2

from qx.base.errors import BadInput
from qx.base.files import write_atomic
from qx.base.overwriting import opens_with, require_replaceable
from qx.contract.records.experiment import Experiment, now
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Workspace
from qx.record.backlog.reader import PATH as BACKLOG_PATH
from qx.record.backlog.reader import read_backlog
from qx.review import wording
from qx.review.gains import HOW_TO_MEASURE, by_kernel_and_device
from qx.review.history import ReviewHistory
from qx.review.overview import Overview, has_failed
from qx.review.report import evidence, figures
from qx.review.report.tree import idea_tree, narrowed
from qx.review.scoreboard import Scoreboard

_PAGE = Path(__file__).parent / "assets"
_SEARCHED = ("id", "kernel", "family", "title", "hypothesis", "explanation", "verdict", "reason", "device")
_IS_REPORT = opens_with(rb"\s*<!doctype html>.*<title>qx report: ")
_SCRIPTS = ("dom.js", "plots.js", "progress.js", "roofline.js", "samples.js", "evidence.js", "table.js", "report.js")


def write_report(workspace: Workspace, out: Path | None = None) -> Path:
    return write_page(Overview.read(workspace), out)


def write_page(overview: Overview, out: Path | None = None) -> Path:
    out = page_path(overview.workspace, out)
    write_atomic(out, _render(overview))
    return out


def page_path(workspace: Workspace, out: Path | None) -> Path:
    """Raises BadInput where the page would replace something that is no report."""
    if out and out.is_dir():
        raise BadInput(f"{out}: not a file that qx can replace. Name one, such as `--out report.html`.")
    # build/ is qx's own, and may be a link to another disk.
    default = (workspace.root / "build").resolve() / "report.html"
    require_replaceable(out or default, workspace.root, "a report of qx's", _IS_REPORT)
    return out or workspace.root / "build" / "report.html"


def _render(overview: Overview) -> str:
    root, problems = overview.workspace.root, list(overview.damaged)
    try:
        beam = read_backlog(root).families if (root / BACKLOG_PATH).exists() else []
    except BadInput as error:
        beam = []
        problems.append(str(error))
    style = (_PAGE / "report.css").read_text("utf-8")
    script = "".join((_PAGE / name).read_text("utf-8") for name in _SCRIPTS)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    return templates.get_template("report.html").render(
        overview=overview,
        history=overview.history,
        problems=problems,
        ideas=narrowed(idea_tree(overview.history, beam), overview),
        data=_data(overview),
        written=now(),
        wording=wording,
        how_to_measure=HOW_TO_MEASURE,
        style=style,
        script=script,
        policy=f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'",
    )


def _hash(code: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"


def _data(overview: Overview) -> dict[str, object]:
    history, groups = overview.history, by_kernel_and_device(overview.history)
    ids = {each.id for each in (*overview.experiments, *overview.waiting)}
    shown = [each for each in history.experiments if each.id in ids]

    def plots(board: Scoreboard) -> dict[str, object]:
        kernels = [row.gain.kernel for row in board.rows]
        today = {kernel: figures.current_times(history, groups[kernel, board.device]) for kernel in kernels}
        return {
            "device": board.device,
            "kernels": [[kernel, list(map(figures.time_row, cases))] for kernel, cases in today.items()],
            "rooflines": figures.rooflines(today),
        }

    setups = {label: number for number, label in enumerate(dict.fromkeys(map(wording.setup, shown)))}
    return {
        "marks": wording.MARKS,
        "meanings": wording.MEANINGS,
        "selection": overview.selection.words,
        "rows": [_row(history, each) | {"setup": setups[wording.setup(each)]} for each in shown],
        "boards": list(map(plots, overview.scoreboards)),
        "searched": _SEARCHED,
        "packSize": evidence.PACK_SIZE,
        "packs": evidence.packs(history, shown),
    }


def _row(history: ReviewHistory, experiment: Experiment) -> dict[str, object]:
    return experiment.model_dump(include={*_SEARCHED, "run"}) | {
        "device": history.device_of(experiment),
        "when": f"{experiment.finished:%b %d %H:%M}",
        "outcome": history.result(experiment),
        "speedup": history.speedup_of(experiment),
        "standing": history.standing(experiment),
        "waiting": history.waits(experiment),
        "applied": history.is_applied(experiment),
        "lapsed": bool(history.doubt(experiment)),
        "failed": has_failed(experiment),
        "plotted": _is_plotted(history, experiment),
        "paired": _paired(experiment),
        "related": [*experiment.refers_to, *(later.id for later in history.followers(experiment))],
    }


def _is_plotted(history: ReviewHistory, experiment: Experiment) -> bool:
    """A win that was accepted on its old evidence is one measurement, and so one mark."""
    later = history.settled_by(experiment)
    if later and experiment.comparison and later.comparison == experiment.comparison:
        return False
    is_attempt = experiment.verdict not in ("RECORDED", "DEFERRED")
    return is_attempt or bool(experiment.comparison) or experiment.reason in (Reason.NO_GAIN, Reason.REVERTED)


def _paired(experiment: Experiment) -> list[float] | None:
    """The ratio, and the lowest and highest round's."""
    comparison = experiment.comparison
    if not comparison or experiment.reason == Reason.IMPLAUSIBLE:
        return None
    rounds = comparison.round_ratios or [comparison.ratio]
    ratios = [round(ratio, 4) for ratio in (comparison.ratio, min(rounds), max(rounds))]
    return ratios if min(ratios) > 0 else None
