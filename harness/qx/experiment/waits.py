# SPDX-License-Identifier: MIT
"""What, beyond its own gates and timing, decides whether a win may be applied."""

from qx.base.yamlfile import load_model
from qx.contract.device import Device
from qx.contract.experiment import GateResult
from qx.contract.patch import Patch
from qx.contract.routes import Route
from qx.contract.workspace import Kernel
from qx.device.session import DeviceSession
from qx.experiment.entry_points import uncovered_entry_points
from qx.judge.scope import edited_sources, kernels_sharing


def reasons_to_wait(session: DeviceSession, patch: Patch, own_gates: dict[str, GateResult]) -> list[str]:
    settings = session.workspace.settings
    if settings.is_target(session.device):
        waits = [
            f"the gate {name} did not run: {gate.detail}" for name, gate in own_gates.items() if gate.status != "pass"
        ]
    else:
        waits = [f"{session.device.name} is not a target device ({', '.join(settings.targets)})"]
    for path in sorted(edited_sources(patch)):
        if uncovered := uncovered_entry_points(session.workspace, path):
            waits.append(f"{path} also serves {', '.join(uncovered)}, which no contract checks")
    return waits


def stale_devices(kernel: Kernel, patch: Patch, device: Device) -> list[str]:
    """The other devices whose routes were measured on a source that the patch edits."""
    workspace = kernel.workspace
    reached = [kernel, *kernels_sharing(workspace, kernel.name, patch)] if edited_sources(patch) else []
    paths = [path for each in reached for path in workspace.list_folder(f"{each.folder}/routes", ".yaml")]
    return sorted({load_model(Route, workspace.read(path) or "", path).device for path in paths} - {device.name})
