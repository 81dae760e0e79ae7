# SPDX-License-Identifier: MIT
"""What the author and the advisor are told, gathered from the beam. `propose.models.context` bounds its size."""

from collections.abc import Sequence

from qx.beam.escalation import misses
from qx.beam.history import is_attempt
from qx.beam.moves import AskAuthor, Move
from qx.beam.state import BeamState
from qx.contract.experiment import Experiment, Goal
from qx.contract.workspace import Kernel
from qx.propose.models.context import Briefing


def for_author(move: Move, beam: BeamState) -> Briefing:
    assert isinstance(move.work, AskAuthor) and move.family and move.family.kernel
    family, kernel = move.family, move.family.kernel
    records = beam.history.of_kernel[kernel.name]
    attempts = [record for record in records if record.family == family.title and is_attempt(record)]
    fields = {"Title": family.title, **family.entry.fields, "Next action": move.work.action}
    return _briefing(kernel, beam, fields, attempts, move.proposal.goal)


def for_advisor(beam: BeamState) -> list[Briefing]:
    return [
        _briefing(kernel, beam, {}, list(filter(is_attempt, beam.history.of_kernel[kernel.name])))
        for kernel in pressing_kernels(beam)
    ]


def pressing_kernels(beam: BeamState) -> list[Kernel]:
    """Those on which the run is stuck first, then those on the beam."""
    kernels = beam.inputs.kernels
    stuck = [miss.kernel for miss in reversed(misses(beam.history))]
    names = dict.fromkeys([*stuck, *(family.kernel_name for family in beam.inputs.families), *kernels])
    return [kernels[name] for name in names if name and name in kernels and beam.focus.kernel in (None, name)]


def _briefing(
    kernel: Kernel, beam: BeamState, family: dict[str, str], attempts: Sequence[Experiment], goal: Goal = "faster"
) -> Briefing:
    assert beam.device
    inputs, profile = beam.inputs, beam.history.current_profile(kernel.name)
    # Last come those that must not be tried again, since the prompt keeps the latest where not all fit.
    findings = [*inputs.findings.wins, *inputs.findings.patterns, *beam.rejections]
    return Briefing(
        kernel=kernel,
        device=beam.device,
        family=family,
        attempts=attempts,
        profile=profile if profile and profile.profile else None,
        findings=[finding.text for finding in findings],
        beam=[f"{family.title}: {family.entry.hypothesis}" for family in inputs.families if not family.is_cleanup],
        goal=goal,
    )
