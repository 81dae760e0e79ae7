# SPDX-License-Identifier: MIT
"""A claim holds only while its evidence does, wherever it is shown. The figures are invented, the files real."""

import random
import shutil

import pytest

from beam.beams import family, write_backlog
from made_up_records import DEVICE, ENVIRONMENT, measurement, record
from qx.base.errors import BadInput
from qx.base.files import digest
from qx.base.progress import Progress
from qx.beam.describe import describe_beam
from qx.contract.kernels.routes import Setting
from qx.contract.records.experiment import BeamChange, Decision
from qx.contract.workspace import Workspace
from qx.experiment.pipeline import PipelineOptions
from qx.judge.sides import Side
from qx.propose.patches.candidates import from_source, routed_to
from qx.record.aftermath import RERUN_VERDICT
from qx.record.recorder import open_recorder
from qx.record.store import Store
from qx.review.actions import Reviewer
from qx.review.carry import carried
from qx.review.history import decided
from qx.review.lookup import in_context
from qx.review.overview import Overview
from qx.review.report.page import write_report
from qx.review.summary import summarize
from support import PLANTED_SOURCE, commit_all, git, qx, with_repeats

ROUTE = "kernels/scale/routes/invented-gpu.yaml"
OLD, NEW = (DEVICE.replace(architecture=name, eu_count=count) for name, count in (("old", 64), ("new", 128)))


@pytest.fixture
def root(planted):
    (planted / "qx.yaml").write_text("targets: [intel-gpu]\n")
    write_backlog(planted, family("Once", "tune plain; profile", target="50 GB/s"))
    commit_all(planted)
    return planted


def judged(root, number, patch=None, device=DEVICE, repeats=1, **fields):
    """A win of 3x, from 37 to 110 GB/s, with the hashes and settings that the judge would give it."""
    workspace = Workspace.find(root)
    kernel = workspace.kernel("scale")
    patch = patch or routed_to(kernel, device, Setting(variant="plain", knobs={"kRepeats": repeats}))
    before, after = kernel.routing(device), workspace.patched(patch).kernel("scale").routing(device)
    evidence, [case] = measurement(random.Random(number), 3.0, cases=1), kernel.contract.priority_cases("intel-gpu")
    [timing] = evidence["timings"]
    sides = {"baseline": (timing.baseline, before), "candidate": (timing.candidate, after)}
    sides = {name: side.replace(setting=routing.setting_for(case).label) for name, (side, routing) in sides.items()}
    usual = evidence | {
        "timings": [timing.replace(case=case, **sides)],
        "incumbent": Side(before).input_hashes(Side(before).routed()),
        "environment": ENVIRONMENT.replace(device=device),
        "route": before.origin,
        "commit": git(root, "rev-parse", "HEAD").strip(),
        "family": "Once",
        "step": "tune plain",
    }
    return record(number, "CANDIDATE", "faster", speedup=3.0, patch=patch, **usual | fields)


def recorded(root, experiment, apply=True):
    with open_recorder(Workspace.find(root), Progress(), apply=apply, commit=True) as recorder:
        return recorder.record(experiment)


def rerun(root, number, win, verdict):
    decisions = [decided("rerun", ""), Decision(rule=RERUN_VERDICT, outcome=verdict, reason="")]
    fields = {"id": f"x{number:08x}", "verdict": "RECORDED", "reason": "rerun", "speedup": None, "step": None}
    return recorded(root, win.replace(decisions=decisions, refers_to=[win.id], beam_changes=[], **fields))


def overview(root):
    return Overview.read(Workspace.find(root))


def reviewer(root):
    return Reviewer(Workspace.find(root), Progress(), PipelineOptions(commit=True))


def target(root, device=None):
    [once] = describe_beam(Workspace.find(root), device)["families"]
    return next(decision["outcome"] for decision in once["decisions"] if decision["rule"] == "target")


