# SPDX-License-Identifier: MIT
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelled_device import DEVICE, ModelledScreen
from qx.base.progress import Progress
from qx.contract.kernels.kernel import Case
from qx.contract.kernels.routes import Setting
from qx.contract.records.experiment import CaseTiming, Experiment
from qx.contract.workspace import Workspace
from qx.propose.patches.candidates import routed_to
from qx.propose.routes.narrowing import separate
from qx.propose.routes.table import derive, serving
from qx.propose.search.tune import tune
from support import PLANTED_SOURCE, PROJECT

CONTRACT = "kernels/scale/kernel.yaml"
PLANTED = Workspace.find(PROJECT / "tests" / "workspaces" / "planted")
SOURCE = PLANTED.read(PLANTED_SOURCE) + "constexpr int kA = 1;\nconstexpr int kB = 1;\n"
WIDE = f"      kA: {list(range(1, 65))}\n      kB: {list(range(1, 65))}\n"


def scale(extra="", dtypes="f32", priority=""):
    text = PLANTED.read(CONTRACT).replace("[f32]", f"[{dtypes}]").replace("guards:", f"{priority}guards:") + extra
    return PLANTED.patched(PLANTED.patch_to({CONTRACT: text, PLANTED_SOURCE: SOURCE})).kernel("scale")


def at(rows, dim=1024, dtype="f32", weight=0):
    return Case(dtype=dtype, shape={"rows": rows, "dim": dim}, weight=weight)


def routing(kernel, patch, device=DEVICE):
    return kernel.workspace.patched(patch).kernel("scale").routing(device)


def repeats(setting, case):
    return setting.knobs["kRepeats"]


def bowl(setting, case):
    return repeats(setting, case) + sum(math.log2(setting.knobs[name] / 16) ** 2 for name in ("kA", "kB"))


@pytest.fixture
def tuned(monkeypatch):
    def run(kernel, time_us, seconds=60, noise=0.0, history=(), device=DEVICE):
        screen = ModelledScreen(monkeypatch, time_us, noise)
        return tune(kernel, device, [], screen, history, Progress(), seconds, seed=0), screen

    return run


def test_a_setting_that_wins_everywhere_is_one_plain_rule(tuned):
    kernel = scale(dtypes="f32, f16")
    found, screen = tuned(kernel, repeats, noise=0.05)
    (rule,) = routing(kernel, found.patch).route.rules
    assert (rule.knobs, rule.shape, rule.dtypes, screen.compiles) == ({"kRepeats": 1}, {}, None, 1)


def test_nothing_is_proposed_where_the_incumbent_is_as_good(tuned):
    found, _ = tuned(scale(), lambda setting, case: 100, noise=0.01)
    assert not found.patch.files and "None was more than 3% ahead" in found.summary


def test_the_crossover_is_measured(tuned):
    kernel = scale()
    found, _ = tuned(
        kernel, lambda s, case: 40 if repeats(s, case) == 1 else case.shape["rows"] * repeats(s, case) / 16
    )
    (rule,) = routing(kernel, found.patch).route.rules
    assert list(rule.shape) == ["rows"] and 40 <= rule.shape["rows"].min <= 52


def test_a_loss_between_two_wins_is_spared(tuned):
    kernel = scale(priority="  - {shape: {rows: 8192, dim: 1024}}\n")
    found, _ = tuned(
        kernel, lambda s, case: 99 if repeats(s, case) == 1 and 700 < case.shape["rows"] < 2000 else repeats(s, case)
    )
    route = routing(kernel, found.patch)
    assert [route.setting_for(at(rows)).knobs["kRepeats"] for rows in (128, 800, 1024, 1900, 8192)] == [
        1,
        16,
        16,
        16,
        1,
    ]


def test_dtypes_get_their_own_rules_and_unbeaten_ones_stay(tuned):
    kernel = scale(dtypes="f32, f16")
    kernel = routing(kernel, routed_to(kernel, DEVICE, Setting(variant="plain", knobs={"kRepeats": 96}))).kernel
    found, _ = tuned(kernel, lambda s, case: repeats(s, case) ** (1 if case.dtype == "f32" else -1))
    rules = routing(kernel, found.patch).route.rules
    assert [(rule.dtypes, rule.knobs["kRepeats"]) for rule in rules] == [(["f32"], 1), (None, 96)]


def test_a_setting_that_is_wrong_anywhere_is_not_routed(tuned):
    found, _ = tuned(
        scale(), lambda s, case: "wrong_result" if repeats(s, case) == 1 and not case.weight else repeats(s, case)
    )
    assert not found.patch.files and "1 wrong_result" in found.summary


