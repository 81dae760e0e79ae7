# SPDX-License-Identifier: MIT
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelled_device import DEVICE
from qx.base.duration import parse_duration
from qx.base.errors import BadInput
from qx.base.files import BOM
from qx.contract.kernels.routes import Setting
from qx.contract.records.patch import FileChange, Patch
from qx.contract.settings import Settings
from qx.contract.workspace import Workspace
from qx.propose.patches.candidates import from_diff, from_source, merge, routed_to, then, with_knobs
from support import PLANTED_SOURCE, PROJECT, git, with_repeats

CONTRACT = "kernels/scale/kernel.yaml"
PLANTED = Workspace.find(PROJECT / "tests" / "workspaces" / "planted")
SOURCE = PLANTED.read(PLANTED_SOURCE)
HEAD = PLANTED.read(CONTRACT).partition("variants:\n")[0]


def change(before, after, path="f.cpp"):
    return Patch(files=[FileChange(path=path, before=before, after=after)])


def holding(text):
    return Workspace(Path("/nowhere"), Settings(), {"f.cpp": text})


def windows(text):
    return BOM + text.replace("\n", "\r\n")


def kernel_with(contract):
    return PLANTED.patched(PLANTED.patch_to({CONTRACT: contract})).kernel("scale")


texts = st.lists(st.sampled_from(["a\n", "b\n", "\n", "-- x\n", "++ y\n", "@@\n", "\f\n", "end"]), max_size=20).map(
    "".join
)


@given(texts, texts)
def test_a_diff_gives_back_the_patch_it_was_made_from(before, after):
    if before != after:
        assert from_diff(holding(before), change(before, after).diff(), "p") == change(before, after)


def test_reads_what_git_writes(planted):
    (planted / "kernels/scale/variants/né w.cpp").write_text("// new\n")
    (planted / PLANTED_SOURCE).write_text(with_repeats(planted, 1))
    git(planted, "mv", PLANTED_SOURCE, "kernels/scale/variants/moved.cpp")
    git(planted, "add", "kernels")
    git(planted, "commit", "-qm", "--- not a header")
    for command in (["diff", "HEAD~"], ["diff", "--no-prefix", "HEAD~"], ["format-patch", "--stdout", "-1"]):
        assert from_diff(PLANTED, git(planted, *command), "p").after == {
            PLANTED_SOURCE: None,
            "kernels/scale/variants/moved.cpp": SOURCE.replace("= 16", "= 1"),
            "kernels/scale/variants/né w.cpp": "// new\n",
        }


@pytest.mark.parametrize("other", ["faster.cpp", f"{PLANTED_SOURCE}.new", "{root}/faster.cpp"])
def test_reads_what_diff_writes(planted, other):
    other = other.format(root=planted)
    (planted / other).write_text(with_repeats(planted, 1))
    text = subprocess.run(["diff", "-u", PLANTED_SOURCE, other], cwd=planted, capture_output=True, text=True).stdout
    assert from_diff(Workspace.find(planted), text, "p").after == {PLANTED_SOURCE: with_repeats(planted, 1)}


@pytest.mark.parametrize("save_diff", [str, windows])
@pytest.mark.parametrize("save_file", [str, windows])
def test_the_file_keeps_its_line_endings_and_may_have_shifted(save_diff, save_file):
    diff = change("a\n\nb\nc\n", "a\n\nB\nc\n").diff().replace("\n \n", "\n\n").replace(" c\n", " c \n")
    patch = from_diff(holding(save_file("new\nlines\na\n\nb\nc\n")), save_diff(diff), "p")
    assert patch.after == {"f.cpp": save_file("new\nlines\na\n\nB\nc\n")}


