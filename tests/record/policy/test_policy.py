# SPDX-License-Identifier: MIT
import re
import shutil
import subprocess

import pytest

from landing_support import (
    CONTRACT,
    DEVICE,
    ENVIRONMENT,
    REFERENCE,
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
from qx.base.errors import BadInput
from qx.base.files import digest
from qx.base.yamlfile import load_data
from qx.contract.records.experiment import Decision
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Workspace
from qx.record.documents import notebook
from qx.record.documents.markdown import Page
from qx.record.documents.migrate import migrate
from qx.record.policy.check import check_commits, check_staged
from qx.record.policy.claims import claims_speed
from qx.record.policy.formatting import same_meaning
from qx.record.policy.hooks import install_hooks
from qx.record.store import Store
from support import PLANTED_SOURCE, PROJECT, commit_all, git, qx, qx_json

WIDE = "kernels/scale/variants/wide.cpp"
FIRST, SECOND = "## 2026-01-01: one — KEPT\n\nIt won.\n\n", "## 2026-01-02: two — REJECTED\n\nIt lost.\n\n"


def broken_rules(root, files=None, message="chore: edit"):
    """Commits all that there is, and checks it both staged and committed."""
    write(root, files or {})
    git(root, "add", "-A")
    staged = check_staged(Workspace.find(root), message).violations
    git(root, "commit", "-q", "--allow-empty", "-m", message)
    found = [(violation.rule, violation.path) for violation in check_commits(Workspace.find(root), None).violations]
    assert found == [(violation.rule, violation.path) for violation in staged]
    return found


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [(PLANTED_SOURCE, "= 16", "= 1"), (CONTRACT, "rows: 128", "rows: 64"), (REFERENCE, "factor", "other")],
)
def test_a_change_of_code_or_benchmark_needs_a_record(planted, path, old, new):
    assert broken_rules(planted, edited(planted, old, new, path)) == [("evidence", path)]


def test_a_gpus_baselines_need_no_record_but_other_python_does(planted):
    files = {"kernels/scale/gpu_baselines.py": "A = 1\n", "kernels/scale/helpers.py": "A = 1\n"}
    assert broken_rules(planted, files) == [("evidence", "kernels/scale/helpers.py")]


def test_adding_or_removing_a_route_needs_a_record(planted):
    assert broken_rules(planted, {ROUTE: ROUTE_TEXT}) == [("evidence", ROUTE)]
    (planted / ROUTE).unlink()
    assert broken_rules(planted) == [("evidence", ROUTE)]


def test_sources_and_headers_count_wherever_the_contract_finds_them(planted):
    source = '#include "../shared/math.hpp"\n' + (planted / PLANTED_SOURCE).read_text()
    write(planted, {"src/scale.cpp": source, "shared/math.hpp": "int a;", "src/other.cpp": "int a;"})
    write(planted, edited(planted, "variants/plain.cpp", "../../src/scale.cpp", CONTRACT))
    commit_all(planted)
    files = {"src/scale.cpp": f"{source}int b;", "shared/math.hpp": "int b;", "src/other.cpp": "int b;"}
    assert broken_rules(planted, files) == [("evidence", "shared/math.hpp"), ("evidence", "src/scale.cpp")]


def test_docs_comments_and_formatting_pass(planted):
    files = {
        PLANTED_SOURCE: (planted / PLANTED_SOURCE).read_text().replace("\n  ", " // why\r\n\t"),
        REFERENCE: (planted / REFERENCE).read_text() + "\n# why\n",
        "kernels/scale/README.md": "words",
    }
    assert not broken_rules(planted, files | edited(planted, "summary: Each", "# why\nsummary: Every", CONTRACT))


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("#include <b>\n#include <a>\nint  x=1 ;/* c */", "#include <a>\n#include <b>\n\nint x = 1;", True),
        ("#define F(x) \\\n  x", "#define F(x) x", True),
        ("#define F(x) x", "#define F (x) x", False),
        ("#pragma unroll\nint x;", "#pragma unroll int x;", False),
        ("a++ + b", "a + ++b", False),
        ('f("a // b")', 'f("a // c")', False),
        ("int n = 1'000; // it's\nint a;", "int n = 1'000; // it's\nint b;", False),
        ("// note\nint a;", "// note \\\nint a;", False),
    ],
)
def test_formatting_of_cpp(one, other, same):
    assert same_meaning("a.cpp", one, other) is same


