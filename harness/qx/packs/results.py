# SPDX-License-Identifier: MIT
"""Bringing a pack's results home as one file, and checking them against the sources here."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from qx.base.errors import BadInput
from qx.base.files import read_text, without_bom, write_atomic
from qx.base.limits import RECORD_BYTES, RESULTS_BYTES
from qx.base.overwriting import opens_with, require_replaceable
from qx.contract.records.evidence import changed_inputs, changed_sources
from qx.contract.records.experiment import WINS, Decision, Experiment, Recorded
from qx.contract.workspace import Workspace
from qx.experiment.pipeline import Pipeline
from qx.experiment.validity import flaw
from qx.experiment.waits import with_waits
from qx.record.privacy.private_files import has_private_patch
from qx.record.store import Store, parse_record, record_path, was_applied

_IS_RESULTS = opens_with(rb'\s*\{\s*"schema":\s*1,\s*"experiments"')


class Results(Recorded):
    format_version: Literal[1] = Field(1, alias="schema")
    experiments: list[Experiment]


def export_results(workspace: Workspace, out: Path) -> int:
    require_replaceable(out, workspace.root, "a file of qx's results", _IS_RESULTS)
    store = Store(workspace.root)
    experiments = [_as_on_disk(store, experiment) for experiment in store.experiments()]
    write_atomic(out, Results(experiments=experiments).model_dump_json())
    return len(experiments)


def _as_on_disk(store: Store, experiment: Experiment) -> Experiment:
    """Without the lines that only this clone may know."""
    if not has_private_patch(store.root, experiment):
        return experiment
    path = record_path(experiment)
    return parse_record(Experiment, store.text(path, RECORD_BYTES) or "", path)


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
    checked = list(_on_these_sources(pipeline.workspace, fresh, path))
    return [pipeline.record(_as_proposed_here(pipeline.workspace, experiment)) for experiment in checked]


def _on_these_sources(workspace: Workspace, experiments: Sequence[Experiment], path: Path) -> Iterator[Experiment]:
    """A win comes back with whole files in its patch."""
    for experiment in experiments:
        applies = experiment.verdict in WINS or was_applied(experiment)
        if changed := (changed_inputs if applies else changed_sources)(experiment, workspace.read):
            raise BadInput(
                f"{path}: {experiment.id} was measured on another {changed[0]} than this workspace has, so nothing "
                "was imported. Check out the sources that were packed, or pack and run again."
            )
        patch = experiment.patch.onto(workspace.read) if applies else experiment.patch
        whole = experiment.replace(patch=patch or experiment.patch)
        if applies and (fault := flaw(whole, workspace) if patch else "its record lacks lines of its patch"):
            raise BadInput(f"{path}: {experiment.id} is no valid win: {fault}. Nothing was imported. Run it again.")
        if was_applied(whole):
            workspace = workspace.patched(whole.patch)
        yield whole


def _as_proposed_here(workspace: Workspace, experiment: Experiment) -> Experiment:
    """A win that was applied there is applied here under this workspace's own rules; one that waited still waits."""
    origin = f"measured from a pack, in run {experiment.run}"
    imported = experiment.with_decisions(Decision(rule="import", outcome=experiment.verdict, reason=origin))
    if experiment.verdict not in WINS or not experiment.environment:
        return imported
    waits = experiment.waits or ([] if was_applied(experiment) else ["it was not applied where it was measured"])
    return with_waits(imported.replace(verdict="CANDIDATE", waits=waits), workspace, experiment.environment.device)
