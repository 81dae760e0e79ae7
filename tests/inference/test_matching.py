# SPDX-License-Identifier: MIT
"""Modules are matched to the library's kernels by what they compute."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from qx.contract.workspace import Workspace
from qx.inference.matching import Matcher
from qx.inference.model_file import ModelFile
from qx.inference.sites import find_sites
from qx.judge.gates.expected.reference import Reference
from support import PROJECT

CPU = torch.device("cpu")


class Norm(nn.Module):
    def __init__(self, offset=0, epsilon=1e-5):
        super().__init__()
        self.gain, self.offset, self.tiny = nn.Parameter(torch.ones(32) - offset), offset, epsilon

    def forward(self, x):
        return (self.offset + self.gain) * x.float() * torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + self.tiny)


class Gated(nn.Module):
    def __init__(self, activation=functional.silu):
        super().__init__()
        self.w3, self.w1, self.w2 = nn.Linear(32, 48, False), nn.Linear(32, 48, False), nn.Linear(48, 32, False)
        self.activation, self.dropout = activation, nn.Dropout(0.5)

    def forward(self, x):
        return self.dropout(self.w2((self.activation(self.w1(x)) * self.w3(x)).to(self.w2.weight.device)))


class Doubled(Gated):
    """It returns its last child's very tensor, but not its values."""

    def forward(self, x):
        return self.w2(self.activation(self.w1(x)) * self.w3(x) / 2).mul_(2)


class Clamped(nn.Linear):
    def forward(self, x):
        return super().forward(x).clamp(-50, 50)


class Transposed(nn.Linear):
    def forward(self, x):
        return x @ self.weight + self.bias


@pytest.fixture(scope="module")
def swaps_for(tmp_path_factory):
    path = tmp_path_factory.mktemp("matching") / "model.py"
    path.write_text("import torch\nModel = torch.nn.Identity\nget_init_inputs = get_inputs = list\n")
    references = [Reference(kernel, CPU) for kernel in Workspace.find(PROJECT).kernels([])]

    def find(module):
        file = ModelFile(path, CPU)
        file.model, file.inputs = module.eval(), (torch.randn(2, 3, 32),)
        whole = [site for site in find_sites(file) if "" in site.calls]
        return [match.swap for site in whole for match in map(Matcher(site).match, references) if match]

    return find


@pytest.mark.parametrize(
    ("make", "kernel", "tensors", "scalars"),
    [
        (lambda: nn.Linear(32, 8), "linear", {"x": 0, "weight": "weight", "bias": "bias"}, {}),
        (lambda: nn.Linear(32, 8, bias=False), "linear", {"x": 0, "weight": "weight"}, {}),
        (lambda: Norm(epsilon=3e-6), "rms_norm", {"x": 0, "weight": "gain"}, {"eps": 3e-6}),
        (lambda: nn.LayerNorm(32), "layer_norm", {"x": 0, "weight": "weight", "bias": "bias"}, {"eps": 1e-5}),
        (nn.GELU, "gelu", {"x": 0}, {}),
        (lambda: nn.Softmax(-1), "softmax", {"x": 0}, {}),
    ],
)
def test_a_module_finds_its_kernel_and_how_to_call_it(swaps_for, make, kernel, tensors, scalars):
    [swap] = [each for each in swaps_for(make()) if each.kernel != "gemm"]  # which also serves any nn.Linear
    assert (swap.kernel, swap.tensors, swap.scalars, swap.then) == (kernel, tensors, scalars, [])


def test_weights_that_are_stored_the_other_way_find_only_gemm(swaps_for):
    [swap] = swaps_for(Transposed(32, 32))
    assert (swap.kernel, swap.dims["trans_b"]) == ("gemm", 0)


def test_a_fused_kernel_takes_the_place_of_all_but_the_last_children(swaps_for):
    [swap] = swaps_for(Gated())
    assert (swap.kernel, swap.then, swap.dims) == ("gate_up", ["w2", "dropout"], {"m": 6, "n": 48, "k": 32})
    assert swap.tensors == {"x": 0, "gate": "w1.weight", "up": "w3.weight"}


@pytest.mark.parametrize(
    "make",
    [
        lambda: Norm(offset=1),
        lambda: Norm(epsilon=1e-2),
        lambda: Gated(functional.gelu),
        Doubled,
        lambda: Clamped(32, 8),
        lambda: nn.GELU("tanh"),
        lambda: nn.Softmax(1),
        lambda: nn.ReLU(inplace=True),
    ],
)
def test_a_module_that_only_looks_alike_finds_none(swaps_for, make):
    assert swaps_for(make()) == []
