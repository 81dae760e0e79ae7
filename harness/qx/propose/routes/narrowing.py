# SPDX-License-Identifier: MIT
"""Turning a candidate that wins on some shapes and loses on others into a route."""

from functools import partial

from qx.base.errors import BadInput
from qx.contract.devices.device import Device
from qx.contract.records.experiment import Experiment
from qx.contract.records.patch import Patch
from qx.contract.workspace import Kernel
from qx.propose.patches.rebase import rerouted
from qx.propose.routes.table import derive


def separate(kernel: Kernel, device: Device, mixed: Experiment) -> Patch | None:
    """`mixed`, only on the shapes where it wins. An edit of a variant becomes a new variant beside the old one.

    None where no route can do that: the kernel has no routes, a shared header changes, or the files have moved on.
    """
    workspace = kernel.workspace
    whole = mixed.patch.onto(workspace.read)
    if not kernel.contract.routed or whole is None or not any(timing.regresses for timing in mixed.timings):
        return None
    try:
        return _narrowed(kernel, workspace.patched(whole).kernel(kernel.name), device, mixed.replace(patch=whole))
    except BadInput:
        return None


def _narrowed(kernel: Kernel, changed: Kernel, device: Device, mixed: Experiment) -> Patch | None:
    routing = changed.routing(device)
    gains = {
        timing.case: {routing.setting_for(timing.case): timing.ratio} if timing.ratio and not timing.regresses else {}
        for timing in mixed.timings
    }
    contract = kernel.contract
    for case in (*contract.priority_cases(device.device_class), *contract.guard_cases(device.device_class)):
        if all(case.label != measured.label for measured in gains):
            gains[case] = {}
    regions = derive(contract, gains, partial(changed.permits, device=device), kernel.rules.knob_bar, 0)
    rebuilt = {changed.contract_path, changed.route_path(device), *map(changed.source_path, changed.contract.variants)}
    headers = [change for change in mixed.patch.files if change.path not in rebuilt]
    if not regions or any(change.before is not None for change in headers):
        return None
    return rerouted(kernel, changed, device, [region.rule for region in regions], Patch(files=headers))
