# SPDX-License-Identifier: MIT
"""`qx run --beam` with the real compiler, judge and git."""

import json
import os
import signal
import subprocess
import sys
import time

from beam.beams import family, patch_step, write_backlog
from model_support import LoopbackApi
from scripted_model import ScriptedModel, advice_reply, priced, refusal, variant_reply
from support import PLANTED_SOURCE, commit_all, git, qx, qx_json, with_repeats, without_knob_choices


def outcomes(document):
    return [(each["verdict"], each["reason"]) for each in document["experiments"]]


def test_a_run_without_a_model_wins_defers_and_is_not_repeated(planted):
    write_backlog(planted, family("Fewer repeats", "tune plain"), family("Prose"))
    with LoopbackApi() as api:
        keyed = os.environ | {"ANTHROPIC_API_KEY": "made-up-for-this-test", "ANTHROPIC_BASE_URL": api.url}
        result = qx(planted, "run", "--beam", "--budget", "1h", "--json", env=keyed)
        api.shutdown()
    assert not api.requests
    first = json.loads(result.stdout)
    assert outcomes(first) == [("KEPT", "faster"), ("DEFERRED", "needs_model")]
    assert first["experiments"][0]["speedup"] > 3
    assert f"Device: {first['device']}" in result.stderr and "`models: {provider: anthropic}`" in result.stderr
    assert "Fewer repeats" not in (planted / "perf/backlog.md").read_text()
    assert (planted / "build/report.html").exists()
    assert git(planted, "rev-list", "--count", "HEAD") == "1\n"

    second = qx_json(planted, "run", "--beam")
    assert (second["experiments"], second["stop_reason"]) == ([], "waiting")


def test_stuck_profile_another_family_advisor_new_family_repair_win_commit(planted, tmp_path):
    # Edits of the oracle are rejected without a compile, which makes getting stuck cheap.
    cheats = [patch_step(planted, f"c{n}", "import", f"# {n}\nimport", "kernels/scale/reference.py") for n in range(5)]
    write_backlog(
        planted, *(family(name, "; ".join(cheats[at : at + 2])) for name, at in [("A", 0), ("B", 2), ("C", 4)])
    )
    without_knob_choices(planted)
    good = with_repeats(planted, 8)
    model = ScriptedModel(
        tmp_path / "model",
        advisor=[priced(advice_reply("Do it once", "scale"), 0.25)],
        author=[
            priced(variant_reply(good.replace("* factor", "* facter")), 0.25),
            priced(variant_reply(good, knobs={"kRepeats": [1, 8]}, new_ideas=["Try wider loads"]), 0.25),
            refusal(),
        ],
    )
    model.turn_on(planted)
    with (planted / "qx.yaml").open("a") as settings:
        settings.write("allow_unsandboxed: true\n")
    commit_all(planted)

    result = qx(planted, "run", "--beam", "--commit", "--max-usd", "5", "--json")
    document = json.loads(result.stdout)
    rejected, profiled = ("REJECTED", "forbidden"), ("RECORDED", "profile")
    assert outcomes(document)[:8] == [*[rejected] * 4, profiled, rejected, ("RECORDED", "advice"), ("LANDED", "faster")]
    *_, profile, other, advice, won = document["experiments"][:8]
    rungs = [d["outcome"] for each in (profile, other, advice) for d in each["decisions"] if d["rule"] == "escalation"]
    assert rungs == ["profile", "other_family", "advisor"]
    assert (won["family"], won["proposer"], len(won["model_use"])) == ("Do it once", "author", 2)
    assert won["speedup"] > 3 and won["search"]["trials"]
    assert [d["outcome"] for d in won["decisions"] if d["rule"] == "credit"] == ["edit_and_knobs"]
    assert "facter" in model.prompts("author")[1] and len(model.prompts("advisor")) == 1
    assert won["id"] in git(planted, "log", "--format=%B", "--", "kernels/scale/variants/rewrite.cpp")
    assert git(planted, "status", "--porcelain") == ""
    assert "Money cap: $5.00" in result.stderr.splitlines()[0]

    # The parked idea refilled the beam, and each family's next draft was refused.
    assert outcomes(document)[8:] == [profiled, ("DEFERRED", "refused"), ("DEFERRED", "refused")]
    assert "frontier_llm" in result.stderr
    states = {each["title"]: each["state"] for each in qx_json(planted, "beam")["families"]}
    assert states == {"C": "retired", "Do it once": "waiting", "scale: Try wider loads": "waiting"}

    write_backlog(planted, family("More prose"))
    resumed = qx_json(planted, "run", "--beam", "--max-usd", "0.5")
    assert (resumed["experiments"], resumed["stop_reason"], len(model.prompts("author"))) == ([], "max_usd", 4)


def test_under_review_a_win_waits_and_is_not_proposed_twice(planted):
    write_backlog(planted, family("A", patch_step(planted, "a")), family("B", patch_step(planted, "same")))
    document = qx_json(planted, "run", "--beam", "--review")
    assert outcomes(document) == [("CANDIDATE", "faster"), ("RECORDED", "duplicate")]
    assert "kRepeats = 16" in (planted / PLANTED_SOURCE).read_text()


def test_a_backlog_broken_during_a_run_is_reported_and_sigterm_stops_cleanly(planted):
    cheat = patch_step(planted, "cheat", "import", "#\nimport", "kernels/scale/reference.py")
    write_backlog(planted, family("A", f"profile; {cheat}; tune plain"))
    command = [sys.executable, "-m", "qx", "-C", planted, "run", "--beam", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        said = ""
        for line in process.stderr:
            said += line
            if "▶ scale: profile" in line:
                write_backlog(planted, family("A", "tune nothing"))
            if "▶ scale: tune" in line:
                time.sleep(0.5)
                process.send_signal(signal.SIGTERM)
        document = json.load(process.stdout)
    assert (process.returncode, document["stop_reason"]) == (0, "interrupted"), said
    assert outcomes(document) == [("RECORDED", "profile"), ("REJECTED", "forbidden")]
    assert said.count("keeps to the last backlog") == 1 and "2 experiments" in said and "Traceback" not in said


def test_without_a_target_device_it_stops_for_a_person_with_one_document(planted):
    (planted / "qx.yaml").write_text("targets: [No Such Card]\n")
    write_backlog(planted, family("A", "tune plain"))
    document = qx_json(planted, "run", "--beam", status=3)
    assert (document["experiments"], document["stop_reason"]) == ([], "needs_person")
    assert "--device" in document["error"]
