# SPDX-License-Identifier: MIT
import pytest

from beam.beams import Played, family, patch_steps, write_backlog
from qx.beam.goals.targets import target_decision
from qx.contract.kernels.kernel import Case
from sample_records import timed


@pytest.mark.parametrize(
    ("target", "outcome"),
    [
        ("1.4x over torch.compile", "reached"),
        ("1.6x over torch_compile", "open"),
        ("1.1x over the fastest baseline", "open"),
        ("1.1x over unfused", "undecided"),
    ],
)
def test_a_target_may_name_a_baseline_of_qx_bench(planted, target, outcome):
    write_backlog(planted, family("A", patch_steps(planted, "a", 2), target=target))
    others = {"torch_compile": timed(300, 1).baseline, "onednn": timed(210, 1).baseline}
    case = Case(dtype="f32", shape={"rows": 128, "dim": 1024}, weight=1)
    timing = timed(200, 1).model_copy(update={"case": case, "candidate": None, "others": others})
    beam = Played(planted)
    idea = beam.state.inputs.families[0]
    beam.note(verdict="RECORDED", reason="baseline", timings=[timing])
    decision = target_decision(idea, beam.state)
    assert decision.outcome == outcome
    assert "over fastest" not in str(decision)
