# SPDX-License-Identifier: MIT
"""--push sends the current branch to its namesake, where `git push` would, or stops before anything is recorded."""

import pytest

from landing_support import loss, record, win
from qx.base.errors import BadInput, NeedsPerson
from qx.git.push import push_branch
from qx.git.repo import Git
from qx.record.store import Store
from support import git


@pytest.fixture
def remotes(planted, tmp_path):
    for name in ("origin", "fork"):
        git(tmp_path, "init", "-q", "--bare", name)
        git(planted, "remote", "add", name, tmp_path / name)
    git(planted, "push", "-qu", "origin", "main")

    def branches():
        listing = "--format=%(refname:short) %(objectname)"
        rows = [
            (name, row) for name in ("origin", "fork") for row in git(tmp_path / name, "branch", listing).split("\n")
        ]
        return {f"{name}/{row.split()[0]}": row.split()[1] for name, row in rows if row}

    return branches


@pytest.mark.parametrize(
    ("start", "settings", "target"),
    [
        ("--track", {}, None),
        ("--track", {"push.default": "upstream"}, None),
        ("--track", {"push.default": "nothing"}, None),
        ("--track", {"push.default": "matching"}, None),
        ("--track", {"remote.origin.push": "refs/heads/ideas:refs/heads/main"}, None),
        ("--track", {"push.default": "current"}, "origin/ideas"),
        ("--track", {"remote.pushDefault": "fork"}, "fork/ideas"),
        ("--track", {"remote.pushDefault": "origin", "branch.ideas.pushRemote": "fork"}, "fork/ideas"),
        ("--no-track", {}, None),
        ("--no-track", {"push.autoSetupRemote": "true"}, "origin/ideas"),
        ("--no-track", {"remote.origin.push": "refs/heads/*:refs/heads/*"}, "origin/ideas"),
    ],
)
def test_only_a_branch_of_the_same_name_moves(planted, remotes, start, settings, target):
    git(planted, "switch", "-q", start, "-c", "ideas", "origin/main")
    git(planted, "commit", "-q", "--allow-empty", "-m", "chore: private")
    for key, value in settings.items():
        git(planted, "config", key, value)
    expected = remotes()
    if target:
        push_branch(Git.at(planted), "refs/heads/ideas")
        expected[target] = git(planted, "rev-parse", "HEAD").strip()
    else:
        with pytest.raises(NeedsPerson, match="or leave out --push"):
            record(planted, loss(planted), commit=True, push=True)
        assert not Store(planted).experiments()
    assert remotes() == expected


def test_each_commit_is_pushed_and_never_forced(planted, remotes):
    with pytest.raises(BadInput, match="Add --commit"):
        record(planted, loss(planted), push=True)
    record(planted, loss(planted), commit=True, push=True)
    assert remotes() == {"origin/main": git(planted, "rev-parse", "HEAD").strip()}
    theirs = git(planted, "commit-tree", "-p", "HEAD", "-m", "theirs", "HEAD^{tree}").strip()
    git(planted, "push", "-q", "origin", f"{theirs}:main")
    with pytest.raises(NeedsPerson, match="never forces"):
        record(planted, win(planted), commit=True, push=True)
    assert remotes() == {"origin/main": theirs}
    assert Store(planted).experiments()[-1].verdict == "LANDED" and not git(planted, "status", "--porcelain")
