# SPDX-License-Identifier: MIT
"""`qx torch compare`, `qx.torch.apply` and `qx torch profile`, on a model with a planted gain."""

import copy
import runpy
import shutil

import pytest
import torch

from qx.contract.workspace import Workspace
from qx.torch import apply
from support import git, make_planted, qx, qx_json

MODEL = """
import time
import torch
from torch import nn

class Scaled(nn.Module):
    def __init__(self, width, delay):
        super().__init__()
        self.gain, self.delay = nn.Parameter(torch.rand(width)), delay

    def forward(self, x):
        CALLS.append(self.delay)
        if self.delay and not torch.compiler.is_compiling():
            time.sleep(self.delay)
        return torch.addcmul(x.new_ones(()), x, self.gain)

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.slow, self.project = Scaled(8, DELAY), nn.Sequential(nn.Linear(8, 4), nn.Tanh())
        self.quick = Scaled(4, 0)

    def forward(self, x):
        return self.quick(self.project(self.slow(x)))

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = Net()

    def forward(self, x):
        return self.net(x)

CALLS, DELAY = [], 0.004
def get_init_inputs(): return []
def get_inputs(): return [torch.randn(1, 2, 8)]
"""
X = torch.linspace(-1, 1, 16).view(1, 2, 8)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = make_planted(tmp_path_factory.mktemp("whole") / "workspace", "operators")
    (root / "model.py").write_text(MODEL)
    return root


@pytest.fixture(scope="module")
def stored(root):
    waiting = qx_json(root, "torch", "compare", "model.py", "--no-compile")
    assert (waiting["verdict"], (root / "swaps").exists()) == ("CANDIDATE", False)
    qx(root, "review", "accept", waiting["id"], "--commit")
    return waiting


@pytest.fixture
def file(root):
    return runpy.run_path(root / "model.py")


@pytest.fixture
def net(file):
    return file["Net"]().eval()


@pytest.fixture
def fast(root, stored, net):
    return apply(net, root)


@pytest.fixture
def copied(root, stored, tmp_path):
    return shutil.copytree(root, tmp_path / "copy", symlinks=True)


def runs_own_code(file, model, x=X):
    file["CALLS"].clear()
    model(x)
    return file["DELAY"] in file["CALLS"]


def test_a_comparison_keeps_only_the_swap_that_wins_in_the_model(root, stored):
    assert (stored["kernel"], stored["reason"]) == (None, "model")
    assert stored["gates"] == {"oracle": "pass", "parity": "pass"}
    assert stored["speedup"] > 3
    assert len(stored["comparison"]["round_ratios"]) == 10
    assert sorted(each["outcome"] for each in stored["decisions"]) == ["dropped", "kept"]
    assert git(root, "ls-files", "swaps").startswith("swaps/Net-")
    assert "model.py end to end" in qx(root, "review").stdout
    qx(root, "policy", "check")


@torch.no_grad()
def test_the_applied_model_shares_its_weights_and_gives_the_same_result(root, file, net, fast):
    assert not runs_own_code(file, fast)
    assert runs_own_code(file, net)
    assert list(fast.state_dict()) == list(net.state_dict())
    assert all(a is b for a, b in zip(fast.parameters(), net.parameters(), strict=True))
    net.slow.gain.mul_(3)
    torch.testing.assert_close(fast(X), net(X))
    assert not runs_own_code(file, apply(file["Model"]().eval(), root))
    assert not runs_own_code(file, apply(fast, root))


def test_other_calls_go_to_the_modules_own_code(file, net, fast):
    fast(X).sum().backward()
    assert net.slow.gain.grad is not None
    with torch.no_grad():
        assert runs_own_code(file, fast, X[:, :1])
        with torch.autocast("cpu"):
            assert runs_own_code(file, fast)
        assert runs_own_code(file, fast.train())
        assert runs_own_code(file, fast.eval().double(), X.double())
        assert runs_own_code(file, fast.to("meta", torch.float32), X.to("meta"))


@torch.no_grad()
def test_it_compiles_as_one_graph_and_can_be_copied(file, net, fast):
    graphs = []
    compiled = torch.compile(fast, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    torch.testing.assert_close(compiled(X), net(X))
    assert "shift" in graphs[0].code
    twin = copy.deepcopy(fast)
    twin.slow.gain.zero_()
    assert twin.slow(X).unique().tolist() == [1]
    assert not runs_own_code(file, twin)
    torch.testing.assert_close(fast(X), net(X))


@torch.no_grad()
def test_with_another_number_of_threads_the_modules_own_code_runs(file, fast):
    graphs, threads = [], torch.get_num_threads()
    compiled = torch.compile(fast, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    compiled(X)
    torch.set_num_threads(threads + 1)
    try:
        assert runs_own_code(file, fast)
        compiled(X)
    finally:
        torch.set_num_threads(threads)
    assert ["shift" in graph.code for graph in graphs] == [True, False]
    assert not runs_own_code(file, fast)


def test_a_model_without_stored_swaps_is_returned_as_it_is(root, stored, file):
    other = torch.nn.Sequential(file["Scaled"](8, 0))
    assert apply(other, root) is other


def test_a_weight_that_each_call_would_copy_is_not_swapped(root, stored, net):
    net.slow.gain.data = torch.rand(8, 2)[:, 0]
    assert apply(net, root) is net


def test_a_swap_is_left_out_once_the_module_or_the_kernel_has_changed(root, copied, file, net, monkeypatch):
    with (copied / "kernels/shift/plain.cpp").open("a") as source:
        source.write("int more;\n")
    with pytest.warns(UserWarning, match="shift has changed.*qx torch compare"):
        assert apply(net, copied) is net
    monkeypatch.setattr(file["Scaled"], "forward", lambda self, x: x * self.gain + 2)
    with pytest.warns(UserWarning, match="no longer computes shift"):
        assert apply(net, root) is net


def test_swaps_that_win_no_more_are_taken_out(copied):
    (copied / "model.py").write_text(MODEL.replace("0.004", "0"))
    record = qx_json(copied, "torch", "compare", "model.py", "--no-compile", "--apply")
    assert (record["verdict"], record["speedup"]) == ("RECORDED", None)
    assert list(copied.glob("swaps/*")) == []


def test_a_profile_ranks_the_modules_and_drafts_the_costliest_without_a_kernel(copied):
    (copied / "model.py").write_text(MODEL.replace("nn.Linear(8, 4)", "nn.Linear(8, 1 << 17), nn.Linear(1 << 17, 4)"))
    found = qx_json(copied, "torch", "profile", "model.py", "--top", 1, "--add-shapes")
    [name], workspace = found["created"], Workspace.find(copied)
    assert found["kernels"] == [name, "shift"]
    slow = next(each for each in found["modules"] if each["paths"] == ["net.slow"])
    assert (slow["inputs"], slow["kernels"]) == ([[1, 2, 8]], {"shift": {"rows": 2, "dim": 8}})
    assert slow["time_us"] > slow["saving_us"] > 3900
    assert {"rows": 2, "dim": 8} in [each.shape for each in workspace.kernel("shift").contract.priority]
    marked = [each.from_memory for each in workspace.kernel(name).contract.arguments.values() if each.role == "in"]
    assert not marked[0]
    assert all(marked[1:])
    assert f"- Kernel: {name}" in (copied / "perf/backlog.md").read_text().replace("\\", "")
    qx(copied, "beam")
