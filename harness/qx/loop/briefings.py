# SPDX-License-Identifier: MIT
"""What the author and the advisor are told, gathered from the beam. `propose.models.context` bounds its size."""

import re

from qx.beam.escalation import misses
from qx.beam.families import BeamFamily
from qx.beam.history import is_attempt
from qx.beam.moves import AskAuthor, Move
from qx.beam.state import BeamState
from qx.contract.records.experiment import WINS, Experiment, Goal
from qx.contract.workspace import Kernel
from qx.propose.models.context import Briefing


def for_author(move: Move, beam: BeamState) -> Briefing:
    assert isinstance(move.work, AskAuthor) and move.family and move.family.kernel
    family, kernel = move.family, move.family.kernel
    fields = {"Title": family.title, **family.entry.fields, "Next action": move.work.action}
    return _briefing(kernel, beam, fields, move.proposal.goal if kernel.contract.variants else "new")


def for_advisor(beam: BeamState) -> list[Briefing]:
    return [_briefing(kernel, beam, {}) for kernel in pressing_kernels(beam)]


def pressing_kernels(beam: BeamState) -> list[Kernel]:
    """Those on which the run is stuck first, then those on the beam."""
    kernels = beam.inputs.kernels
    stuck = [miss.kernel for miss in reversed(misses(beam.history))]
    names = dict.fromkeys([*stuck, *(family.kernel_name for family in beam.inputs.families), *kernels])
    return [kernels[name] for name in names if name and name in kernels and beam.focus.kernel in (None, name)]


def _tried_something(record: Experiment) -> bool:
    """By any family, or by a person or an agent outside the beam."""
    is_candidate = record.proposer != "qx" and bool(record.patch.files or record.search)
    return is_attempt(record) or (is_candidate and record.verdict != "DEFERRED" and not record.outcome_of("review"))


def _similar_wins(kernel: Kernel, beam: BeamState) -> list[Experiment]:
    """The best win of each other kernel that has something in common with this one, the most alike first."""
    own, found = _traits(kernel, beam), []
    for other in beam.inputs.kernels.values():
        records = beam.history.of_kernel[other.name] if other.name != kernel.name else []
        wins = [each for each in records if each.verdict in WINS and each.speedup]
        wins = [each for each in wins if each.patch.fingerprint not in beam.history.unwanted]
        if wins and (shared := own & (traits := _traits(other, beam))):
            # New source teaches more than a knob's value does.
            best = max(wins, key=lambda each: (each.proposer != "search", each.speedup or 0))
            found.append((len(shared) / len(own | traits), best))
    return [win for _, win in sorted(found, key=lambda pair: -pair[0])]


def _traits(kernel: Kernel, beam: BeamState) -> set[str]:
    """The words of its name and dimensions, the ranks of its tensors, and its last known bottleneck."""
    contract, records = kernel.contract, beam.history.of_kernel[kernel.name]
    words = re.findall(r"[a-z]+", " ".join([kernel.name, *contract.dims]).lower())
    ranks = [f"{argument.role} {len(argument.shape)}" for argument in contract.tensors.values()]
    bottleneck = next((each.profile.bottleneck for each in reversed(records) if each.profile), None)
    return {*words, *ranks, *filter(None, [bottleneck])}


def _in_a_line(family: BeamFamily) -> str:
    """A promoted idea's title is the start of its hypothesis."""
    hypothesis = family.entry.hypothesis
    return hypothesis if hypothesis.startswith(family.title) else f"{family.title}: {hypothesis}"


def _briefing(kernel: Kernel, beam: BeamState, family: dict[str, str], goal: Goal = "faster") -> Briefing:
    assert beam.device
    inputs, profile = beam.inputs, beam.history.current_profile(kernel.name)
    # Last come those that must not be tried again, since the prompt keeps the latest where not all fit.
    findings = [*inputs.findings.wins, *inputs.findings.patterns, *beam.rejections]
    own_title = family.get("Title")
    return Briefing(
        kernel=kernel,
        device=beam.device,
        family=family,
        attempts=list(filter(_tried_something, beam.history.of_kernel[kernel.name])),
        similar_wins=_similar_wins(kernel, beam),
        profile=profile if profile and profile.profile else None,
        findings=[finding.text for finding in findings],
        beam=[_in_a_line(other) for other in inputs.families if not other.is_cleanup and other.title != own_title],
        goal=goal,
    )
