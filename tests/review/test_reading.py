# SPDX-License-Identifier: MIT
"""The commands that only read: the overview, show, summary and report."""

import random
import re
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from made_up_records import measurement, record, write_records
from qx.base.progress import Progress
from qx.contract.patch import FileChange, Patch
from qx.contract.workspace import Workspace
from qx.record.recorder import open_recorder
from support import commit_all, make_planted, qx, qx_json

FOREIGN = "[red]x[/red] \x1b[2J <b>y</b> | `z` [a](b)\n# heading"
MERGED, WIN, WAITING = "x00000001", "x00000002", "x00000003"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    def win(number, verdict, ratio, title):
        patch = Patch(files=[FileChange(path="a.cpp", before="old\n", after=f"// {number} {FOREIGN}\n")])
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
    assert "\x1b" not in result.stdout and "[red]x[/red]" in result.stdout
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
