# SPDX-License-Identifier: MIT
"""`qx inspect` and `qx doctor --full` without Intel's software. tests/intel has the rest."""

import json
import os
import socket

from qx.contract.workspace import Workspace
from qx.device.discovery import devices_from
from support import CPU_REPORT, qx, qx_json


def test_inspect_asks_the_device_that_is_here(planted):
    found = qx_json(planted, "inspect", "scale")["kernels"]
    assert found and all(
        (each["variant"], each["dtype"], each["registers"]) == ("plain", "f32", None) for each in found
    )
    assert all("scale<float>" in each["name"] for each in found)


def test_inspect_names_what_is_wrong_or_missing(planted):
    assert "Use one of: plain" in qx(planted, "inspect", "scale", "--variant", "plane", status=2).stderr
    assert "only Intel's GPU compiler" in qx(planted, "inspect", "scale", "--target", "cpu", status=2).stderr
    env = os.environ | {"PATH": "/nowhere"}
    assert "intel_offline.sh" in qx(planted, "inspect", "scale", "--target", "b60", status=3, env=env).stderr


def test_a_class_default_gives_way_to_the_next(planted):
    with (planted / "kernels/scale/kernel.yaml").open("a") as contract:
        contract.write("    constraints: [kRepeats > 1 or rows > 3]\nclass_defaults:\n")
        contract.write(
            "  cpu: {variant: plain, knobs: {kRepeats: 1}, otherwise: {variant: plain, knobs: {kRepeats: 96}}}\n"
        )
    kernel = Workspace.find(planted).kernel("scale")
    routing, cases = kernel.routing(*devices_from([CPU_REPORT])), kernel.contract.priority_cases("cpu")
    assert [routing.setting_for(case).knobs["kRepeats"] for case in cases + kernel.contract.guard_cases("cpu")] == [
        1,
        96,
    ]


def test_the_full_checkup_reports_a_failure_with_its_remedy_and_no_secret(tmp_path):
    compiler, token = tmp_path / "home/bin/icpx", "ghp_" + "a1B2" * 9
    compiler.parent.mkdir(parents=True)
    compiler.write_text("#!/bin/sh\nexit 1\n")
    compiler.chmod(0o755)
    env = os.environ | {"HOME": str(tmp_path / "home"), "PATH": f"{compiler.parent}:/usr/bin:/bin", "ZE_TOKEN": token}
    qx(tmp_path, "doctor", "--full", status=3, env=env)
    text = (tmp_path / "qx-doctor.json").read_text()
    [check] = json.loads(text)["checks"]
    assert check["status"] == "fail" and "~/bin/icpx does not run" in check["detail"] and check["remedy"]
    assert not [secret for secret in (token, str(tmp_path), f'"{socket.gethostname()}"') if secret in text]
    qx(tmp_path, "doctor", "--full", "--out", compiler, status=2, env=env)
    assert compiler.read_text() == "#!/bin/sh\nexit 1\n"
