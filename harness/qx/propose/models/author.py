# SPDX-License-Identifier: MIT
"""The author: a model that turns a family's next action into one candidate, and mends it when told what failed."""

from dataclasses import dataclass

from qx.base.errors import BadInput
from qx.base.progress import Progress
from qx.contract.records.experiment import Decision, ModelUse
from qx.contract.records.patch import Patch
from qx.propose.models import context
from qx.propose.models.author_reply import AuthorReply, Unusable, edited, new_source_path, to_patch, writes_new_variant
from qx.propose.models.clients import Client, Ledger, Prompt
from qx.propose.models.context import Briefing
from qx.propose.models.prompts import clip, render
from qx.propose.models.prose import for_the_record

TITLE_LIMIT = 100
SENTENCES_LIMIT = 600
MOST_NEW_IDEAS = 3


@dataclass(frozen=True)
class Draft:
    title: str
    hypothesis: str
    answers: list[Decision]
    """To the standing questions."""
    patch: Patch
    """Empty where there is a problem."""
    variant: str
    """The one that the patch adds or changes, whose knobs are worth tuning."""
    problem: str | None
    """Why the reply gives no candidate. A repair can be asked for with these words."""
    new_ideas: list[str]
    model_use: list[ModelUse]
    """One entry for the draft and one for each repair."""
    reply: AuthorReply


class Author:
    """Touches no device and writes no source, so it may think in one thread while another measures."""

    def __init__(self, client: Client, ledger: Ledger, progress: Progress) -> None:
        self._client, self._ledger, self._progress = client, ledger, progress

    def draft(self, briefing: Briefing) -> Draft:
        reply, use = self._client.ask("author", prompt_for(briefing), AuthorReply, self._ledger, self._progress)
        return draft_of(briefing, reply, [use])

    def repair(self, briefing: Briefing, draft: Draft, diagnostic: str) -> Draft:
        """In a fresh conversation, which holds only the last attempt and so does not grow with each repair."""
        last = draft.reply
        path = new_source_path(briefing.kernel, last) if last.source and writes_new_variant(briefing) else None
        failed = {
            "reply": last,
            "fields": last.model_dump_json(exclude={"answers", "source", "new_ideas"}),
            "path": path,
            "diagnostic": context.bounded_diagnostic(diagnostic),
        }
        prompt = prompt_for(briefing, failed)
        reply, use = self._client.ask("author", prompt, AuthorReply, self._ledger, self._progress)
        uses = [*draft.model_use, use]
        # What the model said of its idea stands, where a repair leaves it unsaid.
        if not any(reply.answers.model_dump().values()):
            reply = reply.model_copy(update={"answers": last.answers})
        reply = reply.model_copy(update={"new_ideas": reply.new_ideas or last.new_ideas})
        if path and not reply.source and any(edit.path == path for edit in reply.edits):
            try:
                source = edited({path: last.source}, reply.edits)[path]
            except Unusable as problem:
                return draft_of(briefing, last, uses, str(problem))
            reply = reply.model_copy(update={"source": source, "edits": [], "variant": last.variant})
        return draft_of(briefing, reply, uses)


def prompt_for(briefing: Briefing, failed: dict[str, object] | None = None) -> Prompt:
    workspace = briefing.kernel.workspace
    task = render(
        "author_task.md",
        workspace,
        briefing=briefing,
        may_add=writes_new_variant(briefing),
        findings=context.chosen_findings([briefing]),
        hunt_bug=briefing.goal == "faster" and context.is_far_from_roofline(briefing.profile),
        failed=failed,
        pending_diff=briefing.pending and context.source_diff(briefing.pending),
        **context.evidence(briefing),
    )
    system = render("author.md", workspace, device=briefing.device)
    return Prompt(system, render("kernel.md", workspace, **context.kernel_facts(briefing)), task)


def draft_of(briefing: Briefing, reply: AuthorReply, uses: list[ModelUse], problem: str | None = None) -> Draft:
    patch, variant = Patch(), next(iter(briefing.incumbents), "")
    if problem is None:
        try:
            patch, variant = to_patch(briefing, reply)
        except BadInput as error:
            problem = clip(str(error), context.DIAGNOSTIC_LIMIT)
    return Draft(
        title=for_the_record(reply.title, TITLE_LIMIT) or "Untitled",
        hypothesis=for_the_record(reply.hypothesis, SENTENCES_LIMIT),
        answers=[
            Decision(rule="standing question", outcome=question, reason=for_the_record(answer, SENTENCES_LIMIT))
            for question, answer in reply.answers
            if answer.strip()
        ],
        patch=patch,
        variant=variant,
        problem=problem,
        new_ideas=[for_the_record(idea, SENTENCES_LIMIT) for idea in reply.new_ideas[:MOST_NEW_IDEAS] if idea.strip()],
        model_use=uses,
        reply=reply,
    )