def test_a_record_counts_for_its_very_content(planted):
    record(planted, win(planted))
    assert not broken_rules(planted, edited(planted, "// Does", "// It does"), "perf(scale): 4x faster")
    assert broken_rules(planted, edited(planted, "kRepeats = 1", "kRepeats = 2")) == [("evidence", PLANTED_SOURCE)]


@pytest.mark.parametrize(
    "flaw",
    [
        {"verdict": "REJECTED", "reason": "slower"},
        {"verdict": "DEFERRED", "reason": "needs_device"},
        {"gates": {"oracle": "pass", "parity": "not_run"}},
        {"timings": []},
        {
            "environment": ENVIRONMENT.model_copy(
                update={"device": DEVICE.model_copy(update={"device_class": "nvidia-gpu", "name": "H100"})}
            )
        },
    ],
)
def test_only_a_confirmed_win_is_evidence_for_code(planted, flaw):
    final = record(planted, win(planted, **flaw), apply=False)
    assert broken_rules(planted, final.patch.after) == [("evidence", PLANTED_SOURCE)]


def test_a_baseline_covers_new_cases_but_not_new_code(planted):
    write(planted, edited(planted, "rows: 128", "rows: 64", CONTRACT) | edited(planted, "= 16", "= 1"))
    record(planted, baseline(planted))
    assert broken_rules(planted) == [("evidence", PLANTED_SOURCE)]


@pytest.mark.parametrize(("ran", "passes"), [("int a;", True), ("int b;", False)])
def test_a_header_that_was_left_out_comes_in_with_a_baseline_that_ran_it(planted, ran, passes):
    header = "kernels/common/math.hpp"
    write(planted, edited(planted, "#include <sycl", '#include "../../common/math.hpp"\n#include <sycl'))
    commit_all(planted)
    write(planted, {header: "int a;"})
    record(planted, baseline(planted).model_copy(update={"incumbent": {header: digest(ran)}}))
    assert broken_rules(planted) == ([] if passes else [("evidence", header)])


def test_a_new_kernel_comes_in_with_its_baseline(planted, tmp_path):
    aside = shutil.move(planted / "kernels", tmp_path / "aside")
    assert not broken_rules(planted)
    shutil.copytree(aside, planted / "kernels")
    git(planted, "add", "-A")
    assert len(check_staged(Workspace.find(planted)).violations) == 3
    record(planted, baseline(planted))
    assert not broken_rules(planted)


def test_qxs_own_commits_pass_its_hook(planted):
    qx(planted, "policy", "install-hook")
    landed = record(planted, win(planted, title="make it 9x faster"), commit=True)
    assert landed.verdict == "LANDED", landed.explanation
    write(planted, edited(planted, "kRepeats = 1", "kRepeats = 2"))
    refused = subprocess.run(["git", "commit", "-am", "chore: tweak"], cwd=planted, capture_output=True, text=True)
    assert refused.returncode and "qx try scale" in refused.stderr


def test_losses_reverts_and_unrouted_variants_pass_as_qx_commits_them(planted):
    first = git(planted, "rev-parse", "HEAD").strip()
    record(planted, loss(planted, title="scale: 2x faster"), commit=True)
    landed = record(planted, win(planted))
    record(planted, baseline(planted), commit=True)
    undo = judged(planted, landed.patch.reversed().after, verdict="RECORDED", reason="reverted", timings=[])
    record(planted, undo, apply_patch=True, commit=True)
    files = {WIDE: "int a;", CONTRACT: (planted / CONTRACT).read_text() + "  wide: {source: variants/wide.cpp}\n"}
    deferred = judged(planted, files, verdict="DEFERRED", reason="needs_device", timings=[], gates={})
    record(planted, deferred, apply_patch=True, commit=True)
    report = check_commits(Workspace.find(planted), f"{first}..HEAD")
    assert len(report.checked) == 4 and not report.violations and WIDE in git(planted, "ls-files")
    assert broken_rules(planted, edited(planted, "default: plain", "default: wide", CONTRACT)) == [
        ("evidence", CONTRACT)
    ]


