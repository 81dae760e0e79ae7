# SPDX-License-Identifier: MIT
"""What, beyond its own gates and timing, decides whether a win may be applied."""

from qx.base.yamlfile import load_model
from qx.contract.devices.device import Device
from qx.contract.kernels.routes import Route
from qx.contract.records.experiment import Experiment, GateResult
from qx.contract.workspace import Workspace
from qx.experiment.entry_points import uncovered_entry_points
from qx.experiment.knob_sites import lines_to_change
from qx.judge.elsewhere import reached_elsewhere
from qx.judge.scope import edited_sources, kernels_sharing


def with_waits(experiment: Experiment, workspace: Workspace, device: Device) -> Experiment:
    """A win, with each reason for which it has to wait in this workspace."""
    if experiment.verdict != "CANDIDATE":
        return experiment
    waits = [*experiment.waits, *_unchecked_here(experiment, workspace, device)]
    waits += _untouched(experiment, workspace, device)
    for path in sorted(edited_sources(experiment.patch)):
        if uncovered := uncovered_entry_points(workspace, path, experiment.kernel):
            waits.append(f"{path} also serves {', '.join(uncovered)}, which no contract checks")
    if experiment.kernel:
        waits += lines_to_change(workspace, experiment.kernel, experiment.patch)
    stale = _stale_devices(experiment, workspace) - {device.name}
    return experiment.replace(waits=list(dict.fromkeys(waits)), stale_devices=sorted(stale))


def waived(win: Experiment) -> Experiment:
    """A person's word settles every reason to wait but a gate that did not run."""
    return win if "not_run" in win.gates.values() else win.replace(waits=[])


def _unchecked_here(win: Experiment, workspace: Workspace, device: Device) -> list[str]:
    settings = workspace.settings
    if not settings.is_target(device):
        return [f"{device.name} is not a target device ({', '.join(settings.targets)})"]
    absent = GateResult(detail="the workspace had no such gate then")
    names = dict.fromkeys([*(gate.name for gate in settings.gates), *win.gates])
    unpassed = [name for name in names if win.gates.get(name) != "pass"]
    return [f"the gate {name} did not run: {win.gate_results.get(name, absent).detail}" for name in unpassed]


def _untouched(win: Experiment, workspace: Workspace, device: Device) -> list[str]:
    """The checks that broke off or never came to the patched code."""
    results = win.gate_results
    waits = [f"the check {name} did not finish: {each.detail}" for name, each in results.items() if each.broke_off]
    unnamed = [set(results[gate.name].unnamed) for gate in workspace.settings.gates if gate.name in results]
    if unnamed and (kernels := sorted(set.intersection(*unnamed))):
        waits.append(f"no gate of the repository names {', '.join(kernels)} in its output, so none may have run it")
    reached = reached_elsewhere(workspace, win.kernel, win.patch, device) if win.kernel else {}
    if unbuilt := [label for label in reached if label not in win.also_built]:
        more = f" and {len(unbuilt) - 3} more settings" * (len(unbuilt) > 3)
        waits.append(f"it also changes {', '.join(unbuilt[:3])}{more}, which nobody has built")
    return waits


def _stale_devices(win: Experiment, workspace: Workspace) -> set[str]:
    """Those whose routes were measured on a source that the patch edits."""
    if not (win.kernel and edited_sources(win.patch)):
        return set()
    reached = [workspace.kernel(win.kernel), *kernels_sharing(workspace, win.kernel, win.patch)]
    paths = [path for kernel in reached for path in workspace.list_folder(f"{kernel.folder}/routes", ".yaml")]
    return {load_model(Route, workspace.read(path) or "", path).device for path in paths}
