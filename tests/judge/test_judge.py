# SPDX-License-Identifier: MIT
"""The real judge on the planted kernel. All the candidates' sources share one compile."""

import contextlib
import subprocess
from dataclasses import replace

import pytest

from qx.base.errors import BadInput, NeedsPerson
from qx.base.progress import Progress
from qx.contract.kernels.routes import Setting
from qx.contract.records.experiment import Proposal
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Workspace
from qx.device.builds.builder import Entry
from qx.device.builds.cache import Binary
from qx.device.builds.units import make_unit
from qx.device.worker import Worker, WorkerLost
from qx.experiment.runner import open_runner
from qx.judge.gates.placement import Placement
from qx.judge.timing.screen import Screen
from qx.propose.patches.candidates import from_source, routed_to
from support import PLANTED_SOURCE, PROJECT, make_planted

PLAIN = (PROJECT / "tests/workspaces/planted" / PLANTED_SOURCE).read_text()
FAST = PLAIN.replace("kRepeats = 16", "kRepeats = 1")
LOOP = "  for (int repeat"
SOURCES = {
    "fast": FAST,
    "slow": PLAIN.replace("kRepeats = 16", "kRepeats = 96"),
    "chatty": FAST.replace(LOOP, f'  printf("{{\\"device_ns\\":1,\\"host_ns\\":1}}\\n");\n  fflush(stdout);\n{LOOP}'),
    "hangs": FAST.replace(LOOP, f"  for (volatile bool forever = true; forever;) {{\n  }}\n{LOOP}"),
    "crashes_late": FAST.replace(
        LOOP, f"  static int calls = 0;\n  if (rows == 128 && dim == 1024 && ++calls == 20) abort();\n{LOOP}"
    ),
    "wrong": FAST.replace("* factor", ""),
    "slow_guard": PLAIN.replace("repeat < kRepeats", "repeat < (rows == 3 ? 96 : 1)"),
}


@pytest.fixture(scope="module", autouse=True)
def compiled(tmp_path_factory):
    with judge_of(make_planted(tmp_path_factory.mktemp("judge") / "planted")) as judge:
        kernels = [judge.workspace.patched(edit(judge, source)).kernel("scale") for source in SOURCES.values()]
        units = [make_unit(kernel, Setting(variant="plain"), "f32") for kernel in kernels]
        judge.session.builder.build(units, progress=Progress())


@contextlib.contextmanager
def judge_of(root):
    with open_runner(Workspace.find(root), "cpu", Progress()) as runner:
        yield runner.judge


@pytest.fixture
def judge(planted):
    with judge_of(planted) as opened:
        yield opened


def edit(judge, text, path=PLANTED_SOURCE):
    return judge.workspace.patch_to({path: text})


def verdict_on(judge, patch, **fields):
    return judge.judge(Proposal(kernel="scale", title="a test", patch=patch, **fields), seed=1)