@pytest.mark.parametrize(
    ("message", "claims"),
    [
        ("perf: tune it", True),
        ("perf(scale): tune it", True),
        ("docs: now 12% faster", True),
        ("Tidy up\n\nA speedup of 1.3x.", True),
        ("Speed up scale", True),
        ("docs: explain the faster path of scale", False),
        ("perf(report): render 3x faster", False),
        ("test: cover a 4x4 tile", False),
    ],
)
def test_what_is_a_claim_of_speed(message, claims):
    assert claims_speed(message, ["scale"]) is claims


def test_a_claim_needs_a_record_that_bears_it_out(planted):
    landed = record(planted, win(planted), commit=True)
    assert broken_rules(planted, message="docs: scale is 4x faster") == [("claim", None)]
    assert broken_rules(planted, message=f"docs: scale is 9x faster\n\nSee {landed.id}.") == [("claim", None)]
    assert not broken_rules(planted, message=f"docs: scale is 4x faster\n\nSee {landed.id}.")


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        (f"# New title\n\n{FIRST}{SECOND}## 2026-01-03: three — KEPT\n".replace("\n", "\r\n"), True),
        (notebook.with_index(Page(FIRST + SECOND, "notebook")).text, True),
        (SECOND + FIRST, False),
        (FIRST, False),
        (FIRST.replace("won", "won big") + SECOND, False),
        (FIRST + SECOND.replace("REJECTED", "KEPT"), False),
    ],
)
def test_the_notebook_is_append_only(planted, text, passes):
    assert not broken_rules(planted, {notebook.PATH: FIRST + SECOND})
    assert broken_rules(planted, {notebook.PATH: text}) == ([] if passes else [("notebook", notebook.PATH)])


def test_a_faithful_migration_passes(planted):
    untidy = f"# Notebook\n\n{SECOND}## 2026-01-01 - one - KEPT\n\nIt won.\n"
    broken_rules(planted, {notebook.PATH: untidy})
    assert not broken_rules(planted, {notebook.PATH: migrate(Page(untidy, "notebook")).page.text})


def test_records_stay_as_they_are(planted):
    path = Store(planted).path_of(record(planted, loss(planted), commit=True))
    name = str(path.relative_to(planted))
    assert broken_rules(planted, edited(planted, '"slower"', '"faster"', name)) == [("records", name)]
    path.unlink()
    assert broken_rules(planted) == [("records", name)]
    assert broken_rules(planted, {name: "{}"}) == [("records", name)]


def test_build_output_and_large_traces_fail(planted):
    files = {"build-sycl/a.txt": "", "build-sycl/b.txt": "", "a.o": "", "perf/run.trace": "0" * 2**21, "small.log": "0"}
    assert broken_rules(planted, files) == [("build", "a.o"), ("build", "build-sycl/"), ("trace", "perf/run.trace")]


def test_a_merge_answers_only_for_what_it_adds(planted):
    git(planted, "switch", "-qc", "side")
    broken_rules(planted, {ROUTE: ROUTE_TEXT})
    git(planted, "switch", "-q", "main")
    broken_rules(planted, {"notes.txt": "words"})
    git(planted, "merge", "-q", "--no-commit", "side")
    assert broken_rules(planted, edited(planted, "= 16", "= 1")) == [("evidence", PLANTED_SOURCE)]


def test_the_command_checks_what_is_not_yet_upstream(planted):
    assert qx_json(planted, "policy", "check")["ok"]
    git(planted, "branch", "shared")
    git(planted, "branch", "-qu", "shared")
    broken_rules(planted, {"notes.txt": "words"})
    write(planted, {ROUTE: ROUTE_TEXT})
    commit_all(planted)
    report = qx_json(planted, "policy", "check", status=1)
    assert len(report["checked"]) == 2 and [found["path"] for found in report["violations"]] == [ROUTE]
    assert "no commit or range" in qx(planted, "policy", "check", "nowhere..HEAD", status=2).stderr


