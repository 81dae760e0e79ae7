# SPDX-License-Identifier: MIT
"""Candidates that come from verdicts: a MIXED one narrowed by a route, and two neutral ones together."""

from qx.beam.families import BeamFamily
from qx.beam.history import is_neutral
from qx.beam.state import BeamState, Move
from qx.contract.experiment import Decision, Experiment, Proposal
from qx.contract.patch import Patch
from qx.propose.patches.candidates import merge
from qx.propose.routes.narrowing import separate

# Older results of a kernel have had their chance, and looking at all of them would slow a long night down.
RECENT = 20


def follow_up(idea: BeamFamily, beam: BeamState) -> Move | None:
    if idea.kernel is None or beam.device is None:
        return None
    unused = _unused(idea, beam)
    for record in (record for record in unused if record.family == idea.title):
        if record.verdict == "MIXED" and (patch := separate(idea.kernel, beam.device, record)):
            why = f"{record.id} wins on some shapes only. A route now limits it to those, and it is judged afresh."
            return _move("separate", f"{record.title}, only where it wins", why, patch, [record], idea)
        for other in unused[: unused.index(record)] if is_neutral(record) else []:
            if is_neutral(other) and (patch := _together(other.patch, record.patch)):
                why = f"{other.id} and {record.id} are neutral alone and change different lines, so they run together."
                return _move("combine", f"{other.title}, with {record.title}", why, patch, [other, record], idea)
    return None


def unpaired_neutral(idea: BeamFamily, beam: BeamState) -> Experiment | None:
    return next((each for each in _unused(idea, beam) if is_neutral(each) and each.family == idea.title), None)


def _unused(idea: BeamFamily, beam: BeamState) -> list[Experiment]:
    """Neutral and MIXED results that still apply to today's files, and are neither followed up nor follow-ups."""
    recent = beam.history.since_change[idea.kernel_name][-RECENT:]
    used = {earlier for record in recent if record.step for earlier in record.refers_to}
    read = beam.inputs.workspace.read
    return [
        record
        for record in recent
        if (is_neutral(record) or record.verdict == "MIXED")
        and record.step
        and (beam.may_run_model_code or record.proposer != "author")
        and not (record.refers_to or record.id in used)
        and all(read(change.path) == change.before for change in record.patch.files)
    ]


def _together(first: Patch, second: Patch) -> Patch | None:
    both = merge(first, second)
    return both if both and both.after not in (first.after, second.after) else None


def _move(rule: str, title: str, why: str, patch: Patch, sources: list[Experiment], idea: BeamFamily) -> Move:
    ids = [source.id for source in sources]
    proposal = Proposal(
        kernel=idea.kernel_name,
        title=title,
        hypothesis=" ".join(dict.fromkeys(source.hypothesis for source in sources)),
        family=idea.title,
        step=" ".join([rule, *ids]),
        # Code stays the model's, and so needs the sandbox, however it is put together.
        proposer="author" if any(source.proposer == "author" for source in sources) else sources[-1].proposer,
        patch=patch,
        decisions=[Decision(rule=rule, outcome="try", reason=why)],
        refers_to=ids,
    )
    return Move("judge", proposal, idea)
