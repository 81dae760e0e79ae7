# SPDX-License-Identifier: MIT
"""The cases and answers that the zoo's contracts get. Nothing is compiled."""

import functools
import itertools
import random
import shutil

import numpy as np
import pytest
import torch

from qx.base.errors import BadInput
from qx.contract.kernels.dtypes import DTYPES
from qx.contract.kernels.kernel import Argument, Case
from qx.contract.kernels.routes import Setting
from qx.contract.workspace import Workspace
from qx.device.discovery import devices_from
from qx.judge.gates.cases.checks import Kind
from qx.judge.gates.cases.hidden import HiddenCases
from qx.judge.gates.cases.shapes import constants_in
from qx.judge.gates.cases.values import EXTREMES, FLAVOURS, draw_tensor
from qx.judge.gates.contract_tests import affordable_size, refuse_weak_contract
from qx.judge.gates.expected.answers import Answer, fair_answer
from qx.judge.gates.expected.reference import Reference
from qx.judge.gates.large import Stretch, element_counts, find_stretch
from qx.judge.gates.problems import draw_problem, draw_rotations, nudge, with_versions
from qx.judge.sides import Side
from support import CPU_REPORT, PROJECT
from zoo.specimen import KERNELS

[CPU] = devices_from([CPU_REPORT])


@pytest.fixture
def open_kernel(tmp_path):
    def opened(name, *edits):
        shutil.copytree(KERNELS / name, folder := tmp_path / "kernels" / name, dirs_exist_ok=True)
        (tmp_path / "qx.yaml").write_text("targets: [cpu]\n")
        for file, old, new in edits:
            assert old in (folder / file).read_text()
            (folder / file).write_text((folder / file).read_text().replace(old, new))
        kernel = Workspace.find(tmp_path).kernel(name)
        hidden = HiddenCases.of(Side(kernel.routing(CPU)), Setting(variant="plain"), kernel.contract.dtypes, seed=1)
        return Reference(kernel, torch.device("cpu")), hidden

    return opened


def all_checks(reference, hidden):
    return list(hidden.all(functools.partial(affordable_size, reference)))


def timed_answer(reference, hidden, seed=1):
    return fair_answer(reference, hidden.timed[0], "signed", random.Random(seed))


@pytest.mark.parametrize(
    ("name", "least"),
    [("argmax", {"rows": 65_537, "dim": 300_000}), ("strided_gemv", dict.fromkeys(("rows", "dim", "stride"), 65_537))],
)
def test_each_dimension_reaches_its_maximum_or_past_16_bits(open_kernel, name, least):
    reference, hidden = open_kernel(name)
    cases = [check.case for check in all_checks(reference, hidden)]
    assert all(map(reference.contract.is_legal, cases))
    assert all(max(case.shape[dim] for case in cases) >= size for dim, size in least.items())


def test_an_oracle_that_takes_quadratic_memory_is_spared_long_sizes(open_kernel):
    reference, hidden = open_kernel(
        "prefix_sum",
        ("reference.py", "x.long().cumsum(-1)", "x[:, None].expand(-1, x.shape[1], -1).long().tril().sum(-1)"),
    )
    assert max(check.case.shape["dim"] for check in all_checks(reference, hidden)) < 10_000


def test_sizes_lie_around_the_sources_own_constants(open_kernel):
    assert constants_in(["int a = 1 << 16, b = 0x60, c = 3 * 1'000; float d = 25.5f, e = 1e-30; // 77"]) == [
        16,
        65536,
        96,
        1000,
        3000,
    ]
    _, hidden = open_kernel("differences", ("plain.cpp", "kLanes = 128", "kLanes = 88"))
    assert {87, 88, 89, 176, 177} <= {check.case.shape["dim"] for check in hidden.shapes()}


def test_a_sequence_changes_one_thing_at_a_time(open_kernel):
    sequence = [check for check in all_checks(*open_kernel("rotate")) if check.scalars and check.kind != Kind.SCALAR]
    changes = {
        after.kind: [
            name for name in ("case", "scalars", "misaligned") if getattr(before, name) != getattr(after, name)
        ]
        for before, after in itertools.pairwise(sequence)
    }
    assert changes == {
        Kind.NEW_SHAPE: ["case"],
        Kind.NEW_DATA: [],
        Kind.NEW_SCALAR: ["scalars"],
        Kind.NEW_POINTER: ["misaligned"],
    }


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_gets_finite_values_over_its_range(dtype):
    argument, case, element = Argument(role="in", shape=["4", "n"]), Case(dtype=dtype, shape={"n": 256}), DTYPES[dtype]
    drawn = {style: draw_tensor(argument, case, style, 0, random.Random(1)) for style in (*FLAVOURS, *EXTREMES)}
    assert all(each.dtype == element.torch and each.double().isfinite().all() for each in drawn.values())
    top = element.limits[1] if element.limits else torch.finfo(element.torch).max
    assert drawn["huge"].double().max() >= top**0.85 and not drawn["zero_rows"].double()[1].any()
    assert element.limits or 0 < drawn["subnormal"].double().abs().median() < torch.finfo(element.torch).tiny


def test_made_inputs_are_made_again_and_never_altered(open_kernel):
    reference, hidden = open_kernel("segment_max")
    rng = random.Random(1)
    problem = with_versions(reference, draw_problem(reference, hidden.timed[0], "signed", rng), rng)
    varied = [nudge(reference, problem.rotated(draw_rotations(reference, problem, rng)), rng) for _ in range(20)]
    offsets = {tuple(each.inputs["offsets"].tolist()) for each in varied}
    assert len(offsets) == 3 and all(list(each) == sorted(each) and each[-1] == 4096 for each in offsets)


