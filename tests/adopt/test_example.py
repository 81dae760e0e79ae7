# SPDX-License-Identifier: MIT
import shutil

import pytest

from qx.adopt import example
from qx.base.errors import NeedsPerson
from qx.base.progress import Progress
from qx.contract.workspace import Workspace
from qx.propose.patches.candidates import from_diff
from qx.record.backlog.reader import read_backlog
from support import PROJECT, git, qx, qx_json


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root = tmp_path_factory.mktemp("example") / "a new folder"
    qx_json(root.parent, "init", "--example", root)
    return Workspace.find(root)


def test_the_example_is_one_clean_commit_of_real_files(made):
    assert git(made.root, "rev-list", "--count", "HEAD").strip() == "1"
    assert git(made.root, "status", "--porcelain", "--ignored") == ""
    assert not [path for path in made.root.rglob("*") if path.is_symlink()]
    assert made.read("AGENTS.md") == (PROJECT / "AGENTS.md").read_text()
    assert made.settings.targets in (["cpu"], ["intel-gpu"], ["nvidia-gpu"])
    qx(made.root, "notebook", "check")


def test_each_kernel_has_a_plain_default_and_two_rivals_with_knobs(made):
    assert made.kernel_names() == ["gemm", "rms_norm", "softmax"]
    for name in made.kernel_names():
        contract = made.kernel(name).contract
        assert contract.default == "plain"
        assert sum(bool(variant.knobs) for key, variant in contract.variants.items() if key != "plain") >= 2


def test_every_step_of_the_backlog_can_be_taken(made):
    backlog = read_backlog(made.root)
    assert 3 <= len(backlog.families) <= 5
    assert backlog.cleanup
    assert {family.kernel for family in backlog.families[:3]} == set(example.KERNELS)
    steps = [(made.kernel(family.kernel), step) for family in backlog.families for step in family.steps]
    assert {step.action for _, step in steps} == {"tune", "patch"}
    for kernel, step in steps:
        if step.action == "tune":
            assert step.argument in kernel.contract.variants
        else:
            patch = from_diff(made, made.read(step.argument), step.argument)
            assert all(path.startswith(kernel.folder) for path in patch.paths)


def test_work_on_the_shipped_kernels_does_not_reach_the_example(tmp_path, monkeypatch):
    untouched = example.example_files("cpu")
    shipped = shutil.copytree(example.SHIPPED, tmp_path / "shipped")
    contract = shipped / "kernels/softmax/kernel.yaml"
    contract.write_text(contract.read_text().replace("default: plain", "default: online"))
    (shipped / "kernels/softmax/routes").mkdir(exist_ok=True)
    (shipped / "kernels/softmax/routes/some-cpu.yaml").write_text("device: some cpu\nclass: cpu\n")
    shutil.copytree(shipped / "kernels/gemm", shipped / "kernels/another")
    monkeypatch.setattr(example, "SHIPPED", shipped)
    assert example.example_files("cpu") == untouched


@pytest.mark.parametrize("target", [".", "notes.txt"])
def test_something_in_the_way_is_refused_and_kept(tmp_path, target):
    (tmp_path / "notes.txt").write_text("mine")
    result = qx(tmp_path, "init", "--example", tmp_path / target, status=2)
    assert "new or empty folder" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("existed", [False, True])
def test_a_failed_commit_leaves_nothing(tmp_path, monkeypatch, existed):
    root = tmp_path / "example"
    if existed:
        root.mkdir()
    monkeypatch.setenv("GIT_AUTHOR_DATE", "not a date")
    with pytest.raises(NeedsPerson, match="git"):
        example.create_example(root, Progress())
    assert list(tmp_path.rglob("*")) == ([root] if existed else [])
