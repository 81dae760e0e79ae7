# SPDX-License-Identifier: MIT
"""How much of a win is the edit's, with times from a formula."""

import pytest

from modelled_device import DEVICE, ModelledScreen
from qx.contract.kernels.routes import Setting
from qx.contract.workspace import Workspace
from qx.loop.credit import credit, knobs_share
from qx.propose.patches.candidates import from_source, routed_to
from sample_records import win
from support import with_repeats


@pytest.mark.parametrize(("written", "routed", "share"), [(16, 16, 1), (16, 4, 4), (2, 2, 8)])
def test_a_knob_is_the_knobs_share_whether_the_search_or_the_author_changed_it(
    planted, monkeypatch, written, routed, share
):
    workspace = Workspace.find(planted)
    before, source = workspace.kernel("scale"), f"{with_repeats(planted, written)}int edited;\n"
    drafted = workspace.patched(from_source(before, DEVICE, "new", source, {"kRepeats": [2, 4, 16]})).kernel("scale")
    route = routed_to(drafted, DEVICE, Setting(variant="new", knobs={"kRepeats": routed}))
    final = drafted.workspace.patched(route).kernel("scale").routing(DEVICE)
    screen = ModelledScreen(monkeypatch, lambda setting, case: 10 * setting.knobs["kRepeats"])
    cases = before.contract.priority_cases("cpu")
    assert knobs_share(screen, before.routing(DEVICE), drafted, final, cases) == pytest.approx(share)


@pytest.mark.parametrize(
    ("share", "waiting", "words"),
    [
        (1, None, "all is the edit's"),
        (1.5, None, "leaves about 2.00x to the edit"),
        (1, win(), "own knobs give 2.00x (x1), which leaves about 1.50x"),
        (None, None, "unknown"),
    ],
)
def test_the_record_tells_the_two_shares_apart(share, waiting, words):
    assert words in credit(3, share, waiting).reason
