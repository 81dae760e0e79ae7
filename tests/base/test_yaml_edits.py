# SPDX-License-Identifier: MIT
import pytest

from qx.base.files import BOM
from qx.base.yaml_edits import NotEditable, append, assign


def windows(text):
    return BOM + text.replace("\n", "\r\n")


@pytest.mark.parametrize("save", [str, windows])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "op:\n  list:\n  - é  # why\n\n# next\nother: 1\n",
            "op:\n  list:\n  - é  # why\n  - {n: 1}\n\n# next\nother: 1\n",
        ),
        ("Op:\n    List:\n      - k:\tv", "Op:\n    List:\n      - k:\tv\n      - {n: 1}"),
        ("op: {list: [a, ]}  # why\n", "op: {list: [a, {n: 1}, ]}  # why\n"),
        ("op:\n  list: []  # why\n", "op:\n  list: [{n: 1}]  # why\n"),
        ("op:\n  list:\n  k: v\n", "op:\n  list: [{n: 1}]\n  k: v\n"),
        ("op:\n  k: |\n    é\n\nother: 1\n", "op:\n  k: |\n    é\n  list: [{n: 1}]\n\nother: 1\n"),
        ("op: {}\n", "op: {list: [{n: 1}]}\n"),
        ("all: &a [x]\nop:\n  list: *a\n", "all: &a [x]\nop:\n  list: [x, {n: 1}]\n"),
    ],
)
def test_an_item_is_appended_and_every_other_byte_stays(before, after, save):
    assert append(save(before), ["op", "list"], {"n": 1}) == save(after)


@pytest.mark.parametrize("text", ["", "op:\n", "other: {}\n", "op: [a]\n", "all: &a {op: {}}\n<<: *a\n", "op: *gone\n"])
def test_keys_that_lead_to_no_written_mapping_are_refused(text):
    with pytest.raises(NotEditable):
        assign(text, ["op", "key"], 1)
