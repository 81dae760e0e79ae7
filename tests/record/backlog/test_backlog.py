# SPDX-License-Identifier: MIT
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qx.base.errors import BadInput
from qx.base.limits import BACKLOG_BYTES
from qx.contract.records.experiment import BeamChange
from qx.record.backlog.reader import PATH, parse_backlog, read_backlog
from qx.record.backlog.values import parse_steps, parse_target
from qx.record.documents import pages
from qx.record.documents.markdown import as_text, unescaped
from sample_records import entered, hostile_text, record, win

BACKLOG = """\
# Backlog

## Beam

### 1. rms_norm: read each row once
- Parent result: 40% of roofline.
- Hypothesis: the row is read twice by the
  kernel: once for the sum.
- Evidence so far: one profile.
- Next action: keep it in registers.
- Kill criteria: under 8%.
- Kernel: rms_norm
- Target: 85% of roofline
- Steps: tune plain; patch perf/patches/One_pass.diff

### 4. Native `joint_matrix` GEMM (task #9)
- Hypothesis: tiles help.

## Cleanup lane
- Next action: delete dead variants.

## Parked (not on the beam)
- A faster exp: within
  tolerance (Beam 4).
- Fuse the residual.

## Migrated sources
- An old roadmap.
"""
FIRST, SECOND = "rms_norm: read each row once", "Native `joint_matrix` GEMM (task #9)"


def change(action, title, id="x1", **fields):
    return record(id, reason="concluded", beam_changes=[BeamChange(action=action, title=title, **fields)])


def meaning(text):
    backlog = parse_backlog(text)
    families = [*backlog.families, backlog.cleanup]
    return [(family.number, family.title, family.fields, family.steps) for family in families], backlog.parked


def test_a_backlog_is_read():
    backlog = parse_backlog(BACKLOG)
    first, second = backlog.families
    assert (first.number, first.title, first.line, first.kernel) == (1, FIRST, 5, "rms_norm")
    assert first.hypothesis == "the row is read twice by the kernel: once for the sum."
    assert first.target.roofline_share == 0.85
    assert [(step.action, step.argument) for step in first.steps] == [
        ("tune", "plain"),
        ("patch", "perf/patches/One_pass.diff"),
    ]
    assert (second.number, second.title, second.kernel, second.target, second.steps) == (4, SECOND, None, None, [])
    assert backlog.cleanup.next_action == "delete dead variants."
    assert backlog.parked == ["A faster exp: within tolerance (Beam 4).", "Fuse the residual."]


@pytest.mark.parametrize(
    ("pattern", "spelling"),
    [
        (r"\n", "\r\n"),
        (r"\A", "\ufeff"),
        (r"\n", "  \n"),
        (r"\n- ", "\n\n* "),
        (r"\n- ", "\n  - "),
        (r"\n  (?=\w)", "\n"),
        (r"\n  (?=\w)", "\n\t"),
        (r"\n- (\w+( so far| result| action| criteria)?):", r"\n- **\1:**"),
        (r"\n- (\w+( so far| result| action| criteria)?):", r"\n- **\1**:"),
        (r"\n- (\w+( so far| result| action| criteria)?):", lambda match: match[0].upper()),
        (r"\n  kernel|\n- (\w+( so far| result| action| criteria)?:)", lambda m: f"\n{m[1]}" if m[1] else " kernel"),
        (r"## Beam", "## THE BEAM"),
        (r"## Beam", "Beam\n----"),
        (r"### ", "###"),
        (r" ", "\xa0"),
        (r"\n- ", "\n– "),
        (r"- Steps", "-Steps"),
        (r"- Steps", "    - Steps"),
        (r"- Steps", "  Steps"),
        (r"- Steps", "- [ ] \u200bSteps"),
        (r"tune plain", "tune plain<!-- the quickest -->"),
        (r"Steps: (.*); ", r"Steps:\n  - [ ] \1\n  - [x] "),
        (r"Steps: (.*); ", r"Steps:\n- [ ] \1\n- [ ] "),
        (r"## Migrated sources", "## Done\n### 2. old\n- Steps: tune plain"),
        (r"### (\d)\. (.*)", r"#### \1) \2 ####"),
        (r"Steps: (.*); ", r"Steps:\n  1. \1\n  2. "),
    ],
)
def test_other_spellings_mean_the_same(pattern, spelling):
    text = re.sub(pattern, spelling, BACKLOG)
    assert text != BACKLOG
    assert meaning(text) == meaning(BACKLOG)
    assert "1 KEPT" in parse_backlog(entered(PATH, text, win(family=FIRST))).families[0].evidence


