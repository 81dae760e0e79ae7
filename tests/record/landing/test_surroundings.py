# SPDX-License-Identifier: MIT
"""Landing among formatting hooks, submodules, links, sparse and autocrlf clones, and kernels that no commit has."""

import pytest

from landing_support import (
    CONTRACT,
    ROUTE,
    ROUTE_TEXT,
    baseline,
    edited,
    hook,
    judged,
    loss,
    record,
    win,
    with_documents,
    write,
)
from qx.base.errors import BadInput, NeedsPerson
from qx.contract.records.experiment import Decision
from qx.contract.workspace import Workspace
from qx.git.commit import has_hook
from qx.git.repo import Git
from qx.record.landing.own_edits import KERNEL_ADDED
from qx.record.policy.check import check_commits
from qx.record.store import Store
from support import PLANTED_SOURCE, commit_all, git, qx_json

FORMAT = f"sed -i 's/ = \\([0-9]*\\); */  =  \\1;/' {PLANTED_SOURCE}"


@pytest.mark.parametrize("script", [f"{FORMAT}; git add -u", f"{FORMAT}; git diff --quiet -- kernels"])
def test_a_formatting_hook_holds_no_later_win_back(planted, script):
    hook(planted, "pre-commit", script)
    assert record(planted, win(planted, 16, 4), commit=True).verdict == "LANDED"
    assert record(planted, judged(planted, edited(planted, "  =  4;", " = 2;")), commit=True).verdict == "LANDED"
    assert "kRepeats  =  2;" in git(planted, "show", f"HEAD:{PLANTED_SOURCE}")
    assert not git(planted, "status", "--porcelain")
    assert not check_commits(Workspace.find(planted), "HEAD~2..HEAD").violations
    write(planted, edited(planted, "// Does", "// Mine. Does"))
    assert record(planted, judged(planted, edited(planted, "  =  2;", " = 1;")), commit=True).verdict == "CANDIDATE"


def test_a_hook_in_gits_configuration_counts(planted):
    repository = Git.at(planted)
    assert not has_hook(repository, "pre-commit")
    git(planted, "config", "hook.lint.command", "false")
    git(planted, "config", "hook.lint.event", "pre-commit")
    assert has_hook(repository, "pre-commit") and not has_hook(repository, "commit-msg")
    git_runs_it = repository.ask("commit", "--allow-empty", "-m", "chore: nothing") is None
    assert record(planted, win(planted), commit=True).verdict == ("KEPT" if git_runs_it else "LANDED")


def test_wins_in_a_submodule_are_kept_one_after_another(planted):
    inner = planted / "kernels/scale/variants"
    git(planted, "rm", "-rq", "--cached", inner)
    git(inner, "init", "-q")
    git(inner, "add", "-A")
    git(inner, "-c", "user.name=a", "-c", "user.email=a@example.invalid", "commit", "-qm", "start")
    commit_all(planted)
    for step in ((16, 4), (4, 2)):
        final = record(planted, win(planted, *step), commit=True)
        assert final.verdict == "KEPT" and "kernels/scale/variants is a submodule" in final.explanation
    assert git(planted, "ls-tree", "HEAD", "kernels/scale/variants").startswith("160000")
    write(planted, edited(planted, "// Does", "// Mine. Does"))
    assert record(planted, win(planted, 2, 1), commit=True).waits == [f"{PLANTED_SOURCE} has your uncommitted edits"]


def test_a_sparse_checkout_without_perf_gets_no_starter_files(planted):
    git(with_documents(planted), "sparse-checkout", "set", "kernels")
    with pytest.raises(NeedsPerson, match="git sparse-checkout add perf"):
        record(planted, loss(planted))
    assert not (planted / "perf").exists()
    git(planted, "sparse-checkout", "add", "perf")
    assert record(planted, win(planted), commit=True).verdict == "LANDED"


@pytest.mark.parametrize("link", ["perf", "perf/results"])
@pytest.mark.parametrize("inside", [True, False])
def test_a_tracked_link_stays_a_link(planted, tmp_path, link, inside):
    target = (planted if inside else tmp_path) / "elsewhere"
    target.mkdir()
    (planted / link).parent.mkdir(exist_ok=True)
    (planted / link).symlink_to(target)
    commit_all(planted)
    with pytest.raises(NeedsPerson if inside else BadInput, match="link"):
        record(planted, win(planted), commit=True)
    assert not git(planted, "status", "--porcelain") and not list(target.iterdir())
    if inside:
        assert record(planted, win(planted)).verdict == "KEPT"


