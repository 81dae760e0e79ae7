# SPDX-License-Identifier: MIT
import pytest

import landing_support as landing
from qx.base.files import digest
from qx.contract.records.patch import FileChange, Patch
from qx.record.documents.baseline_status import PATH
from sample_records import entered, environment, record, timed, win
from support import PLANTED_SOURCE, git, qx

SOURCE = "kernels/rms_norm/variants/plain.cpp"
EDIT = Patch(files=[FileChange(path=SOURCE, before="old", after="new")])


def baseline(id="x0", device="Arc Pro B60", source="old", driver="1.14", timings=None):
    timings = timings or [timed(200), timed(160, dtype="f16")]
    incumbent = {SOURCE: digest(source)}
    return record(id, device=device, timings=timings, incumbent=incumbent, environment=environment(device, driver))


def rows(*history):
    """Each row's median, share of the roofline and state."""
    lines = [line for line in entered(PATH, None, *history).splitlines() if line.startswith("| rms_norm")]
    return [(cells[3], cells[6], cells[8]) for cells in (line.strip("| ").split(" | ") for line in lines)]


def test_only_the_block_changes():
    above, below = "\ufeff# Status\r\n\r\nOur words.\r\n", "\r\n## Ours\r\nMore."
    first = entered(PATH, above, baseline())
    second = entered(PATH, first + below, baseline(), win())
    assert second.startswith(above) and second.endswith(below) and second.count("qx:baseline:begin") == 1
    row = (
        "| rms_norm | f32 rows=1024 dim=4096 | vector kWidth=8 | 100 | 320 | 10 | 80% | x1, 2026-03-04 | current |\r\n"
    )
    assert row in second


def test_an_applied_win_replaces_the_cases_that_it_timed():
    later = win("x2", verdict="REJECTED", timings=[timed(104, 300)], incumbent={SOURCE: digest("new")})
    assert rows(baseline(), win(patch=EDIT), later) == [("100", "80%", "current"), ("160", "50%", "current")]


@pytest.mark.parametrize("verdict", ["CANDIDATE", "MIXED", "REJECTED", "INCONCLUSIVE"])
def test_a_candidate_that_is_not_applied_is_no_incumbent(verdict):
    assert rows(win(verdict=verdict)) == [("200", "40%", "current")]


def test_a_rerun_against_earlier_files_changes_nothing():
    history = [baseline(), win(patch=EDIT)]
    rerun = win("x2", verdict="RECORDED", reason="rerun", incumbent={SOURCE: digest("old")})
    assert rows(*history, rerun) == rows(*history)


def test_a_source_edit_marks_other_devices_until_they_measure_again():
    history = [baseline(device="A770", timings=[timed(400)]), win(patch=EDIT)]
    assert rows(*history)[0] == ("400", "20%", "STALE: changed by x1")
    assert rows(*history, baseline("x2", "A770", "new", timings=[timed(320)]))[0] == ("320", "25%", "current")


@pytest.mark.parametrize(
    ("later", "why"),
    [
        (baseline("x1", source="edited", timings=[timed(200)]), "its files have changed"),
        (baseline("x1", driver="2.0", timings=[timed(200)]), "another host, driver or compiler"),
        (record("x1", reason="reverted", patch=EDIT), "changed by x1"),
    ],
)
def test_figures_go_stale(later, why):
    assert rows(baseline(), later)[1] == ("160", "50%", f"STALE: {why}")


@pytest.mark.parametrize("commit", [False, True])
def test_a_hand_edit_marks_the_figure_without_a_measurement(planted, commit):
    def state():
        return (planted / PATH).read_text().split(" | ")[-1].partition(" |")[0]

    landing.record(planted, landing.win(planted), commit=commit)
    assert state() == "current"
    measured = (planted / PLANTED_SOURCE).read_text()
    landing.write(planted, landing.edited(planted, "kRepeats = 1", "kRepeats = 7"))
    note = landing.judged(planted, verdict="DEFERRED", reason="needs_model", timings=[])
    landing.record(planted, note, commit=commit)
    assert state() == "STALE: its files have changed"
    assert bool(git(planted, "status", "--porcelain", PATH)) != commit
    landing.write(planted, {PLANTED_SOURCE: measured})
    qx(planted, "notebook", "index")
    assert state() == "current"
