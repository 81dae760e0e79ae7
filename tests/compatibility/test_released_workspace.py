# SPDX-License-Identifier: MIT
"""tests/workspaces/released is what the release bcf2151 wrote. Never regenerate it with a later qx.

It is the planted workspace after `qx try` with a win, and `qx run --beam --commit`, with one step to go.
"""

import shutil

import pytest

from qx.base.files import digest
from qx.base.progress import Progress
from qx.contract.devices.device import slug
from qx.contract.workspace import Workspace
from qx.device.session import Machine, scratch_folder
from support import PROJECT, commit_all, git, qx, qx_json, share_builds

STORED_DEVICE = "Stored Test CPU"
STORED_UUID = "8680540605000332fafffffb8b1f0000"
WAITING, LANDED, PROFILE, REJECTED = "x59693c66", "x42741aed", "x274e6784", "x786efb3b"
SPEEDUP = 6.4319
STEPS = ["tune plain", "profile", "patch perf/patches/no_factor.diff", "patch perf/patches/no_weight.diff"]


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(PROJECT / "tests" / "workspaces" / "released", tmp_path / "released")


def make_repository(root):
    git(root, "init", "-q", "-b", "main")
    git(root, "config", "user.name", "qx tests")
    git(root, "config", "user.email", "tests@example.invalid")
    commit_all(root)


def move_to_this_cpu(root):
    """Progress is kept per device, so the copy must be of this one: also in the route's path, and so its digest."""
    workspace = Workspace.find(root)
    with scratch_folder(workspace) as scratch:
        cpu = next(each for each in Machine(workspace, scratch, Progress()).devices if each.traits.is_host)
    name, route = cpu.name, root / f"kernels/scale/routes/{slug(STORED_DEVICE)}.yaml"
    renamed = route.read_text().replace(STORED_DEVICE, name)
    changes = {STORED_DEVICE: name, slug(STORED_DEVICE): slug(name), digest(route.read_text()): digest(renamed)}
    changes[STORED_UUID] = cpu.uuid
    route.unlink()
    route.with_stem(slug(name)).write_text(renamed)
    for path in filter(lambda path: path.is_file(), (root / "perf").rglob("*")):
        text = path.read_text()
        for old, new in changes.items():
            text = text.replace(old, new)
        path.write_text(text)


def outcomes(experiments):
    return [(each["id"], each["verdict"], each["reason"]) for each in experiments]


def steps_of(family):
    return [(step["step"], step["experiment"]) for step in family["steps"]]


def test_it_opens_with_the_same_wins_and_states(released):
    make_repository(released)
    review = qx_json(released, "review")
    assert review["damaged"] == []
    assert outcomes(review["waiting"]) == [(WAITING, "CANDIDATE", "faster")]
    assert outcomes(review["wins"]) == [(LANDED, "LANDED", "faster")]
    assert outcomes(review["rest"]) == [(PROFILE, "RECORDED", "profile"), (REJECTED, "REJECTED", "wrong_result")]

    shown = qx_json(released, "review", "show", LANDED)
    assert (shown["speedup"], shown["gates"]) == (SPEEDUP, {"oracle": "pass", "parity": "pass"})
    assert "kRepeats: 1" in shown["diff"]
    assert "+constexpr int kRepeats = 1;" in qx_json(released, "review", "show", WAITING)["diff"]
    assert f"qx review accept {WAITING}" in qx(released, "review", "show", WAITING).stdout

    beam = qx_json(released, "beam")
    [family] = beam["families"]
    assert (beam["device"], beam["damaged"], family["state"]) == (STORED_DEVICE, [], "ready")
    assert steps_of(family) == list(zip(STEPS, [LANDED, PROFILE, REJECTED, None], strict=True))

    report = qx_json(released, "report")
    assert (report["experiments"], report["damaged"]) == (4, [])
    assert [(gain["kernel"], gain["gain"]) for gain in report["gains"]] == [("scale", SPEEDUP)]
    page = (released / "build/report.html").read_text()
    assert all(each in page for each in (WAITING, LANDED, PROFILE, REJECTED))

    assert qx_json(released, "notebook", "check")["ok"]
    assert git(released, "status", "--porcelain") == ""


def test_a_run_resumes_with_only_the_open_step(released):
    share_builds(released)
    move_to_this_cpu(released)
    make_repository(released)
    stored = {path: path.read_bytes() for path in (released / "perf/results").rglob("*") if path.is_file()}

    [resumed] = qx_json(released, "run", "--beam")["experiments"]
    assert resumed["step"].startswith(STEPS[-1])
    assert (resumed["verdict"], resumed["reason"]) == ("REJECTED", "wrong_result")
    assert {path: path.read_bytes() for path in stored} == stored
    assert qx_json(released, "notebook", "check")["ok"]
