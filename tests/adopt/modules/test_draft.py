# SPDX-License-Identifier: MIT
import inspect
import math

import pytest
import torch
from torch import nn

from qx.adopt.modules.draft import CPU_BUDGET, SLACK, draft_contract, draft_from_file
from qx.adopt.modules.example import Example, UnsuitableModule
from qx.base.errors import BadInput
from qx.contract.kernels.kernel import Case, Contract

FILE = """\
import torch
from torch import nn
import torch.nn.functional as F

class Model(nn.Module):
    def __init__(self, n):
        super().__init__()
        self.n = n
        {init}

    def forward(self, {parameters}):
        {forward}

n = {n}

def get_inputs():
    return [{inputs}]

def get_init_inputs():
    return [n]
"""


@pytest.fixture
def drafted(tmp_path):
    def draft(forward, init="", inputs="torch.rand(24, n)", n=40, parameters="x"):
        path = tmp_path / "model.py"
        text = FILE.format(forward=forward, init=init, inputs=inputs, n=n, parameters=parameters)
        path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
        found = draft_from_file("op", path)
        return found, Contract.model_validate(found.contract)

    return draft


def call(draft, name, **offered):
    functions = {}
    exec(draft.reference, functions)
    return functions[name](**{key: offered[key] for key in inspect.signature(functions[name]).parameters})


def test_operators_that_torch_wraps_in_python_are_written_down(drafted):
    draft, _ = drafted("return x**2 + 2**x + 1 / (2 - x)")
    x = torch.linspace(0, 1, 12, dtype=torch.float64).view(3, 4)
    torch.testing.assert_close(call(draft, "oracle", x=x), x**2 + 2**x + 1 / (2 - x))


def test_terabytes_are_cut_down_without_being_allocated(drafted):
    draft, contract = drafted("return self.fc(x).relu()", "self.fc = nn.Linear(n, n)", "torch.rand(n, n)", n=1 << 20)
    assert draft.sources == {"x": 0, "fc_weight": "self.fc.weight", "fc_bias": "self.fc.bias"}
    assert "Cut down" in draft.notes[0] and str(1 << 20) in draft.notes[0]
    [cpu], [gpu] = contract.priority_cases("cpu"), contract.priority_cases("intel-gpu")
    rows, depth, width = cpu.shape.values()
    assert contract.flop_count(cpu) == 2 * rows * depth * width <= CPU_BUDGET.flops < contract.flop_count(gpu)
    assert contract.bytes_moved(cpu) == 4 * (rows * depth + depth * width + width + rows * width)
    assert contract.is_legal(Case(dtype="f32", shape=dict.fromkeys(contract.dims, 1)))


def test_sizes_that_the_module_fixes_are_cut_in_its_file(drafted):
    draft, contract = drafted(
        "return self.norm(x)", "self.norm = nn.LayerNorm((n, n))", "torch.rand(4, n, n)", n=50_000
    )
    assert "capped" in draft.notes[0]
    assert contract.element_count(contract.priority_cases("cpu")[0]) <= SLACK * CPU_BUDGET.elements


def test_the_reference_is_the_module_at_other_shapes_too(drafted):
    init = "self.net = nn.Sequential(nn.Conv2d(6, 8, 3, stride=2), nn.GroupNorm(4, 8), nn.BatchNorm2d(8))"
    draft, contract = drafted("return self.net(x).view(x.size(0), -1)[:, 1:]", init, "torch.rand(2, 6, n, n)")
    assert contract.dims["x_dim2"].min >= 3 and contract.dims["net_0_weight_dim0"].multiple_of == 4
    assert not any("running" in name for name in contract.arguments) and "training mode" in draft.notes[0]
    net, x = (
        nn.Sequential(nn.Conv2d(5, 12, 3, stride=2), nn.GroupNorm(4, 12), nn.BatchNorm2d(12)),
        torch.randn(3, 5, 9, 6),
    )
    case = Case(dtype="f32", shape=dict(zip(contract.dims, [*x.shape, 12], strict=True)))
    weights = {f"net_{name.replace('.', '_')}": value for name, value in net.named_parameters()}
    result = call(draft, "parity", x=x, **weights, **case.shape)
    assert torch.equal(result, net(x).view(3, -1)[:, 1:]) and result.shape == contract.arguments["out"].sizes(case)


