# SPDX-License-Identifier: MIT
"""The real loop and recorder on simulated devices: who gets which work, and what is recorded of it."""

import itertools
from collections import Counter

import pytest

from beam.beams import decided, family, patch_step, write_backlog
from qx.base.errors import DeviceFails, OutOfTime
from qx.base.progress import Progress
from qx.beam.moves import Move
from qx.beam.state import BeamInputs
from qx.contract.kernels.routes import Setting
from qx.contract.records.experiment import ProfileReport, Proposal, Search, Trial
from qx.contract.workspace import Workspace
from qx.experiment.jobs import ProfileJob, TryJob
from qx.experiment.runner import open_runner
from qx.fleet.interface import NodeLost
from qx.fleet.inventory import code_digest
from qx.fleet.overtaking import pinned
from qx.fleet.sharing import PartJob, SharedSearch, split
from qx.propose.models.clients import connect
from qx.propose.patches.candidates import from_source
from qx.propose.patches.rebase import rebased_with_rules
from sample_records import environment, record, win
from scripted_model import ScriptedModel, priced, variant_reply
from simulated_fleet import SimulatedFleet, SimulatedRunner, copy_kernel, work
from support import PLANTED_SOURCE, commit_all, with_repeats, without_knob_choices


def wins(runner, job):
    return win().model_copy(update={"seconds": 10})


def loses(runner, job):
    return record("x0", verdict="REJECTED", reason="slower", seconds=10)


def profiles_or_wins(runner, job):
    report = ProfileReport(case=win().timings[0].case, bottleneck="launch", conclusion="", figures={})
    return (
        record("x0", reason="profile", profile=report, seconds=20) if isinstance(job, ProfileJob) else wins(runner, job)
    )


def failing(error):
    def outcome(runner, job):
        raise error

    return outcome


@pytest.fixture
def root(planted):
    (planted / "qx.yaml").write_text("targets: [intel-gpu]\n")
    for name in ("one", "two"):
        copy_kernel(planted, name, ["a", "b", "c"])
    commit_all(planted)
    return planted


def fleet_of(root, *outcomes, names=("B60",)):
    named = zip(outcomes, itertools.cycle(names))
    return SimulatedFleet(
        [SimulatedRunner(root, f"n{at}", environment(name), outcome) for at, (outcome, name) in enumerate(named)]
    )


def summary(records):
    return [(each.family, each.verdict, each.node) for each in records if each.family]


def routed(root, kernel, name="B60"):
    return Workspace.find(root).kernel(kernel).routing(environment(name).device)


def test_families_run_side_by_side_and_each_takes_its_steps_in_turn(root):
    write_backlog(root, family("A", "tune a; tune b", "one"), family("B", "tune a; tune b", "two"))
    fleet = fleet_of(root, loses, loses, loses)
    stop, records = work(root, fleet)
    assert Counter((each.family, each.step) for each in records) == dict.fromkeys(
        itertools.product("AB", ["tune a", "tune b"]), 1
    )
    assert (stop.reason, fleet.now) == ("beam_empty", 20)
    assert work(root, fleet_of(root, loses, loses))[1] == []


def test_a_kernel_that_nobody_works_on_comes_first(root):
    write_backlog(root, family("A", "tune a", "one"), family("B", "tune b", "one"), family("C", "tune a", "two"))
    assert [each.family for each in work(root, fleet_of(root, loses, loses))[1]] == ["A", "C", "B"]


def test_the_same_step_of_two_families_runs_once(root):
    write_backlog(root, family("A", "tune a", "one"), family("B", "tune a", "one"))
    assert [each.reason for each in work(root, fleet_of(root, loses, loses))[1]] == ["slower", "duplicate"]


def test_an_overtaken_win_is_measured_against_the_new_incumbent_before_it_lands(root):
    write_backlog(root, family("A", "tune a", "one"), family("B", "tune b", "one"))
    fleet = fleet_of(root, wins, wins)
    first, second, overall = work(root, fleet)[1]
    assert (first.verdict, second.verdict, overall.reason) == ("KEPT", "KEPT", "overall")
    assert first.id in decided(second, "overtaken").reason
    assert second.patch.files[0].before == first.patch.files[0].after
    assert routed(root, "one").route.rules[0].variant == "b"
    assert sum(isinstance(job, TryJob) for runner in fleet.runners for job in runner.jobs) == 3


def test_an_overtaken_win_that_then_loses_lands_nothing(root):
    """B's patch and A's have no file in common: A's new route alone changes B's incumbent."""
    write_backlog(root, family("A", "tune plain"), family("B", patch_step(root, "b")))

    def outcome(runner, job):
        return (loses if any(each.rule == "overtaken" for each in job.proposal.decisions) else wins)(runner, job)

    records = work(root, fleet_of(root, outcome, outcome))[1]
    assert [(each.family, each.verdict) for each in records] == [("A", "KEPT"), ("B", "REJECTED")]
    assert "kRepeats = 16" in (root / PLANTED_SOURCE).read_text()