def claims(root, win):
    """Whether each of the places that speak of `win` claims its gain."""
    seen = overview(root)
    return {
        "headline": "got faster" in seen.headline,
        "wins": [each["id"] for each in seen.as_json()["wins"]] == [win.id],
        "gain": any(gain.ratio for gain in seen.gains),
        "show": "3.00" in in_context(seen.workspace, win.id).history.result(win),
        "summary": win.id in summarize(seen).experiments,
        "report": "got faster" in write_report(seen.workspace).read_text(),
    }


def edit(root, path, old, new):
    (root / path).write_text((root / path).read_text().replace(old, new))


BY_HAND = {
    "routes deleted": lambda root: shutil.rmtree(root / "kernels/scale/routes"),
    "route edited": lambda root: edit(root, ROUTE, "kRepeats: 1", "kRepeats: 96"),
    "kernel deleted": lambda root: shutil.rmtree(root / "kernels/scale"),
    "kernel renamed": lambda root: (root / "kernels/scale").rename(root / "kernels/stretch"),
    "shapes changed": lambda root: edit(root, "kernels/scale/kernel.yaml", "rows: 128", "rows: 64"),
    "oracle changed": lambda root: edit(root, "kernels/scale/reference.py", "return ", "return 2 * "),
    "source edited": lambda root: edit(root, PLANTED_SOURCE, "factor", "gain"),
}


@pytest.mark.parametrize("change", BY_HAND)
def test_a_change_by_hand_ends_the_claim_everywhere(root, change):
    win = recorded(root, judged(root, 1))
    assert all(claims(root, win).values()) and target(root) == "reached"
    BY_HAND[change](root)
    assert not any(claims(root, win).values())
    assert [each.id for each in overview(root).lapsed] == [win.id]
    with pytest.raises(BadInput, match="no applied win that holds"):
        summarize(overview(root), [win])
    if "kernel" not in change:
        assert target(root) == "undecided"


def test_an_edit_of_the_contract_for_other_devices_or_baselines_leaves_the_claim(root):
    win = recorded(root, judged(root, 1))
    for_cpus = "  - {shape: {rows: 9, dim: 9}, classes: [cpu]}  # small\nguards:"
    edit(root, "kernels/scale/kernel.yaml", "guards:", for_cpus)
    edit(root, "kernels/scale/reference.py", "def oracle", "def baseline_unfused(x): return x\n\n\ndef oracle")
    assert all(claims(root, win).values()) and target(root) == "reached"
    edit(root, "kernels/scale/kernel.yaml", "[cpu]", "[intel-gpu]")
    assert not any(claims(root, win).values())


@pytest.mark.parametrize("change", ["routes deleted", "kernel deleted"])
def test_a_win_that_was_taken_out_by_hand_can_be_reverted(root, change):
    win = recorded(root, judged(root, 1))
    BY_HAND[change](root)
    commit_all(root)
    assert reviewer(root).revert(win.id).reason == "reverted"
    assert overview(root).lapsed == [] and git(root, "status", "--short") == ""


@pytest.mark.parametrize("repeats", [1, 96])
def test_a_win_after_the_route_was_deleted_is_the_only_one(root, repeats):
    recorded(root, judged(root, 1))
    BY_HAND["routes deleted"](root)
    commit_all(root)
    assert all(claims(root, recorded(root, judged(root, 2, repeats=repeats))).values())


def test_reverting_a_variant_whose_route_was_deleted_takes_out_the_rest(root):
    kernel = Workspace.find(root).kernel("scale")
    win = recorded(root, judged(root, 1, from_source(kernel, DEVICE, "once", with_repeats(root, 1))))
    BY_HAND["routes deleted"](root)
    commit_all(root)
    reviewer(root).revert(win.id)
    assert git(root, "diff", "HEAD~3", "--", "kernels") == ""