def test_make_inputs_gets_the_scalars(open_kernel):
    maker = "def make_inputs(rows, dim, angle):\n    return {'x': torch.full((rows, dim), angle)}\n\n\ndef oracle"
    made = ("kernel.yaml", "in, shape: [rows, dim]}", "in, shape: [rows, dim], made: true}")
    problem = timed_answer(*open_kernel("rotate", made, ("reference.py", "def oracle", maker))).problem
    assert problem.inputs["x"][0, 0] == problem.scalars["angle"]


def test_a_sum_in_any_order_passes_and_one_without_a_term_fails(open_kernel):
    reference, _ = open_kernel("scatter_add")
    case, orders = Case(dtype="f32", shape={"n": 20_000, "bins": 1}), np.random.default_rng(1)
    for seed in range(20):
        answer = fair_answer(reference, case, "signed", random.Random(seed))
        terms = torch.cat([answer.problem.inputs["terms"], answer.problem.inputs["totals"]]).numpy()
        for _ in range(10):
            totals = {"totals": torch.from_numpy(np.add.accumulate(orders.permutation(terms))[-1:])}
            assert answer.against_oracle(totals).passes and answer.against_torch(totals).passes
        assert not answer.against_oracle({"totals": totals["totals"] - terms.max()}).passes


def test_an_error_budget_admits_as_much_as_it_says(open_kernel):
    for budget, allowed in (("", []), ("error_budget: {f32: 2.0e-4}\n", [1e-4])):
        answer = timed_answer(*open_kernel("rotate", ("kernel.yaml", "default:", f"{budget}default:")))
        outputs = {error: {"out": (answer.exact["out"] * (1 + error)).float()} for error in (1e-4, 9e-4)}
        assert [error for error, each in outputs.items() if answer.against_oracle(each).passes] == allowed


def test_a_result_that_canonical_cannot_take_is_the_kernels_fault(open_kernel):
    answer = timed_answer(*open_kernel("argmax"))
    miss = answer.against_oracle({"index": torch.full([64], -1, dtype=torch.int32)})
    assert not miss.passes and "canonical" in miss.fault


def test_a_canonical_that_keeps_nothing_is_refused(open_kernel):
    answer = timed_answer(*open_kernel("compact", ("reference.py", "out[: int(count)]", "out[:0]")))
    with pytest.raises(BadInput, match="the gates prove nothing"):
        refuse_weak_contract(answer, random.Random(1))


@pytest.mark.parametrize(("function", "old"), [("oracle", "return x.T"), ("parity", "return x.transpose(0, 1)")])
def test_a_reference_that_does_not_repeat_is_a_bad_contract(open_kernel, function, old):
    with pytest.raises(BadInput, match=f"does not repeat: `{function}`"):
        timed_answer(*open_kernel("transpose", ("reference.py", old, "return x.T * x.T.clone().bernoulli_(0.5)")))


def test_a_failure_says_where_the_wrong_elements_lie(open_kernel):
    reference, hidden = open_kernel("rotate")
    answer = Answer(reference, draw_problem(reference, hidden.timed[0], "signed", random.Random(1)))
    regions = {"the last columns": np.s_[:, 120:], "one row": np.s_[7], "all elements": np.s_[:]}
    for words, region in regions.items():
        output = answer.exact["out"].clone()
        output[region] = torch.nan
        assert words in answer.expected["out"].where_wrong(output, 1e-3).rough


def test_a_large_call_is_stretched_only_where_zeros_change_nothing(open_kernel):
    gpu = CPU.model_copy(
        update={"device_class": "nvidia-gpu", "global_memory_bytes": 1 << 36, "max_allocation_bytes": 1 << 35}
    )

    def stretch(name, device=gpu):
        reference, hidden = open_kernel(name)
        return reference, find_stretch(reference, hidden.finder("large"), hidden.timed[0], device)

    reference, found = stretch("layer_norm")
    assert isinstance(found, Stretch) and element_counts(reference.contract, found.case)["x"] > found.gaps["x"] > 2**31
    assert "no dimension can grow" in stretch("histogram")[1]
    assert "GiB" in stretch("layer_norm", gpu.model_copy(update={"global_memory_bytes": 1 << 32}))[1]


def test_a_device_without_fp64_is_not_given_f64_cases(open_kernel):
    kernel = open_kernel("softmax", ("kernel.yaml", "[f32]", "[f32, f64]"))[0].kernel
    for has_f64, dtypes in ((True, {"f32", "f64"}), (False, {"f32"})):
        side = Side(kernel.routing(devices_from([CPU_REPORT | {"fp64": has_f64}])[0]))
        assert {case.dtype for case in side.timed_cases} == {dtype for _, dtype in side.routed()} == dtypes


@pytest.mark.parametrize("seed", range(6))
def test_no_check_is_spent_on_a_dtype_that_the_variant_does_not_take(seed):
    kernel = Workspace.find(PROJECT).kernel("int4_gemv")
    side, setting = Side(kernel.routing(CPU)), kernel.complete(Setting(variant="pairs"))
    checks = list(HiddenCases.of(side, setting, ["f32", "bf16"], seed).all(lambda case, name: 4096))
    assert checks == list(HiddenCases.of(side, setting, ["bf16"], seed).all(lambda case, name: 4096))
    assert any(check.is_mirrored for check in checks) and Kind.AFTER_NAN in {check.kind for check in checks}
