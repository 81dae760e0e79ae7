# SPDX-License-Identifier: MIT
"""The order of the checks, and the report that they make."""

import importlib.metadata
import platform
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from qx import __version__
from qx.base.progress import Progress
from qx.checkup import hardware
from qx.checkup.checks import REPORT_IT, Checklist
from qx.checkup.library import LibraryChecks, shipped_workspace
from qx.contract.settings import Settings, names_device
from qx.contract.workspace import Kernel, Workspace
from qx.device.builds.pack import read_manifest
from qx.device.discovery import choose_device
from qx.device.driver_environment import driver_settings
from qx.device.session import DeviceSession, Machine, scratch_folder, without_paths
from qx.record.privacy.cleaning import cleaned_data

REPORT_KEY = "qx_doctor"
_UPDATE_DRIVER = f"Update the device's driver. If that does not help: {REPORT_IT}"


def full_checkup(home: Workspace | None, asked: str | None, names: Sequence[str], progress: Progress) -> dict[str, Any]:
    """`home` is the workspace in which the command runs. Only a pack's is used for more than its settings."""
    settings, checklist, facts = home.settings if home else Settings(), Checklist(progress), dict[str, Any]()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="qx-doctor-")))
        workspace = home if home and read_manifest(home) else shipped_workspace(folder, settings)
        kernels, scratch = workspace.implemented_kernels(names), stack.enter_context(scratch_folder(workspace))
        machines: list[Machine] = []

        def toolchain() -> str:
            machines.append(Machine(workspace, scratch, progress))
            return machines[0].compiler.toolchain.version

        checklist.run("the toolchain", toolchain, "Follow the message, or run `qx toolchain install --pinned`.")
        for machine in machines:
            facts["devices"] = [each.model_dump(mode="json", exclude={"uuid"}) for each in machine.devices]
            checklist.run("driver and permissions", partial(hardware.driver, machine))
            checklist.run("the sandbox", partial(hardware.sandbox, machine), "Install the system's package bubblewrap.")
            if session := _open(checklist, machine, settings, asked):
                facts["device"] = session.device.label
                _check_device(checklist, session, kernels)
    report = {
        REPORT_KEY: __version__,
        "passed": all(check.status != "fail" for check in checklist.checks),
        "checks": [asdict(check) for check in checklist.checks],
        "system": {
            "linux": platform.release(),
            "libc": " ".join(platform.libc_ver()),
            "python": platform.python_version(),
            "torch": importlib.metadata.version("torch"),
        },
        "driver_settings": {name: without_paths(value) for name, value in driver_settings().items()},
    }
    cleaned: dict[str, Any] = cleaned_data(report | facts, workspace.root)
    return cleaned


def _open(checklist: Checklist, machine: Machine, settings: Settings, asked: str | None) -> DeviceSession | None:
    sessions: list[DeviceSession] = []

    def choose() -> str:
        sessions.append(machine.session(choose_device(machine.devices, settings, asked, need_target=False)))
        return f"{sessions[0].device.label}, as {sessions[0].device.selector}."

    is_absent = asked and not any(names_device(asked, each) for each in machine.devices)
    checklist.run("the device", choose, "Name one that is present with --device." if is_absent else _UPDATE_DRIVER)
    return sessions[0] if sessions else None


def _check_device(checklist: Checklist, session: DeviceSession, kernels: Sequence[Kernel]) -> None:
    run, library = checklist.run, LibraryChecks(session, kernels)
    computes, judges = ("the self-test",), ("the self-test", "torch")
    run("the runtime", partial(hardware.runtime, session))
    run("the self-test", partial(hardware.self_test, session), _UPDATE_DRIVER)
    run("torch", partial(hardware.same_card, session), session.device.traits.torch_remedy or REPORT_IT)
    run("the clocks", partial(hardware.clocks, session), _UPDATE_DRIVER, needs=computes)
    run("the roofline", partial(hardware.roofline, session), _UPDATE_DRIVER, needs=computes)
    headers = "Level Zero's headers (libze-dev)" if session.device.traits.torch_uses_sycl else "Triton"
    compile_remedy = f"Install a C++ compiler, Python's headers and {headers}."
    run("torch.compile", partial(hardware.torch_compile, session), compile_remedy, needs=judges)
    for kernel in kernels:
        run(f"the gates of {kernel.name}", partial(library.gates, kernel), _UPDATE_DRIVER, needs=judges)
    run("the matrix engines", library.matrix_engines, _UPDATE_DRIVER, needs=judges)
    run("the operators", library.operators, f"Follow the message. Where it names no step: {REPORT_IT}", needs=judges)
    run("the calibration", library.calibration, needs=judges)
