# SPDX-License-Identifier: MIT
"""A commit holds no secret, host name, home folder or uncommitted line, and of a long source only what changed."""

from pathlib import Path

import pytest

from landing_support import edited, hook, judged, loss, record, recording, win, with_documents, write
from qx.contract.records.experiment import GateResult, ModelUse
from qx.contract.workspace import Workspace
from qx.record.policy.check import check_commits
from qx.record.privacy.cleaning import cleaned
from qx.record.store import Store
from qx.record.whole import whole_patch
from support import PLANTED_SOURCE, commit_all, git

HOST = "build-farm-17"
MINE = "constexpr int kUnreleasedFeature = 7;"


@pytest.fixture(autouse=True)
def named_host(monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: f"{HOST}.corp.example")


def published(root):
    """All of the history, after the user has committed whatever lies under perf/."""
    git(root, "add", "perf")
    git(root, "commit", "-q", "--allow-empty", "-m", "chore: add the rest")
    return git(root, "log", "--patch")


def test_a_refusing_hooks_words_are_shown_and_never_stored(planted):
    refusal, notes = hook(planted, "pre-commit", f"echo 'denied for correcthorsebattery on {HOST}'; exit 1"), []
    assert record(planted, win(planted), commit=True, notes=notes).verdict == "KEPT"
    refusal.unlink()
    record(planted, loss(planted), commit=True)
    history = published(planted)
    assert "denied" in notes[0] and "the pre-commit hook refused" in history
    assert "correcthorse" not in history and HOST not in history


def test_text_is_cleaned_wherever_it_enters_a_record(planted, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "plainwordsonly")
    write(planted, {"qx.yaml": "targets: [cpu]\ngates: [{name: own, run: [make], proof: [ok]}]\n"})
    commit_all(planted)
    private = ["plainwordsonly", "ghp_" + "a1" * 12, "me:hunter2", HOST, f"{Path.home()}/"]
    words = "{} {} https://{}@example.invalid on {} in {}src".format(*private)
    output = f"`make` exited with 2: {words} with Zq81mNw4Lp0aXe"
    results = {"own": GateResult(status="fail", detail=output)}
    fields = {"title": words, "hypothesis": words, "diagnostic": words, "explanation": f"It failed: {output}."}
    record(planted, loss(planted, gate_results=results, **fields), commit=True, command=["try", words])
    history = published(planted)
    assert "`make` exited with 2" in history
    assert not [each for each in [*private, "Zq81mNw4Lp0aXe"] if each in history]


@pytest.mark.parametrize(
    "text", ["error: unexpected token: identifier", "x[i] < n, see #412", "max_tokens: 128000", f"{HOST}0 is another"]
)
def test_ordinary_text_stays(tmp_path, text):
    assert cleaned(text, tmp_path) == text


@pytest.mark.parametrize("candidate", ["an edit", "a copy"])
def test_the_users_uncommitted_lines_stay_in_their_clone(planted, candidate):
    write(with_documents(planted), edited(planted, "kRepeats = 16;\n", f"kRepeats = 16;\n{MINE}\n"))
    [text] = edited(planted, "= 16", "= 1").values()
    path = PLANTED_SOURCE if candidate == "an edit" else "kernels/scale/variants/copy.cpp"
    experiment = judged(planted, {path: text}, diagnostic=f"7 | {MINE}")
    with recording(planted, commit=True) as recorder:
        recorder.charge(ModelUse(role="author", model="m", transcript=recorder.save_transcript(text)))
        final = recorder.record(experiment)
    assert final.verdict == ("CANDIDATE" if candidate == "an edit" else "KEPT")
    history = published(planted)
    assert "kUnreleasedFeature" not in history and (candidate == "a copy" or "kRepeats = 1;" in history)
    assert Store(planted).get(final.id).patch == experiment.patch


def test_a_records_size_follows_its_patch(planted, tmp_path):
    short = record(planted, loss(planted), commit=True)
    filler = "".join(f"// line {number} of a long source\n" for number in range(7000))
    write(planted, {PLANTED_SOURCE: (planted / PLANTED_SOURCE).read_text() + filler})
    commit_all(planted, "docs: comment")
    first, second = (record(planted, win(planted, *step), commit=True) for step in ((16, 4), (4, 2)))
    store = Store(planted)
    assert len(filler) > 200_000 and store.path_of(first).stat().st_size <= store.path_of(short).stat().st_size
    assert not check_commits(Workspace.find(planted), "HEAD~2..HEAD").violations

    git(tmp_path, "clone", "-q", "--depth=1", f"file://{planted}", "colleague")
    history = Store(tmp_path / "colleague").experiments()
    for judged_whole, stored in zip((first, second), history[1:], strict=True):
        assert stored.patch.diff() == judged_whole.patch.diff()
        assert whole_patch(tmp_path / "colleague", stored, history) == judged_whole.patch
