# SPDX-License-Identifier: MIT
"""Bringing a pack's results home as one file, and checking them against the sources here."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from qx.base.errors import BadInput
from qx.base.files import BOM, digest, read_text, write_atomic
from qx.base.limits import RESULTS_BYTES
from qx.contract.experiment import WINS, Decision, Experiment, Recorded
from qx.contract.workspace import Workspace
from qx.judge.scope import out_of_scope
from qx.record.recorder import Recorder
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
        return Results.model_validate_json(read_text(path, RESULTS_BYTES).removeprefix(BOM)).experiments
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the file"
        raise BadInput(f"{path}: {place}: {problem['msg']}. Write the file again with `qx pack results`.") from error


def import_results(workspace: Workspace, recorder: Recorder, path: Path) -> list[Experiment]:
    """All or none: nothing is entered unless every new record was measured on what this workspace holds."""
    experiments = read_results(path)
    known = {experiment.id for experiment in recorder.store.experiments()}
    fresh = [experiment for experiment in experiments if experiment.id not in known]
    _require_same_sources(workspace, fresh, path)
    return [recorder.record(_as_proposed_here(workspace, experiment)) for experiment in fresh]


def _require_same_sources(workspace: Workspace, experiments: Sequence[Experiment], path: Path) -> None:
    for experiment in experiments:
        changed = [name for name, sha256 in experiment.inputs.items() if digest(workspace.read(name) or "") != sha256]
        changed += [
            file.path
            for file in experiment.patch.files
            if _applies(experiment) and workspace.read(file.path) != file.before
        ]
        if changed:
            raise BadInput(
                f"{path}: {experiment.id} was measured on another {changed[0]} than this workspace has, so nothing "
                "was imported. Check out the sources that were packed, or pack and run again."
            )
        if _applies(experiment) and (flaw := _flaw(workspace, experiment)):
            raise BadInput(f"{path}: {experiment.id} is no valid win: {flaw}. Nothing was imported. Run it again.")
        if was_applied(experiment):
            workspace = workspace.patched(experiment.patch)


def _applies(experiment: Experiment) -> bool:
    return experiment.verdict in WINS or was_applied(experiment)


def _flaw(workspace: Workspace, experiment: Experiment) -> str | None:
    if not experiment.kernel or not experiment.environment or experiment.verdict not in WINS:
        return "only a judged win can change the sources here"
    if any(experiment.gates.get(gate) != "pass" for gate in ("oracle", "parity")) or not experiment.timings:
        return "it lacks a passed gate or a timed run"
    return out_of_scope(workspace.kernel(experiment.kernel), experiment.patch, experiment.environment.device)


def _as_proposed_here(workspace: Workspace, experiment: Experiment) -> Experiment:
    """A win that was applied there is applied here under this workspace's own rules; one that waited still waits."""
    origin = Decision(
        rule="import", outcome=experiment.verdict, reason=f"measured from a pack, in run {experiment.run}"
    )
    update: dict[str, object] = {"decisions": [*experiment.decisions, origin]}
    if experiment.verdict in WINS and experiment.environment:
        waits = experiment.waits or ([] if was_applied(experiment) else ["it was not applied where it was measured"])
        if not waits and not workspace.settings.is_target(experiment.environment.device):
            waits = [f"{experiment.device} is not a target device"]
        update |= {"verdict": "CANDIDATE", "waits": waits}
    return experiment.model_copy(update=update)
