# SPDX-License-Identifier: MIT
import json
import random
import resource
import statistics
from types import SimpleNamespace

import pytest
import torch

from qx.base.errors import BadInput
from qx.base.progress import Progress
from qx.bench.measure import Bench
from qx.bench.torch_sides import autotuning_helps, load_gpu_baselines, torch_baselines
from qx.bench.turns import BenchCase
from qx.contract.devices.device import Roofline
from qx.contract.kernels.kernel import Case
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Workspace
from qx.device.discovery import devices_from
from qx.device.toolchain import installed_by_pip
from qx.device.torch_device import matrix_gflops
from qx.device.worker import WorkerLost
from qx.judge.gates.expected.answers import fair_answer
from qx.judge.gates.expected.reference import Reference, keep_freed_memory
from qx.judge.timing.torch_calls import EventClock, HostClock, TorchSide
from qx.record.store import Store
from support import CPU_REPORT, PROJECT, commit_all, git, make_planted, qx, qx_json

BASELINES = """

def prepare_folded(weight, factor):
    return {"folded": weight * factor}


def baseline_folded(x, folded):
    return x * folded


def baseline_wrong(x, weight):
    return -x * weight


def baseline_broken(x):
    raise KeyError("no such thing")


ONEDNN = "gelu(q, x, out, rows * dim)"
"""


def append(path, text):
    path.write_text(path.read_text() + text)


@pytest.fixture(scope="module")
def benched(tmp_path_factory):
    """`scale` with more baselines, after a kernel whose reference does not load."""
    root = make_planted(tmp_path_factory.mktemp("bench") / "planted")
    (root / "kernels/broken").mkdir()
    contract = (root / "kernels/scale/kernel.yaml").read_text()
    (root / "kernels/broken/kernel.yaml").write_text(contract.replace("variants/plain", "../scale/variants/plain"))
    (root / "kernels/broken/reference.py").write_text("import nothing_of_this_name\n")
    append(root / "kernels/scale/reference.py", BASELINES)
    commit_all(root)
    result = qx(root, "bench", "--commit", "--json", "--device", "cpu", status=2)
    return root, json.loads(result.stdout), result.stderr


def test_a_row_has_the_kernel_and_every_baseline_that_is_right(benched):
    [row] = benched[1]["rows"]
    assert (row["kernel"], row["dtype"], row["shape"]) == ("scale", "f32", {"rows": 128, "dim": 1024})
    assert row["baselines"].keys() == {"torch_eager", "torch_compile", "folded"}
    # The planted kernel does the work sixteen times.
    assert 0 < 3 * min(row["baselines"].values()) < row["median_us"]
    assert 0 < row["roofline_share"] < 1


def test_a_wrong_or_failing_baseline_is_named_and_not_timed(benched):
    missing = benched[1]["rows"][0]["missing"]
    assert "off from the fp64 oracle" in missing["wrong"]
    assert "no such thing" in missing["broken"]
    # oneDNN ran, and its gelu is not this kernel's operation.
    has_onednn = installed_by_pip("onednn-devel", "include/dnnl.h")
    assert ("off from the fp64 oracle" if has_onednn else "not installed") in missing["onednn"]


def test_a_baseline_whose_worker_fails_is_missing_for_the_workers_reason():
    case = BenchCase(kernel=None)
    with case.attempt("onednn"):
        raise WorkerLost(Reason.CRASH, "the worker failed: no such primitive")
    assert case.missing == {"onednn": "the worker failed: no such primitive"}


def test_a_failing_kernel_stops_no_other_and_a_missing_route_is_said(benched):
    _, document, stderr = benched
    assert "kernels/broken/reference.py:1" in document["failures"]["broken"]
    assert f"scale has no route for {document['device']} yet" in stderr


def test_the_record_is_committed_with_its_samples_and_entry(benched):
    root, document, _ = benched
    [record] = Store(root).experiments()
    assert (record.verdict, record.reason, record.speedup) == ("RECORDED", "baseline", None)
    assert record.gates == {"oracle": "pass", "parity": "pass"}
    assert record.timings[0].others["folded"].median_us == document["rows"][0]["baselines"]["folded"]
    assert len(record.timings[0].others["folded"].samples_us) == 3
    assert "folded µs" in git(root, "show", "HEAD:perf/optimization_status.md")


def test_another_shape_is_timed_but_is_no_evidence_for_the_contract(planted):
    [row] = qx_json(
        planted,
        "bench",
        "--shape",
        "rows=7",
        "--baseline",
        "torch_eager,torch_max_autotune",
        "--without",
        "torch_max_autotune",
        "--device",
        "cpu",
    )["rows"]
    assert row["shape"] == {"rows": 7, "dim": 1024}
    assert row["baselines"].keys() == {"torch_eager", "torch_compile"}
    assert [decision.outcome for decision in Store(planted).experiments()[0].decisions] == ["partial"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["scael"], "Use one of: scale"), (["--dtype", "f64"], "unknown dtype"), (["--shape", "rows"], "rows=4096")],
)
def test_bad_options_are_refused_before_any_device_is_opened(planted, arguments, words):
    assert words in qx_json(planted, "bench", *arguments, status=2)["error"]


def test_a_torch_side_gets_fresh_inputs_and_memory_that_is_already_mapped():
    keep_freed_memory()
    side = TorchSide(HostClock(), lambda x: x.add_(1) * 2, {"x": torch.zeros(1 << 24)})
    faults = []
    for _ in range(27):  # the fewest calls behind a figure; a fragmented heap grows during a few of them
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        side.call()
        faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    assert statistics.median(faults) < 1000  # a fresh output has 16,384 pages
    assert side.result.unique().tolist() == [2]