def test_wins_that_qx_built_on_still_hold_and_only_the_newest_times_what_runs(root):
    first = recorded(root, judged(root, 1, repeats=96))
    kernel = Workspace.find(root).kernel("scale")
    second = recorded(root, judged(root, 2, from_source(kernel, DEVICE, "once", with_repeats(root, 1))))
    seen = overview(root)
    assert seen.wins == [first, second] and seen.gains[0].unmeasured
    assert [bool(seen.history.today.running(win)) for win in seen.wins] == [False, True]
    assert in_context(seen.workspace, first.id).history.doubt(first) is None


def test_a_family_did_not_win_with_a_reverted_experiment(root):
    ending = BeamChange(action="retire", title="Once", reason="It won with x00000001.")
    win = recorded(root, judged(root, 1, beam_changes=[ending, BeamChange(action="remove", title="Once")]))
    assert describe_beam(Workspace.find(root))["ended"][0]["reason"] == ending.reason
    revert = reviewer(root).revert(win.id)
    [ended] = describe_beam(Workspace.find(root))["ended"]
    assert "won with" not in ended["reason"] and f"reverted by {revert.id}" in ended["reason"]
    assert ending.reason not in write_report(Workspace.find(root)).read_text()


def test_a_win_is_claimed_only_while_its_newest_rerun_confirms_it(root):
    win = recorded(root, judged(root, 1))
    against = rerun(root, 2, win, "INCONCLUSIVE")
    assert not any(claims(root, win).values())
    assert against.id in qx(root, "review").stdout
    rerun(root, 3, win, "CANDIDATE")
    assert all(claims(root, win).values())


def test_a_rerun_on_todays_files_brings_a_lapsed_claim_back(root):
    win = recorded(root, judged(root, 1))
    BY_HAND["source edited"](root)
    commit_all(root)
    edited = {PLANTED_SOURCE: digest((root / PLANTED_SOURCE).read_text())}
    again = rerun(root, 2, win.replace(incumbent=win.incumbent | edited), "CANDIDATE")
    assert all(claims(root, win).values()) and f"record `{again.id}`" in summarize(overview(root)).body


def test_a_waiting_win_that_a_rerun_did_not_confirm_shows_no_figure(root):
    win = recorded(root, judged(root, 1), apply=False)
    rerun(root, 2, win, "INCONCLUSIVE")
    [waiting] = overview(root).as_json()["waiting"]
    assert waiting["speedup"] is None and "did not confirm" in waiting["doubt"]


def test_two_architectures_of_one_name_keep_their_routes_and_figures_apart(root):
    waiting = recorded(root, judged(root, 1, device=OLD, repeats=96), apply=False)
    theirs = recorded(root, judged(root, 2, device=NEW))
    routing = Workspace.find(root).kernel("scale").routing(OLD)
    assert not routing.is_own and routing.origin.endswith("borrowed from Invented GPU (new)")
    assert (target(root, "Invented GPU (new)"), target(root, "Invented GPU (old)")) == ("reached", "undecided")
    assert carried(overview(root).history, waiting).paths == ["kernels/scale/routes/invented-gpu-old.yaml"]

    ours = recorded(root, judged(root, 3, device=OLD, repeats=16))
    kernel, seen = Workspace.find(root).kernel("scale"), overview(root)
    assert [kernel.routing(each).route.rules[0].knobs["kRepeats"] for each in (OLD, NEW)] == [16, 1]
    assert seen.wins == [theirs, ours]
    assert [board.device for board in seen.scoreboards] == ["Invented GPU (old)", "Invented GPU (new)"]
    assert (root / "perf/baseline_status.md").read_text().count("Invented GPU (") == 2
    assert Store(root).patch_to_first("scale", OLD).paths == ours.patch.paths


