# SPDX-License-Identifier: MIT
import os
import subprocess

from support import PLANTED_SOURCE, git, qx, qx_json, with_repeats

# Like the real one, it reports only if the program's destructors ran.
AT_EXIT = 'int creat(const char*, int); __attribute__((destructor)) void report(void) { creat("ended", 0600); }'
UNITRACE = r"""#!/bin/sh
while [ "$1" != -o ]; do shift; done
shift 2
LD_PRELOAD=$0.so "$@"
[ -e ended ] && for name in $(grep -ao 'qx_[0-9a-f]\{12\}' "$3" | sort -u); do
  echo "\"$name::scale<float, 2>[SIMD32 {4; 1; 1} {256; 1; 1}]\",   16,   40000,   90.000000,   2500,   2400,   2600"
done > unitrace.7.txt
"""


def test_doctor_needs_no_workspace(tmp_path):
    cpu = qx_json(tmp_path, "doctor", "--device", "cpu")["devices"][0]
    assert cpu["self_test"] == "pass" and cpu["parity"] == "torch.cpu" and cpu["roofline"]["bandwidth_gbps"] > 0
    assert cpu["sub_group_sizes"] and not list(tmp_path.iterdir())


def test_without_a_compiler_the_remedy_is_named(planted, tmp_path):
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "empty"), "PATH": "/usr/bin:/bin"}
    assert "qx toolchain install" in qx(planted, "gate", "scale", status=3, env=env).stderr
    declined = qx(planted, "toolchain", "install", status=3, env=env, input="")
    assert "750 MB" in declined.stdout and "licence" in declined.stdout and "--yes" in declined.stderr


def test_bad_usage_is_status_2(planted):
    assert "--source FILE" in qx(planted, "try", "scale", status=2).stderr
    assert "missing.cpp" in qx(planted, "gate", "scale", "--source", "missing.cpp", status=2).stderr
    assert "unknown kernel" in qx_json(planted, "gate", "other", status=2)["error"]


def test_gate_exits_with_1_for_a_wrong_kernel(planted, tmp_path):
    wrong = tmp_path / "wrong.cpp"
    wrong.write_text(with_repeats(planted, 1).replace("* factor", ""))
    assert qx_json(planted, "gate", "scale", "--source", wrong, status=1)["gates"]["oracle"] == "fail"
    assert git(planted, "status", "--porcelain") == "" and not list((planted / "build/scratch").iterdir())


def test_profile_counts_the_launches_and_reads_unitrace(planted, tmp_path):
    unitrace = tmp_path / "tools/bin/unitrace"
    unitrace.parent.mkdir(parents=True)
    unitrace.write_text(UNITRACE)
    unitrace.chmod(0o755)
    subprocess.run(["g++", "-shared", "-xc", "-", "-o", f"{unitrace}.so"], input=AT_EXIT, text=True, check=True)
    env = os.environ | {"PATH": f"{unitrace.parent}:{os.environ['PATH']}"}
    record = qx_json(planted, "profile", "scale", env=env)
    profile = record["profile"]
    assert record["verdict"] == "RECORDED" and profile["figures"]["launches"] == 16
    assert profile["figures"]["traced_longest_us"] == 2.5 and "Traced with unitrace" in profile["conclusion"]
    assert (planted / profile["trace"] / "unitrace.7.txt").exists()


def test_calibrate_reports_trials_and_the_smallest_gain(planted):
    result = qx_json(planted, "calibrate", "--trials", "1")
    assert result["trials"] == sum(result["verdicts"].values()) == 1
    assert result["false_wins"] == result["verdicts"].get("CANDIDATE faster", 0) and result["smallest_gain"] > 0.03


def test_a_pack_holds_a_header_that_only_a_patch_includes(planted, tmp_path):
    header, source = "kernels/scale/variants/new.hpp", planted / PLANTED_SOURCE
    (planted / header).write_text("#pragma once\n")
    source.write_text('#include "new.hpp"\n' + source.read_text())
    (tmp_path / "new.diff").write_text(git(planted, "diff") + "\n")
    git(planted, "checkout", PLANTED_SOURCE)
    qx(planted, "build", "--patch", tmp_path / "new.diff", "--pack", tmp_path / "scale.qxpack")
    qx(tmp_path, "pack", "open", tmp_path / "scale.qxpack", tmp_path / "away")
    assert qx_json(tmp_path / "away", "try", "scale", "--patch", tmp_path / "new.diff")["gates"]["oracle"] == "pass"


def test_a_pack_is_tuned_elsewhere_and_its_results_come_home(planted, tmp_path):
    pack, away, results = tmp_path / "scale.qxpack", tmp_path / "away", tmp_path / "results.json"
    assert qx_json(planted, "build", "--target", "spir64", "--pack", pack)["built"] == 3
    qx(tmp_path, "pack", "open", pack, away)
    win = qx_json(away, "tune", "scale", "--apply", "--budget", "2m")
    assert win["verdict"] == "KEPT"
    (tmp_path / "new.cpp").write_text(with_repeats(planted, 5))
    assert qx_json(away, "try", "scale", "--source", tmp_path / "new.cpp")["verdict"] == "DEFERRED"
    qx(away, "pack", "results", results)

    source = planted / PLANTED_SOURCE
    packed = source.read_text()
    source.write_text(with_repeats(planted, 17))
    assert PLANTED_SOURCE in qx(planted, "import", results, status=2).stderr
    assert not (planted / "perf/results").exists()
    source.write_text(packed)

    imported = qx_json(planted, "import", results, "--commit")["experiments"]
    assert [each["verdict"] for each in imported] == ["LANDED", "DEFERRED"] and imported[0]["id"] == win["id"]
    assert win["id"] in (planted / "perf/optimization_status.md").read_text()
    assert qx_json(planted, "import", results)["experiments"] == []
    qx(planted, "policy", "check", "HEAD~2..HEAD")
    assert "not a whole pack" in qx(tmp_path, "pack", "open", results, tmp_path / "other", status=2).stderr