@pytest.mark.parametrize(
    ("repeats", "verdict", "reason"), [(2, "CANDIDATE", "faster"), (1, "RECORDED", "duplicate")], ids=["other", "same"]
)
def test_an_overtaken_edit_of_the_same_line_is_never_applied(root, repeats, verdict, reason):
    second = patch_step(root, "b", new=f"kRepeats = {repeats}")
    (root / "perf/b.diff").write_text("A note before the diff.\n" + (root / "perf/b.diff").read_text())
    write_backlog(root, family("A", patch_step(root, "a")), family("B", second))
    first, later = work(root, fleet_of(root, wins, wins))[1]
    assert (first.verdict, later.verdict, later.reason) == ("KEPT", verdict, reason)
    assert (root / PLANTED_SOURCE).read_text().count("kRepeats = 1;") == 1


def test_an_overtaken_win_waits_where_no_time_is_left_to_measure_it_again(root):
    write_backlog(root, family("A", "tune a", "one"), family("B", "tune b", "one"))

    def outcome(runner, job):
        return (wins if job.variants else failing(OutOfTime()))(runner, job)

    first, second = work(root, fleet_of(root, outcome, outcome))[1]
    assert second.verdict == "CANDIDATE" and first.id in second.waits[0]
    assert routed(root, "one").route.rules[0].variant == "a"


def test_an_overtaken_profile_is_taken_again(root):
    write_backlog(root, family("A", "tune a", "one"), family("B", "profile", "one"))
    kept, profile, *_ = work(root, fleet_of(root, profiles_or_wins, profiles_or_wins))[1]
    assert kept.patch.paths[0] in profile.incumbent


def test_unlike_devices_each_take_the_step_and_get_their_own_route(root):
    write_backlog(root, family("A", "tune a", "one"))

    def slow_win(runner, job):
        return wins(runner, job).model_copy(update={"seconds": 30})

    records = work(root, fleet_of(root, wins, slow_win, names=("B60", "Max 1550")))[1]
    assert [record.device for record in records] == ["B60", "Max 1550"]
    assert records[0].verdict == "KEPT" and routed(root, "one").origin.endswith("b60.yaml")
    # Until it has a route of its own it borrows the first, which so became its incumbent.
    assert records[0].id in decided(records[1], "overtaken").reason
    assert records[1].verdict == "KEPT" and routed(root, "one", "Max 1550").origin.endswith("max-1550.yaml")


def test_two_architectures_of_one_name_are_unlike_devices(root):
    write_backlog(root, family("A", "tune a", "one"))
    made = environment("B60")
    models = [made.replace(device=made.device.replace(architecture=name)) for name in ("g21", "g31")]
    fleet = SimulatedFleet([SimulatedRunner(root, f"n{at}", model, wins) for at, model in enumerate(models)])
    assert [record.verdict for record in work(root, fleet)[1]] == ["KEPT", "KEPT"]
    origins = [Workspace.find(root).kernel("one").routing(model.device).origin for model in models]
    assert origins == ["kernels/one/routes/b60.yaml", "kernels/one/routes/b60-g31.yaml"]


@pytest.mark.parametrize("error", [NodeLost("gone"), DeviceFails("it fails its self-test")], ids=["lost", "failing"])
def test_a_failed_device_is_set_aside_and_its_work_goes_elsewhere(root, error):
    write_backlog(root, family("A", "tune a; tune b", "one"), family("B", "tune a", "two"))
    fleet = fleet_of(root, failing(error), loses)
    assert summary(work(root, fleet)[1]) == [(name, "REJECTED", "n1") for name in "BAA"]
    assert len(fleet.runners[0].jobs) == 1


def test_work_that_outlives_two_devices_is_inconclusive_and_spares_the_third(root):
    write_backlog(root, family("A", "tune a", "one"))
    fleet = fleet_of(root, *[failing(NodeLost("gone"))] * 3)
    (only,) = work(root, fleet)[1]
    assert (only.verdict, only.reason, fleet.runners[2].jobs) == ("INCONCLUSIVE", "crash", [])


def test_losing_the_last_node_stops_the_run_and_the_next_takes_the_step_again(root):
    write_backlog(root, family("A", "tune a", "one"))
    with pytest.raises(NodeLost):
        work(root, fleet_of(root, failing(NodeLost("gone"))))
    assert "INCONCLUSIVE" in (root / "perf/optimization_status.md").read_text()
    assert summary(work(root, fleet_of(root, wins))[1]) == [("A", "KEPT", "n0")]


def test_when_time_ends_on_one_device_the_others_results_are_kept_and_nothing_new_starts(root):
    write_backlog(root, family("A", "tune a", "one"), family("B", "tune a; tune b", "two"))
    stop, records = work(root, fleet_of(root, failing(OutOfTime()), loses))
    assert (stop.reason, summary(records)) == ("budget", [("B", "REJECTED", "n1")])


