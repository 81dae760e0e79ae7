# SPDX-License-Identifier: MIT
import pytest

from beam.beams import Played, actions, add_kernel, decided, family, kind, patch_step, patch_steps, write_backlog
from qx.base.errors import BadInput
from qx.beam import budget
from qx.beam.state import Focus, Obstacle
from qx.contract.records.experiment import BeamChange, Decision


def test_the_top_family_goes_first_but_never_three_times_while_another_can_act(planted):
    write_backlog(planted, family("A", patch_steps(planted, "a", 7)), family("B", patch_steps(planted, "b", 2)))
    played = Played(planted).play(*["faster"] * 9)
    assert "".join(each.family for each in played) == "AABAABAAA"
    assert "2 experiments in a row" in decided(played[2], "next_family").reason
    assert "no other family can act" in decided(played[8], "next_family").reason


@pytest.mark.parametrize(("seconds_left", "order"), [(400, "ACD"), (30_000, "AAB")])
def test_a_short_budget_reaches_every_kernel_first(planted, seconds_left, order):
    add_kernel(planted, "second")
    add_kernel(planted, "third")
    kernels = {"A": "scale", "B": "scale", "C": "second", "D": "third"}
    write_backlog(planted, *(family(name, patch_steps(planted, name, 3), kernel) for name, kernel in kernels.items()))
    played = Played(planted, seconds_left=seconds_left, tune_seconds=30).play("faster", "slower", "faster")
    assert "".join(each.family for each in played) == order


def test_nothing_starts_that_the_records_say_cannot_finish(planted):
    write_backlog(planted, family("A", patch_steps(planted, "a", 3)))
    beam = Played(planted, seconds_left=39)
    beam.play("slower")
    assert beam.next.reason == "budget"
    beam.state_fields["seconds_left"] = 41
    assert kind(beam.next) == "judge"


@pytest.mark.parametrize(
    ("seconds_left", "words"),
    [(-2, "The budget has ended."), (0.2, "The budget has ended."), (9.8, "about 10 s, and the budget leaves it 9 s.")],
)
def test_the_stop_says_how_the_budget_falls_short(planted, seconds_left, words):
    write_backlog(planted, family("A", patch_steps(planted, "a", 1)))
    assert words in Played(planted, seconds_left=seconds_left).next.explanation


def test_a_second_win_needs_time_for_the_overall_measurement(planted):
    write_backlog(planted, family("A", patch_steps(planted, "a", 3)))
    beam = Played(planted, applies=True)
    beam.play("faster")
    assert budget.seconds_needed(beam.next, beam.state) > 80
    assert budget.overall_due(beam.state.history, ["scale"]) == []
    beam.play("faster")
    assert budget.overall_due(beam.state.history, ["scale"]) == ["scale"]
    beam.note(reason="overall")
    assert budget.overall_due(beam.state.history, ["scale"]) == []


def test_finished_steps_stay_finished_until_edited_and_only_on_their_device(planted):
    write_backlog(planted, family("A", patch_step(planted, "a")))
    beam = Played(planted)
    beam.play("slower")
    assert beam.next.reason == "beam_empty"
    diff = planted / "perf/a.diff"
    diff.write_bytes(b"\xef\xbb\xbf" + diff.read_bytes().replace(b"\n", b"\r\n"))
    assert beam.next.reason == "beam_empty"
    beam.use_device("Other CPU", "cpu")
    assert kind(beam.next) == "judge"
    beam.use_device("Test CPU", "cpu")
    patch_step(planted, "a", new="kRepeats = 2")
    assert kind(beam.next) == "judge"


def test_a_step_that_another_family_took_on_the_same_incumbent_is_not_run_again(planted):
    write_backlog(planted, family("A", "tune plain"), family("B", "tune plain"))
    assert [each.reason for each in Played(planted).play("no_gain", None)] == ["no_gain", "duplicate"]


def test_a_patch_that_does_not_apply_is_recorded_and_never_timed(planted):
    write_backlog(planted, family("A", patch_step(planted, "a")))
    (planted / "perf/a.diff").write_text((planted / "perf/a.diff").read_text().replace("= 16", "= 17"))
    move = Played(planted).next
    assert (kind(move), move.note.verdict, move.note.reason) == ("note", "INCONCLUSIVE", "not_applied")


def test_prose_is_deferred_once_and_taken_up_when_there_is_a_contract_and_a_model(planted):
    write_backlog(planted, family("Faster `gelu_sycl`", kernel=None))
    beam = Played(planted)
    assert beam.play(None)[0].reason == "needs_contract"
    assert beam.next.reason == "waiting"
    add_kernel(planted, "gelu")
    assert beam.play(None)[0].reason == "needs_model"
    assert beam.next.reason == "waiting"
    beam.state_fields["no_author"] = None
    assert beam.play(None)[0].reason == "profile"
    assert (kind(beam.next), beam.next.proposal.kernel) == ("write", "gelu")


def test_a_step_that_needs_another_device_waits_and_lets_the_next_pass(planted):
    write_backlog(planted, family("A", patch_steps(planted, "a", 2)))
    beam = Played(planted)
    beam.use_device("Test CPU", "cpu", tier="scalar")
    deferred, _ = beam.play("needs_device", "slower")
    assert beam.states == {"A": "waiting"}
    beam.use_device("Test CPU", "cpu")
    assert beam.next.proposal.step == deferred.step


