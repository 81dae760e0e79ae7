# SPDX-License-Identifier: MIT
import shutil
import subprocess
import sys

import pytest

from beam.beams import add_kernel, family, patch_step, write_backlog
from qx.base.errors import BadInput
from qx.beam.describe import describe_beam
from qx.contract.workspace import Workspace
from support import SHARED_DATA, qx, qx_json


def test_the_beam_shows_with_nothing_heavy_loaded(planted):
    write_backlog(planted, family("[red]Once[/red]\x1b[2J", "tune plain"), family("Prose"), parked=["Later"])
    beam = qx_json(planted, "beam")
    assert [(each["state"], each["needs_model"]) for each in beam["families"]] == [("ready", False), ("ready", True)]
    assert (beam["next"]["title"], beam["parked"]) == ("scale: tune plain", ["Later"])
    shown = qx(planted, "beam").stdout
    assert "[red]Once[/red]" in shown and "\x1b" not in shown
    loaded = "import sys, qx.beam.describe; print({'torch', 'sklearn', 'anthropic'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", loaded], capture_output=True, text=True).stdout == "set()\n"


def test_prose_about_an_operation_without_a_contract_is_not_about_the_kernel_that_it_names_next(planted):
    (planted / "operations.yaml").write_text("operations: {shift: {}, scale: {}}\n")
    with (planted / "qx.yaml").open("a") as settings:
        settings.write("repository: {manifest: operations.yaml}\n")
    actions = ("Fuse shift into scale.", "Make scale as fast as shift.")
    write_backlog(planted, *(family(f"Idea {len(each)}", kernel=None).replace("Do it once.", each) for each in actions))

    assert [each["kernel"] for each in describe_beam(Workspace.find(planted))["families"]] == [None, "scale"]


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs ../shared/data")
def test_a_real_backlog_finds_its_kernels_in_the_prose(planted):
    shutil.copytree(SHARED_DATA / "quixicore-xpu/perf", planted / "perf")
    for name in ("rms_norm", "nvfp4_gemv", "mxfp4_gemv", "selective_scan"):
        add_kernel(planted, name)
    families = describe_beam(Workspace.find(planted))["families"]
    assert [each["kernel"] for each in families] == [None, "mxfp4_gemv", None, None, "selective_scan"]
    assert families[0]["reason"].startswith("needs_contract")


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (family("A", "tune plain", "scael"), r"backlog.md:9: Kernel: unknown kernel 'scael'. Use one of: scale"),
        (family("A", "tune plian"), r"backlog.md:10: Steps: unknown scale variant 'plian'. Use one of: plain"),
        (family("A", "patch perf/none.diff"), r"backlog.md:10: Steps: perf/none.diff is no file"),
        (family("A", "patch qx.yaml"), r"backlog.md:10: Steps: qx.yaml is not a unified diff"),
        (family("A", "polish plain"), r"backlog.md:10: Steps: 'polish plain' is no step"),
    ],
)
def test_what_a_step_names_is_checked_with_its_line(planted, written, message):
    write_backlog(planted, written)
    with pytest.raises(BadInput, match=message):
        describe_beam(Workspace.find(planted))


def test_a_step_may_tune_the_variant_that_a_patch_adds(planted):
    entry = "variants:\n  again:\n    source: variants/plain.cpp\n"
    step = patch_step(planted, "add", "variants:\n", entry, "kernels/scale/kernel.yaml")
    write_backlog(planted, family("A", f"{step}; tune again"))
    assert describe_beam(Workspace.find(planted))["next"]["title"] == "scale: apply add.diff"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "--beam"), (["--beam", "--budget", "8"], "10m"), (["--beam", "--max-usd", "nan"], "--max-usd 20")],
)
def test_bad_flags_are_status_2(planted, arguments, message):
    assert message in qx_json(planted, "run", *arguments, status=2)["error"]
