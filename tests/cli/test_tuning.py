# SPDX-License-Identifier: MIT
from support import git, qx, qx_json


def test_tune_lands_the_planted_gain_and_then_finds_nothing(planted):
    contract = planted / "kernels/scale/kernel.yaml"
    contract.write_text(contract.read_text().replace("[1, 16, 96]", "[1, 16]"))
    git(planted, "commit", "-qam", "chore: narrow the knob")
    won = qx_json(planted, "tune", "scale", "--budget", "20s", "--commit")
    assert (won["verdict"], won["proposer"], len(won["search"]["trials"])) == ("LANDED", "search", 2)
    (route,) = git(planted, "ls-files", "kernels/scale/routes").split()
    assert "kRepeats: 1}" in (planted / route).read_text()

    again = qx_json(planted, "tune", "scale", "--budget", "20s")
    assert (again["verdict"], again["reason"], again["speedup"]) == ("RECORDED", "no_gain", None)


def test_a_win_at_a_shape_of_ones_own_is_measured_again_at_that_shape(planted):
    contract = planted / "kernels/scale/kernel.yaml"
    contract.write_text(contract.read_text().replace("[1, 16, 96]", "[1]"))
    won = qx_json(planted, "tune", "scale", "--shape", "rows=64", "--budget", "20s", "--apply")
    rerun = qx_json(planted, "review", "rerun", won["id"])

    assert won["verdict"] == "KEPT" and "is a win" in rerun["explanation"]
    for record in (won, rerun):
        assert [each["case"]["shape"]["rows"] for each in record["timings"] if each["case"]["weight"]] == [64]


def test_bad_arguments_are_named(planted):
    assert "plain" in qx(planted, "tune", "scale", "--variant", "plan", status=2).stderr
    assert "10m" in qx(planted, "tune", "scale", "--budget", "soon", status=2).stderr
