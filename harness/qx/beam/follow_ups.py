# SPDX-License-Identifier: MIT
"""When a family's MIXED result is narrowed, and when two neutral ones are tried together."""

from qx.beam.families import BeamFamily
from qx.beam.history import is_neutral
from qx.beam.moves import Move
from qx.beam.state import BeamState
from qx.contract.records.experiment import Experiment
from qx.experiment.derived import combined, narrowed
from qx.experiment.jobs import TryJob

# Older results of a kernel have had their chance, and looking at all of them would slow a long night down.
RECENT = 20


def follow_up(family: BeamFamily, beam: BeamState) -> Move | None:
    if family.kernel is None or beam.device is None:
        return None
    unused = _unused(family, beam)
    for record in (record for record in unused if record.family == family.title):
        if proposal := narrowed(record, family.kernel, beam.device):
            return Move(TryJob(proposal), family)
        for other in unused[: unused.index(record)] if is_neutral(record) else []:
            if is_neutral(other) and (proposal := combined(other, record)):
                return Move(TryJob(proposal), family)
    return None


def unpaired_neutral(family: BeamFamily, beam: BeamState) -> Experiment | None:
    return next((each for each in _unused(family, beam) if is_neutral(each) and each.family == family.title), None)


def _unused(family: BeamFamily, beam: BeamState) -> list[Experiment]:
    """Neutral and MIXED results that still apply to today's files, and are neither followed up nor follow-ups."""
    recent = beam.history.since_change[family.kernel_name][-RECENT:]
    used = {earlier for record in recent if record.step for earlier in record.refers_to}
    read = beam.inputs.workspace.read
    return [
        record.replace(patch=whole)
        for record in recent
        if (is_neutral(record) or record.verdict == "MIXED")
        and record.step
        and (beam.may_run_model_code or record.proposer != "author")
        and not (record.refers_to or record.id in used)
        and not beam.today.doubt(record)
        and (whole := record.patch.onto(read))
    ]
