# SPDX-License-Identifier: MIT
import inspect
import runpy

import pytest
import torch

from adoptable import SOURCE, make_adopted, subject_in
from qx.adopt.contracts.draft import full_draft, with_aligned_rows
from qx.adopt.contracts.library import MEANING_KEYS, standard_meaning, standard_operations
from qx.adopt.contracts.restricted import beyond_arithmetic
from qx.base.errors import BadInput
from qx.base.yamlfile import load_data
from qx.contract.kernels.dtypes import DTYPES
from qx.contract.kernels.kernel import Case, Contract

WIDE = """
constexpr int kLanes = 16;
constexpr int kRowsPerWG = 8;
constexpr int kWG = kLanes * kRowsPerWG;
template <typename E>
void launch_softmax(const E* __restrict__ logits, E* probabilities, long rows, long columns, sycl::queue* stream,
                    const std::vector<sycl::event>& after = {}) {
  auto* wide = reinterpret_cast<const sycl::vec<E, 8>*>(logits);
  stream->parallel_for(range(kWG), [=](auto) [[sycl::reqd_sub_group_size(kLanes)]] {});
}
"""


@pytest.fixture
def workspace(tmp_path):
    return make_adopted(tmp_path / "repository")


def draft_of(workspace, name):
    subject = subject_in(workspace, name)
    return full_draft(subject, standard_meaning([name], subject.signature))


def test_a_function_with_a_dtype_enum_is_called_in_its_own_order(workspace):
    contract = draft_of(workspace, "rms_norm").contract()

    assert contract.call == "toy::kernels::rms_norm_sycl(q, dtype, x, weight, out, rows, dim, eps)"
    assert contract.build.dtype_names == {"f32": "toy::Precision::kFloat32", "bf16": "toy::Precision::kBFloat16"}
    assert (contract.build.include, contract.routed, contract.alignment) == (["kernels", "include"], False, 1)
    assert contract.variants["native"].knobs == {"kRowsPerGroup": [1, 2, 4, 8, 16]}


def test_a_shipped_operation_is_timed_on_a_gpu_in_the_functions_own_dtype(workspace):
    source = "void gelu(sycl::queue& q, const float* x, float* out, long rows, long dim) { q.single_task([=] {}); }\n"
    (workspace.root / "kernels/gelu.cpp").write_text(source)
    contract = draft_of(workspace, "gelu").contract()

    assert {case.dtype for case in contract.priority_cases("intel-gpu")} == {"f32"}


def test_the_registry_seeds_shapes_tolerances_and_determinism(workspace):
    contract = draft_of(workspace, "rms_norm").contract()

    assert [shapes.shape for shapes in contract.priority] == [{"rows": 64, "dim": 512}]
    assert {"rows": 1, "dim": 256} in [shapes.shape for shapes in contract.guards]
    assert contract.tolerances == {"f32": 2.01e-5, "bf16": 0.0118}
    assert contract.deterministic


def test_benchmarked_shapes_come_first_and_are_cut_down_for_a_cpu(workspace):
    (workspace.root / "perf/configs").mkdir()
    runs = "kernel: rms_norm\r\nRuns:\r\n  - {dtype: bf16, rows: 16384, dim: 2048}\r\n"
    (workspace.root / "perf/configs/norms.yaml").write_text("\ufeff" + runs)
    contract = draft_of(workspace, "rms_norm").contract()

    assert [case.label for case in contract.priority_cases("intel-gpu")] == ["bf16 rows=16384 dim=2048"]
    assert [case.label for case in contract.priority_cases("cpu")] == ["bf16 rows=1024 dim=2048"]


def test_a_switch_is_never_taken_for_a_size(workspace):
    source = "void gelu(sycl::queue& q, const float* x, float* out, long n, bool %s) { q.single_task([=] {}); }\n"
    (workspace.root / "kernels/gelu.cpp").write_text(source % "use_tanh")
    assert draft_of(workspace, "gelu").contract().call == "gelu(q, x, out, n, tanh)"

    (workspace.root / "kernels/gelu.cpp").write_text(source % "accumulate")
    assert standard_meaning(["gelu"], subject_in(workspace, "gelu").signature) is None


