# SPDX-License-Identifier: MIT
import subprocess
import sys

import pytest

from qx.record.documents.notebook import PATH
from support import PROJECT, qx, qx_json

VALID = "# Notebook\n\n## 2026-01-01: a — KEPT\n"


def tool(root, *arguments, python=()):
    command = [sys.executable, *python, PROJECT / "tools" / "perf_notebook.py", *arguments]
    return subprocess.run(command, cwd=root, capture_output=True, text=True)


def test_index_and_check_speak_as_upstream_does(tmp_path):
    (tmp_path / "n.md").write_text(VALID)
    for arguments, status, output in [
        ("check n.md", 1, "n.md: FAIL\n  missing generated index block\n"),
        ("index n.md --check", 1, "n.md: index or ordering stale\n"),
        ("index ./n.md", 0, "./n.md: index regenerated\n"),
        ("index n.md --check", 0, "n.md: index up to date\n"),
        ("check n.md n.md", 0, "n.md: ok\nn.md: ok\n"),
    ]:
        result = tool(tmp_path, *arguments.split())
        assert (result.returncode, result.stdout) == (status, output)


@pytest.mark.parametrize(
    ("heading", "check_status"), [("## 2026-01-02: b", 1), ("## 2025-01-01: b — KEPT", 1), ("## Plan", 2)]
)
def test_index_names_the_line_and_rewrites_nothing(tmp_path, heading, check_status):
    (tmp_path / "n.md").write_text(text := f"{VALID}{heading}\n")
    error = qx(tmp_path, "notebook", "index", "n.md", status=2).stderr
    assert "n.md:4: " in error and "qx notebook migrate" in error
    qx(tmp_path, "notebook", "index", "n.md", "--check", status=check_status)
    assert (tmp_path / "n.md").read_text() == text


def test_migrate_shows_before_it_writes(tmp_path):
    (tmp_path / "perf").mkdir()
    (tmp_path / PATH).write_text(text := "## 2026-01-01 - a - KEPT\n")
    assert qx(tmp_path, "notebook", "migrate", "--backend", "xpu", "--dry-run").stdout.splitlines() == [
        "xpu: 1 entries; 1 headings rewritten",
        "  ## 2026-01-01 - a - KEPT",
        "    -> ## 2026-01-01: a — KEPT",
        "dry-run: not writing",
    ]
    assert (tmp_path / PATH).read_text() == text
    assert qx_json(tmp_path, "notebook", "migrate")["written"]
    assert qx_json(tmp_path / "perf", "notebook", "check")["ok"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("check absent.md", "absent.md: cannot read it"), ("migrate n.md --backend zz", "unknown backend 'zz'")],
)
def test_bad_input_is_status_2(tmp_path, arguments, message):
    result = tool(tmp_path, *arguments.split())
    assert result.returncode == 2
    assert result.stderr.startswith(f"perf_notebook: {message}")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("backlog.md", "# Backlog\n\n## Beam\n\n### 1. a\n"),
        ("plain.cpp", "#include <sycl/sycl.hpp>\n"),
        ("CHANGELOG.md", "## 1.0 (2026-01-01)\n"),
        ("design.md", "# Design\n\nSome words.\n"),
    ],
)
def test_a_file_of_another_kind_is_left_alone(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    for command in ("index", "migrate"):
        result = tool(tmp_path, command, name)
        assert (result.returncode, (tmp_path / name).read_text()) == (2, text)
        assert f"{name}: not a notebook" in result.stderr


def test_a_python_without_qx_says_which_to_use(tmp_path):
    result = tool(tmp_path, "check", python=["-I", "-S"])
    assert result.returncode == 3
    assert result.stderr.startswith("perf_notebook: this Python has no qx. Run it with")


def test_nothing_heavy_is_loaded(tmp_path):
    (tmp_path / "n.md").write_text(VALID)
    imports = tool(tmp_path, "migrate", "n.md", python=["-X", "importtime"]).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "qx.record.documents.migrate" in loaded
    assert not loaded & {"pydantic", "rich", "git", "torch", "yaml", "numpy"}
