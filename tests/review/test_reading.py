# SPDX-License-Identifier: MIT
"""The commands that only read: the overview, show, summary and report."""

import random
import re
import subprocess
import sys
from datetime import timedelta

import pytest
from markdown_it import MarkdownIt

from made_up_records import measurement, record, write_records
from qx.base.errors import BadInput
from qx.base.progress import Progress
from qx.contract.records.experiment import GateResult, now
from qx.contract.records.patch import FileChange, Patch
from qx.contract.workspace import Workspace
from qx.record.documents.entry import entry_body
from qx.record.recorder import open_recorder
from qx.review import wording
from qx.review.overview import Overview
from support import commit_all, make_planted, qx, qx_json

FOREIGN = "[red]x[/red] \x1b[2J <b>y</b> | `z` [a](b)\n# heading"
MERGED, WIN, WAITING = "x00000001", "x00000002", "x00000003"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    def win(number, verdict, ratio, title):
        patch = Patch(files=[FileChange(path=f"{number}.cpp", before="old\n", after=f"// {number} {FOREIGN}\n")])
        (root / patch.paths[0]).write_text(patch.files[0].before if verdict == "CANDIDATE" else patch.files[0].after)
        evidence = measurement(random.Random(number), ratio, cases=1)
        return record(number, verdict, "faster", speedup=ratio, title=title, hypothesis=title, patch=patch, **evidence)

    root = make_planted(tmp_path_factory.mktemp("reading") / "planted")
    write_records(root, [win(1, "LANDED", 1.5, "old news")])
    commit_all(root)
    write_records(root, [win(2, "KEPT", 2, FOREIGN), win(3, "CANDIDATE", 4, "new"), record(4, "REJECTED", "slower")])
    next(root.rglob("experiments")).joinpath("xcut.json").write_text('{"id": ')
    return root


def test_the_overview_puts_decisions_first_and_names_a_damaged_record(root):
    result = qx(root, "review")
    assert re.findall(r"x0000000\d", result.stdout) == [WAITING, MERGED, WIN, "x00000004"]
    assert "not yet measured" in result.stdout and "3.00" not in result.stdout
    everything = qx(root, "review", "--all").stdout
    assert "\x1b" not in everything and "[red]x[/red]" in everything
    assert "xcut.json" in result.stderr
    seen = qx_json(root, "review")
    assert [each["id"] for each in seen["waiting"]] == [WAITING] and len(seen["damaged"]) == 1


def test_show_gives_the_evidence_as_text(root):
    shown = qx(root, "review", "show", WIN.upper()).stdout
    for expected in ("-old", "+// 2 [red]x[/red]", "fp64 oracle", "torch parity", "2e-07", "900 µs", "450 µs", "DPC++"):
        assert expected in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize("command", ["show", "accept"])
def test_an_unknown_id_gets_the_nearest(root, command):
    assert WIN in qx(root, "review", command, "x0000002", status=2).stderr


def test_the_summary_traces_its_figures_and_obeys_no_markup(root):
    summary = qx_json(root, "review", "summary", "--base", "main")
    assert summary["title"] == "perf(scale): speed up scale" and summary["experiments"] == [WIN]
    page = MarkdownIt("commonmark").enable("table").render(summary["body"])
    assert re.findall("<h2>(.*)</h2>", page) == ["Motivation", "Technical details", "Test plan", "Test result", "Risk"]
    assert not re.search("<(b|a|h1)[ >]", page) and "&lt;b&gt;y&lt;/b&gt; | `z` [a](b)" in page
    assert all(WIN in line for line in summary["body"].splitlines() if "faster" in line)
    assert "no applied win" in qx(root, "review", "summary", WAITING, status=2).stderr
    assert "no such commit" in qx(root, "review", "summary", "--base", "nowhere", status=2).stderr


def test_the_report_is_written_during_a_run_without_torch_or_a_compiler(root, tmp_path):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "qx",
        "-C",
        root,
        "report",
        "--out",
        tmp_path / "new" / "r.html",
    ]
    with open_recorder(Workspace.find(root), Progress(), apply=False):
        result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.search(r"\| +(torch|qx\.device|qx\.judge)\b", result.stderr)
    assert WAITING in (tmp_path / "new" / "r.html").read_text()
    assert "--out" in qx(root, "report", "--out", tmp_path, status=2).stderr


def test_an_error_budget_and_a_repositorys_flags_show_wherever_the_verdict_does(planted):
    allowed = {"error_budget": {"f32": 2e-4}, "shipped_flags": ["-O3", "-fp-model=fast"]}
    win = record(1, "KEPT", "faster", speedup=2.0, **allowed, **measurement(random.Random(0), 2.0, cases=1))
    write_records(planted, [win])
    views = [qx(planted, "review", "show", win.id).stdout, qx(planted, "review", "summary").stdout]
    for shown in (*views, "\n".join(entry_body(win))):
        assert "0.0002 for f32" in shown and "-O3 -fp-model=fast" in " ".join(shown.split())


@pytest.mark.parametrize(("error", "used"), [(2e-6, "20%"), (9.9999e-6, "99.9%"), (1e-9, "0.01%")])
def test_a_gate_shows_how_much_of_its_tolerance_it_used(error, used):
    gate = GateResult(status="pass", worst_error=error, tolerance=1e-5)
    grid = wording.gate_grid(record(1, "REJECTED", "slower", gate_results={"oracle": gate}))
    assert grid.rows[0][grid.head.index("Used")] == used


def test_since_and_kernel_narrow_the_review_but_what_waits_stays(root):
    seen = qx_json(root, "review", "--since", "x00000004", "--kernel", "scale")
    assert [[each["id"] for each in seen[part]] for part in ("waiting", "wins", "rest")] == [
        [WAITING],
        [],
        ["x00000004"],
    ]
    assert seen["seconds"] == 40
    assert "scale" in qx(root, "review", "--kernel", "scal", status=2).stderr


def test_since_takes_times_as_people_type_them(root):
    overview, late = Overview.read(Workspace.find(root)), ["x00000003", "x00000004"]
    assert [each.id for each in overview.narrowed("2026-01-05 22:02Z").experiments] == late
    assert len(overview.narrowed("2026-01-05-220000-made").experiments) == 4
    for typed, hours in {"12h": 12, "2 days ago": 48, "Yesterday": 48, "8:30": 24, "today": 24}.items():
        assert timedelta() <= now() - overview.narrowed(typed).selection.since <= timedelta(hours=hours, minutes=61)
    with pytest.raises(BadInput, match="not a time"):
        overview.narrowed("8")
