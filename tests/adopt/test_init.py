# SPDX-License-Identifier: MIT
import json

import pytest

from adoptable import MANIFEST, make_adoptable
from qx.adopt.workspace import initialize
from qx.base.errors import BadInput
from qx.contract.workspace import Workspace
from qx.git.files import repository_files
from support import commit_all, git, qx, qx_json


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_adopting_changes_no_file_and_a_second_call_adds_none(tmp_path):
    root = make_adoptable(tmp_path / "repository")
    before = contents(root)
    first = qx_json(root, "init", ".")
    after = contents(root)
    second = qx_json(root, "init", ".")

    assert before.items() <= after.items()
    assert (first["kind"], first["targets"]) == ("adopted", ["intel-gpu"])
    assert (second["kind"], second["created"], contents(root)) == ("existing", [], after)
    (root / "build" / "report.html").write_text("")
    assert "build" not in git(root, "status", "--porcelain", "-uall")


def test_finds_the_preset_that_compiles_kernels_and_builds_before_parity(tmp_path):
    root = make_adoptable(tmp_path / "repository")
    initialize(root)
    settings = Workspace.find(root).settings

    assert {gate.name: gate.run for gate in settings.gates} == {
        "build": ["cmake --preset device", "cmake --build --preset all"],
        "ctest": ["ctest --preset smoke --verbose"],
        "parity_script": ["bash bindings/torch/build.sh", "python bindings/torch/check_parity.py"],
    }
    assert (settings.repository.manifest, settings.repository.registry) == (MANIFEST, "registry")
    assert settings.repository.results.contract == "0.1"


def test_a_repository_without_presets_gets_a_plain_cmake_build(tmp_path):
    root = make_adoptable(tmp_path / "repository")
    (root / "CMakePresets.json").unlink()
    initialize(root)
    assert Workspace.find(root).settings.gates[1].run == ["ctest --test-dir build/gates --verbose"]


def test_a_new_folder_becomes_a_workspace_where_a_kernel_can_start(tmp_path):
    root = tmp_path / "new one"
    assert initialize(root).kind == "new"
    qx(root, "notebook", "check")
    started = qx_json(root, "kernel", "add", "twice", "--no-model", status=3)

    assert started["state"] == "draft"
    assert "routed: true" in (root / started["contract"]).read_text()
    assert Workspace.find(root).kernel_names() == []


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [("CMakePresets.json", '{\n"version": 3,,}', "CMakePresets.json:2"), (MANIFEST, "operations: [", "kernels.yaml:")],
)
def test_a_broken_file_is_named_and_nothing_is_written(tmp_path, path, text, message):
    root = make_adoptable(tmp_path / "repository")
    (root / path).write_text(text)
    before = contents(root)
    with pytest.raises(BadInput, match=message):
        initialize(root)
    assert contents(root) == before


def test_refuses_a_file_and_a_part_of_a_repository(tmp_path):
    root = make_adoptable(tmp_path / "repository")
    with pytest.raises(BadInput, match="cannot be a folder"):
        initialize(root / "CMakeLists.txt")
    with pytest.raises(BadInput, match="part of the repository"):
        initialize(root / "kernels")


def test_the_preset_is_for_the_target_and_an_option_turns_sycl_on(tmp_path):
    root = make_adoptable(tmp_path / "repository")
    targets = {"sycl-a": "nvptx64-nvidia-cuda", "sycl-cpu": "", "sycl-b": "spir64"}
    presets = [
        {"name": name, "cacheVariables": {"CMAKE_CXX_COMPILER": "icpx", "FOR": to}} for name, to in targets.items()
    ]
    (root / "CMakePresets.json").write_text(json.dumps({"version": 3, "configurePresets": presets}))
    options = 'option(TOY_SYCL "use SYCL" OFF)\noption(TOY_SYCL_F16 "use f16" OFF)\n'
    (root / "CMakeLists.txt").write_text((root / "CMakeLists.txt").read_text() + options)
    initialize(root)
    assert Workspace.find(root).settings.gates[0].run[0] == "cmake --preset sycl-b -DTOY_SYCL=ON -B build/gates"


def test_says_when_git_would_ignore_its_files(tmp_path):
    root = make_adoptable(tmp_path / "repository")
    (root / ".gitignore").write_text("*.yaml\n")
    assert "git ignores files such as qx.yaml, kernels/NAME/kernel.yaml" in initialize(root).describe()


@pytest.mark.parametrize("has_gitignore", [True, False])
def test_new_files_in_a_tracked_build_folder_stay_in_gits_sight(tmp_path, has_gitignore):
    root = make_adoptable(tmp_path / "repository")
    (root / ".gitignore").write_text("") if has_gitignore else (root / ".gitignore").unlink()
    (root / "build").mkdir()
    (root / "build/release.sh").write_text("")
    commit_all(root)
    initialize(root)
    for path in ("build/new.sh", "build/report.html", "build/qx/binary", "build/scratch/file"):
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_text("")

    assert git(root, "status", "--porcelain", "-uall", "build") == "?? build/new.sh\n"
    assert "build/release.sh" in repository_files(root)