def test_a_refusal_is_not_retried_and_does_not_count_against_the_family(planted):
    write_backlog(planted, family("A"))
    beam = Played(planted, no_author=None, model="one")
    beam.play(None)
    beam.play("refused", decisions=[Decision(rule="model", outcome="one", reason="")])
    assert beam.states == {"A": "waiting"}
    assert beam.state.history.attempts == []
    beam.state_fields["model"] = "another"
    assert kind(beam.next) == "write"


def test_bad_replies_pause_a_family_for_one_run(planted):
    write_backlog(planted, family("A"))
    beam = Played(planted, no_author=None, run_id="first")
    beam.play(None, "bad_reply", "bad_reply", run="first")
    assert beam.next.reason == "waiting"
    beam.state_fields["run_id"] = "second"
    assert kind(beam.next) == "write"


def test_without_money_the_written_steps_go_on_and_no_idea_is_marked(planted):
    write_backlog(planted, family("A"), family("B", "tune plain"))
    beam = Played(planted, no_author=Obstacle("max_usd", "No money."))
    assert beam.play("faster")[0].family == "B"
    assert beam.next.reason == "max_usd"


def test_a_waiting_win_pauses_its_prose_family_and_a_persons_rejection_is_remembered(planted):
    write_backlog(planted, family("A"))
    beam = Played(planted, no_author=None)
    _, waiting = beam.play(None, "waits")
    assert beam.states == {"A": "waiting"}
    review = [Decision(rule="review", outcome="reject", reason="")]
    rejection = beam.note(verdict="REJECTED", reason="by_person", refers_to=[waiting.id], decisions=review)
    assert kind(beam.next) == "write"
    assert beam.state.judged_patches("scale")[waiting.patch.fingerprint] == rejection.id


def test_stuck_it_profiles_then_takes_another_familys_structure_and_only_then_asks(planted):
    steps = {"A": patch_steps(planted, "a", 5), "B": "tune plain; tune; tune plain", "C": patch_steps(planted, "c", 2)}
    write_backlog(planted, *(family(title, text) for title, text in steps.items()))
    beam = Played(planted, no_author=None)
    *_, profile, other = beam.play("slower", "slower", "no_gain", "slower", None, "slower")
    assert (profile.reason, decided(profile, "escalation").outcome) == ("profile", "profile")
    assert (other.family, decided(other, "escalation").outcome) == ("C", "other_family")
    assert kind(beam.next) == "advise"
    added = BeamChange(action="add", title="New", fields={"Next action": "Fuse.", "Kernel": "scale"}, advice=True)
    beam.play(None, beam_changes=[added])
    assert (kind(beam.next), beam.next.proposal.family) == ("write", "New")


def test_neutral_results_do_not_make_a_run_stuck(planted):
    write_backlog(planted, family("A", patch_steps(planted, "a", 6)))
    beam = Played(planted, no_author=None)
    beam.play(*["neutral"] * 5)
    assert kind(beam.next) == "judge"


def test_two_neutral_ideas_are_tried_together_before_either_retires(planted):
    first, second = patch_step(planted, "a"), patch_step(planted, "b", "++repeat", "repeat += 1")
    write_backlog(planted, family("A", first), family("B", second))
    beam = Played(planted)
    a, b, both = beam.play("neutral", "neutral", "slower")
    assert actions(a) == actions(b) == []
    assert both.refers_to == [a.id, b.id]
    assert all(edit in both.patch.files[0].after for edit in ("kRepeats = 1;", "repeat += 1"))
    assert beam.states == {"A": "retired", "B": "retired"}


def test_the_cleanup_lane_simplifies_once_after_three_wins_by_new_source(planted):
    write_backlog(planted, family("A", patch_steps(planted, "a", 5)), family("Cleanup", kernel=None))
    beam = Played(planted, no_author=None)
    *_, simpler, after = beam.play("faster", "faster", "faster", None, "slower", "slower")
    assert (simpler.family, simpler.goal, after.family) == ("Cleanup", "simpler", "A")


def test_a_family_that_the_findings_reject_is_not_tried(planted):
    write_backlog(planted, family("Wider `loads`", "tune plain"), family("B", "tune plain"))
    (planted / "perf/findings.md").write_text("## Rejected\n\n**wider loads — REJECTED (2026-01-01).** Slower.\n")
    assert Played(planted).states == {"Wider `loads`": "killed", "B": "ready"}


def test_a_profile_that_disagrees_with_the_hypothesis_says_so(planted):
    write_backlog(planted, family("A", "profile; tune plain").replace("It repeats its work", "Memory traffic"))
    beam = Played(planted)
    beam.play(None)
    assert decided(beam.next.proposal, "profile").outcome == "disagrees"


def test_a_user_steers_by_number_title_or_kernel(planted):
    add_kernel(planted, "second")
    write_backlog(planted, family("Wide loads", "tune"), family("Wide tiles", "tune", "second"))
    beam = Played(planted)
    for wanted in [("2", None), ("TILES", None), (None, "second")]:
        beam.state_fields["focus"] = Focus.of(beam.state.inputs, *wanted)
        assert beam.next.proposal.family == "Wide tiles"
    for wanted, message in [(("wide", None), "several"), (("9", None), "not on the beam"), ((None, "x"), "unknown")]:
        with pytest.raises(BadInput, match=message):
            Focus.of(beam.state.inputs, *wanted)
