# SPDX-License-Identifier: MIT
"""Carrying a recorded patch onto files that have changed since it was made."""

from pathlib import PurePosixPath

from qx.base.errors import BadInput
from qx.contract.experiment import Experiment
from qx.contract.patch import Patch
from qx.contract.workspace import Workspace
from qx.propose.patches.rebase import Conflict, rebased
from qx.record.store import was_applied
from qx.review.history import ReviewHistory


def carried(workspace: Workspace, experiment: Experiment, *, undo: bool = False) -> Patch:
    """The experiment's change, or its reverse, as a patch against `workspace`. Empty if it is there already."""
    result = rebased(workspace, experiment.patch, undo=undo)
    if undo or result != experiment.patch:
        _require_consistent(workspace.patched(result), experiment)
    return result


def _require_consistent(workspace: Workspace, experiment: Experiment) -> None:
    """Files that the patch leaves alone, such as another device's route, may name a variant or knob that it removes."""
    folder = f"kernels/{experiment.kernel}"
    if not experiment.kernel or not experiment.environment or workspace.read(f"{folder}/kernel.yaml") is None:
        return
    routes = workspace.list_folder(f"{folder}/routes", ".yaml")
    try:
        kernel = workspace.kernel(experiment.kernel)
        for route in routes:
            kernel.routing(experiment.environment.device.model_copy(update={"name": PurePosixPath(route).stem}))
    except BadInput as error:
        problem = f"it would leave the kernel's files at odds ({str(error).rstrip('.')})"
        raise Conflict([*routes, f"{folder}/kernel.yaml"], problem) from error


def rewound(workspace: Workspace, history: ReviewHistory, experiment: Experiment) -> Workspace:
    """The workspace as the experiment found it, so far as qx made the changes since. No file is touched."""
    for later in reversed(history.since(experiment)):
        if was_applied(later):
            workspace = workspace.patched(later.patch.reversed())
    return workspace.patched(experiment.patch.reversed())
