# SPDX-License-Identifier: MIT
from dataclasses import dataclass

import pytest

from beam.beams import family, patch_step, write_backlog
from qx.base.errors import BadInput
from qx.beam.state import BeamInputs
from qx.beam.steps import STEP_KINDS, ProfileStep
from qx.contract.workspace import Workspace


def steps_of(root, text):
    write_backlog(root, text)
    return [(type(step).__name__, step.key[:10]) for step in BeamInputs.read(Workspace.find(root)).families[0].steps]


@pytest.mark.parametrize("joint", ["; ", ", ", ", then ", " and ", " -> ", ". Then "])
def test_steps_are_apart_however_they_are_joined(planted, joint):
    text = family(
        "A", joint.join(["fuse the loops and write once", "Tune `plain`", patch_step(planted, "a"), "profile"])
    )
    kinds = ["WriteStep", "TuneStep", "PatchStep", "ProfileStep"]
    assert steps_of(planted, text) == list(
        zip(kinds, ["fuse the l", "tune plain", "patch perf", "profile"], strict=True)
    )


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("tnue plain", "is no step"),
        ("qx tune plain", "is no step"),
        ("apply perf/a.diff", "is no step"),
        ("tune plain vector", "names no variant"),
        ("patch", "needs a file"),
        ("profile\n- [ ] tune plain", "outside the Steps"),
    ],
)
def test_a_mistyped_step_never_goes_to_a_model(planted, steps, message):
    with pytest.raises(BadInput, match=rf"backlog.md:1[01]: .*{message}"):
        steps_of(planted, family("A", steps))


def test_a_new_kind_of_step_needs_only_its_row(planted, monkeypatch):
    @dataclass(frozen=True)
    class TraceStep(ProfileStep):
        takes = r"\w+"

    monkeypatch.setitem(STEP_KINDS, "trace", TraceStep)
    assert steps_of(planted, family("A", "tune plain, then trace x")) == [
        ("TuneStep", "tune plain"),
        ("TraceStep", "trace"),
    ]


def test_the_beam_refuses_a_route_that_cannot_be_read(planted):
    (planted / "kernels/scale/routes").mkdir()
    (planted / "kernels/scale/routes/other.yaml").write_text("device: Other\nrules: [")
    with pytest.raises(BadInput, match=r"routes/other.yaml:\d: not valid YAML"):
        steps_of(planted, family("A", "tune plain"))
