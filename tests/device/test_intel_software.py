# SPDX-License-Identifier: MIT
"""What Intel's driver, runtime and torch.xpu need of qx, as far as it shows without them. See also tests/intel."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from qx.base.errors import NeedsPerson
from qx.base.progress import Progress
from qx.contract.kernels.routes import Setting
from qx.contract.workspace import Workspace
from qx.device import sandbox as sandboxing
from qx.device.checkup import driver_problem, missing_matrix_engines
from qx.device.clock import ClockReading, clock_fault, read_clocks
from qx.device.discovery import devices_from, last_level_bytes, list_devices, vector_set
from qx.device.session import device_variables, open_session
from qx.device.toolchain import find_toolchain
from qx.device.torch_device import torch_device_for
from qx.device.worker import Sample
from qx.propose.patches.candidates import routed_to
from support import CPU_REPORT, PROJECT

PROGRESS = Progress()
GPU = CPU_REPORT | {"name": "Intel(R) Arc(TM) Graphics", "is_cpu": False, "is_gpu": True, "backend": "level_zero"}
FIRST, SECOND = "86800be2000000000300000000000000", "86800be2000000000400000000000000"


@pytest.fixture(scope="module")
def sandbox():
    found = sandboxing.make_sandbox(find_toolchain())
    if not found.bwrap:
        pytest.skip(found.refusal)
    return found


@pytest.fixture
def session(planted):
    with open_session(Workspace.find(planted), "cpu", PROGRESS) as opened:
        yield opened


def torch_sees(monkeypatch, *uuids):
    cards = [SimpleNamespace(name=GPU["name"], uuid=f"{uuid[:8]}-{uuid[8:12]}-{uuid[12:]}") for uuid in uuids]
    monkeypatch.setattr("torch.xpu.device_count", lambda: len(cards))
    monkeypatch.setattr("torch.xpu.get_device_properties", cards.__getitem__)


def test_the_systems_bubblewrap_serves_where_the_pinned_one_is_forbidden(sandbox, tmp_path, monkeypatch):
    toolchain, forbidden = find_toolchain(), tmp_path / "bin/bwrap"
    forbidden.parent.mkdir()
    forbidden.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied'\nexit 1\n")
    forbidden.chmod(0o755)
    monkeypatch.setenv("PATH", str(forbidden.parent))
    monkeypatch.setattr(sandboxing, "pinned_prefix", lambda: tmp_path)
    monkeypatch.setattr(sandboxing, "SYSTEM_BWRAP", sandbox.bwrap)
    assert sandboxing.make_sandbox(toolchain).bwrap == sandbox.bwrap
    monkeypatch.setattr(sandboxing, "SYSTEM_BWRAP", tmp_path / "none")
    assert "AppArmor" in sandboxing.make_sandbox(toolchain).refusal


def test_two_cards_of_one_name_are_told_apart_by_uuid(monkeypatch):
    torch_sees(monkeypatch, SECOND, FIRST)
    devices = devices_from([GPU | {"uuid": FIRST}, GPU | {"uuid": SECOND}])
    assert [torch_device_for(device).index for device in devices] == [1, 0]


def test_parity_does_not_move_to_the_card_that_torch_prefers(monkeypatch):
    torch_sees(monkeypatch, FIRST)
    _, integrated = devices_from([GPU | {"uuid": FIRST}, GPU | {"uuid": SECOND, "integrated": True}])
    with pytest.raises(NeedsPerson, match=r"hides an integrated GPU.*ZE_AFFINITY_MASK=1"):
        torch_device_for(integrated)


def test_the_drivers_settings_reach_a_worker_and_no_compiler(sandbox, tmp_path, monkeypatch):
    names = ["ONEAPI_DEVICE_SELECTOR", "UR_L0_USE_COPY_ENGINE", "SYCL_UR_USE_LEVEL_ZERO_V2", "ZE_ENABLE_TRACING_LAYER"]
    names += ["IGC_ForceOCLSIMDWidth", "NEOReadDebugKeys", "EnableImplicitScaling"]
    for name in names:
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("MyServiceToken", "hunter2")
    worker, compiler = (sandbox.run(["env"], tmp_path, 30, PROGRESS, devices=has).output for has in (True, False))
    assert all(f"{name}=1\n" in worker and name not in compiler for name in names)
    assert "hunter2" not in worker


def test_the_users_selector_hides_a_card_without_renumbering_the_rest():
    reports = [GPU | {"uuid": FIRST}, GPU | {"uuid": SECOND}, CPU_REPORT]
    assert [device.selector for device in devices_from(reports, shown=reports[1:2])] == ["level_zero:1"]


def reading(device_us, host_us, ahead=True):
    by_device = Sample(device_ns=int(device_us * 1e3), host_ns=int(host_us * 1e3) + 500_000, ahead=ahead)
    return ClockReading([by_device] * 11, [Sample(device_ns=int(host_us * 1e3), host_ns=0)] * 11)


@pytest.mark.parametrize(
    ("short", "long", "fault"),
    [
        ((2, 20), (1000, 1030), None),
        ((0, 20), (0, 1030), "timestamps are zero"),
        ((130, 20), (1130, 1030), "130.0 us for a one-element kernel"),
        ((2, 20), (19, 1030), "19 us for a kernel that takes 1030"),
        ((9, 20, False), (1000, 1030), "counts the submitting"),
    ],
)
def test_the_devices_timer_is_checked_against_the_hosts(short, long, fault):
    found = clock_fault(reading(*short), reading(*long), queues_ahead=True)
    assert fault in found if fault else found is None


def test_both_clocks_read_real_kernels(session):
    with session.start() as worker:
        short, long = read_clocks(session.ready(worker, timed=True), session.device)
    assert 0 < short.device_us < long.device_us and 0 < short.host_us < long.host_us
    assert session.environment().clock == "tags"


def test_the_opencl_loader_is_sent_to_the_systems_drivers(session, tmp_path, monkeypatch):
    monkeypatch.delenv("OCL_ICD_VENDORS", raising=False)
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    [gpu] = devices_from([GPU])
    assert device_variables(gpu)["OCL_ICD_VENDORS"] == "/etc/OpenCL/vendors"
    assert "OCL_ICD_VENDORS" not in device_variables(session.device)
    elsewhere = replace(session.launcher, env=(("OCL_ICD_VENDORS", str(tmp_path)),))
    assert not [device for device in list_devices(elsewhere, PROGRESS) if device.backend == "opencl"]


def test_a_part_that_the_runtime_does_not_know_names_the_release():
    b70, meteor_lake = devices_from([GPU | {"sycl_architecture": f"intel_gpu_{name}"} for name in ("bmg_g31", "mtl_h")])
    assert "oneAPI 2026.0 or newer" in missing_matrix_engines(b70).remedy
    assert missing_matrix_engines(meteor_lake) is None


def test_wsls_gpu_is_shown_to_the_worker_alone(sandbox, tmp_path, monkeypatch):
    for folder in ("dev", "work"):
        (tmp_path / folder).mkdir()
    (tmp_path / "dev/dxg").touch()
    monkeypatch.setattr(sandboxing, "DEVICE_FOLDER", tmp_path / "dev")
    look = ["test", "-e", tmp_path / "dev/dxg"]
    assert [sandbox.run(look, tmp_path / "work", 30, PROGRESS, devices=has).status for has in (True, False)] == [0, 1]


@pytest.mark.parametrize(
    "reports",
    [
        [GPU | {"sycl_architecture": "intel_gpu_lnl_m"}, GPU | {"sycl_architecture": "intel_gpu_mtl_h"}],
        [GPU | {"pci_device_id": 0xB080}, GPU | {"pci_device_id": 0xFD80}],
        [CPU_REPORT | {"architecture": vector_set(f"flags : avx2 {more}")} for more in ("fma", "avx512f")],
    ],
)
def test_one_name_with_two_architectures_is_two_devices(reports):
    one, other = devices_from(reports)
    assert one.name == other.name and one.label != other.label and not one.is_same_model(other)
    planted = Workspace.find(PROJECT / "tests/workspaces/planted")
    patch = routed_to(planted.kernel("scale"), one, Setting(variant="plain", knobs={"kRepeats": 1}))
    assert [planted.patched(patch).kernel("scale").routing(device).is_own for device in (one, other)] == [True, False]


def test_the_cpu_is_described_by_linux(session, tmp_path):
    assert session.device.architecture in ("amx", "avx512", "avx2", "avx", "sse4")
    for index, fields in enumerate(
        [("2", "0", "512K"), ("3", "0-1", "1024K"), ("3", "0-1", "1024K"), ("3", "2", "64K")]
    ):
        (tmp_path / f"index{index}").mkdir()
        for name, value in zip(("level", "shared_cpu_list", "size"), fields, strict=True):
            (tmp_path / f"index{index}" / name).write_text(f"{value}\n")
    assert last_level_bytes(list(tmp_path.glob("index*"))) == 1088 << 10


def test_a_card_that_level_zero_does_not_list_has_its_remedy(tmp_path, monkeypatch):
    assert driver_problem([], tmp_path) is None
    card = tmp_path / "sys/bus/pci/devices/0000:03:00.0"
    card.mkdir(parents=True)
    (card / "vendor").write_text("0x8086\n")
    (card / "class").write_text("0x030000\n")
    assert "xe or i915" in driver_problem([], tmp_path).remedy
    (card / "drm/renderD128").mkdir(parents=True)
    assert "/dev/dri" in driver_problem([], tmp_path).remedy
    (tmp_path / "dev/dri/renderD128").mkdir(parents=True)
    assert "libze-intel-gpu1" in driver_problem([], tmp_path).remedy
    monkeypatch.setattr("os.access", lambda *_: False)
    assert "usermod" in driver_problem([], tmp_path).remedy
    assert driver_problem(devices_from([GPU]), tmp_path) is None