def test_spare_like_devices_share_a_large_search_even_if_one_is_lost(root):
    copy_kernel(root, "wide", ["a"], knobs=range(1, 201))
    commit_all(root)
    write_backlog(root, family("A", "tune a", "wide"))

    def outcome(runner, job):
        if not isinstance(job, PartJob):
            return wins(runner, job)
        settings = [Setting(variant="a", knobs={"kRepeats": value}) for value in job.part["a"]["kRepeats"]]
        trials = [Trial(setting=setting, status="ok") for setting in settings]
        search = Search(space_size=len(trials), trials=trials, seconds=10, choosing_seconds=0)
        return record("x0", verdict="RECORDED", reason="part", search=search, seconds=10)

    fleet = fleet_of(root, outcome, failing(NodeLost("gone")), outcome, outcome, outcome)
    fleet.runners[4].setup = "another driver"
    (only,) = work(root, fleet)[1]
    assert (only.verdict, len(only.search.trials), only.search.space_size) == ("KEPT", 200, 200)
    assert not any(isinstance(job, PartJob) for job in fleet.runners[4].jobs)


@pytest.mark.parametrize("most", [1, 2, 3, 7, 64])
def test_the_parts_of_a_space_are_disjoint_and_cover_it(most):
    def settings(part):
        return [(name, *values) for name, knobs in part.items() for values in itertools.product(*knobs.values())]

    space = {"a": {"x": list(range(9)), "y": list(range(7)), "z": [1, 2, 3]}, "b": {"x": list(range(150))}, "c": {}}
    parts = split(space, most)
    assert sorted(each for part in parts for each in settings(part)) == sorted(settings(space))
    assert len(parts) == most or all(len(settings(part)) < 96 for part in parts)


def test_two_new_variants_of_one_name_are_both_kept(root):
    workspace, device = Workspace.find(root), environment().device
    landed, later = (from_source(workspace.kernel("scale"), device, "new", with_repeats(root, n)) for n in (2, 1))
    today = workspace.patched(landed)
    kernel = today.patched(rebased_with_rules(today.kernel("scale"), device, later)).kernel("scale")
    assert "kRepeats = 2" in kernel.source("new")
    assert "kRepeats = 1;" in kernel.source(kernel.routing(device).route.rules[0].variant)


def test_a_model_keeps_seeing_the_files_that_its_move_began_with(root):
    write_backlog(root, family("A"))
    idea, device = BeamInputs.read(Workspace.find(root)).families[0], environment().device
    kernel = pinned(Move(TryJob(win()), idea), device).family.kernel
    for change in from_source(idea.kernel, device, "new", with_repeats(root, 2)).files:
        (root / change.path).parent.mkdir(exist_ok=True)
        (root / change.path).write_text(change.after)
    assert kernel.routing(device).route.rules == []
    assert "new" not in kernel.workspace.kernel("scale").contract.variants


def test_two_authors_draft_at_once_and_both_wins_land(root, tmp_path):
    replies = [priced(variant_reply(with_repeats(root, repeats)), 0.25) for repeats in (2, 1)]
    ScriptedModel(tmp_path / "model", author=replies).turn_on(root)
    write_backlog(root, family("A", "write it"), family("B", "write it better"))
    without_knob_choices(root)
    commit_all(root)
    client = connect(Workspace.find(root).settings.models, root=root)
    fleet = fleet_of(root, profiles_or_wins, profiles_or_wins)
    profile, first, second, *_ = work(root, fleet, client=client)[1]
    assert (profile.reason, first.verdict, second.verdict) == ("profile", "KEPT", "KEPT")
    assert first.id in decided(second, "overtaken").reason and [use.usd for use in second.model_use] == [0.25]
    assert routed(root, "scale").route.rules[0].variant == "rewrite_2"


def test_a_real_device_searches_its_part_alone_and_the_final_job_keeps_its_trials(planted):
    workspace = Workspace.find(planted)
    whole = TryJob(Proposal(kernel="scale", title="shared"), ["plain"], 60)
    search = SharedSearch(
        whole, [PartJob(whole.proposal, ["plain"], 30, part={"plain": {"kRepeats": [n]}}) for n in (96, 1)]
    )
    with open_runner(workspace, None, Progress()) as runner:
        search.reports += map(runner.run, search.parts)
        result = runner.run(search.final_job())
    assert [{trial.setting.knobs["kRepeats"] for trial in each.search.trials} - {16} for each in search.reports] == [
        {96},
        {1},
    ]
    assert result.speedup > 3 and len(result.search.trials) == result.search.space_size == 3
    assert result.seconds > result.search.seconds > max(each.search.seconds for each in search.reports)


@pytest.mark.parametrize("path", ["judge/verdict.py", "experiment/waits.py", "cpp/reach.py", "fleet/actor.py"])
def test_a_node_with_other_code_is_told_from_the_driver(tmp_path, path):
    for machine in ("driver", "node"):
        (tmp_path / machine / path).parent.mkdir(parents=True)
        (tmp_path / machine / path).write_text(machine)
    assert code_digest(tmp_path / "driver") != code_digest(tmp_path / "node")
