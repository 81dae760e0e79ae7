# SPDX-License-Identifier: MIT
import pytest

from modelled_device import DEVICE
from qx.contract.records.patch import Patch
from qx.contract.workspace import Workspace
from qx.propose.patches.candidates import from_source
from qx.propose.patches.rebase import Conflict, rebased, rebased_with_rules
from support import PLANTED_SOURCE, PROJECT

PLANTED = Workspace.find(PROJECT / "tests" / "workspaces" / "planted")
SOURCE = PLANTED.read(PLANTED_SOURCE)


def editing(text):
    return PLANTED.patch_to({PLANTED_SOURCE: text})


def adding(name):
    return from_source(PLANTED.kernel("scale"), DEVICE, name, f"// {name}\n{SOURCE}", constraints=["rows > 9"])


def routed_variants(workspace):
    return [rule.variant for rule in workspace.kernel("scale").routing(DEVICE).route.rules]


def test_edits_of_different_lines_merge_and_can_be_undone():
    patch, today = editing(f"{SOURCE}// last\n"), PLANTED.patched(editing(f"// first\n{SOURCE}"))
    result = rebased(today, patch)
    assert result.after == {PLANTED_SOURCE: f"// first\n{SOURCE}// last\n"}
    assert rebased_with_rules(today.kernel("scale"), DEVICE, patch) == result
    assert rebased(today.patched(result), patch, undo=True) == result.reversed()
    assert rebased(PLANTED.patched(patch), patch) == Patch()


def test_edits_of_one_line_conflict():
    patch, today = editing(f"// mine\n{SOURCE}"), PLANTED.patched(editing(f"// theirs\n{SOURCE}"))
    with pytest.raises(Conflict) as raised:
        rebased(today, patch)
    assert raised.value.paths == [PLANTED_SOURCE]
    assert rebased_with_rules(today.kernel("scale"), DEVICE, patch) is None


def test_two_new_variants_both_stay_and_the_route_is_taken_whole_or_goes_first():
    patch, today = adding("mine"), PLANTED.patched(adding("theirs"))
    whole = today.patched(rebased(today, patch))
    ahead = today.patched(rebased_with_rules(today.kernel("scale"), DEVICE, patch))
    for workspace in (whole, ahead):
        assert list(workspace.kernel("scale").contract.variants) == ["plain", "theirs", "mine"]
    assert routed_variants(whole) == ["mine"]
    assert routed_variants(ahead) == ["mine", "theirs"]
    with pytest.raises(Conflict, match="routes/"):
        rebased(ahead, patch, undo=True)