def test_a_family_that_is_commented_out_is_kept_but_not_read():
    comment = "<!--\n### 2. later\n- Hypothesis: maybe.\n-->\n"
    text = BACKLOG.replace("### 4.", f"{comment}### 4.")
    assert meaning(text) == meaning(BACKLOG)
    assert comment in entered(PATH, text, change("remove", FIRST))


def test_a_family_titled_cleanup_is_the_lane():
    backlog = parse_backlog(BACKLOG.replace("## Cleanup lane", "### 5. Cleanup: dead code"))
    assert (len(backlog.families), backlog.cleanup.title) == (2, "Cleanup: dead code")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("## Beam", "## Ideas", ":1: no `## Beam`"),
        (SECOND, FIRST.upper(), ":16: line 5 has this title too"),
        (f"### 1. {FIRST}", f"1. {FIRST}", ":6: Parent result belongs to no family"),
        ("### 4.", "## 4.", ":16: a family's heading has three marks"),
        (f"### 4. {SECOND}", "", ":17: Hypothesis is given at line 7 too"),
        (f" {SECOND}", "", ":16: this family has no title"),
        ("- Hypothesis: tiles help.", "", ":16: this family says nothing to try"),
        ("Kernel:", "Kernal:", ":12: unknown field 'Kernal'. Write `Kernel:`"),
        ("Kernel: rms_norm", "Kernel: rms_norm, softmax", ":12: Kernel: a family works on one kernel"),
        ("85% of roofline", "2.000 GB/s", ":13: Target: 2.000 may mean 2 or 2000"),
        ("85%", "850%", ":13: Target: a share of the roofline"),
        ("85% of roofline", "85%", ":13: Target: a target needs a figure and what it refers to"),
        ("85% of roofline", "0.5x over plain", ":13: Target: that is slower"),
        ("### 4.", "## Notes\nSome words.\n### 4.", ":16: this heading ends the beam, so the Hypothesis at line 19"),
        ("- Target", "# qx tune rms_norm\n- Target", ":13: this heading ends the beam"),
        ("Steps:", "Steps", ":14: this looks like the field Steps"),
        ("Kernel:", "Kernel -", ":12: this looks like the field Kernel"),
        ("- Target:", "  - Target", ":13: this looks like the field Target"),
        ("\n- Steps:", ". Steps:", ":13: Steps stands inside Target"),
        ("## Cleanup lane", "<<<<<<< HEAD", ":19: a merge conflict"),
        ("## Cleanup lane", "```", ":19: unbalanced fence"),
    ],
)
def test_a_broken_backlog_names_the_line_yet_stops_no_record(old, new, message):
    text = BACKLOG.replace(old, new)
    with pytest.raises(BadInput, match=re.escape(PATH + message)):
        parse_backlog(text)
    assert set(text.splitlines()) <= set(entered(PATH, text, win(family=FIRST)).splitlines())


def test_a_missing_or_huge_backlog_is_refused(tmp_path):
    with pytest.raises(BadInput, match="missing"):
        read_backlog(tmp_path)
    (tmp_path / "perf").mkdir()
    (tmp_path / PATH).write_text(BACKLOG + "x" * BACKLOG_BYTES)
    with pytest.raises(BadInput, match="larger than the limit"):
        read_backlog(tmp_path)
    with pytest.raises(BadInput, match="1,000 headings"):
        parse_backlog("## Beam\n" * 1001)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (">= 82,5 % of the measured Roofline.", (0.825, None, None)),
        ("85-90% of roofline (388 GB/s)", (0.85, None, None)),
        ("20% faster than oneDNN at bf16", (None, 0.2, "oneDNN")),
        ("1.5x over the `plain` variant", (None, 0.5, "plain")),
        ("beat torch by 10%", (None, 0.1, "torch")),
        ("close the last 30% of roofline", (None, None, None)),
    ],
)
def test_targets(text, value):
    target = parse_target(text)
    assert (target.roofline_share, target.margin, target.baseline, target.text) == (*value, text)


def test_steps():
    steps = parse_steps("1. Tune 2. tune `a`, b; then fuse the two passes.")
    assert [(step.action, step.argument) for step in steps] == [
        ("tune", ""),
        ("tune", "a, b"),
        ("fuse", "the two passes"),
    ]


