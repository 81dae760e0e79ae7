# SPDX-License-Identifier: MIT
"""`--ray` on real clusters, which stay on loopback."""

import contextlib
import ipaddress
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from beam.beams import add_kernel, family, patch_step, write_backlog
from qx.base.errors import BadInput, NeedsPerson
from qx.device.discovery import devices_from
from qx.fleet import connection, snapshots
from qx.fleet.inventory import Node, mismatches, owners, show_only
from qx.fleet.snapshots import Mirror, Snapshots
from qx.record.store import Store
from ray_cluster import ray_cluster
from scripted_model import ScriptedModel, edit_reply
from support import CPU_REPORT, PLANTED_SOURCE, commit_all, git, qx, without_knob_choices

KEY = "sk-ant-not-a-real-key"


def started(root, *arguments, env):
    command = [sys.executable, "-m", "qx", "-C", root, "run", "--beam", "--budget=10m", "--json", *arguments]
    # The JSON is more than a pipe holds while stderr is being read.
    with (root.parent / "run.json").open("w") as stdout:
        return subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, text=True, env=env)


def printed(root):
    return json.loads((root.parent / "run.json").read_text())


def test_a_head_and_two_workers_survive_a_killed_driver_and_a_killed_worker(planted):
    add_kernel(planted, "other")
    cheat = patch_step(planted, "cheat", "import", "#\nimport", "kernels/scale/reference.py")
    on_other = patch_step(planted, "b", path=PLANTED_SOURCE.replace("scale", "other"))
    write_backlog(planted, family("A", f"{cheat}; {patch_step(planted, 'a')}"), family("B", on_other, "other"))
    commit_all(planted)
    with ray_cluster() as cluster:
        arguments, (doomed, survivor) = ("--commit", "--ray", cluster.address), cluster.workers
        with started(planted, *arguments, env=cluster.client_environment) as first:
            assert any("REJECTED" in line for line in first.stderr)
            first.kill()
        with started(planted, *arguments, env=cluster.client_environment) as second:
            said = ""
            for line in second.stderr:
                if f"  {doomed[:8]} " in line and f"  {doomed[:8]} " not in said:
                    cluster.kill(doomed)
                said += line

    assert (second.returncode, printed(planted)["stop_reason"]) == (0, "beam_empty"), said
    assert "2 of them" in said and "is set aside" in said and "Traceback" not in said
    cheated, *won = Store(planted).experiments()
    assert cheated.reason == "forbidden" and cheated.node in cluster.workers
    assert sorted((each.family, each.verdict, each.node) for each in won) == [(f, "LANDED", survivor) for f in "AB"]
    assert all(each.speedup > 3 and each.commit and "--ray" in each.command for each in won)
    notebook = (planted / "perf/optimization_status.md").read_text()
    assert (notebook.count("— LANDED\n"), notebook.count("— REJECTED\n")) == (2, 1)
    assert git(planted, "status", "--porcelain") == ""