def test_the_oracle_keeps_fp64_through_the_modules_casts(drafted):
    draft, contract = drafted(
        "return (x.float() * torch.full((1,), 0.1)).to(x.dtype)", inputs="torch.rand(8, n).half()"
    )
    x = torch.randn(3, 5, dtype=torch.float64)
    assert contract.dtypes == ["f16"] and torch.equal(call(draft, "oracle", x=x, dtype=x.dtype), x * 0.1)


def test_a_branch_on_a_size_becomes_a_rule(drafted):
    _, contract = drafted("return x.exp() if x.shape[1] < 100 else x.sin()")
    legal = [contract.is_legal(Case(dtype="f32", shape={"x_dim0": 2, "x_dim1": size})) for size in (99, 100)]
    assert legal == [True, False]


def test_indices_variances_and_numbers_get_values_that_they_can_take(drafted):
    draft, contract = drafted(
        "return F.cross_entropy(self.norm(x) * scale, labels), x.argmax(1)",
        "self.norm = nn.BatchNorm1d(n).eval()",
        "torch.rand(64, n), torch.randint(0, n, (64,)), 3.0",
        parameters="x, labels, scale",
    )
    arguments = contract.arguments
    assert arguments["norm_running_var"].range[0] > 0 and arguments["x"].range is None
    assert (arguments["scale"].role, arguments["out0"].shape, arguments["out1"].dtype) == ("scalar", ["1"], "i64")
    assert call(draft, "make_inputs", generator=None, x_dim0=500, x_dim1=3)["labels"].unique().tolist() == [0, 1, 2]
    assert "const std::int64_t* labels" in draft.signature and draft.signature.endswith("float scale);")


@pytest.mark.parametrize(
    ("forward", "init", "reason"),
    [
        ("return x + torch.rand_like(x)", "", "it is random"),
        ("return self.drop(x)", "self.drop = nn.Dropout()", r"it is random.*self\.eval"),
        ("return x.softmax(1).sum(1)", "", "hardly depends"),
        ("return F.layer_norm(x, [self.n]).mean(1)", "", "hardly depends"),
        ("return self.b + 1e-7 * x", "self.b = nn.Parameter(torch.ones(n))", "hardly depends"),
        ("return self.b * 2", "self.b = nn.Parameter(torch.ones(n))", "does not depend"),
        ("return x.clone()", "", "nothing to do"),
        ("return x if x.sum() > 0 else -x", "", "depend on its data"),
        ("return x[x > 0]", "", "depend on its data"),
        ("self.b += 1; return x * self.b", "self.register_buffer('b', torch.ones(n))", "changes its own b"),
        ("return x @ x", "", "cannot be traced"),
    ],
)
def test_a_module_that_no_contract_can_hold_is_refused_with_the_reason(drafted, forward, init, reason):
    with pytest.raises(UnsuitableModule, match=rf"model\.py: .*{reason}"):
        drafted(forward, init)


def test_a_broken_file_is_named_with_its_line(drafted, tmp_path):
    with pytest.raises(BadInput, match=r"model\.py:9: NameError"):
        drafted("return x", "missing()")
    (tmp_path / "empty.py").write_text("Model = int\n")
    with pytest.raises(BadInput, match="defines no get_inputs and no get_init_inputs"):
        draft_from_file("op", tmp_path / "empty.py")


def test_real_calls_of_live_modules_become_priority_shapes():
    wide, narrow = nn.Linear(48, 96, bias=False), nn.Linear(96, 24, bias=False)
    before, random_state = wide.weight.clone(), torch.get_rng_state()
    examples = [Example(wide, (torch.ones(1, 1, 48),), weight=3), Example(narrow, (torch.ones(1, 7, 96),))]
    contract = Contract.model_validate(draft_contract("op", examples).contract)
    cases = [(list(case.shape.values()), case.weight) for case in contract.priority_cases("cpu")]
    assert cases == [([1, 1, 48, 96], 3), ([1, 7, 96, 24], 1)]
    assert torch.equal(wide.weight, before) and torch.equal(torch.get_rng_state(), random_state)
    with pytest.raises(UnsuitableModule, match="another result"):
        draft_contract("op", [Example(nn.LeakyReLU(slope), (torch.ones(4, 8),)) for slope in (0.1, math.pi)])