@pytest.mark.parametrize(
    ("diff", "message"),
    [
        ("", "p:1: not a unified diff"),
        (change("x\n", "y\n").diff(), "p:3: does not apply: f.cpp does not have the line 'x'"),
        (change("x\n", "a\n").diff(), "already has this change"),
        (change("a\n", "b\n").diff() + "+uncounted\n", "p:3: the hunk does not have the lines"),
        (change("a\n", "b\nc\n").diff().removesuffix("+c\n"), "p:3: the hunk does not have the lines"),
        (change("a\n", "b\n").diff() + "@@ later @@\n-b\n+c\n", "p:6: the hunk does not have the lines"),
        (change("a\n", "b\n").diff() + "@@ -2 +2 @@\n", "p:6: the hunk does not have the lines"),
        ("Try this:\n@@ -1 +1 @@\n-a\n+b\n", "p:2: a hunk without"),
        (change(None, "b\n").diff(), "exists already"),
        (change("a\n", "b\n", "g.cpp").diff(), "g.cpp does not exist"),
        ("--- a/f.cpp\n+++ b/f.cpp\n@@ -1 +1 @@\n-a\n+a\n", "changes nothing"),
        ("Binary files a/x and b/x differ\n", "binary"),
        ("".join(change(None, "x\n", f"{n}.h").diff() for n in range(101)), "limit of 100 files"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_diff_is_explained(diff, message):
    with pytest.raises(BadInput, match=message):
        from_diff(holding("a\n"), diff, "p")


def test_the_mark_of_a_missing_newline_may_be_in_any_language():
    diff = change("a", "b").diff().replace("No newline at end of file", "Kein Zeilenumbruch am Dateiende")
    assert from_diff(holding("a"), diff, "p") == change("a", "b")


def test_a_file_outside_the_workspace_is_not_read(planted):
    (planted.parent / "outside.txt").write_text("private\n")
    (planted / "link").symlink_to(planted.parent)
    for path in ("../outside.txt", "link/outside.txt"):
        assert from_diff(Workspace.find(planted), change("x\n", "y\n", path).diff(), "p") == change(None, "y\n", path)


STYLES = [
    "variants:\n  plain:\n    source: variants/plain.cpp\n    knobs:\n      kRepeats: [1, 16]  # why\n# end\n",
    "Variants:\n    plain:\n        Source: variants/plain.cpp\n        constraints:\n        - rows > 0  # why",
    "variants: {plain: {source: variants/plain.cpp, knobs: {kRepeats: [1, 16]},}}  # why\n",
    "variants:\n  plain: {source: variants/plain.cpp, knobs: {}}  # why\n\nalignment: 4\n",
    "variants:\n  plain:\n    source: variants/plain.cpp  # why\n    knobs:\n    summary: |\n      é\n      two\n",
    "variants:\n  plain:\n    source: variants/plain.cpp\n    knobs:\n      kRepeats:\n        - 16  # why\n",
    "variants:\n  old: {source: variants/plain.cpp, knobs: &k {kRepeats: [1]}}  # why\n"
    "  plain:\n    source: variants/plain.cpp\n    knobs: *k\n",
]


@pytest.mark.parametrize("save", [str, windows])
@pytest.mark.parametrize("style", STYLES)
def test_contract_edits_keep_the_text(style, save):
    kernel = kernel_with(save(HEAD + style))
    rule = "kRepeats <= min(dim, 99)"
    for name, patch in (
        ("plain", with_knobs(kernel, "plain", {"kRepeats": [2, 4]}, [rule])),
        ("plain_2", from_source(kernel, DEVICE, "plain", SOURCE, {"kRepeats": [2, 4]}, [rule])),
    ):
        text, variants = patch.after[CONTRACT], kernel.workspace.patched(patch).kernel("scale").contract.variants
        assert (variants[name].knobs, variants[name].constraints[-1]) == ({"kRepeats": [2, 4]}, rule)
        assert all(variants[other] == old for other, old in kernel.contract.variants.items() if other != name)
        assert text.startswith(save(HEAD)) and "# why" in text
        assert text.count("\r\n") == (text.count("\n") if save is windows else 0)


def test_a_new_source_serves_all_shapes_and_old_rules_stay_behind_its_constraints():
    tuned = PLANTED.patched(routed_to(PLANTED.kernel("scale"), DEVICE, Setting(variant="plain", knobs={"kRepeats": 1})))
    for constraints, expected in (([], ["variant_2_pass"]), (["rows > 9"], ["variant_2_pass", "plain"])):
        patch = from_source(tuned.kernel("scale"), DEVICE, "2-pass", SOURCE, constraints=constraints)
        assert [rule.variant for rule in tuned.patched(patch).kernel("scale").routing(DEVICE).route.rules] == expected


def test_without_routes_a_source_replaces_the_default_and_its_knobs():
    kernel = kernel_with(PLANTED.read(CONTRACT) + "    constraints: [kRepeats > 0]\nrouted: false\n")
    patch = from_source(kernel, DEVICE, "any", "// no knobs\n")
    assert patch.after[PLANTED_SOURCE] == "// no knobs\n"
    assert kernel.workspace.patched(patch).kernel("scale").contract.variants["plain"].knobs == {}


def test_an_undefined_knob_is_refused():
    with pytest.raises(BadInput, match="no such constant"):
        with_knobs(PLANTED.kernel("scale"), "plain", {"kMissing": [1]})


def test_patches_merge_and_chain():
    first, second = change("a\nb\n", "A\nb\n"), change("a\nb\n", "a\nB\n")
    assert merge(first, second) == change("a\nb\n", "A\nB\n")
    assert merge(first, change("a\nb\n", "X\nb\n")) is None
    assert merge(change("a\n", "a\nx\n"), change("a\n", "a\ny\n")) is None
    assert then(first, change("A\nb\n", "z\n")) == change("a\nb\n", "z\n")
    assert then(first, first.reversed()) == Patch()


def test_durations():
    assert [parse_duration(text) for text in ("90s", "10 min", "8H", "1h30m", ".5h")] == [90, 600, 28800, 5400, 1800]
    for text in ("8", "", "0s", "-1h", "5ms", "1h30", "nan"):
        with pytest.raises(BadInput, match="90s"):
            parse_duration(text)
