# SPDX-License-Identifier: MIT
import pytest

from beam.beams import Played, actions, family, patch_steps, write_backlog
from qx.beam.goals.kill_criteria import kill_decision
from qx.beam.goals.targets import target_decision
from qx.beam.state import Focus
from qx.contract.kernels.kernel import Case
from qx.contract.kernels.routes import Setting
from qx.contract.records.experiment import Search, Trial
from sample_records import timed


def timings(baseline_us, candidate_us):
    """Of the planted priority case. The made-up roofline allows 80 µs."""
    case = Case(dtype="f32", shape={"rows": 128, "dim": 1024}, weight=1)
    return [timed(baseline_us, candidate_us).model_copy(update={"case": case})]


@pytest.mark.parametrize(
    ("reasons", "expected"),
    [
        (["slower"], ["retire"]),
        (["slower", "overlap"], ["retire"]),
        (["slower", "slower"], ["kill", "remove"]),
        (["slower", "faster", "slower"], ["retire", "remove"]),
    ],
)
def test_how_a_family_ends_when_its_steps_run_out(planted, reasons, expected):
    write_backlog(planted, family("A", patch_steps(planted, "a", len(reasons))))
    beam = Played(planted)
    *earlier, last = beam.play(*reasons)
    assert not any(map(actions, earlier))
    assert [action for action, _ in actions(last)] == expected
    assert [finding.title for finding in beam.state.rejections] == ["A"] * ("kill" in expected)
    assert ("A" in beam.states) == ("remove" not in expected)


def test_two_inconclusive_in_a_row_set_a_family_aside_with_the_data_until_it_is_edited(planted):
    write_backlog(planted, family("A", patch_steps(planted, "a", 4)))
    beam = Played(planted)
    first, _, last = beam.play("overlap", "neutral", "overlap")
    assert actions(last) == [("retire", "A")]
    assert f"{first.id} (overlap, 99–101 µs against the incumbent's 198–202 µs)" in last.beam_changes[0].reason
    assert beam.next.reason == "beam_empty"
    write_backlog(planted, family("A", patch_steps(planted, "a", 5)))
    assert "a3.diff" in beam.next.proposal.step


def test_a_family_leaves_the_backlog_only_when_dead_on_every_target(planted):
    (planted / "qx.yaml").write_text("targets: [cpu, Arc Pro B60]\n")
    write_backlog(planted, family("A", patch_steps(planted, "a", 2)))
    beam = Played(planted)
    for device, expected in [(("H200", "nvidia-gpu"), 1), (("Test CPU", "cpu"), 1), (("Arc Pro B60", "intel-gpu"), 2)]:
        beam.use_device(*device)
        assert actions(beam.play("slower", "slower")[-1]) == [("kill", "A"), ("remove", "A")][:expected]


def test_prose_ends_after_four_drafts_without_a_win(planted):
    write_backlog(planted, family("A"))
    played = Played(planted, no_author=None).play(None, "slower", "overlap", "slower", "slower")
    assert [bool(actions(each)) for each in played] == [False] * 4 + [True]


def test_parked_ideas_refill_the_beam_to_three_those_with_a_contract_first(planted):
    parked = ["Graph replay", "scale: wider loads. They may help", "Another", "scale_sycl in tiles"]
    write_backlog(planted, family("A", "tune plain"), parked=parked)
    beam = Played(planted)
    beam.play("faster")
    assert list(beam.states) == ["scale: wider loads", "scale_sycl in tiles", "Graph replay"]
    assert beam.state.inputs.parked == ["Another"]
    assert [each.reason for each in beam.play(None, None, None)] == ["needs_model", "needs_model", "needs_contract"]
    assert beam.next.reason == "waiting"