def test_a_route_without_an_architecture_serves_the_device_that_wrote_it(root):
    win = recorded(root, judged(root, 1, device=NEW.replace(architecture=None)))
    kernel = Workspace.find(root).kernel("scale")
    assert "architecture" not in (root / ROUTE).read_text()
    assert [kernel.routing(each).is_own for each in (NEW, OLD)] == [True, False]
    later = recorded(root, judged(root, 2, device=NEW, repeats=96))
    seen = overview(root)
    assert later.patch.paths == [ROUTE] and seen.wins == [win, later]
    assert [board.device for board in seen.scoreboards] == [DEVICE.name]


def test_a_clone_with_other_line_ends_keeps_the_gains_and_can_revert(root, tmp_path):
    source = Workspace.find(root).patch_to({PLANTED_SOURCE: with_repeats(root, 1)})
    first, second = recorded(root, judged(root, 1, source)), recorded(root, judged(root, 2, repeats=96))
    clone = tmp_path / "clone"
    settings = ["core.autocrlf=true", "user.name=qx tests", "user.email=tests@example.invalid"]
    git(tmp_path, "clone", "-q", *(f"--config={each}" for each in settings), root, clone)
    assert b"\r\n" in (clone / ROUTE).read_bytes() and overview(clone).wins == [first, second]
    reviewer(clone).revert(second.id)
    assert all(claims(clone, first).values())
    reviewer(clone).revert(first.id)
    assert git(clone, "diff", "HEAD~4", "--", "kernels") == "" and git(clone, "status", "--short") == ""


def test_the_report_replaces_only_a_report(root, tmp_path):
    backlog, workspace = root / "perf/backlog.md", Workspace.find(root)
    mine = backlog.read_text()
    assert "not a report" in qx(root, "report", "--out", backlog, status=2).stderr
    assert backlog.read_text() == mine
    (root / "link.html").symlink_to(tmp_path / "elsewhere.html")
    with pytest.raises(BadInput, match="a link leads"):
        write_report(workspace, root / "link.html")
    assert write_report(workspace, root / "r.html") == write_report(workspace, root / "r.html")


def test_showing_one_experiment_parses_only_the_records_that_bear_on_it(root):
    win = recorded(root, judged(root, 1))
    recorded(root, record(2, "REJECTED", "slower"))
    against = rerun(root, 3, win, "REJECTED")
    assert [each.id for each in in_context(Workspace.find(root), win.id).history.experiments] == [win.id, against.id]
    path = Store(root).path_of(win)
    path.rename(path.with_name("mine.json"))
    assert Store(root).get(win.id).timings[0].baseline.samples_us


def test_a_stray_byte_in_the_notebook_stops_a_revert_before_it_changes_anything(root):
    win = recorded(root, judged(root, 1))
    notebook = root / "perf/optimization_status.md"
    notebook.write_bytes(notebook.read_bytes() + b"\nAsk Ren\xe9.\n")
    with pytest.raises(BadInput, match=r"optimization_status\.md:\d+: not UTF-8"):
        reviewer(root).revert(win.id)
    assert (root / ROUTE).exists() and overview(root).wins == [win]
    notebook.write_text(notebook.read_text("latin-1"))
    reviewer(root).revert(win.id)
    assert not (root / ROUTE).exists() and "Ask René." in notebook.read_text()


def test_wins_in_a_long_source_hold_and_revert_from_their_changed_lines(root):
    (root / PLANTED_SOURCE).write_text("// A remark.\n" * 500 + with_repeats(root, 16))
    commit_all(root)
    original, wins = with_repeats(root, 16), []
    for repeats in (96, 1):
        edited = original.replace("kRepeats = 16", f"kRepeats = {repeats}")
        wins.append(recorded(root, judged(root, repeats, Workspace.find(root).patch_to({PLANTED_SOURCE: edited}))))
    assert [win.format_version for win in overview(root).wins] == [2, 2]
    assert Store(root).patch_to_first("scale", DEVICE).after == {PLANTED_SOURCE: original}
    for win in reversed(wins):
        reviewer(root).revert(win.id)
    assert (root / PLANTED_SOURCE).read_text() == original
