# SPDX-License-Identifier: MIT
"""Work that another device's win overtook: it is judged again on today's files, or waits."""

from collections.abc import Sequence
from dataclasses import replace

from qx.base.errors import BadInput
from qx.beam.moves import Move
from qx.contract.devices.device import Device
from qx.contract.records.experiment import Decision, Experiment, Outcome
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Workspace
from qx.experiment.jobs import Job, NoteJob, TryJob
from qx.judge.scope import source_files
from qx.propose.patches.rebase import rebased_with_rules


def held_back(win: Experiment, overtaken_by: Sequence[Experiment]) -> Experiment:
    """The win as it is recorded if it cannot be measured again."""
    wait = f"{_ids(overtaken_by)} changed the incumbent while this was measured"
    return win.replace(waits=[*win.waits, wait])


def judged_again(win: Experiment, overtaken_by: Sequence[Experiment], workspace: Workspace) -> Job | None:
    """The job that judges the win against today's incumbent. None where its patch no longer fits."""
    assert win.kernel and win.environment
    try:
        patch = rebased_with_rules(workspace.kernel(win.kernel), win.environment.device, win.patch)
    except BadInput:
        return None
    if patch is None:
        return None
    reason = f"It won against an incumbent that {_ids(overtaken_by)} has changed since, so that measurement is void."
    decision = Decision(rule="overtaken", outcome="measure_again", reason=reason)
    proposal = win.proposal.replace(patch=patch).with_decisions(decision)
    if not patch.files:
        explanation = f"{_ids(overtaken_by)} made this very change meanwhile."
        return NoteJob(proposal, Outcome("RECORDED", Reason.DUPLICATE, explanation))
    return TryJob(proposal)


def pinned(move: Move, device: Device) -> Move:
    """With its kernel's files held as they are now, so that what lands meanwhile cannot leak into a model's patch."""
    if move.family is None or (kernel := move.family.kernel) is None:
        return move
    workspace = kernel.workspace
    routes = workspace.list_folder(f"{kernel.folder}/routes", ".yaml")
    paths = {kernel.contract_path, kernel.route_path(device), *routes, *source_files(kernel)}
    held = replace(workspace, overlay={path: workspace.read(path) for path in paths})
    return replace(move, family=replace(move.family, kernel=replace(kernel, workspace=held)))


def _ids(experiments: Sequence[Experiment]) -> str:
    return " and ".join(experiment.id for experiment in experiments)