@pytest.mark.parametrize(
    ("target", "outcome"),
    [
        ("75% of roofline", "reached"),
        ("85% of roofline", "open"),
        ("1.5x over plain", "reached"),
        ("150% over the baseline", "open"),
        ("300 GB/s", "reached"),
        ("2,000 GB/s", "open"),
        ("2 100 GB/s", "open"),
        ("0,3 TB/s", "reached"),
        ("25% of roofline at rows=128, dim >= 1,024 in fp32 on the CPU", "reached"),
        ("25% of roofline at rows=1, dim=128", "undecided"),
        ("25% of roofline (rows=3)", "undecided"),
        ("25% of roofline for bf16", "undecided"),
        ("25% of roofline at decode shapes", "undecided"),
        ("25% of roofline on the B60", "undecided"),
        ("25% of roofline and 3x over torch", "undecided"),
        ("1.5x over the baseline at rows=3", "open"),
        ("save 30 GB/s", "undecided"),
        ("2x over oneDNN", "undecided"),
        ("as fast as can be", "undecided"),
    ],
)
def test_targets_are_computed_from_records_and_retire_their_family(planted, target, outcome):
    write_backlog(planted, family("A", patch_steps(planted, "a", 2), target=target))
    beam = Played(planted)
    (won,) = beam.play("faster", timings=timings(200, 100))
    if outcome == "reached":
        assert actions(won) == [("retire", "A"), ("remove", "A")]
    else:
        assert target_decision(beam.state.inputs.families[0], beam.state).outcome == outcome


def test_a_win_that_waits_does_not_reach_a_target(planted):
    write_backlog(planted, family("A", patch_steps(planted, "a", 2), target="75% of roofline"))
    assert actions(Played(planted).play("waits", timings=timings(200, 100))[0]) == []


@pytest.mark.parametrize(
    ("criteria", "fires_at"),
    [
        ("one failure.", 2),
        ("three experiments without a win", 3),
        ("if two attempts gain under 5%; or a person says so", 2),
        ("it cannot reach 1.2x over plain", 2),
        ("it stays under 50% of the roofline", 2),
        ("it stays under 30% of the roofline", None),
        ("it cannot approach 200+ GB/s", 2),
    ],
)
def test_kill_criteria_fire_on_recorded_figures_and_never_on_one_failure(planted, criteria, fires_at):
    write_backlog(planted, family("A", kill=criteria))
    played = Played(planted, no_author=None).play(None, *["slower"] * (fires_at or 3), timings=timings(200, 250))
    assert [count for count, each in enumerate(played) if actions(each)] == [fires_at] * bool(fires_at)


@pytest.mark.parametrize(
    "criteria",
    [
        "register spills dominate",
        "it stays under 50% of oneDNN",
        "it cannot beat the sequential kernel by >=2x at seq>=2048",
        "submission overhead is already <10% of device time",
        "it gains 5%",
    ],
)
def test_kill_criteria_that_the_figures_cannot_decide_do_not_fire(planted, criteria):
    write_backlog(planted, family("A", kill=criteria))
    beam = Played(planted, no_author=None)
    beam.play(None, "slower", "slower", "slower", timings=timings(200, 250))
    assert kill_decision(beam.state.inputs.families[0], beam.state, False).outcome == "undecided"


def test_a_criterion_without_a_count_waits_for_the_written_steps(planted):
    write_backlog(planted, family("A", patch_steps(planted, "a", 3), kill="it gains under 5%"))
    *earlier, last = Played(planted).play("slower", "slower", "slower")
    assert not any(map(actions, earlier))
    assert "fired" in last.beam_changes[0].reason


@pytest.mark.parametrize(("devices", "families"), [(2, 3), (4, 4), (64, 5)])
def test_the_beam_is_refilled_for_as_many_devices_as_work_on_it(planted, devices, families):
    write_backlog(planted, family("A", "tune plain"), parked=[f"scale: idea {n}" for n in range(7)])
    beam = Played(planted, devices=devices)
    beam.play("faster")
    assert len(beam.states) == families


@pytest.mark.parametrize(
    ("tried", "space", "ending"), [(8, 40, "retire"), (20, 40, "kill"), (8, 10**6, "retire"), (32, 10**6, "kill")]
)
def test_a_search_that_its_budget_cut_short_is_no_failure(planted, tried, space, ending):
    steps = f"{patch_steps(planted, 'a', 1)}; tune plain"
    write_backlog(planted, family("A", steps, kill="two experiments without a win."))
    trials = [Trial(setting=Setting(variant="plain", knobs={"kA": n}), status="ok") for n in range(tried)]
    beam = Played(planted)
    beam.play("slower")
    [last] = beam.play("no_gain", search=Search(space_size=space, trials=trials, seconds=10, choosing_seconds=0))
    assert actions(last)[0] == (ending, "A")


def test_a_run_on_one_family_does_not_call_the_whole_beam_empty(planted):
    write_backlog(planted, family("A", "tune plain"), family("B", patch_steps(planted, "b", 1)))
    beam = Played(planted, focus=Focus("A"))
    beam.play("no_gain")
    assert beam.next.explanation == "No step is left for --family 'A'. 1 other family is ready for `qx run --beam`."
