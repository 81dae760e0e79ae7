# SPDX-License-Identifier: MIT
import pytest
from hypothesis import given

from qx.contract.records.experiment import BeamChange
from qx.record.documents.findings import PATH, family_key, parse_findings, read_findings
from qx.record.documents.markdown import as_text, unescaped
from sample_records import entered, hostile_text, record, win

FINDINGS = """\
# Findings

## Wins

| finding | effect | date | notebook entry |
|---|---|---|---|
| wide loads | 2x | 2026-01-01 | norms |

A note under the table.

## Rejected — with the reason, so they are not retried

**Tiling over M — REJECTED (2026-01-02, re-confirmed
2026-01-03).** Register pressure.
**Staging - rejected repeatedly.** The cache covers it.

Unrolling: slower.

## Patterns and generalized rules

- Neighbouring lanes read
  neighbouring addresses.
"""


def ending(action, title, reason="no step is left", **fields):
    return record(beam_changes=[BeamChange(action=action, title=title, reason=reason)], **fields)


@pytest.mark.parametrize(
    "text",
    [
        FINDINGS,
        "\ufeff" + FINDINGS.replace("\n", "\r\n").replace("## Rej", "## REJ"),
        FINDINGS.replace("## Rej", "\x1b[1;32m## Rej\x1b[0m"),
    ],
)
def test_findings_are_read_as_people_write_them(text):
    findings = parse_findings(text)
    assert [(each.title, each.device) for each in findings.rejections] == [
        ("Tiling over M", None),
        ("Staging", None),
        ("Unrolling", None),
    ]
    assert findings.rejections[0].text.endswith("re-confirmed 2026-01-03). Register pressure.")
    assert findings.wins[0].text == "wide loads; 2x; 2026-01-01; norms"
    assert [each.text for each in findings.patterns] == ["Neighbouring lanes read neighbouring addresses."]


def test_no_file_means_no_findings(tmp_path):
    assert read_findings(tmp_path).rejections == []


def test_a_win_is_one_row_and_a_waiting_one_is_none():
    row = (
        "| read once | 2.00x on Arc Pro B60 (3 rounds, lowest 1.90x, highest 2.10x) | 2026-03-04 |"
        " rms_norm: wider loads (Device: Arc Pro B60; experiment `x1`.) |\n"
    )
    text = entered(PATH, FINDINGS, win(family="read once"), win("x2", verdict="CANDIDATE"))
    assert text == FINDINGS.replace("| norms |\n", f"| norms |\n{row}")


def test_kills_are_per_device_and_retiring_rejects_nothing():
    history = [ending("kill", "tiles"), ending("kill", "tiles", id="x2", device="A770"), ending("retire", "a", id="x3")]
    text = entered(PATH, FINDINGS, *history)
    added = parse_findings(text).rejections[3:]
    assert [(each.title, each.device) for each in added] == [("tiles", "Arc Pro B60"), ("tiles", "A770")]
    assert "no step is left" in added[0].text
    assert "## Retired families\n\n- **a — RETIRED (2026-03-04).** no step is left" in text


def test_a_persons_rejection_and_a_revert_are_findings():
    rejected = record("x2", verdict="REJECTED", reason="by_person", explanation="Too hard to maintain.")
    reverted = record("x3", reason="reverted", refers_to=["x1"], explanation="Breaks serving.")
    findings = parse_findings(entered(PATH, None, win(), rejected, reverted, record("x4", verdict="REJECTED")))
    assert [each.experiment for each in findings.rejections] == ["x2", "x3"]
    assert "Too hard to maintain." in findings.rejections[0].text
    assert "reverted on 2026-03-04; was 2.00x" in findings.wins[0].text


@given(hostile_text.filter(str.split))
def test_hostile_text_reads_back_as_text(text):
    history = [ending("kill", text, text, id="x0"), win("x1", family=text, title=text)]
    findings = parse_findings(entered(PATH, None, *history))
    assert [(each.title, each.device) for each in findings.rejections] == [(unescaped(as_text(text)), "Arc Pro B60")]
    assert [each.experiment for each in findings.wins] == ["x1"]


@pytest.mark.parametrize(
    "rejection",
    [
        "## Rejected\n- softmax: online: slower.",
        "## Rejected\n- [x] “Softmax: online” was slower",
        "## Rejected\n1. softmax: online (2026-01-02) - spills",
        "## Rejected\n### 2. softmax: online\nIt is slower.",
        "## Rejected\n### softmax: online — REJECTED (2026-01-02)",
        "## Rejected\n### softmax\n- online: slower.",
        "## Rejected\n- Attention\n  - softmax: online. Slower.",
        "## Rejected\n# qx tune softmax\n\n- softmax: online: slower.",
        "### 3. Rejected ideas\n\n| idea | why |\n|---|---|\n| softmax: online | slower |",
        "## Rejected\n## Notes\n**softmax: online — REJECTED (2026-01-02).** Slower.",
    ],
)
def test_a_rejection_names_its_family_however_it_is_typed(rejection):
    def rejected(text):
        return {key for finding in parse_findings(text).rejections for key in finding.keys}

    assert family_key("softmax: online") in rejected(rejection)
    assert family_key("softmax: online") not in rejected(rejection.replace("nline", "nline tiles"))