def test_without_routes_only_the_constant_changes(tuned):
    found, _ = tuned(scale("routed: false\n"), repeats)
    assert found.patch.after == {PLANTED_SOURCE: SOURCE.replace("kRepeats = 16", "kRepeats = 1")}


def test_limits_and_capabilities_prune(tuned):
    extra = (
        "    constraints: [kRepeats * 4 <= max_work_group]\n  matrix: {source: variants/plain.cpp, requires: [xmx]}\n"
    )
    found, _ = tuned(scale(extra), repeats)
    assert "matrix needs xmx" in found.summary
    assert {trial.setting.label for trial in found.search.trials} == {"plain kRepeats=1", "plain kRepeats=16"}


@pytest.mark.parametrize(("seconds", "device_class"), [(30, "cpu"), (90, "cpu"), (70, "intel-gpu")])
def test_a_large_space_within_the_time(tuned, seconds, device_class):
    kernel, device = scale(WIDE, "f32, f16, bf16"), DEVICE.model_copy(update={"device_class": device_class})
    found, screen = tuned(kernel, bowl, seconds, noise=0.03, device=device)
    assert screen.now <= seconds + 1 and len(found.search.trials) > seconds / 1.5
    assert bowl(routing(kernel, found.patch, device).setting_for(at(128)), None) < (3 if seconds == 30 else 1.2)
    assert bool(screen.ahead) == (device_class != "cpu")


def test_records_of_another_dtype_are_the_start(tuned):
    earlier, _ = tuned(scale(WIDE, "f16"), bowl, 30)
    record = Experiment.model_construct(kernel="scale", device=DEVICE.name, search=earlier.search)
    best = min(earlier.search.trials, key=lambda trial: bowl(trial.setting, None)).setting
    assert tuned(scale(WIDE), bowl, 1, history=[record])[1].measured[0][0] == best


SETTINGS = [Setting(variant="plain", knobs={"kRepeats": n}) for n in (1, 2, 3)]
GRID = [at(rows, dim, dtype, rows > 1) for rows in (1, 8, 64) for dim in (4, 32) for dtype in ("f32", "f16")]
CONTRACT_OF_TWO_DTYPES = scale(dtypes="f32, f16").contract


@given(
    st.dictionaries(st.sampled_from(GRID), st.dictionaries(st.sampled_from(SETTINGS), st.sampled_from([0.5, 1, 2, 3])))
)
def test_a_table_keeps_every_gain_and_slows_no_case(gains):
    regions = derive(CONTRACT_OF_TWO_DTYPES, gains, lambda *_: True, 0.03, 0.03)
    for case, by_setting in gains.items():
        region = serving(regions, case, lambda *_: True)
        gain = by_setting[region.setting] if region else 1
        assert gain >= (max([1, *by_setting.values()]) if case.weight else 1)


def mixed(patch):
    timings = [
        CaseTiming.model_construct(case=at(128, weight=1), ratio=2.0, regresses=False),
        CaseTiming.model_construct(case=at(3, 257), ratio=0.5, regresses=True),
    ]
    outcome = {"verdict": "MIXED", "reason": "regresses", "explanation": "", "device": DEVICE.name}
    return Experiment(kernel="scale", title="mixed", patch=patch, timings=timings, **outcome)


def test_a_mixed_edit_becomes_a_variant_for_the_shapes_that_it_wins():
    kernel = scale()
    patch = separate(kernel, DEVICE, mixed(kernel.workspace.patch_to({PLANTED_SOURCE: SOURCE + "// edited\n"})))
    route = routing(kernel, patch)
    assert [route.setting_for(case).variant for case in (at(128), at(3, 257))] == ["plain_2", "plain"]
    assert PLANTED_SOURCE not in patch.paths and route.kernel.source("plain_2").endswith("// edited\n")


def test_a_mixed_route_is_narrowed_unless_the_kernel_has_none():
    faster = Setting(variant="plain", knobs={"kRepeats": 1})
    for kernel, paths in ((scale(), [scale().route_path(DEVICE)]), (scale("routed: false\n"), None)):
        patch = separate(kernel, DEVICE, mixed(routed_to(kernel, DEVICE, faster)))
        assert (patch and patch.paths) == paths


def test_on_an_intel_gpu_a_setting_that_spills_is_tried_after_the_others(tuned, monkeypatch):
    monkeypatch.setattr(ModelledScreen, "spill_bytes", lambda _, setting, case: 4096 * (repeats(setting, case) == 1))
    kernel, gpu = scale(), DEVICE.replace(device_class="intel-gpu")
    found, screen = tuned(kernel, repeats, device=gpu)
    assert [*dict.fromkeys(repeats(*each) for each in screen.measured)] == [16, 96, 1]
    assert routing(kernel, found.patch, gpu).route.rules[0].knobs == {"kRepeats": 1}
