# SPDX-License-Identifier: MIT
import os
import shlex
import shutil
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from qx.cli.main import app
from support import PROJECT

ROOT = typer.main.get_command(app)
HEAVY = {"pydantic", "rich", "git", "torch", "yaml", "numpy", "anthropic"}


def commands(command=ROOT, words=()):
    yield words
    for name, each in getattr(command, "commands", {}).items():
        yield from commands(each, (*words, name))


def parsed(arguments, command=ROOT):
    """The command's words. It raises where the real parser would refuse the line."""
    context = command.make_context("qx", list(arguments))
    if rest := hasattr(command, "commands") and context._protected_args + context.args:
        name, chosen, rest = command.resolve_command(context, rest)
        chosen.no_args_is_help = False
        return (name, *parsed(rest, chosen))
    return ()


def test_each_help_has_an_example_of_its_own_command_and_no_summary_is_cut():
    for words in commands():
        text = CliRunner().invoke(app, [*words, "--help"], terminal_width=78).stdout
        examples = [shlex.split(line, comments=True) for line in text.partition("Example")[2].splitlines()[1:]]

        assert examples, words
        assert all(each[0] == "qx" and parsed(each[1:])[: len(words)] == words for each in examples), words
        assert "..." not in text.partition("Commands:")[2].partition("Example")[0], text


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(PROJECT / "tests/workspaces/released", tmp_path / "released")


def offered(line):
    words = {"_QX_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    result = CliRunner().invoke(app, env=words, prog_name="qx")
    assert result.exit_code == 0, result.output
    return result.stdout.split()


def test_kernels_and_ids_are_completed_wherever_a_command_takes_one(released, monkeypatch):
    monkeypatch.chdir(released / "perf")
    for line in ("try", "gate", "tune", "bench gemm", "export", "inspect", "build", "run --kernel", "report --kernel"):
        assert offered(f"qx {line} ") == ["scale"], line
    for line in ("review show", "review accept", "review summary x1", "gate scale --experiment"):
        assert offered(f"qx {line} x4") == ["x42741aed"], line
    assert offered("qx review show ")[-1] == "x59693c66"
    assert offered("qx gate scale --device i") == ["intel-gpu"]
    assert offered("qx review rer") == ["rerun"]


def test_completion_follows_the_folder_option_and_offers_only_plain_names(released, monkeypatch):
    for name in ("drafted", "$(date)", "a b"):
        (released / "kernels" / name).mkdir()
        (released / "kernels" / name / "kernel.draft.yaml").touch()
    monkeypatch.chdir(released.parent)
    monkeypatch.setenv("HOME", str(released.parent))

    assert offered("qx -C released gate ") == offered("qx -C ~/released gate ") == ["drafted", "scale"]
    assert offered("qx gate ") == offered("qx -C nowhere review show ") == []


def test_bash_completes_through_the_script_and_nothing_heavy_is_loaded(released):
    command = released / "qx"
    command.write_text(f'#!/bin/sh\nexec {sys.executable} -X importtime -m qx "$@"\n')
    command.chmod(0o755)
    script = """eval "$(qx --show-completion)"; qx --help >&2
        COMP_WORDS=(qx tune sc); COMP_CWORD=2; _qx_completion qx; echo "${COMPREPLY[@]}" """
    path = {"PATH": f"{released}:{os.environ['PATH']}"}
    result = subprocess.run(["bash", "-c", script], cwd=released, env=os.environ | path, capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}

    assert result.stdout == "scale\n"
    assert "qx.cli.help" in loaded and not loaded & HEAVY
