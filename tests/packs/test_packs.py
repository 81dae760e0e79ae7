# SPDX-License-Identifier: MIT
"""What a pack holds, what it may replace, and what opening one changes.

released.qxpack is what the release bcf2151 made of tests/workspaces/released, with a line of text in place of each
binary. Never regenerate it with a later qx.
"""

import zipfile
from pathlib import Path

import pytest

from landing_support import ROUTE, ROUTE_TEXT, edited, judged, loss, record, win, with_documents, write
from qx.base.errors import BadInput, NeedsPerson
from qx.base.progress import Progress
from qx.beam.state import BeamInputs
from qx.contract.workspace import Workspace
from qx.experiment.pipeline import PipelineOptions, open_pipeline
from qx.packs.building import _backlog_patches, build_ahead
from qx.packs.contents import PackContents
from qx.packs.opening import OPENED, open_pack
from qx.packs.results import export_results, import_results
from qx.record.backlog import reader
from qx.record.documents import notebook
from qx.record.store import Store
from support import PLANTED_SOURCE, PROJECT, commit_all, git, qx, qx_json

RELEASED = PROJECT / "tests/workspaces/released"
RELEASED_PACK = RELEASED.with_suffix(".qxpack")


def members(pack):
    with zipfile.ZipFile(pack) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repacked(path, changes):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members(RELEASED_PACK) | changes).items():
            if content is not None:
                archive.writestr(name, content)
    return path


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def packed_files(root, uncommitted=False):
    contents = PackContents(Workspace.find(root), uncommitted)
    return contents.files(contents.code(["scale"], []))


def test_a_pack_holds_nothing_private(planted, tmp_path):
    write(planted, {".gitignore": "/build/\nperf/results/*\n"})
    kept = record(with_documents(planted), judged(planted, {ROUTE: ROUTE_TEXT}))
    write(planted, {f"perf/results/{kept.run[:10]}/{kept.run}/mine.json": '{"private": 1}'})
    for path in (notebook.PATH, reader.PATH, "qx.yaml"):
        write(planted, {path: f"# A private line\n{(planted / path).read_text()}"})
    build_ahead(Workspace.find(planted), [], [], "spir64", tmp_path / "a.qxpack", Progress())
    packed = members(tmp_path / "a.qxpack")
    for private in (b"A private line", b'"private"', bytes(Path.home()) + b"/", bytes(planted)):
        assert not [name for name, content in packed.items() if private in content]
    assert packed[ROUTE].decode() == ROUTE_TEXT and kept.id.encode() in packed[notebook.PATH]
    assert Store(planted).path_of(kept).read_bytes() in packed.values()


def test_uncommitted_code_is_packed_only_on_request(planted):
    write(planted, edited(planted, "// Does", "// Mine. Does"))
    with pytest.raises(NeedsPerson, match=f"uncommitted work in {PLANTED_SOURCE}"):
        packed_files(planted)
    assert b"Mine." in packed_files(planted, uncommitted=True)[PLANTED_SOURCE]


def test_the_beam_and_the_settings_go_as_saved_but_without_the_home_folder(planted):
    with_documents(planted)
    backlog, settings = (
        (RELEASED / reader.PATH).read_text(),
        f"compiler: {Path.home()}/bin/icpx\ntargets: [intel-gpu]\n",
    )
    write(planted, {reader.PATH: backlog, "qx.yaml": settings})
    packed = packed_files(planted)
    assert packed[reader.PATH].decode() == backlog
    write(planted, {"qx.yaml": packed["qx.yaml"].decode()})
    settings = Workspace.find(planted).settings
    assert (str(settings.compiler), list(settings.targets)) == ("~/bin/icpx", ["intel-gpu"])


def test_a_pack_and_its_results_replace_only_their_own_kind(planted, tmp_path):
    workspace, results = Workspace.find(planted), tmp_path / "results.json"
    assert "not a file of qx's results" in qx(planted, "pack", "results", PLANTED_SOURCE, status=2).stderr
    with pytest.raises(BadInput, match="not a pack"):
        build_ahead(workspace, [], [], "spir64", planted / PLANTED_SOURCE, Progress())
    assert not git(planted, "status", "--porcelain")
    assert export_results(workspace, results) == 0
    record(planted, loss(planted))
    assert export_results(workspace, results) == 1
    (tmp_path / "old.qxpack").write_bytes(RELEASED_PACK.read_bytes())
    build_ahead(workspace, [], [], "spir64", tmp_path / "old.qxpack", Progress())
    assert "perf/patches/no_factor.diff" not in members(tmp_path / "old.qxpack")


