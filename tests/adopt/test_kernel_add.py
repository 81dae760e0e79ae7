# SPDX-License-Identifier: MIT
import json

import pytest

from adoptable import MANIFEST, SOURCE, make_adopted
from qx.adopt.contracts.add import AddRequest, add_kernel
from qx.base.errors import BadInput
from qx.base.progress import Progress
from qx.contract.workspace import Workspace
from qx.record.landing.manifest import read_operations
from qx.record.store import Store
from scripted_model import ScriptedModel
from support import git, share_builds

BLEND_CONTRACT = """
dims: {n: {min: 1}}
arguments:
  a: {role: in, shape: [n]}
  b: {role: in, shape: [n]}
  out: {role: out, shape: [n]}
  share: {role: scalar, range: [0.1, 0.4]}
priority: [{shape: {n: 4096}}]
bytes: 3 * n * itemsize
flops: 3 * n
"""
BLEND_REFERENCE = """import torch
def oracle(a, b, share): return a * share + b * (1 - share)
def parity(a, b, share): return torch.lerp(b, a, share)
"""


@pytest.fixture
def root(tmp_path):
    root = make_adopted(tmp_path / "repository").root
    share_builds(root)
    return root


def add(root, name, **options):
    return add_kernel(Workspace.find(root), AddRequest(name, device="cpu", **options), Progress())


def test_a_standard_operation_is_proved_and_measured_where_it_lies(root):
    added = add(root, "rms_norm")

    assert (added.state, Workspace.find(root).kernel_names()) == ("accepted", ["rms_norm"])
    assert any("also defines blend" in note for note in added.notes)
    assert git(root, "diff", "--name-only") == ""
    assert "The build is that of `cmake --preset device`." in added.notes
    assert [path.relative_to(root).as_posix() for path in root.rglob("*.sycl.cpp")] == [SOURCE]
    store = Store(root)
    baseline = store.get(added.baseline)
    assert baseline.outcome_of("kernel add") == "accepted"
    assert baseline.shipped_flags == []
    rows = map(json.loads, (store.path_of(baseline).parents[1] / "results.jsonl").read_text().splitlines())
    assert {row["target_ms"] for row in rows} == {timing.baseline.median_us / 1e3 for timing in baseline.timings}
    assert add(root, "rms_norm").state == "exists"


def test_a_blank_draft_is_no_kernel_until_it_is_filled_in_and_right(root):
    added = add(root, "blend", no_model=True)
    draft, reference = root / added.contract, root / "kernels/blend/reference.py"
    assert added.state == "draft"
    assert any(note.endswith("shape: [TODO]}  # Which shape has it, in terms of the dims?") for note in added.notes)

    filled = draft.read_text().replace("[TODO, TODO]", "[0.1, 0.4]").replace("[TODO]", "[n]")
    draft.write_text(filled.replace("n: TODO", "n: 4096"))
    reference.write_text(BLEND_REFERENCE.replace("a * share + b", "b * share + a").replace("lerp(b, a", "lerp(a, b"))
    assert (add(root, "blend").state, Workspace.find(root).kernel_names()) == ("failed", [])

    reference.write_text(BLEND_REFERENCE)
    assert (add(root, "blend").state, draft.exists()) == ("accepted", False)
    assert [variant.path for variant in read_operations(Workspace.find(root))["blend"].variants][-1] == SOURCE
    assert git(root, "diff", "--numstat").split() == ["1", "1", MANIFEST]


def test_a_models_reference_is_imported_only_if_it_is_arithmetic(root, tmp_path):
    marker = tmp_path / "imported"
    writes = f"open({str(marker)!r}, 'w')\n{BLEND_REFERENCE}"
    replies = [{"contract": BLEND_CONTRACT, "reference": reference} for reference in (writes, BLEND_REFERENCE)]
    replies.insert(1, replies[1] | {"contract": f"{BLEND_CONTRACT}call: toy::kernels::blend(q, a, b, out, abort(), 1)"})
    model = ScriptedModel(tmp_path / "model", author=replies)
    model.turn_on(root)
    added = add(root, "blend")

    assert (added.state, marker.exists()) == ("accepted", False)
    assert "the name open is not allowed" in model.prompts()[1]
    assert len(Store(root).get(added.baseline).model_use) == 3
    assert "`call` names abort" in model.prompts()[2]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("../up", {}, "cannot name a kernel"),
        ("rms_nrom", {}, "Use one of: rms_norm"),
        ("blend", {"like": "softmax"}, "do not fit softmax"),
        ("blend", {"like": "sofmax"}, "Use one of: softmax"),
    ],
)
def test_a_bad_request_writes_nothing(root, name, options, message):
    before = git(root, "status", "--porcelain", "-uall")
    with pytest.raises(BadInput, match=message):
        add(root, name, **options)
    assert git(root, "status", "--porcelain", "-uall") == before