def test_a_hook_of_the_users_is_not_replaced(planted):
    theirs = hook(planted, "pre-commit", "true")
    assert "you have a hook there" in qx(planted, "policy", "install-hook", status=2).stderr
    assert theirs.read_text() == "#!/bin/sh\ntrue\n"


def test_a_shallow_clone_says_what_it_cannot_see(planted, tmp_path):
    broken_rules(planted, edited(planted, "= 16", "= 1"), "perf: 90% faster")
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{planted}", "shallow")
    [violation] = qx_json(tmp_path / "shallow", "policy", "check", status=1)["violations"]
    assert violation["rule"] == "history" and "git fetch --unshallow" in violation["message"]
    workspace = Workspace.find(tmp_path / "shallow")
    with pytest.raises(BadInput, match="shallow clone"):
        check_commits(workspace, "HEAD~1..HEAD")
    git(workspace.root, "fetch", "-q", "--deepen=1")
    assert [found.rule for found in check_commits(workspace, None).violations] == ["evidence", "claim"]


@pytest.mark.parametrize(
    ("operation", "side", "rule"),
    [
        ("merge", "--ours", "notebook"),
        ("merge", "--theirs", "notebook"),
        ("rebase", "--ours", "notebook"),
        ("merge", None, "conflict"),
    ],
)
def test_a_conflict_that_is_settled_by_losing_a_side_fails(planted, operation, side, rule):
    git(with_documents(planted), "switch", "-qc", "side")
    record(planted, loss(planted), commit=True)
    git(planted, "switch", "-q", "main")
    record(planted, loss(planted), commit=True)
    assert subprocess.run(["git", operation, "side"], cwd=planted, capture_output=True).returncode
    if side:
        git(planted, "checkout", side, "perf/findings.md", "perf/baseline_status.md", notebook.PATH)
    assert rule in [found for found, _ in broken_rules(planted)]


def test_a_persons_reason_reaches_the_commit_as_typed(planted):
    why = "x[i] < n, see #412 and `@name`; it is only 2% faster, " + "which is not worth it " * 4 + "at all"
    decisions = [Decision(rule="review", outcome="reject", reason=why)]
    fields = {"verdict": "REJECTED", "reason": Reason.BY_PERSON, "explanation": f"Rejected in review: {why}"}
    record(planted, win(planted, decisions=decisions, **fields), commit=True)
    assert git(planted, "log", "--format=%H", "-F", f"--grep={why}") == git(planted, "rev-parse", "HEAD")
    assert not check_commits(Workspace.find(planted), None).violations


def test_hooks_serve_each_workspace_and_keep_the_users_lines(planted):
    second = shutil.copytree(planted, planted / "sec ond", ignore=shutil.ignore_patterns(".git", "build"))
    commit_all(planted)
    released = [
        "# Written by `qx policy install-hook`.",
        "test -f ./qx.yaml || exit 0",
        "unset GIT_DIR",
        "touch .git/mine",
        "exec /gone/python -m qx -C ./ policy check --staged",
    ]
    path = hook(planted, "pre-commit", "\n".join(released))
    for _ in range(2):
        install_hooks(Workspace.find(second))
    assert path.read_text().count("policy check") == 2
    for root in (second, planted):
        write(root, edited(root, "= 16", "= 1"))
        refused = subprocess.run(["git", "commit", "-am", "chore: tweak"], cwd=planted, capture_output=True, text=True)
        assert refused.returncode and "qx try scale" in refused.stderr
        git(root, "checkout", PLANTED_SOURCE)
    assert "\ntouch .git/mine\n" in path.read_text()


def test_the_documented_pre_commit_set_up_installs_both_hooks():
    [example] = re.findall(r"(?s)```yaml\n(.*?)```", (PROJECT / "docs/git.md").read_text())
    config, offered = (load_data(text, "") for text in (example, (PROJECT / ".pre-commit-hooks.yaml").read_text()))
    assert [each["id"] for each in config["repos"][0]["hooks"]] == [each["id"] for each in offered]
    assert config["default_install_hook_types"] == [stage for each in offered for stage in each["stages"]]