def test_a_revert_follows_no_link_out_of_the_workspace(planted, tmp_path):
    record(planted, judged(planted, {ROUTE: ROUTE_TEXT}), commit=True)
    (planted / ROUTE).symlink_to((planted / ROUTE).rename(tmp_path / "shared.yaml"))
    commit_all(planted)
    with pytest.raises(NeedsPerson, match="is no file of the workspace"):
        record(planted, judged(planted, {ROUTE: None}, verdict="RECORDED", reason="reverted"), apply_patch=True)
    assert (tmp_path / "shared.yaml").read_text() == ROUTE_TEXT and (planted / ROUTE).is_symlink()


@pytest.mark.parametrize("filler", [0, 1000])
def test_an_autocrlf_clone_keeps_the_gain_and_can_revert(planted, tmp_path, filler):
    write(planted, {PLANTED_SOURCE: (planted / PLANTED_SOURCE).read_text() + "// filler\n" * filler})
    original = (with_documents(planted) / PLANTED_SOURCE).read_text()
    landed, clone = record(planted, win(planted), commit=True), tmp_path / "clone"
    settings = ["core.autocrlf=true", "user.name=a", "user.email=a@example.invalid"]
    git(tmp_path, "clone", "-q", *(f"--config={each}" for each in settings), planted, clone)
    assert [gain["wins"] for gain in qx_json(clone, "report")["gains"]] == [[landed.id]]
    qx_json(clone, "review", "revert", landed.id, "--commit")
    assert (clone / PLANTED_SOURCE).read_bytes().decode() == original.replace("\n", "\r\n")
    assert git(clone, "show", f"HEAD:{PLANTED_SOURCE}") == original and not git(clone, "status", "--porcelain")


def test_a_latin_1_byte_in_a_source_lands_unchanged(planted):
    source = planted / PLANTED_SOURCE
    source.write_bytes(original := b"// caf\xe9\n" + source.read_bytes())
    commit_all(planted)
    text = Workspace.find(planted).read(PLANTED_SOURCE).replace("= 16", "= 1")
    assert record(planted, judged(planted, {PLANTED_SOURCE: text}), commit=True).verdict == "LANDED"
    assert source.read_bytes() == original.replace(b"= 16", b"= 1") and not git(planted, "status", "--porcelain")
    assert not check_commits(Workspace.find(planted), None).violations


@pytest.fixture
def added(planted):
    """As `qx kernel add` leaves a workspace: the kernel is in no commit."""
    git(planted, "rm", "-rq", "--cached", "kernels")
    git(planted, "commit", "-qm", "chore: start without a kernel")
    record(planted, baseline(planted, decisions=[KERNEL_ADDED]))
    return planted


def test_the_first_wins_of_a_new_kernel_are_applied(added):
    copy, contract = "kernels/scale/variants/copy.cpp", (added / CONTRACT).read_text()
    variant = {copy: "int a;\n", CONTRACT: f"{contract}  copy: {{source: variants/copy.cpp}}\n"}
    assert record(added, judged(added, variant)).verdict == "KEPT"
    assert record(added, win(added, 16, 4)).verdict == "KEPT"
    final = record(added, win(added, 4, 2), commit=True)
    assert final.verdict == "KEPT" and "so commit that first" in final.explanation
    commit_all(added, "feat: add scale")
    assert not check_commits(Workspace.find(added), None).violations
    assert record(added, win(added, 2, 1), commit=True).verdict == "LANDED"


def test_a_win_that_waits_for_the_users_edits_names_the_way_on(added):
    write(added, edited(added, "// Does", "// Mine. Does"))
    waiting = record(added, win(added))
    assert waiting.verdict == "CANDIDATE" and f"then run `qx review accept {waiting.id}`" in waiting.explanation
    accepted = win(added, decisions=[Decision(rule="review", outcome="accept", reason="")], refers_to=[waiting.id])
    with pytest.raises(NeedsPerson, match="Commit or undo those edits"):
        record(added, accepted)
    assert len(Store(added).experiments()) == 2
    commit_all(added)
    assert record(added, accepted).verdict == "KEPT"
