# SPDX-License-Identifier: MIT
"""Carrying a recorded patch onto files that have changed since it was made."""

from qx.base.errors import BadInput
from qx.contract.records.experiment import Experiment
from qx.contract.records.patch import Patch
from qx.contract.workspace import Workspace
from qx.propose.patches.rebase import Conflict, rebased
from qx.record.store import was_applied
from qx.record.whole import whole_patch
from qx.review.history import ReviewHistory


def carried(history: ReviewHistory, experiment: Experiment, *, undo: bool = False) -> Patch:
    """The experiment's change, or its reverse, as a patch against today's files. Empty if it is there already."""
    workspace = history.workspace
    patch = whole_patch(workspace.root, experiment, history.experiments)
    result = rebased(workspace, patch if undo else _in_own_route(workspace, experiment, patch), undo=undo)
    if undo or result != patch:
        _require_consistent(workspace.patched(result), experiment)
    return result


def still_in_place(history: ReviewHistory, win: Experiment) -> Experiment:
    """The win without the changes that someone has taken out by hand."""
    left = [each for each in win.patch.files if not history.today.is_taken_out(each)]
    return win.replace(patch=Patch(files=left if history.today.has_kernel(win.kernel) else []))


def _in_own_route(workspace: Workspace, experiment: Experiment, patch: Patch) -> Patch:
    """Another model of the device's name may have taken the route's path since."""
    routes = [change for change in patch.files if change.path.startswith(f"kernels/{experiment.kernel}/routes/")]
    if len(routes) != 1 or not experiment.kernel or not experiment.environment:
        return patch
    kernel, device = workspace.kernel(experiment.kernel), experiment.environment.device
    if routes[0].path != f"{kernel.folder}/routes/{device.slug}.yaml":
        return patch
    moved = routes[0].model_copy(update={"path": kernel.route_path(device)})
    return Patch(files=[moved if change is routes[0] else change for change in patch.files])


def _require_consistent(workspace: Workspace, experiment: Experiment) -> None:
    """Files that the patch leaves alone, such as another device's route, may name a variant or knob that it removes."""
    folder = f"kernels/{experiment.kernel}"
    if not experiment.kernel or workspace.read(f"{folder}/kernel.yaml") is None:
        return
    routes = workspace.list_folder(f"{folder}/routes", ".yaml")
    try:
        workspace.kernel(experiment.kernel).routes()
    except BadInput as error:
        problem = f"it would leave the kernel's files at odds ({str(error).rstrip('.')})"
        raise Conflict([*routes, f"{folder}/kernel.yaml"], problem) from error


def rewound(history: ReviewHistory, experiment: Experiment) -> Workspace:
    """The workspace as the experiment found it, so far as qx made the changes since. No file is touched."""
    workspace = history.workspace
    for record in [*filter(was_applied, reversed(history.since(experiment))), experiment]:
        workspace = workspace.patched(whole_patch(workspace.root, record, history.experiments).reversed())
    return workspace
