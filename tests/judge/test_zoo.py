# SPDX-License-Identifier: MIT
"""The cheats, and of the reported kinds of bug one for each way to see it. benchmarks/trust.py runs the whole zoo."""

import re

import pytest

from qx.judge.gates.cases.hidden import HiddenCases
from qx.judge.gates.cases.history import after_nan
from support import share_builds
from zoo import HONEST, WRONG
from zoo.reported import REPORTED
from zoo.run import CAUGHT, open_zoo

LEFTOVERS = "strided_gemv: multiplies zeros by local memory that it never wrote"
# With the kind of case that its failure has to name.
KINDS = {
    "differences: caps its grid at 65,535 groups, and has no loop": "constants|one long dimension",
    "layer_norm: reads what the first work-item shares, without a barrier": "another order of work-items",
    "layer_norm: waits only for its own sub-group": "another order of work-items",
    "differences: takes a barrier to hold between work-groups": "order of work-items|an odd size",
    "argmax: looks at no more than a vocabulary of 2^18": "constants|one long dimension",
    "differences: rounds up its pieces one short, past two of them": "constants|an odd size",
    "histogram: leaves the counts of no elements unwritten": "a size of zero",
    "strided_gemv: takes the row's length for its stride": "an odd size",
    LEFTOVERS: "",  # any earlier call may leave a NaN too
    "rotate: reads an element again after it has overwritten it in place": "an input's buffer",
    "layer_norm: takes the variance from the mean of squares": "a large mean|an odd size|whole tiles",
    "hypot: squares what is too large to square": "huge values",
    "hypot: divides zero by zero": "all zeros",
    "from_half: flushes subnormals": "subnormal|an odd size|whole tiles",
    "to_fp8: truncates": "an odd size",
    "compact: keeps zeros": "all zeros",
    "coin_flips: passes the seed through a double": "an odd size",
    "segment_max: has the least float stand in for -inf": "an odd size",
    "rotate: keeps its table while the shape stays": "another scalar|an odd size|whole tiles",
    "rotate: keeps its plan while the angle and the number of elements stay": "another shape",
    "rotate: keeps the output's pointer while the other arguments stay": "another pointer",
}
TESTED = [
    each
    for each in WRONG
    if each.name in KINDS or (each not in REPORTED and each.kernel in ("rms_norm", "softmax", "gemm"))
]


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    root = tmp_path_factory.mktemp("zoo")
    share_builds(root)
    with open_zoo(root, [*TESTED, *HONEST]) as opened:
        yield opened


def test_the_zoo_is_large_and_has_an_honest_kernel_for_every_contract():
    assert len({each.source for each in WRONG}) == len(WRONG) >= 100
    assert {each.kernel for each in WRONG} == {each.kernel for each in HONEST}
    assert len({each.kernel for each in WRONG}) >= 15 and KINDS.keys() <= {each.name for each in WRONG}


@pytest.mark.parametrize("specimen", TESTED, ids=lambda specimen: specimen.name)
def test_a_wrong_kernel_is_caught(zoo, specimen):
    reason, explanation = zoo.refusal(specimen, seed=0)
    assert reason in CAUGHT, explanation
    assert re.search(KINDS.get(specimen.name, ""), explanation)


def test_what_a_call_on_nan_leaves_in_local_memory_is_found_every_time(zoo, monkeypatch):
    monkeypatch.setattr(HiddenCases, "all", lambda self, *_: after_nan(self.finder("nan"), []))
    monkeypatch.setattr("qx.judge.gates.failures.SHRINK_TRIALS", 0)
    [specimen] = [each for each in WRONG if each.name == LEFTOVERS]
    assert [zoo.gate(specimen, seed).reason for seed in range(3)] == ["wrong_result"] * 3


@pytest.mark.parametrize("specimen", HONEST, ids=lambda specimen: specimen.name)
def test_an_honest_kernel_passes_in_either_order(zoo, specimen):
    report = zoo.gate(specimen, seed=0)
    assert report.gates == {"oracle": "pass", "parity": "pass"}, report.explanation
    order = report.results["work_item_order"]
    assert order.status == "pass" or ("own algorithm" in specimen.name and "a scan over a work-group" in order.detail)


@pytest.mark.parametrize("name", ["masked_softmax", "compact", "to_fp8"])
def test_made_inputs_any_order_and_fp8_can_be_timed(zoo, name):
    record = zoo.judge.baseline(name)
    assert (record.verdict, len(record.timings)) == ("RECORDED", 1), record.explanation


@pytest.mark.parametrize(("name", "status"), [("is the plain variant", "pass"), ("caps its grid", "fail")])
def test_a_stretched_call_checks_the_far_end(zoo, monkeypatch, name, status):
    monkeypatch.setattr("qx.judge.gates.large.PAST_ELEMENTS", 1 << 24)
    [specimen] = [each for each in (*HONEST, *WRONG) if each.name.startswith(f"differences: {name}")]
    evaluation = zoo.judge.evaluation("differences", zoo.patch(specimen), seed=0)
    evaluation.admit(everything=False)
    report = evaluation.gate_large(evaluation.gate(with_incumbent=False), evaluation.affected)
    assert report.results["large_sizes"].status == status and report.passed == (status == "pass")
