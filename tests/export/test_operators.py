# SPDX-License-Identifier: MIT
"""An operator behaves as torch's own would, or raises."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from awkward_calls import KINDS, Calls
from qx.base.errors import BadInput, NeedsPerson
from qx.contract.workspace import Workspace
from qx.device.toolchain import find_toolchain
from qx.export.signature import Signature
from qx.export.torch_ops.runtime import require_same_runtime
from qx.torch import load
from support import PROJECT


def randn(*shape, **options):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)), **options)


def test_an_operator_works_in_place_and_takes_none_for_a_default(ops):
    x, other = torch.ones(3, 4, dtype=torch.bfloat16), torch.full((3, 4), 2, dtype=torch.bfloat16)
    assert ops.delete(x, other, None, 7).tolist() == [7, 7]
    assert (x.unique().tolist(), other.unique().tolist()) == ([3], [-2])


@pytest.mark.parametrize("tag", [1234567890123456789, -(2**63), 2**63 - 1, 0x7FF0000000000001])
def test_a_64_bit_scalar_arrives_whole(ops, tag):
    assert ops.delete(torch.ones(1, 2), torch.ones(1, 2), None, tag).tolist() == [tag]


@pytest.mark.parametrize("rows", [2, 0])
def test_each_argument_has_its_own_dtype_and_a_strided_width_is_passed(ops, rows):
    codes = torch.tensor([[1.5, -2, 9], [1, 1, 9]]).to(torch.float8_e5m2)[:rows]
    keep, count = torch.tensor([True, False])[:rows], torch.tensor([60000, 1], dtype=torch.uint16)[:rows]
    out, seeds = ops.pick(codes, keep, count, True, 2**62 + 1, dim=2)
    assert (out.dtype, out.tolist(), seeds.item()) == (torch.float64, [[-90000, 120000], [0, 0]][:rows], 2**62 + 1)
    with pytest.raises(RuntimeError, match="seed to fit std::uint64_t"):
        ops.pick(codes, keep, count, True, -1, dim=2)


def test_no_python_runs_between_the_dispatcher_and_the_launch(ops):
    x, weight, called = torch.ones(1, 1), torch.ones(1), []
    ops.shift(x, weight)
    call = ops.shift.default._op
    sys.setprofile(lambda frame, event, _: called.append(frame.f_code.co_name) if event == "call" else None)
    result = call(x, weight)
    sys.setprofile(None)
    assert (result.item(), called) == (2, [])


@pytest.mark.parametrize("threads", [1, 2])
def test_large_and_small_calls_from_several_threads_keep_their_results_and_errors(ops, threads):
    def call(rows):
        x, weight = randn(rows, 512), randn(512)
        with pytest.raises(RuntimeError, match="not to overlap"):
            ops.delete(x, x, None, 0)
        torch.testing.assert_close(ops.shift(x, weight), x * weight + 1)

    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(call, [1, 2000, 3, 100] * 3))
    finally:
        torch.set_num_threads(before)


def test_a_backward_pass_through_any_result_raises(ops):
    p = randn(2, 4, requires_grad=True)
    changed, view_of, plain = p * 1, p * 1, randn(2, 4)
    ops.delete(changed, plain, None, 0)
    ops.delete(view_of[:1], randn(1, 4), None, 0)
    torch.testing.assert_close(changed.detach(), p.detach() + randn(2, 4))
    for result in (changed, view_of, plain, ops.shift(p, randn(4))):
        with pytest.raises(RuntimeError, match="has no gradient"):
            result.sum().backward(retain_graph=True)
    assert p.grad is None


def test_autograd_keeps_its_rules_for_leaves_saved_tensors_and_tangents(ops):
    p, saved = randn(2, 4, requires_grad=True), randn(2, 4)
    with pytest.raises(RuntimeError, match="a leaf Variable that requires grad"):
        ops.delete(p, randn(2, 4), None, 0)
    product = p * saved
    ops.delete(saved, randn(2, 4), None, 0)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="no forward derivative"):
        ops.shift(torch.autograd.forward_ad.make_dual(saved, saved), randn(4))


def test_a_module_with_parameters_compiles_into_one_graph_for_any_size(ops):
    weight = torch.nn.Parameter(randn(6))

    def model(x):
        y = ops.shift(x.T, weight)
        return y * ops.delete(y, x.T.contiguous(), weight, 3)[0]

    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    for rows in (2, 7, 9):
        x = randn(6, rows)
        torch.testing.assert_close(result := compiled(x), (x.T * weight + 1 + x.T + weight) * 3)
    with pytest.raises(RuntimeError, match="has no gradient"):
        result.sum().backward()


@pytest.mark.parametrize("name", ["delete", "shift"])
def test_opcheck_passes_and_awkward_calls_agree_with_torch_or_raise(root, ops, name):
    calls = Calls(Workspace.find(root).kernel(name), ops)
    calls.opcheck()
    assert {calls.check(kind) for kind in KINDS * 3} - {None} == {"agrees", "raises"}


def test_empty_tensors_give_empty_results(ops):
    assert ops.shift(torch.ones(0, 3), torch.ones(3)).shape == (0, 3)
    assert ops.shift(torch.ones(3, 0), torch.ones(0)).shape == (3, 0)
    with pytest.raises(RuntimeError, match="delete needs rows >= 1"):  # its stamp would not be empty
        ops.delete(torch.ones(0, 2), torch.ones(0, 2), None, 0)


def test_an_output_may_be_an_inputs_memory_where_the_contract_says_so(ops):
    x = ops.shift(torch.zeros(2, 32), torch.zeros(32))  # aligned as the contract asks, which is more than torch does
    ops.shift(x, torch.full((32,), 3.0), out=x)
    assert x.unique().tolist() == [4]
    with pytest.raises(RuntimeError, match="x and out to be the same memory, or not to overlap"):
        block = ops.shift(torch.zeros(3, 32), torch.zeros(32))
        ops.shift(block[:-1], torch.ones(32), out=block[1:])


def test_a_written_tensor_that_is_less_aligned_than_the_contract_asks_is_copied_back(ops):
    block = torch.ones(66)
    x = block[1:65].view(2, 32)
    ops.shift(x, torch.full((32,), 3.0), out=x)
    assert block.tolist() == [1, *[4] * 64, 1]
    with pytest.raises(RuntimeError, match="refer to a single memory location"):
        ops.shift(block[2:].view(2, 32), torch.ones(32), out=x)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda ops: ops.shift(torch.ones(2, 3), torch.ones(4)), r"weight to have the shape \[3\]"),
        (lambda ops: ops.shift(torch.ones(3), torch.ones(3)), r"must be \[rows, dim\]"),
        (lambda ops: ops.shift(torch.ones(2, 3).double(), torch.ones(3)), r"takes \(f32, f32\)"),
        (lambda ops: ops.shift(torch.ones(2, 3), None), "needs a tensor for weight, not None"),
        (lambda ops: ops.shift(torch.ones(2, 3), torch.ones(3, device="meta")), "on one device"),
        (lambda ops: ops.shift(torch.ones(2, 3, device="meta"), torch.ones(3)), "on one device"),
        (lambda ops: ops.delete(torch.ones(2, 3), torch.ones(2, 3), None, 0), "delete needs dim % 2 == 0"),
        (lambda ops: ops.delete(torch.ones(2, 4).T, torch.ones(4, 2), None, 0), "must be contiguous"),
        (lambda ops: ops.delete(torch.ones(2).expand(4, 2), torch.ones(4, 2), None, 0), "must be contiguous"),
        (lambda ops: ops.delete((b := torch.ones(3, 2))[:-1], b[1:], None, 0), "x and other not to overlap"),
        (lambda ops: ops.delete(b := torch.ones(3, 2), torch.ones(3, 2), b[1], 0), "x and bias not to overlap"),
    ],
)
def test_a_call_outside_the_contract_says_why(ops, call, words):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=words):
        call(ops)


def test_two_workspaces_with_one_kernel_name_keep_their_own_code(ops, second_root, second_export):
    x, weight, held = torch.zeros(1, 1), torch.ones(1), torch.ops.qx_test.shift.default
    assert held(x, weight).item() == 1
    second = load(second_root, ["shift"], namespace="qx_test")
    assert [each(x, weight).item() for each in (ops.shift, second.shift, torch.ops.qx_test.shift, held)] == [1, 2, 2, 2]
    both = torch.compile(lambda: ops.shift(x, weight) * 10 + second.shift(x, weight), backend="aot_eager")
    assert both().item() == 12


@pytest.mark.parametrize("namespace", ["aten", "two words", "class"])
def test_a_namespace_that_is_taken_or_no_name_is_refused(root, namespace):
    with pytest.raises(BadInput, match="Use one such as"):
        load(root, namespace=namespace)


def test_a_switch_is_passed_and_decides_which_axis_tells_a_size():
    signature = Signature(Workspace.find(PROJECT).kernel("gemm").contract)
    assert signature.passed == ["trans_a", "trans_b", "activation"]
    dims = signature.dimensions([(5, 3), (5, 7), (3, 7), (7,)], [1, 0, 2])
    assert (dims["m"], dims["n"], dims["k"]) == (3, 7, 5)


def test_the_docs_list_every_operator_of_the_library():
    page = (PROJECT / "docs/export.md").read_text()
    for kernel in Workspace.find(PROJECT).kernels([]):
        assert f"`{kernel.name}({', '.join(Signature(kernel.contract).parameters)})`" in page


def test_a_torch_of_another_sycl_runtime_is_refused():
    toolchain = find_toolchain()
    ours = (toolchain.libraries / "libsycl.so").resolve()
    require_same_runtime(toolchain, [ours], "20990101")
    for loaded, version in (([Path("/elsewhere/libsycl.so.99.0.0")], "20990101"), ([ours], "20240101")):
        with pytest.raises(NeedsPerson, match=r"built for another SYCL runtime.*set `compiler` in qx\.yaml"):
            require_same_runtime(toolchain, loaded, version)
