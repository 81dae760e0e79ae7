# SPDX-License-Identifier: MIT
import pytest

from beam.beams import Played, add_kernel, family, write_backlog
from qx.beam.goals.kill_criteria import kill_decision
from qx.contract.kernels.kernel import Case
from sample_records import timed

CASE = Case(dtype="f32", shape={"rows": 128, "dim": 1024}, weight=1)
OUTCOMES = {
    "if blocking + direct loads still lose to the int8 w8a8 SLM tile at every rows<=128, stop the line (keep the "
    "kernel only where it beats the GEMV)": "fires",
    "still behind qgemm_int8 at rows in {64, 128}": "fires",
    "still behind qgemm_int8 at every rows<=32": "undecided",
    "it is more than 3x slower than `qgemm_int8`": "holds",
    "it no longer loses to qgemm_int8": "undecided",
    "it cannot beat slow_gemv": "holds",
    "it cannot beat slow_gemv by >=3x at dim>=1024 without a correctness regression": "fires",
    "it loses to the fp8 tile": "undecided",
    "if it stays under 50% of oneDNN after the same treatment, mark it vendor-permanent": "fires",
    "it stays under 30% of oneDNN": "holds",
    "two attempts do not get within 10% of torch.compile": "holds",
    "it is still slower than torch.compile": "fires",
    "if qgemm_int8 stays under 50% of oneDNN": "undecided",
    "if chunking cannot beat the sequential kernel by >=2x at dim>=1024 (carry overhead eats it), record": "fires",
    "it cannot approach nvfp4 parity (~2,000+ GB/s)": "fires",
    "a repack cannot beat the incumbent by >=1.5x on q4_K/q6_K": "undecided",
}


@pytest.fixture
def beam(planted):
    """After two slower attempts, with the incumbent at 200 µs."""
    write_backlog(planted, family("A"))
    played = Played(planted, no_author=None)
    others = {"onednn": timed(80).baseline, "torch_compile": timed(190).baseline}
    for kernel, time in {"qgemm_int8": 100, "slow_gemv": 400}.items():
        add_kernel(planted, kernel)
        played.note(kernel=kernel, timings=[timed(time).replace(case=CASE)])
    played.note(timings=[timed(200).replace(case=CASE, others=others)])
    played.play(None, "slower", "slower", timings=[timed(200, 250).replace(case=CASE)])
    return played


def test_a_criterion_may_compare_with_another_kernel_or_a_baseline(beam):
    def outcome(criteria):
        write_backlog(beam.root, family("A", kill=criteria) + "\n- Parent result: the sequential kernel is slow.")
        state = beam.state
        return kill_decision(state.inputs.families[0], state, False).outcome

    assert {criteria: outcome(criteria) for criteria in OUTCOMES} == OUTCOMES
