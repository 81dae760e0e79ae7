# SPDX-License-Identifier: MIT
import os
import time

import psutil
import pytest

from landing_support import hook, write
from qx.base.errors import BadInput
from qx.git.commit import run_hook
from qx.git.files import files_matching, listed_files, repository_files
from qx.git.process import GitFailed, run_git
from qx.git.repo import Git, head_commit, init_repository, is_ignored, top_level
from support import commit_all, git


@pytest.fixture
def repository(tmp_path):
    init_repository(tmp_path)
    write(tmp_path, {".gitignore": "/ignored/\n"})
    return tmp_path


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_outside_a_repository_there_is_no_head_and_no_list(tmp_path):
    assert head_commit(tmp_path) is None and top_level(tmp_path) is None
    with pytest.raises(BadInput, match="git cannot list its files"):
        listed_files(tmp_path)


def test_a_repository_answers_from_a_subfolder(planted):
    write(planted, {"kernels/new.txt": ""})
    commit_all(planted)
    assert head_commit(planted / "kernels") == git(planted, "rev-parse", "HEAD").strip()
    assert top_level(planted / "kernels") == planted
    assert is_ignored(planted, "build/scratch") and not is_ignored(planted, "qx.yaml")


def test_a_missing_folder_is_not_taken_for_the_current_one(repository, monkeypatch):
    monkeypatch.chdir(repository)
    assert top_level(repository / "absent") is None


def test_names_come_back_byte_for_byte(repository):
    names = [os.fsdecode(b"latin-\xe9.h"), "line\nbreak.h", "größe.h"]
    write(repository, dict.fromkeys([*names, "ignored/a.h", "build/a.h"], "needle\n"))
    assert repository_files(repository) == sorted([".gitignore", *names])
    assert sorted(files_matching(repository, "needle", [".h"])) == sorted(names)


@pytest.mark.parametrize("place", ["outside", "inside", "ignored"])
def test_a_search_works_wherever_the_workspace_is(tmp_path, place):
    if place != "outside":
        init_repository(tmp_path)
    root = tmp_path / place
    write(tmp_path, {".gitignore": "/ignored/\n"})
    write(root, {"a/b.cpp": "needle\n", "c.cpp": "hay\n", "d.txt": "needle\n", "build/e.cpp": "needle\n"})
    assert files_matching(root, "ne+dle", [".cpp"]) == ["a/b.cpp"]
    assert files_matching(root, "absent", [".cpp"]) == []
    with pytest.raises(GitFailed, match="git grep failed"):
        files_matching(root, "(", [".cpp"])


def test_git_has_its_own_session_no_prompts_and_the_users_locale(repository, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    show = 'alias.probe=!echo $(cut -d" " -f6 /proc/$$/stat) $GIT_TERMINAL_PROMPT $LC_ALL'
    session, *environment = run_git(repository, "-c", show, "probe").split()
    assert int(session) != os.getsid(0) and environment == ["0", "C.UTF-8"]


def test_a_hook_needs_no_first_line_and_its_refusal_is_quoted(repository):
    hook(repository, "pre-commit", "").write_text("echo not today; exit 1\n")
    with pytest.raises(GitFailed, match=r"the pre-commit hook refused \(not today\)"):
        run_hook(Git.at(repository), "pre-commit")


def test_a_hooks_background_child_is_not_waited_for(repository):
    hook(repository, "post-commit", "sleep 60 & echo $! > pid")
    run_hook(Git.at(repository), "post-commit")
    child = int((repository / "pid").read_text())
    assert not has_ended(child)
    psutil.Process(child).kill()


def test_a_hook_that_hangs_is_ended(repository, monkeypatch):
    monkeypatch.setattr("qx.git.commit.HOOK_TIMEOUT_S", 1)
    hook(repository, "pre-commit", "echo $$ > pid; exec sleep 600")
    with pytest.raises(GitFailed, match="took over 1 s"):
        run_hook(Git.at(repository), "pre-commit")
    deadline = time.monotonic() + 30
    while not has_ended(int((repository / "pid").read_text())):
        assert time.monotonic() < deadline
        time.sleep(0.01)
