# SPDX-License-Identifier: MIT
"""From a torch module to a verdict, and the commands on a kernel that has no variant yet."""

import json

import pytest
import torch

import kernelbench
from qx.adopt.modules.add import add_module
from qx.contract.records.experiment import Outcome
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Workspace
from qx.device.worker import Sample
from qx.judge.timing.against_torch import torch_turn
from qx.judge.timing.comparison import Measured
from qx.judge.torch_incumbent import as_first_variant
from scripted_model import variant_reply
from support import PROJECT, qx, qx_json

# Torch passes over memory eighty times for what is one multiplication.
MODULE = """\
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        for _ in range(40):
            x = x * 4 / 4
        return x * 3

def get_inputs():
    return [torch.rand(200_000)]

def get_init_inputs():
    return []
"""
SOURCE = """\
#include <cstdint>
#include <sycl/sycl.hpp>

template <class T>
void task(sycl::queue& q, const T* x, T* out, std::int64_t n) {
  q.parallel_for(sycl::range<1>(n), [=](sycl::id<1> i) { out[i] = x[i] * 3; });
}
"""


@pytest.fixture
def module(tmp_path):
    path = tmp_path / "level1" / "1_triple.py"
    path.parent.mkdir()
    path.write_text(MODULE)
    return path


def test_a_task_goes_from_its_module_to_a_score_through_files(module, tmp_path, capsys):
    module.with_name("3_noise.py").write_text(MODULE.replace("x * 3", "x * torch.rand_like(x)"))
    work, builds = tmp_path / "work", PROJECT / "build" / "test-cache"
    for folder in (work, builds):
        folder.mkdir(parents=True, exist_ok=True)
    (work / "builds").symlink_to(builds)

    def run():
        options = ["--once", "--json", "--no-compile", "--candidates", "2"]
        return kernelbench.main([str(module.parent), str(work), *options]), json.loads(capsys.readouterr().out)

    def answer(reply):
        assert run()[0] == 3
        [prompt] = work.glob("prompts/*/*.prompt.md")
        prompt.with_name(prompt.name.replace("prompt.md", "reply.json")).write_text(json.dumps(reply))
        return prompt.read_text()

    assert "void task(sycl::queue& q, const T* x, T* out, std::int64_t x_dim0);" in answer(variant_reply(""))
    assert "Repair your last reply" in answer(variant_reply(SOURCE))
    status, score = run()
    won, refused = score["each"]
    assert (status, score["share_correct"], won["candidates"]) == (0, 0.5, 2) and "it is random" in refused["failure"]
    assert won["verdicts"][0].endswith("KEPT faster") and won["torch_eager"] > 3
    assert score["geomean_over_torch_eager"] == pytest.approx(won["torch_eager"] ** 0.5)
    assert run() == (status, score)
    root = work / "level1-1"
    record = next(each for each in kernelbench.Store(root).experiments() if each.speedup)
    assert record.timings[0].baseline.setting == "torch" and len(record.comparison.round_ratios) == 10
    assert Workspace.find(root).kernel("task").contract.default == "rewrite"
    assert "eager torch" in qx(root, "review", "show", record.id).stdout


def test_a_first_variant_that_loses_to_torch_is_new_and_claims_no_speed():
    lost = as_first_variant(Measured(Outcome("REJECTED", Reason.SLOWER, "Behind."), [])).outcome
    assert (lost.verdict, lost.reason) == ("CANDIDATE", Reason.NEW) and "No speed is claimed" in lost.explanation


@pytest.mark.parametrize("nanoseconds", [{1: 200, 2: 100}, {1: 100, 2: 50_000}])
def test_torch_counts_with_the_threads_that_suit_it(nanoseconds):
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    turn = torch_turn(lambda: Sample(device_ns=nanoseconds[torch.get_num_threads()], host_ns=0), is_on_host=True)
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert {sample.device_ns for sample in turn} == {100} and after == 2


def test_commands_take_a_kernel_that_has_no_variant(planted, module):
    assert "void task(" in "".join(add_module(Workspace.find(planted), "task", module).notes)
    assert qx_json(planted, "kernel", "add", "task", "--module", module)["state"] == "exists"
    for command in ("tune", "export"):
        assert "has no variant yet" in qx(planted, command, "task", status=2).stderr
    bench = qx_json(
        planted, "bench", "task", "--device", "cpu", "--baseline", "torch_eager", "--without", "torch_compile"
    )
    assert [row["setting"] for row in bench["rows"]] == ["torch"]
    assert [kernel.name for kernel in Workspace.find(planted).implemented_kernels([])] == ["scale"]
