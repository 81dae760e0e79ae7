# SPDX-License-Identifier: MIT
from adoptable import SOURCE, make_adopted
from qx.contract.workspace import Workspace
from qx.experiment.entry_points import uncovered_entry_points
from support import PLANTED_SOURCE

EXTRAS = """
// void in_a_comment(sycl::queue& q) {}
void only_declared(sycl::queue& q);
static void file_local(sycl::queue& q) {}
namespace { void unnamed(sycl::queue& q) { if (true) {} } }
int no_queue(int n) { return '}'; }
template <class T> void helper(sycl::queue& q, T) {}
namespace a::b { extern "C" { [[nodiscard]] auto other(::sycl::queue *q, Shape s = {1, 2}) -> int { helper(*q, 1); } } }
"""


def test_only_a_visible_launcher_that_no_contract_calls_is_uncovered(planted):
    workspace = Workspace.find(planted)
    extended = workspace.patched(workspace.patch_to({PLANTED_SOURCE: workspace.read(PLANTED_SOURCE) + EXTRAS}))

    assert uncovered_entry_points(workspace, PLANTED_SOURCE) == []
    assert uncovered_entry_points(extended, PLANTED_SOURCE) == ["other"]


def test_a_header_reaches_the_launchers_of_all_that_include_it(tmp_path):
    workspace = make_adopted(tmp_path / "repository")
    assert uncovered_entry_points(workspace, SOURCE) == ["blend", "rms_norm_sycl"]
    assert uncovered_entry_points(workspace, "include/toy/types.hpp") == ["blend", "rms_norm_sycl"]
