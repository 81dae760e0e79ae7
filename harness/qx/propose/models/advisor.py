# SPDX-License-Identifier: MIT
"""The advisor: a model with a fresh context that names new families when the beam is stuck."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import Field

from qx.base.progress import Progress
from qx.contract.devices.device import slug
from qx.contract.records.experiment import BeamChange, ModelUse
from qx.propose.models import context
from qx.propose.models.author import SENTENCES_LIMIT, TITLE_LIMIT
from qx.propose.models.clients import Client, Ledger, Prompt, Reply
from qx.propose.models.context import Briefing
from qx.propose.models.prompts import render
from qx.propose.models.prose import for_the_record

MOST_FAMILIES = 3
MOST_KERNELS = 4


class AdvisedFamily(Reply):
    title: str = Field(description="The idea, in at most ten words.")
    kernel: str = Field(description="The name of one of the kernels shown.")
    hypothesis: str = Field(description="The cost that limits the kernel, and why this structure removes it.")
    next_action: str = Field(description="The first candidate to write: one change, concrete enough to code.")
    kill_criteria: str = Field("", description="What outcome would show the idea wrong, in words, without figures.")
    # Under a schema, a list may stop after its first item if each item ends in long text.
    another_follows: bool = Field(False, description="Whether another family comes after this one.")


class AdvisorReply(Reply):
    families: list[AdvisedFamily] = Field(description=f"Up to {MOST_FAMILIES}, the most promising first.")


@dataclass(frozen=True)
class Advice:
    families: list[BeamChange]
    model_use: list[ModelUse]


def advise(client: Client, ledger: Ledger, progress: Progress, briefings: Sequence[Briefing]) -> Advice:
    """`briefings` holds at least one, for one device, the most pressing first."""
    by_kernel: dict[str, Briefing] = {}
    for briefing in briefings:
        by_kernel.setdefault(briefing.kernel.name, briefing)
    shown = list(by_kernel.values())[:MOST_KERNELS]
    beam = list(dict.fromkeys(line for briefing in briefings for line in briefing.beam))
    reply, use = client.ask("advisor", _prompt(shown, beam), AdvisorReply, ledger, progress)

    known = [*beam, *(text for briefing in briefings for text in [*briefing.findings, *briefing.family.values()])]
    changes: list[BeamChange] = []
    for family in reply.families:
        change = _as_change(family)
        if family.kernel not in by_kernel or not slug(family.title) or not family.next_action.strip():
            progress.note(f"Advice left out, as it names no known kernel or no action: {change.title}")
        elif any(f"-{slug(text)}-".startswith(f"-{slug(change.title)}-") for text in known):
            progress.note(f"Advice left out, as the beam or the findings have it: {change.title}")
        else:
            changes.append(change)
            known.append(change.title)
    return Advice(changes[:MOST_FAMILIES], [use])


def _prompt(briefings: Sequence[Briefing], beam: list[str]) -> Prompt:
    workspace, share = briefings[0].kernel.workspace, 0.5 / len(briefings)
    kernels = [render("kernel.md", workspace, **context.kernel_facts(briefing, share)) for briefing in briefings]
    task = render(
        "advisor_task.md",
        workspace,
        evidence={each.kernel.name: render("evidence.md", workspace, **context.evidence(each)) for each in briefings},
        findings=context.chosen_findings(briefings),
        beam=beam,
    )
    return Prompt(render("advisor.md", workspace, device=briefings[0].device), "\n\n".join(kernels), task)


def _as_change(family: AdvisedFamily) -> BeamChange:
    """With no target and no steps: a target is a figure, and steps run without a model's or a person's look."""
    fields = {
        "Parent result": "none; this is the advisor's idea",
        "Hypothesis": for_the_record(family.hypothesis, SENTENCES_LIMIT),
        "Evidence so far": "none",
        "Next action": for_the_record(family.next_action, 2 * SENTENCES_LIMIT),
        "Kill criteria": for_the_record(family.kill_criteria, SENTENCES_LIMIT) or "two experiments without a win",
        "Kernel": family.kernel,
    }
    title = for_the_record(family.title, TITLE_LIMIT)
    return BeamChange(action="add", title=title, reason="The advisor proposed it.", fields=fields, advice=True)
