# SPDX-License-Identifier: MIT
"""The report: one HTML file that needs no network and lets nothing in a record run."""

import base64
import hashlib
from pathlib import Path

import jinja2

from qx.base.errors import BadInput
from qx.base.files import write_atomic
from qx.base.overwriting import opens_with, require_replaceable
from qx.contract.device import Roofline
from qx.contract.experiment import Experiment, now
from qx.contract.workspace import Workspace
from qx.record.backlog.reader import PATH as BACKLOG_PATH
from qx.record.backlog.reader import read_backlog
from qx.review import wording
from qx.review.gains import HOW_TO_MEASURE
from qx.review.history import ReviewHistory
from qx.review.overview import Overview
from qx.review.report import evidence
from qx.review.report.incumbents import Setup, Track, by_importance, setup_label, setups
from qx.review.report.tree import idea_tree

_PAGE = Path(__file__).parent / "assets"
_SEARCHED = ("id", "kernel", "family", "title", "hypothesis", "explanation", "verdict", "reason", "device")
_LEAST_US = 0.001  # zero has no place on a logarithmic axis
_IS_REPORT = opens_with(rb"\s*<!doctype html>.*<title>qx report: ")
_SCRIPTS = ("dom.js", "plots.js", "evidence.js", "report.js")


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
        ideas=idea_tree(overview.history, beam),
        data=_data(overview.history),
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


def _data(history: ReviewHistory) -> dict[str, object]:
    found = setups(history)
    numbers = {label: number for number, label in enumerate(found)}
    return {
        "marks": wording.MARKS,
        "meanings": wording.MEANINGS,
        "rows": [_row(history, each) | {"setup": numbers[setup_label(each)]} for each in history.experiments],
        "setups": [_setup(label, setup) for label, setup in found.items()],
        "searched": _SEARCHED,
        "packSize": evidence.PACK_SIZE,
        "packs": evidence.packs(history.experiments),
    }


def _row(history: ReviewHistory, experiment: Experiment) -> dict[str, object]:
    return experiment.model_dump(include={*_SEARCHED, "run"}) | {
        "at": round(experiment.finished.timestamp()),
        "when": f"{experiment.finished:%b %d %H:%M}",
        "outcome": history.result(experiment),
        "speedup": history.speedup_of(experiment),
        "standing": history.standing(experiment),
        "waiting": history.waits(experiment),
        "untimed": bool(experiment.patch.files)
        and not experiment.timings
        and experiment.verdict in ("REJECTED", "INCONCLUSIVE"),
        "related": [*experiment.refers_to, *(later.id for later in history.followers(experiment))],
    }


def _setup(label: str, setup: Setup) -> dict[str, object]:
    kernels = {kernel: by_importance(tracks) for kernel, tracks in sorted(setup.tracks.items()) if tracks}
    return {
        "label": label,
        "roofline": setup.roofline.model_dump() if setup.roofline else None,
        "kernels": {kernel: [_track(track, setup.roofline) for track in tracks] for kernel, tracks in kernels.items()},
    }


def _track(track: Track, roofline: Roofline | None) -> dict[str, object]:
    timing = track.timing
    return {
        "label": timing.case.label,
        "bytes": timing.bytes_moved,
        "flops": timing.flops,
        "floor": timing.floor_us(roofline) if roofline else None,
        "steps": [(position, round(us, 3) or _LEAST_US) for position, us in track.steps],
        "attempts": [(position, round(us, 3) or _LEAST_US) for position, us in track.attempts],
    }
