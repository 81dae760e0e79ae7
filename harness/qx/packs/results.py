# SPDX-License-Identifier: MIT
"""Bringing a pack's results home as one file, and checking them against the sources here."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from qx.base.errors import BadInput
from qx.base.files import read_text, without_bom, write_atomic
from qx.base.limits import RESULTS_BYTES
from qx.contract.evidence import changed_inputs, changed_sources
from qx.contract.experiment import WINS, Decision, Experiment, Recorded
from qx.contract.workspace import Workspace
from qx.experiment.pipeline import Pipeline
from qx.experiment.validity import flaw
from qx.experiment.waits import with_waits
from qx.record.store import Store, was_applied


class Results(Recorded):
    format_version: Literal[1] = Field(1, alias="schema")
    experiments: list[Experiment]


def export_results(workspace: Workspace, out: Path) -> int:
    experiments = Store(workspace.root).experiments()
    write_atomic(out, Results(experiments=experiments).model_dump_json())
    return len(experiments)


def read_results(path: Path) -> list[Experiment]:
    try:
        return Results.model_validate_json(without_bom(read_text(path, RESULTS_BYTES))).experiments
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the file"
        raise BadInput(f"{path}: {place}: {problem['msg']}. Write the file again with `qx pack results`.") from error


def import_results(pipeline: Pipeline, path: Path) -> list[Experiment]:
    """All or none: nothing is entered unless every new record was measured on what this workspace holds."""
    known = {experiment.id for experiment in pipeline.store.experiments()}
    fresh = [experiment for experiment in read_results(path) if experiment.id not in known]
    _require_same_sources(pipeline.workspace, fresh, path)
    return [pipeline.record(_as_proposed_here(pipeline.workspace, experiment)) for experiment in fresh]


def _require_same_sources(workspace: Workspace, experiments: Sequence[Experiment], path: Path) -> None:
    for experiment in experiments:
        applies = experiment.verdict in WINS or was_applied(experiment)
        if changed := (changed_inputs if applies else changed_sources)(experiment, workspace.read):
            raise BadInput(
                f"{path}: {experiment.id} was measured on another {changed[0]} than this workspace has, so nothing "
                "was imported. Check out the sources that were packed, or pack and run again."
            )
        if applies and (fault := flaw(experiment, workspace)):
            raise BadInput(f"{path}: {experiment.id} is no valid win: {fault}. Nothing was imported. Run it again.")
        if was_applied(experiment):
            workspace = workspace.patched(experiment.patch)


def _as_proposed_here(workspace: Workspace, experiment: Experiment) -> Experiment:
    """A win that was applied there is applied here under this workspace's own rules; one that waited still waits."""
    origin = f"measured from a pack, in run {experiment.run}"
    imported = experiment.with_decisions(Decision(rule="import", outcome=experiment.verdict, reason=origin))
    if experiment.verdict not in WINS or not experiment.environment:
        return imported
    waits = experiment.waits or ([] if was_applied(experiment) else ["it was not applied where it was measured"])
    return with_waits(imported.replace(verdict="CANDIDATE", waits=waits), workspace, experiment.environment.device)
