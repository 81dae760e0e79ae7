# SPDX-License-Identifier: MIT
"""Whether earlier evidence still holds: on this device now, after another device's win, or from another machine."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from qx.contract.devices.device_models import ran_on
from qx.contract.records.evidence import changed_inputs
from qx.contract.records.experiment import WINS, Experiment
from qx.contract.workspace import Workspace
from qx.judge.scope import kernels_sharing, out_of_scope

if TYPE_CHECKING:
    from qx.judge.judge import Judge


def doubt(win: Experiment, judge: "Judge") -> str | None:
    """Why `win` has to be measured again before it lands from this judge's device."""
    then, today = win.environment, judge.session.environment()
    if not ran_on(win, judge.device):
        return f"it was judged on another model of device than this {judge.device.label}"
    if not then or (then.label, then.flags, then.runtime) != (today.label, today.flags, today.runtime):
        return "the driver, toolchain or host has changed since"
    if win.kernel and win.incumbent.keys() != judge.incumbent_hashes(win.kernel).keys():
        return "the incumbent has changed since"
    if changed := changed_inputs(win, judge.workspace.read):
        return f"{changed[0]} has changed since"
    if "not_run" in win.gates.values():
        return "a gate did not run then"
    return None


def overtakers(experiment: Experiment, applied: Sequence[Experiment], workspace: Workspace) -> list[Experiment]:
    """Those of the changes applied since its start that alter what it measured, or what its patch would change."""
    if not (applied and experiment.kernel and experiment.environment):
        return []
    files = {*experiment.inputs, *experiment.patch.paths}
    guarded = {kernel.name for kernel in kernels_sharing(workspace, experiment.kernel, experiment.patch)}
    device = experiment.environment.device
    has_own_route = any(path.startswith(f"kernels/{experiment.kernel}/routes/") for path in experiment.incumbent)

    def lends_route(other: Experiment) -> bool:
        is_of_class = other.environment is not None and other.environment.device.device_class == device.device_class
        return other.kernel == experiment.kernel and is_of_class and not has_own_route

    return [each for each in applied if files & set(each.patch.paths) or each.kernel in guarded or lends_route(each)]


def flaw(experiment: Experiment, workspace: Workspace) -> str | None:
    """Why a record from elsewhere may not change the sources here."""
    if not experiment.kernel or not experiment.environment or experiment.verdict not in WINS:
        return "only a judged win can change the sources here"
    if any(experiment.gates.get(gate) != "pass" for gate in ("oracle", "parity")) or not experiment.timings:
        return "it lacks a passed gate or a timed run"
    return out_of_scope(workspace.kernel(experiment.kernel), experiment.patch, experiment.environment.device)