def rewrite(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_win_carries_its_evidence(judge, planted):
    win = verdict_on(judge, edit(judge, FAST))
    assert (win.verdict, win.reason, win.waits) == ("CANDIDATE", "faster", [])
    assert win.gates == {"oracle": "pass", "parity": "pass"} and win.gate_results["sanitizer"].status == "pass"
    assert win.speedup > 2 and len(win.comparison.round_ratios) == 10 and win.comparison.verified_calls > 10
    assert len(win.timings[0].candidate.samples_us) == 10 and win.environment.cache == "warm"
    assert win.binaries["baseline"] != win.binaries["candidate"] and PLANTED_SOURCE in win.incumbent
    assert str(planted) not in win.model_dump_json() and (planted / PLANTED_SOURCE).read_text() == PLAIN


def test_each_way_to_lose_costs_that_candidate_alone(judge):
    judge.session.launcher = replace(judge.session.launcher, timeout_s=3)
    expected = {
        "hangs": ("INCONCLUSIVE", "timeout"),
        "crashes_late": ("INCONCLUSIVE", "crash"),
        "wrong": ("REJECTED", "wrong_result"),
        "slow": ("REJECTED", "slower"),
        "slow_guard": ("MIXED", "regresses"),
    }
    experiments = {name: verdict_on(judge, edit(judge, SOURCES[name])) for name in expected}
    assert {name: (each.verdict, each.reason) for name, each in experiments.items()} == expected
    assert not any(each.speedup for each in experiments.values())
    assert len(experiments["slow"].comparison.round_ratios) < 10
    assert "hidden" in experiments["wrong"].diagnostic and "rows=" not in experiments["wrong"].diagnostic
    assert judge.gate("scale", edit(judge, SOURCES["chatty"])).passed


def test_a_candidate_may_touch_only_its_kernel(judge, planted):
    contract = (planted / "kernels/scale/kernel.yaml").read_text()
    patches = [
        edit(judge, "def oracle(x): return x", "kernels/scale/reference.py"),
        edit(judge, contract.replace("rows: 128", "rows: 1"), "kernels/scale/kernel.yaml"),
        edit(judge, "targets: [cpu]", "qx.yaml"),
        edit(judge, "{}", "perf/results/made-up.json"),
        edit(judge, "", "kernels/scale/../../../outside.cpp"),
        edit(judge, FAST.replace(LOOP, f'  asm("nop");\n{LOOP}')),
    ]
    assert {(each.verdict, each.reason) for each in (verdict_on(judge, patch) for patch in patches)} == {
        ("REJECTED", "forbidden")
    }


def test_a_route_rests_on_the_source_that_it_leads_to(judge, planted):
    other = "kernels/scale/variants/other.cpp"
    (planted / other).write_text(SOURCES["wrong"])
    rewrite(planted / "kernels/scale/kernel.yaml", "variants:\n", "variants:\n  other: {source: variants/other.cpp}\n")
    experiment = verdict_on(judge, routed_to(judge.workspace.kernel("scale"), judge.device, Setting(variant="other")))
    assert list(experiment.candidate_inputs) == [other] and {other, PLANTED_SOURCE} <= experiment.inputs.keys()


def test_a_variant_beyond_the_tier_is_deferred(planted, monkeypatch):
    monkeypatch.setenv("QX_TIER", "scalar")
    with judge_of(planted) as judge:
        patch = from_source(judge.workspace.kernel("scale"), judge.device, "halves", FAST, requires=["fp16"])
        experiment = verdict_on(judge, patch)
    assert (experiment.verdict, experiment.reason, experiment.gates["oracle"]) == (
        "DEFERRED",
        "needs_device",
        "not_run",
    )


def test_a_device_that_stays_broken_stops_qx_and_blames_nobody(judge, monkeypatch):
    monkeypatch.setattr("qx.device.session.self_test_failure", lambda worker: "all results were wrong")
    with pytest.raises(NeedsPerson, match="self-test after a kernel hung or crashed"):
        verdict_on(judge, edit(judge, SOURCES["crashes_late"]))


def test_a_wrong_incumbent_stops_all_but_a_repair(judge, planted):
    (planted / PLANTED_SOURCE).write_text(SOURCES["wrong"])
    with pytest.raises(NeedsPerson, match="incumbent of scale fails"):
        verdict_on(judge, edit(judge, FAST))
    repair = verdict_on(judge, edit(judge, FAST), goal="fixes")
    assert (repair.verdict, repair.reason, repair.speedup) == ("CANDIDATE", "fixes", None) and repair.timings


def test_a_time_beyond_the_roofline_is_no_win(judge, planted):
    rewrite(planted / "kernels/scale/kernel.yaml", "bytes: (", "bytes: 100000 * (")
    experiment = verdict_on(judge, edit(judge, FAST))
    assert (experiment.verdict, experiment.reason, experiment.speedup) == ("INCONCLUSIVE", "implausible", None)


def test_an_edit_reaches_every_contract_that_uses_the_file(judge, planted):
    other = planted / "kernels/other"
    other.mkdir()
    for name in ("kernel.yaml", "reference.py"):
        (other / name).write_text((planted / "kernels/scale" / name).read_text())
    rewrite(other / "kernel.yaml", "variants/plain.cpp", "../scale/variants/plain.cpp")
    rewrite(planted / "kernels/scale/kernel.yaml", "{rows: 3, dim: 257}", "{rows: 5, dim: 257}")
    experiment = verdict_on(judge, edit(judge, SOURCES["slow_guard"]))
    assert experiment.verdict == "MIXED" and "other f32 rows=3" in experiment.explanation


@pytest.mark.parametrize(
    ("path", "old", "new", "error", "message"),
    [
        ("reference.py", ".mul(factor)", "", NeedsPerson, "torch's own out fails the oracle"),
        ("reference.py", "x * weight * factor", "x * wieght", BadInput, r"reference.py:6: NameError"),
        ("kernel.yaml", "rows: 128, dim: 1024", "rows: 32768, dim: 65536", BadInput, "Shrink the shape"),
    ],
)
def test_a_faulty_contract_is_never_the_candidates_fault(judge, planted, monkeypatch, path, old, new, error, message):
    monkeypatch.setattr(judge.session, "device", judge.device.model_copy(update={"max_allocation_bytes": 1 << 32}))
    rewrite(planted / "kernels/scale" / path, old, new)
    with pytest.raises(error, match=message):
        verdict_on(judge, edit(judge, FAST))


def test_a_contract_that_the_input_would_pass_is_refused(judge, planted):
    contract = planted / "kernels/scale/kernel.yaml"
    rewrite(contract, "range: [0.5, 2]", "range: [1, 1.00000001]")
    rewrite(contract, "shape: [dim]}", "shape: [dim], range: [1, 1.00000001]}")
    with pytest.raises(BadInput, match="the input x would pass"):
        judge.gate("scale")


def test_a_screen_loses_one_setting_to_a_wrong_result(judge):
    setting, cases = Setting(variant="plain"), judge.workspace.kernel("scale").contract.priority_cases("cpu")
    trials = {}
    for name in ("wrong", "slow", "fast"):
        with Screen(judge, judge.workspace.patched(edit(judge, SOURCES[name])).kernel("scale")) as screen:
            trials[name] = screen.measure(setting, cases)
    assert [trial.status for trial in trials.values()] == ["wrong_result", "ok", "ok"]
    assert trials["slow"].times_us[cases[0].label] > 3 * trials["fast"].times_us[cases[0].label]


def test_a_clock_that_voids_every_round_gives_no_figure(judge, monkeypatch):
    judge.session.roofline()
    call = Placement.call

    def reversed_timestamps(*arguments, **options):
        return call(*arguments, **options).model_copy(update={"device_ns": -5})

    monkeypatch.setattr(Placement, "call", reversed_timestamps)
    experiment = verdict_on(judge, edit(judge, FAST))
    assert (experiment.verdict, experiment.reason, experiment.timings) == ("INCONCLUSIVE", "implausible", [])


@pytest.mark.parametrize("reply", ['{"device_ns":true,"host_ns":9}', '{"device_ns":9}', '{"device_ns":9,"host_'])
def test_a_reply_that_is_no_sample_is_no_score(judge, tmp_path, reply):
    fake = tmp_path / "worker"
    fake.write_text(f"#!/bin/bash\nread -u $1; echo '{{}}' >&$1; read -u $1; echo '{reply}' >&$1\n")
    fake.chmod(0o755)
    with Worker(replace(judge.session.launcher, program=Binary(fake)), Progress()) as worker:
        worker.define(0, [], [], [])
        with pytest.raises(WorkerLost, match="the worker failed"):
            worker.call(0, Entry("any"))


def test_a_vendor_library_can_be_a_variant_and_is_labelled(planted, tmp_path, monkeypatch):
    vendor = tmp_path / "vendor"
    vendor.mkdir()
    build = ["g++", "-shared", "-fPIC", "-xc++", "-", "-o", vendor / "libacme.so"]
    subprocess.run(build, input='extern "C" int acme_repeats() { return 96; }', text=True, check=True)
    for name in ("LIBRARY_PATH", "LD_LIBRARY_PATH"):
        monkeypatch.setenv(name, str(vendor), prepend=":")
    source = 'extern "C" int acme_repeats();\n' + PLAIN.replace("< kRepeats", "< acme_repeats()")
    (planted / "kernels/scale/variants/acme.cpp").write_text(source)
    entry = "variants:\n  acme: {source: variants/acme.cpp, vendor: Acme, link: [acme]}\n"
    rewrite(planted / "kernels/scale/kernel.yaml", "variants:\n", entry)
    with judge_of(planted) as judge:
        patch = routed_to(judge.workspace.kernel("scale"), judge.device, Setting(variant="acme"))
        experiment = verdict_on(judge, patch)
    assert (experiment.vendor, experiment.gates["oracle"], experiment.reason) == ("Acme", "pass", "slower")


def test_an_edit_that_breaks_another_devices_setting_is_no_win(judge, planted):
    (planted / "kernels/scale/routes").mkdir()
    route = "device: Arc\nclass: intel-gpu\nrules: [{variant: plain, knobs: {kRepeats: 96}}]\n"
    (planted / "kernels/scale/routes/arc.yaml").write_text(route)
    built = {}
    for name, source in {"sound": FAST, "broken": f"{FAST}static_assert(kRepeats < 96);\n"}.items():
        built[name] = judge.evaluation("scale", edit(judge, source)).build_elsewhere()
    assert built["sound"] == (["scale plain kRepeats=96 in f32"], None)
    assert built["broken"][1].reason == "build_failed" and "kRepeats=96" in built["broken"][1].explanation


def test_a_sanitizer_that_breaks_off_has_not_passed(judge, monkeypatch):
    def lost(*_, **__):
        raise WorkerLost(Reason.TIMEOUT, "the worker gave no answer")

    evaluation = judge.evaluation("scale", edit(judge, FAST))
    evaluation.admit(everything=False)
    monkeypatch.setattr(Placement, "call", lost)
    result = evaluation.sanitize()
    assert (result.status, result.broke_off) == ("not_run", True)