class ModelledGpu:
    """An in-order device that the host submits to, in microseconds of made-up time."""

    def __init__(self):
        self.host = self.device = 0
        self.eviction = SimpleNamespace(sum=lambda: self.submit(host_us=10, device_us=60))

    def submit(self, host_us, device_us):
        self.host += host_us
        self.device = max(self.device, self.host) + device_us

    def synchronize(self):
        self.host = max(self.host, self.device)

    def Event(self, enable_timing):
        def record():
            self.submit(host_us=1, device_us=0)
            event.at = self.device

        event = SimpleNamespace(record=record, query=lambda: self.host >= event.at)
        event.elapsed_time = lambda end: (end.at - event.at) / 1e3
        return event


def test_pythons_launch_time_stays_outside_a_gpu_bracket():
    gpu = ModelledGpu()
    sample = EventClock(gpu, gpu.eviction).time(lambda: gpu.submit(host_us=900, device_us=7), refill=lambda: None)
    assert sample.device_ns == 7000
    clock = EventClock(gpu, gpu.eviction)
    with pytest.raises(RuntimeError, match="waits for the device"):
        clock.time(gpu.synchronize, refill=lambda: None)
    assert clock.time(lambda: gpu.submit(host_us=900, device_us=7), refill=lambda: None).device_ns == 7000


def test_matrix_engines_raise_the_ceiling_of_16_bit_cases_alone():
    rate = matrix_gflops(torch.device("cpu"), side=128)
    roofline = Roofline(bandwidth_gbps=1e9, gflops=rate / 8, launch_us=1, bandwidth_by_bytes=[], matrix_gflops=rate)
    assert roofline.floor_us(1, 1e9, "f32") == pytest.approx(8 * roofline.floor_us(1, 1e9, "bf16"))


def test_a_class_default_serves_its_class_where_no_route_does(planted):
    append(planted / "kernels/scale/kernel.yaml", "class_defaults:\n  CPU: {variant: plain, knobs: {kRepeats: 1}}\n")
    [cpu], case = devices_from([CPU_REPORT]), Case(dtype="f32", shape={"rows": 2, "dim": 2})
    kernel = Workspace.find(planted).kernel("scale")
    assert kernel.routing(cpu).setting_for(case).knobs == {"kRepeats": 1}
    assert kernel.routing(cpu).origin == "the contract's default for cpu, plain"
    gpu = cpu.model_copy(update={"device_class": "intel-gpu"})
    assert kernel.routing(gpu).setting_for(case).knobs == {"kRepeats": 16}
    append(planted / "kernels/scale/kernel.yaml", "  intel-gpu: {variant: wide}\n")
    with pytest.raises(BadInput, match=r"kernel.yaml:29: .*no variant is named 'wide'"):
        Workspace.find(planted).kernel("scale")


def reference_of(root, name):
    return Reference(Workspace.find(root).kernel(name), torch.device("cpu"))


def bench_without_a_device(root, monkeypatch):
    monkeypatch.setattr("qx.bench.measure.OneDnn", lambda *_: None)
    monkeypatch.setattr("qx.bench.measure.torch_clock", lambda *_: None)
    judge = SimpleNamespace(session=None, torch_device=torch.device("meta"), progress=Progress())
    return Bench(judge, [Workspace.find(root).kernel("scale")], [], [])


def test_a_gpus_baselines_are_loaded_once_and_join_those_of_the_reference(planted, monkeypatch, capsys):
    source = "print('loaded')\n\n\ndef baseline_own(x):\n    return x\n\n\ndef oracle(x):\n    return None\n"
    (planted / "kernels/scale/gpu_baselines.py").write_text(source)
    reference = Reference(Workspace.find(planted).kernel("scale"), torch.device("meta"))
    oracle = reference.module.oracle
    bench_without_a_device(planted, monkeypatch)._with_baselines(reference)
    assert torch_baselines(reference)["own"] == "baseline_own" and reference.module.oracle is oracle
    assert tuple(capsys.readouterr()) == ("", "loaded\n")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import nothing_of_this_name", ": ModuleNotFoundError"),
        ("import os\nos._exit(0)", ": SystemExit"),
        ("import time\ntime.sleep(60)", " gave no answer in 1 s"),
    ],
)
def test_a_gpus_baselines_can_neither_end_nor_stall_qx(planted, source, words):
    (planted / "qx.yaml").write_text("timeouts: {launch_s: 0.05}\n")
    (planted / "kernels/scale/gpu_baselines.py").write_text(source)
    with pytest.raises(BadInput, match=rf"gpu_baselines\.py{words}"):
        load_gpu_baselines(Workspace.find(planted).kernel("scale"), Progress())


def test_whether_to_autotune_is_asked_once_for_a_kernel(planted, monkeypatch):
    bench, asked = bench_without_a_device(planted, monkeypatch), []
    monkeypatch.setattr("qx.bench.torch_sides.autotuning_helps", lambda _, problem: bool(asked.append(problem)))
    reference = reference_of(planted, "scale")
    assert not any(bench._autotuning_helps(SimpleNamespace(reference=reference, problem=case)) for case in "ab")
    assert asked == ["a"]


@pytest.mark.parametrize(("name", "helps"), [("gemm", True), ("softmax", False)])
def test_on_the_cpu_only_products_are_autotuned(name, helps):
    reference = reference_of(PROJECT, name)
    case = Case(dtype="f32", shape=reference.contract.guards[0].shape)
    assert autotuning_helps(reference, fair_answer(reference, case, "signed", random.Random(0)).problem) == helps