def test_local_stays_on_loopback_keeps_the_key_and_builds_for_the_workspace(planted, tmp_path):
    (planted / "build/qx").unlink()
    model = ScriptedModel(tmp_path / "model", author=[edit_reply(PLANTED_SOURCE, "no such text", "")])
    model.turn_on(planted)
    with (planted / "qx.yaml").open("a") as settings:
        settings.write("allow_unsandboxed: true\n")
    write_backlog(planted, family("A", "write a faster one"))
    without_knob_choices(planted)
    commit_all(planted)
    environments, addresses, commands, processes = {}, set(), set(), set()
    with started(planted, "--ray", "local", env=os.environ | {"ANTHROPIC_API_KEY": KEY}) as run:
        for line in run.stderr:
            for child in psutil.Process(run.pid).children(recursive=True) if "opencl:" in line else []:
                with contextlib.suppress(psutil.Error):
                    environments[child.name()] = child.environ()
                    commands.add(" ".join(child.cmdline()))
                    addresses |= {end.ip for each in child.net_connections() for end in (each.laddr, each.raddr) if end}
                    processes.add(child)

    document = printed(planted)
    assert [each["reason"] for each in document["experiments"]] == ["profile", "not_applied"]
    assert model.prompts("author") and all(each["node"] for each in document["experiments"])
    assert not any(KEY in environment.values() for environment in environments.values())
    for environment in (environments["raylet"], environments["gcs_server"]):
        assert environment["HOME"].startswith("/tmp/qx-ray-") and not Path(environment["HOME"]).exists()
        assert environment["RAY_USAGE_STATS_ENABLED"] == environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert addresses and all(ipaddress.ip_address(each.removeprefix("::ffff:")).is_loopback for each in addresses)
    assert any(command.startswith("ray::_compile") for command in commands)
    (library,) = document["experiments"][0]["binaries"]["candidate"]
    assert (planted / "build/qx/binaries" / library).exists()
    left = psutil.wait_procs(processes, timeout=5)[1]
    assert [each for each in left if each.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.parametrize("address", ["", "auto", "ray://127.0.0.1:10001", "127.0.0.1", "127.0.0.1:99999"])
def test_what_is_no_address_is_refused(address):
    with pytest.raises(BadInput, match="HOST:PORT"):
        connection.check_address(address)


def test_without_the_extra_the_flag_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(NeedsPerson, match=r"pip install 'qx-harness\[ray\]'"):
        connection.check_address("local")


def test_an_address_where_nothing_listens_is_told_at_once(planted):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        result = qx(planted, "doctor", "--ray", f"127.0.0.1:{reserved.getsockname()[1]}", status=3)
    assert "no Ray head answers" in result.stderr


def test_a_mirror_follows_the_workspace_and_gets_no_untracked_secret(planted, tmp_path, monkeypatch):
    (planted / ".env").write_text(KEY)
    (planted / "kernels/scale/new.hpp").write_text("// untracked\r\n", newline="")
    write_backlog(planted, family("A"))
    taken, mirror = Snapshots(planted), Mirror(tmp_path / "mirror")
    mirror.show(first := taken.take())
    assert all(path.startswith("kernels/") for path in first) and taken.take() is first
    assert (mirror.root / "kernels/scale/new.hpp").read_bytes() == b"// untracked\r\n"

    (planted / "kernels/scale/new.hpp").unlink()
    (planted / PLANTED_SOURCE).write_text("edited")
    mirror.show(taken.take())
    assert (mirror.root / PLANTED_SOURCE).read_text() == "edited"
    assert not (mirror.root / "kernels/scale/new.hpp").exists()

    monkeypatch.setattr(snapshots, "SNAPSHOT_BYTES", 100)
    with pytest.raises(BadInput, match=r"The largest is kernels/scale/kernel\.yaml"):
        taken.take()


def node(name, compiler="icpx 1", driver="1.0", address="10.0.0.1"):
    card = CPU_REPORT | {"name": "B60", "is_cpu": False, "is_gpu": True, "backend": "level_zero", "driver": driver}
    return Node(
        name, address, 2, 1 << 33, compiler, devices_from([card | {"uuid": "a"}, card | {"uuid": "b"}, CPU_REPORT])
    )


def test_differing_compilers_and_drivers_are_named_with_their_nodes():
    assert mismatches([node("n1"), node("n2")], bool) == []
    compiler, driver = mismatches([node("n1"), node("n2", compiler="icpx 2"), node("n3", driver="1.1")], bool)
    assert "icpx 1 on n1, n3; icpx 2 on n2" in compiler
    assert "driver of B60 differs: 1.0 on n1, n2; 1.1 on n3" in driver


def test_a_card_that_two_nodes_see_gets_one_owner():
    found = owners([node("n1"), node("n2"), node("n3", address="10.0.0.2")], lambda device: device.name == "B60")
    assert [(owner.id, device.uuid) for owner, device in found] == [("n1", "a"), ("n1", "b"), ("n3", "a"), ("n3", "b")]


@pytest.mark.parametrize(("visible", "masked"), [("", "1"), ("2,5", "5")])
def test_an_actor_sees_its_own_card_alone(monkeypatch, visible, masked):
    monkeypatch.setenv("ZE_AFFINITY_MASK", visible)
    monkeypatch.setenv("ONEAPI_DEVICE_SELECTOR", "level_zero:1")
    show_only(node("n1").devices[1])
    assert os.environ["ZE_AFFINITY_MASK"] == masked and "ONEAPI_DEVICE_SELECTOR" not in os.environ


def test_ray_s_processes_get_the_choice_of_device_and_the_driver_s_settings_and_no_key(tmp_path, monkeypatch):
    passed = {"ONEAPI_DEVICE_SELECTOR": "level_zero:1", "IGC_VISAOptions": "-x", "MKLROOT": "/opt/mkl"}
    for name, value in (passed | {"ANTHROPIC_API_KEY": "secret"}).items():
        monkeypatch.setenv(name, value)
    environment = connection.private_environment(tmp_path)

    assert passed.items() <= environment.items() and "secret" not in environment.values()


@pytest.mark.parametrize("address", ["local", "127.0.0.1:6379"])
def test_ray_ships_no_working_folder_under_uv_run(tmp_path, address):
    environment = connection.private_environment(tmp_path)
    if address != connection.LOCAL:
        environment = connection._as_client(environment, address)
    asked = "from ray._private.ray_constants import RAY_ENABLE_UV_RUN_RUNTIME_ENV as ships; print(ships)"

    assert subprocess.check_output([sys.executable, "-c", asked], env=environment, text=True) == "False\n"
