# SPDX-License-Identifier: MIT
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from qx.base.errors import BadInput, OutOfTime
from qx.base.progress import Progress
from qx.contract.kernels.kernel import Case
from qx.contract.workspace import Workspace
from qx.judge.gates.expected.reference import Reference

CASE = Case(dtype="f32", shape={"rows": 1, "dim": 1})


def call_oracle(planted, source, progress=None, launch_s=30):
    (planted / "qx.yaml").write_text(f"timeouts: {{launch_s: {launch_s}}}\n")
    (planted / "kernels/scale/reference.py").write_text(f"import os, sys, time\n{source}\n")
    reference = Reference(Workspace.find(planted).kernel("scale"), torch.device("cpu"), progress)
    return reference.oracle(CASE, {"x": torch.ones(1, 1)}, {}, torch.float64)


def test_what_a_reference_prints_goes_to_stderr(planted, capsys):
    call_oracle(planted, "print('loading')\ndef oracle(x):\n    sys.stdout.write('called')\n    return x")
    assert tuple(capsys.readouterr()) == ("", "loading\ncalled")


@pytest.mark.parametrize("source", ["sys.exit(0)", "def oracle(): raise SystemExit", "def oracle(): os._exit(0)"])
def test_a_reference_cannot_exit_for_qx(planted, source):
    with pytest.raises(BadInput, match=r"reference.py:2: it tries to end the process"):
        call_oracle(planted, source)


def test_a_reference_that_hangs_is_named_at_its_limit_or_the_budgets_end(planted, monkeypatch):
    monkeypatch.setattr("qx.judge.gates.expected.containment.SLOW_S", 0.1)
    source, notes = "def oracle():\n    while True: time.sleep(0.01)", []
    with pytest.raises(BadInput, match=r"reference.py: `oracle` at f32 rows=1 dim=1 gave no answer"):
        call_oracle(planted, source, launch_s=0.1)
    with pytest.raises(BadInput, match="gave no answer"), ThreadPoolExecutor() as other_thread:
        other_thread.submit(call_oracle, planted, source, launch_s=0.1).result()
    with pytest.raises(OutOfTime):
        call_oracle(planted, source, Progress(on_note=notes.append, deadline=time.monotonic() + 0.2))
    assert "reference.py: `oracle`" in notes[0]
