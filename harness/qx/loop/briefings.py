# SPDX-License-Identifier: MIT
"""What the author and the advisor are told, gathered from the situation. `propose.context` bounds its size."""

from collections.abc import Sequence

from qx.contract.experiment import Experiment, Goal
from qx.contract.workspace import Kernel
from qx.loop.escalation import misses
from qx.loop.history import is_attempt
from qx.loop.situation import Move, Situation
from qx.propose.context import Briefing


def for_author(move: Move, situation: Situation) -> Briefing:
    assert move.idea and move.idea.kernel
    idea, kernel = move.idea, move.idea.kernel
    records = situation.history.of_kernel[kernel.name]
    attempts = [record for record in records if record.family == idea.title and is_attempt(record)]
    family = {"Title": idea.title, **idea.family.fields, "Next action": move.action}
    return _briefing(kernel, situation, family, attempts, move.proposal.goal)


def for_advisor(situation: Situation) -> list[Briefing]:
    return [
        _briefing(kernel, situation, {}, list(filter(is_attempt, situation.history.of_kernel[kernel.name])))
        for kernel in pressing_kernels(situation)
    ]


def pressing_kernels(situation: Situation) -> list[Kernel]:
    """Those on which the run is stuck first, then those on the beam."""
    kernels = situation.papers.kernels
    stuck = [miss.kernel for miss in reversed(misses(situation.history))]
    names = dict.fromkeys([*stuck, *(idea.kernel_name for idea in situation.papers.ideas), *kernels])
    return [kernels[name] for name in names if name and name in kernels and situation.focus.kernel in (None, name)]


def _briefing(
    kernel: Kernel, situation: Situation, family: dict[str, str], attempts: Sequence[Experiment], goal: Goal = "faster"
) -> Briefing:
    assert situation.device
    papers, profile = situation.papers, situation.history.current_profile(kernel.name)
    # Last come those that must not be tried again, since the prompt keeps the latest where not all fit.
    findings = [*papers.findings.wins, *papers.findings.patterns, *situation.rejections]
    return Briefing(
        kernel=kernel,
        device=situation.device,
        family=family,
        attempts=attempts,
        profile=profile if profile and profile.profile else None,
        findings=[finding.text for finding in findings],
        beam=[f"{idea.title}: {idea.family.hypothesis}" for idea in papers.ideas if not idea.is_cleanup],
        goal=goal,
    )