def test_a_newer_pack_brings_its_sources_to_an_unused_folder(tmp_path):
    away, route = tmp_path / "away", "kernels/scale/routes/stored-test-cpu.yaml"
    open_pack(RELEASED_PACK, away)
    newer = repacked(tmp_path / "newer.qxpack", {PLANTED_SOURCE: b"// newer\n", route: None})
    open_pack(newer, away)
    assert files_in(away) == members(newer) | {OPENED: (away / OPENED).read_bytes()}


@pytest.mark.parametrize("work", ["an edit", "results", "results, opened by the release"])
def test_a_folder_with_work_in_it_takes_builds_but_no_other_sources(tmp_path, work):
    away = tmp_path / "away"
    open_pack(RELEASED_PACK, away)
    if work == "an edit":
        write(away, edited(away, "// Does", "// Mine. Does"))
    else:
        record(away, judged(away, {ROUTE: ROUTE_TEXT}))
    if work.endswith("release"):
        (away / OPENED).unlink()
    before = files_in(away)
    with pytest.raises(BadInput, match=f"another {PLANTED_SOURCE}.* Open the pack in a new folder"):
        open_pack(repacked(tmp_path / "newer.qxpack", {PLANTED_SOURCE: b"// newer\n"}), away)
    assert files_in(away) == before
    open_pack(repacked(tmp_path / "more.qxpack", {"build/qx/keys/more": b"key"}), away)
    assert files_in(away) == before | {"build/qx/keys/more": b"key", OPENED: (away / OPENED).read_bytes()}


def test_wins_in_a_long_source_come_home_from_a_folder_inside_a_repository(planted, tmp_path):
    write(planted, {PLANTED_SOURCE: (planted / PLANTED_SOURCE).read_text() + "// filler\n" * 1000})
    commit_all(planted)
    emptied = dict.fromkeys(name for name in members(RELEASED_PACK) if name.startswith(("perf/", "kernels/")))
    away = planted / "away"
    open_pack(repacked(tmp_path / "a.qxpack", emptied | packed_files(planted)), away)
    assert [record(away, win(away, *step)).verdict for step in ((16, 4), (4, 2))] == ["KEPT", "KEPT"]
    export_results(Workspace.find(away), tmp_path / "results.json")
    with open_pipeline(Workspace.find(planted), Progress(), PipelineOptions(apply=True, commit=True)) as pipeline:
        assert [each.verdict for each in import_results(pipeline, tmp_path / "results.json")] == ["LANDED", "LANDED"]
    assert git(planted, "show", f"HEAD:{PLANTED_SOURCE}") == (away / PLANTED_SOURCE).read_text()
    assert not git(planted, "status", "--porcelain")


def test_a_pack_of_the_release_opens_whole(tmp_path, monkeypatch):
    away = tmp_path / "away"
    qx(tmp_path, "pack", "open", RELEASED_PACK, away)
    assert files_in(away).items() >= members(RELEASED_PACK).items()
    review = qx_json(away, "review")
    assert [[each["id"] for each in review[part]] for part in ("wins", "waiting", "damaged")] == [
        ["x42741aed"],
        ["x59693c66"],
        [],
    ]
    # With no compiler there, a setting builds only if its key is still the one that the release gave it.
    monkeypatch.setattr("qx.packs.building.build_worker", lambda *_: None)
    summary = build_ahead(Workspace.find(away), [], [], "spir64", None, Progress())
    assert (summary.built, summary.failed) == (9, 0)


@pytest.mark.parametrize(
    "family",
    [
        "### 1. Idea\n- Steps: patch perf/a.diff",
        "### 1. Idea\n- Steps: tune plain, then patch perf/a.diff -> tune plain",
        "### 1. Idea\n- Steps: patch perf/a.diff + tune plain",
        "### 1. Idea\n- Steps: patch perf/a.diff=> tune plain",
        "### 1. Idea\n- Steps: **patch** perf/a.diff",
        "### 1. Cleanup\n- Steps: patch perf/a.diff",
    ],
)
def test_a_pack_takes_each_patch_that_a_run_would_read(planted, family):
    write(planted, {"perf/a.diff": "@@\n", reader.PATH: f"## Beam\n\n{family}\n"})
    workspace = Workspace.find(planted)
    steps = [step for each in BeamInputs.read(workspace).families for step in each.steps]
    assert _backlog_patches(workspace) == [step.path for step in steps if hasattr(step, "path")] == ["perf/a.diff"]
