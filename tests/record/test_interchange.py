# SPDX-License-Identifier: MIT
import json

import pytest

from adoptable import MANIFEST, SOURCE, make_adopted
from qx.contract.kernels.kernel import Case
from qx.contract.records.experiment import CaseTiming, Experiment, Timing
from qx.contract.workspace import Workspace
from qx.record.interchange import write_interchange
from qx.record.landing.manifest import read_operations, variant_entry, with_variants_entered


@pytest.fixture
def workspace(tmp_path):
    return make_adopted(tmp_path / "repository")


def side(us):
    figures = {"median_us": us, "min_us": us, "max_us": us, "host_median_us": us, "spread": 0}
    return Timing(setting="native", range_us=(us, us * 1.1), samples_us=[[us, us]], **figures)


def experiment(verdict, timed=True, **fields):
    case = Case(dtype="bf16", shape={"n": 8}, weight=1)
    timing = CaseTiming(
        case=case, bytes_moved=4e6, flops=1, baseline=side(4000), candidate=side(2000), ratio=2, warmups=3
    )
    described = {"kernel": "mx_gemv", "title": "A try", "reason": "any", "explanation": "Why.", "device": "A CPU"}
    return Experiment(verdict=verdict, timings=[timing] * timed, **described, **fields)


def test_rows_claim_only_what_the_verdict_does(workspace, tmp_path):
    history = [experiment("CANDIDATE", speedup=2), experiment("INCONCLUSIVE"), experiment("REJECTED", timed=False)]
    run, results = write_interchange(workspace, tmp_path / "run", history)
    incumbent, win, unsure, wrong = map(json.loads, results.read_text().splitlines())

    assert (incumbent["target_ms"], incumbent["gbps"], incumbent["format"]) == (4, 1, "mxfp4")
    assert win["baselines"] == {"qx-incumbent": {"ms": 4, "speedup": 2}}
    assert unsure["baselines"] == {"qx-incumbent": {"ms": 4}}
    assert (wrong["status"], "target_ms" in wrong) == ("skip", False)
    assert {"backend": "toy", "warmup": 3, "iters": 2, "device": "A CPU"}.items() <= json.loads(run.read_text()).items()


def test_nothing_is_written_unless_the_settings_ask(planted, tmp_path):
    assert write_interchange(Workspace.find(planted), tmp_path / "run", [experiment("RECORDED")]) == []


@pytest.mark.parametrize("operation", ["rms_norm", "blend", "mx_gemv"])
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff# é\r\n" + text.replace("\n", "\r\n"), str.rstrip])
def test_a_variant_is_entered_and_no_other_byte_changes(workspace, operation, saved):
    before = saved(workspace.read(MANIFEST))
    workspace = workspace.patched(workspace.patch_to({MANIFEST: before}))
    after = workspace.patched(variant_entry(workspace, operation, "wide", "kernels/wide.cpp"))

    assert read_operations(after)[operation].variants[-1].path == "kernels/wide.cpp"
    remaining = iter(after.read(MANIFEST))
    assert all(character in remaining for character in before)
    assert variant_entry(after, operation, "wide", "kernels/wide.cpp").files == []


def test_a_patch_that_adds_a_source_also_lists_it(workspace):
    path, contract = "kernels/blend/kernel.yaml", {"call": "f()", "dtypes": ["f32"], "dims": {"n": {}}}
    contract |= {"arguments": {"x": {"role": "in-out", "shape": ["n"]}}, "priority": [{"shape": {"n": 1}}]}
    contract |= {"bytes": 1, "flops": 1, "default": "old", "variants": {"old": {"source": f"../../{SOURCE}"}}}
    (workspace.root / "kernels/blend").mkdir()
    (workspace.root / "kernels/blend/reference.py").touch()
    (workspace.root / path).write_text(json.dumps(contract))
    contract["variants"]["wide"] = {"source": "wide.cpp"}
    patch = workspace.patch_to({path: json.dumps(contract), "kernels/blend/wide.cpp": "// new\n"})
    listed = read_operations(workspace.patched(with_variants_entered(workspace, patch)))["blend"]

    assert [variant.name for variant in listed.variants] == ["vendor", "wide"]