def test_a_persons_lines_outlive_their_family():
    notes = ["- Owner: the norms team", "<!-- ask first -->", "Tried by hand in May.", "  - and one on the A770."]
    text = BACKLOG.replace("- Kernel: rms", "\n".join([*notes[:3], "- Kernel: rms"]))
    text = text.replace("one profile.\n", f"one profile.\n{notes[3]}\n")
    after = entered(PATH, text, win(family=FIRST), change("remove", FIRST, "x2"))
    assert after.splitlines()[-5:] == ["### From family 1, ended by x2", notes[3], *notes[:3]]
    assert [family.fields for family in parse_backlog(after).families] == [{"Hypothesis": "tiles help."}]


def test_a_parked_family_loses_no_line_to_its_promotion():
    text = BACKLOG.replace("## Migrated", "### wide\n- Hypothesis: loads.\n- Steps: tune wide\n\n## Migrated")
    after = entered(PATH, text, change("promote", "wide", reason="wide: loads."))
    assert parse_backlog(after).families[-1].hypothesis == "wide: loads."
    assert after.endswith("promoted to family 5\n- Steps: tune wide\n")


def test_evidence_is_one_line_and_nothing_else_changes():
    saved = "\ufeff" + BACKLOG.replace("\n", "\r\n")
    history = [win(family=FIRST), win("x2", family=FIRST, device="A770"), change("kill", FIRST, "x3")]
    line = (
        "  - Kept current by qx: On Arc Pro B60: 1 KEPT; best applied win 2.00x (x1); last x1 on 2026-03-04, KEPT"
        " (faster); killed on 2026-03-04, see findings.md. On A770: 1 KEPT; best applied win 2.00x (x2); last x2 on"
        " 2026-03-04, KEPT (faster).\r\n"
    )
    expected = saved.replace("one profile.\r\n", f"one profile.\r\n{line}")
    assert entered(PATH, saved, *history) == expected
    assert pages.updated(PATH, expected.replace(" On A770", "\r\n    On A770"), history[-1], history) == expected


def test_a_number_is_never_reused():
    advised = change("add", "split rows", "x2", fields={"Hypothesis": "idle cores", "Steps": "patch"}, advice=True)
    text = entered(PATH, BACKLOG, change("remove", SECOND), advised)
    first, added = parse_backlog(text).families
    assert (first.number, first.advice) == (1, False)
    assert (added.number, added.hypothesis, added.advice, added.steps) == (5, "idle cores", True, [])
    text = entered(PATH, text, change("remove", "split rows"), change("add", "again", "x2"))
    assert [family.number for family in parse_backlog(text).families] == [1, 6]
    assert text.endswith(BACKLOG[BACKLOG.index("## Cleanup") :])


def test_ideas_are_parked_once_and_promoted():
    promote = change("promote", "exp", "x3", reason="A faster exp: within tolerance (Beam 4).")
    text = entered(PATH, BACKLOG, change("park", "Skip zeros"), change("park", "skip zeros", "x2"), promote)
    backlog = parse_backlog(text)
    assert backlog.parked == ["Fuse the residual.", "Skip zeros"]
    assert (backlog.families[-1].title, backlog.families[-1].hypothesis) == ("exp", promote.beam_changes[0].reason)


def test_the_starter_has_an_empty_beam():
    backlog = parse_backlog(pages.starter(PATH, "demo"))
    assert (backlog.families, backlog.cleanup, backlog.parked) == ([], None, [])


@given(hostile_text.filter(str.split), hostile_text.filter(str.split))
def test_hostile_advice_reads_back_as_text(title, value):
    fields = dict.fromkeys(["Hypothesis", "Kernel", "Target", "Steps", value], value)
    history = [change("add", title, fields=fields), change("park", f"idea {value}", "x2", reason=title)]
    backlog = parse_backlog(entered(PATH, BACKLOG, *history, win("x3", family=FIRST, device=value)))
    assert [family.title for family in backlog.families] == [FIRST, SECOND, unescaped(as_text(title))]
    assert backlog.families[-1].hypothesis == unescaped(as_text(value))
    assert len(backlog.parked) == 3


@given(st.lists(st.sampled_from(BACKLOG.splitlines()) | hostile_text, max_size=15))
def test_any_text_is_read_or_refused_with_a_line(lines):
    text = "\n".join(["## Beam", *lines])
    try:
        titles = [family.title for family in parse_backlog(text).families]
    except BadInput as error:
        assert re.match(rf"{PATH}:\d+: ", str(error))
    else:
        assert [family.title for family in parse_backlog(entered(PATH, text, win(family=FIRST))).families] == titles
