# SPDX-License-Identifier: MIT
"""Work that another device's win overtook: how to tell, and how to carry its patch onto today's files."""

from collections.abc import Sequence
from dataclasses import replace

from qx.base.errors import BadInput
from qx.base.yamlfile import load_model
from qx.beam.state import Move
from qx.contract.device import Device
from qx.contract.experiment import Decision, Experiment, Proposal
from qx.contract.patch import FileChange, Patch
from qx.contract.routes import Route
from qx.contract.workspace import Kernel, Workspace
from qx.judge.scope import kernels_sharing, source_files
from qx.loop.station import Note, Try
from qx.propose.patches.candidates import merge, then, with_rules_first
from qx.propose.routes.narrowing import rerouted


def overtakers(experiment: Experiment, applied: Sequence[Experiment], workspace: Workspace) -> list[Experiment]:
    """Those of the changes applied since its start that alter what it measured, or what its patch would change."""
    if not (applied and experiment.kernel and experiment.environment):
        return []
    files = {*experiment.inputs, *experiment.patch.paths}
    guarded = {kernel.name for kernel in kernels_sharing(workspace, experiment.kernel, experiment.patch)}
    device = experiment.environment.device
    has_own_route = any(path.endswith(f"/routes/{device.slug}.yaml") for path in experiment.incumbent)

    def lends_route(other: Experiment) -> bool:
        is_of_class = other.environment is not None and other.environment.device.device_class == device.device_class
        return other.kernel == experiment.kernel and is_of_class and not has_own_route

    return [each for each in applied if files & set(each.patch.paths) or each.kernel in guarded or lends_route(each)]


def held_back(win: Experiment, overtaken_by: Sequence[Experiment]) -> Experiment:
    """The win as it is recorded if it cannot be measured again."""
    wait = f"{_ids(overtaken_by)} changed the incumbent while this was measured"
    return win.model_copy(update={"waits": [*win.waits, wait]})


def second_hearing(win: Experiment, overtaken_by: Sequence[Experiment], workspace: Workspace) -> Try | Note | None:
    """The job that judges the win against today's incumbent. None where its patch no longer fits."""
    assert win.kernel and win.environment
    try:
        patch = carried(workspace.kernel(win.kernel), win.environment.device, win.patch)
    except BadInput:
        return None
    if patch is None:
        return None
    reason = f"It won against an incumbent that {_ids(overtaken_by)} has changed since, so that measurement is void."
    decisions = [*win.decisions, Decision(rule="overtaken", outcome="measure_again", reason=reason)]
    fields = {name: getattr(win, name) for name in Proposal.model_fields}
    proposal = Proposal(**fields | {"patch": patch, "decisions": decisions})
    if not patch.files:
        return Note(proposal, "RECORDED", "duplicate", f"{_ids(overtaken_by)} made this very change meanwhile.")
    return Try(proposal)


def carried(kernel: Kernel, device: Device, patch: Patch) -> Patch | None:
    """Edits merge line by line, and new rules go ahead of today's route."""
    workspace = kernel.workspace
    route = next((change for change in patch.files if change.path == kernel.route_path(device)), None)
    rest = Patch(files=[change for change in patch.files if change is not route])
    drift = [FileChange(path=each.path, before=each.before, after=workspace.read(each.path)) for each in rest.files]
    merged = merge(Patch(files=[change for change in drift if change.before != change.after]), rest)
    edits = workspace.patch_to(merged.after) if merged else None
    if route is None:
        return edits
    old, new = (load_model(Route, text, route.path).rules if text else [] for text in (route.before, route.after))
    rules = [rule for rule in new if rule not in old]
    if not rules:
        return None
    if edits is not None:
        return then(edits, with_rules_first(workspace.patched(edits).kernel(kernel.name), device, rules))
    # Any two new variants meet at one line of kernel.yaml, so this one is entered afresh.
    changed = workspace.patched(patch).kernel(kernel.name)
    rebuilt = {changed.contract_path, *map(changed.source_path, changed.contract.variants)}
    return rerouted(kernel, changed, device, rules, Patch()) if set(rest.paths) <= rebuilt else None


def pinned(move: Move, device: Device) -> Move:
    """With its kernel's files held as they are now, so that what lands meanwhile cannot leak into a model's patch."""
    if move.idea is None or (kernel := move.idea.kernel) is None:
        return move
    workspace = kernel.workspace
    routes = workspace.list_folder(f"{kernel.folder}/routes", ".yaml")
    paths = {kernel.contract_path, kernel.route_path(device), *routes, *source_files(kernel)}
    held = replace(workspace, overlay={path: workspace.read(path) for path in paths})
    return replace(move, idea=replace(move.idea, kernel=replace(kernel, workspace=held)))


def _ids(experiments: Sequence[Experiment]) -> str:
    return " and ".join(experiment.id for experiment in experiments)