@pytest.mark.parametrize("name", [name for name, path in standard_operations().items() if path.name != "kernel.yaml"])
def test_a_standard_operations_definition_agrees_with_torch(name):
    path = standard_operations()[name]
    fields = {key: value for key, value in load_data(path.read_text(), name).items() if key in MEANING_KEYS}
    contract = Contract(call="f", dtypes=["f32"], default="a", variants={"a": {"source": "a"}}, **fields)
    case, generator = contract.guard_cases("cpu")[-1], torch.Generator().manual_seed(0)
    functions = runpy.run_path(path.with_name("reference.py"))

    def call(function, **given):
        offered = case.shape | {"generator": generator, "dtype": torch.float32} | given
        result = functions[function](**{key: offered[key] for key in inspect.signature(functions[function]).parameters})
        return result if isinstance(result, tuple | dict) else (result,)

    inputs = {}
    for own, argument in contract.arguments.items():
        low, high = argument.range or ((-2, 2) if argument.dtype == "t" else (0, 100))
        drawn = low + (high - low) * torch.rand(argument.sizes(case), generator=generator)
        inputs[own] = drawn.item() if argument.role == "scalar" else drawn.to(DTYPES[argument.element("f32")].torch)
    inputs |= call("make_inputs") if "make_inputs" in functions else {}
    wide = {own: each.double() for own, each in inputs.items() if torch.is_tensor(each) and each.is_floating_point()}
    exact, torchs = call("oracle", **inputs | wide), call("parity", **inputs)

    assert [each.shape for each in exact] == [
        contract.arguments[own].sizes(case) for own in contract.named("out", "in-out")
    ]
    torch.testing.assert_close(
        [each.double() for each in torchs], [each.double() for each in exact], rtol=1e-3, atol=1e-3
    )


def test_wide_loads_need_alignment_and_a_lone_row_keeps_its_tail(workspace):
    (workspace.root / "wide.cpp").write_text(WIDE)
    draft = draft_of(workspace, "softmax")
    narrowed = with_aligned_rows(draft).contract()

    assert narrowed.call == "launch_softmax<T>(x, out, rows, dim, &q)"
    assert narrowed.alignment == 32
    assert narrowed.variants["wide"].constraints == [
        "kLanes in sub_group_sizes",
        "kLanes * kRowsPerWG <= max_work_group",
    ]
    odd = [Case(dtype="f32", shape={"rows": rows, "dim": 1001}) for rows in (1, 2)]
    assert [draft.contract().is_legal(case) for case in odd] == [True, True]
    assert [narrowed.is_legal(case) for case in odd] == [True, False]


def test_an_ambiguous_or_unknown_function_lists_the_choices(workspace):
    with pytest.raises(BadInput, match=r"--function rms_norm_sycl; .* --function blend"):
        subject_in(workspace, "other", SOURCE)
    with pytest.raises(BadInput, match="Use one of: blend"):
        subject_in(workspace, "other", SOURCE, "blnd")


@pytest.mark.parametrize("name", ["mxfp4_gemv", "nvfp4_gemv"])
def test_a_packed_format_decodes_the_same_by_definition_and_by_table(name):
    reference = runpy.run_path(standard_operations()[name].with_name("reference.py"))
    generator = torch.Generator().manual_seed(0)
    inputs = reference["make_inputs"](generator, torch.float32, 9, 256)
    inputs |= {"global_scale": 0.01} if name == "nvfp4_gemv" else {}
    x = torch.randn(256, generator=generator)

    torch.testing.assert_close(reference["oracle"](x=x.double(), **inputs).float(), reference["parity"](x=x, **inputs))


def test_mxfp4_puts_the_low_nibble_first():
    oracle = runpy.run_path(standard_operations()["mxfp4_gemv"].with_name("reference.py"))["oracle"]
    packed, x = torch.zeros(1, 16, dtype=torch.uint8), torch.zeros(32)
    packed[0, 0], x[0], x[1] = 0xF1, 1, 100
    assert oracle(packed, torch.tensor([[128]], dtype=torch.uint8), x).item() == 2 * (0.5 - 600)


def test_ordinary_references_count_as_arithmetic():
    for name in ("mxfp4_gemv", "nvfp4_gemv", "layer_norm", "fused_add_rms_norm", "rms_norm"):
        assert beyond_arithmetic(standard_operations()[name].with_name("reference.py").read_text()) is None


@pytest.mark.parametrize(
    "source",
    [
        "import os",
        "from torch import load",
        "import torch\ntorch.load('weights.pt')",
        "import torch\ntorch.exp = abs",
        "def oracle(x):\n    return open('notes.txt')",
        "def oracle(x):\n    return x.__class__",
        "def oracle(x:",
    ],
)
def test_a_models_reference_may_do_nothing_else(source):
    assert beyond_arithmetic(source)
