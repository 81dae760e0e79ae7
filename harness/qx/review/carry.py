# SPDX-License-Identifier: MIT
"""Carrying a recorded patch onto files that have changed since it was made."""

from pathlib import PurePosixPath

import yaml

from qx.base.errors import BadInput, NeedsPerson
from qx.contract.experiment import Experiment
from qx.contract.patch import FileChange, Patch
from qx.contract.workspace import Workspace
from qx.propose.patches.candidates import merge
from qx.propose.patches.yaml_edits import assign
from qx.record.store import was_applied
from qx.review.history import ReviewHistory


class Conflict(NeedsPerson):
    def __init__(self, paths: list[str], problem: str) -> None:
        super().__init__(problem)
        self.paths = paths


def carried(workspace: Workspace, experiment: Experiment, *, undo: bool = False) -> Patch:
    """The experiment's change, or its reverse, as a patch against `workspace`. Empty if it is there already."""
    patch = experiment.patch.reversed() if undo else experiment.patch
    result = workspace.patch_to({change.path: _content(workspace, change, undo) for change in patch.files})
    if undo or result != patch:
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


def _content(workspace: Workspace, change: FileChange, undo: bool) -> str | None:
    today = workspace.read(change.path)
    if today in (change.before, change.after):
        return change.after
    if PurePosixPath(change.path).parent.name == "routes":
        # A route is one decision, and its rules' order matters: it is judged whole against today's, never blended.
        if not undo:
            return change.after
    elif merged := merge(Patch(files=[change]), Patch(files=[change.model_copy(update={"after": today})])):
        return merged.after.get(change.path, today)
    elif change.path.endswith("/kernel.yaml") and (contract := _with_new_variants(change, today)):
        return contract
    raise Conflict([change.path], f"the same part of {change.path} has changed since")


def _with_new_variants(change: FileChange, today: str | None) -> str | None:
    """Any two new variants are entered at the same line of kernel.yaml, yet do not stand in each other's way."""
    try:
        before, after, now = (yaml.safe_load(text or "") for text in (change.before, change.after, today))
        added = {name: entry for name, entry in after["variants"].items() if name not in before["variants"]}
        if after != before | {"variants": before["variants"] | added} or added.keys() & now["variants"].keys():
            return None
    except (yaml.YAMLError, KeyError, TypeError):
        return None
    for name, entry in added.items():
        today = assign(today or "", ["variants", name], entry)
    return today
