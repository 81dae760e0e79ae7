# SPDX-License-Identifier: MIT
"""Reading `perf/backlog.md`: the beam's families, the cleanup lane and the parked ideas."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from qx.base.errors import BadInput
from qx.base.files import read_text
from qx.base.limits import BACKLOG_BYTES, BACKLOG_HEADINGS, BACKLOG_LINES
from qx.record.backlog.layout import BEAM, LABELS, PARKED, Block, find_blocks, find_fields, known_label
from qx.record.backlog.values import Step, Target, is_blank, parse_kernel, parse_steps, parse_target
from qx.record.documents.markdown import BULLET, Page, UncommentedPage, title_key, unescaped

PATH = "perf/backlog.md"
Value = TypeVar("Value")


@dataclass(frozen=True)
class Family:
    number: int | None
    title: str
    line: int
    parent_result: str
    hypothesis: str
    evidence: str
    next_action: str
    kill_criteria: str
    kernel: str | None
    target: Target | None
    steps: list[Step]
    advice: bool
    """A model suggested it."""
    fields: dict[str, str]
    """Each field as written, by its label."""
    field_lines: dict[str, int]


@dataclass(frozen=True)
class Backlog:
    families: list[Family]
    """Best first, without the cleanup lane."""
    cleanup: Family | None
    parked: list[str]


def read_backlog(root: Path) -> Backlog:
    if not (root / PATH).exists():
        raise BadInput(f"{PATH}: missing. Write it, with a `## Beam` section, or let `qx init .` start one.")
    return parse_backlog(read_text(root / PATH, BACKLOG_BYTES))


def parse_backlog(text: str) -> Backlog:
    page = UncommentedPage(text, PATH)
    if len(page.lines) > BACKLOG_LINES or len(page.sections) > BACKLOG_HEADINGS:
        limit = f"{BACKLOG_LINES:,} lines and {BACKLOG_HEADINGS:,} headings"
        raise BadInput(f"{PATH}: longer than the limit of {limit}. Move old material to another file.")
    blocks = find_blocks(page)
    _check_layout(page, blocks)
    lanes = [block for block in blocks if block.is_cleanup]
    if len(lanes) > 1:
        problem = f"a second cleanup lane; the first is at line {lanes[0].section.start + 1}. Merge them, or park one."
        raise page.error(lanes[1].section.start, problem)
    families = [_family(page, block) for block in blocks if not block.is_cleanup]
    return Backlog(families, _family(page, lanes[0]) if lanes else None, list(parked_ideas(page).values()))


def parked_ideas(page: Page) -> dict[range, str]:
    """By their lines. A whole family that was moved here, heading and fields, is one idea."""
    ideas: dict[range, str] = {}
    for parked in page.named(PARKED):
        inner = [section for section in page.sections if parked.start < section.start < parked.stop]
        families = {
            range(section.start, section.stop): f"{unescaped(section.title).lstrip('0123456789. ')}: {field.value}"
            for section in inner
            for field in find_fields(page, section)
            if field.label == "Hypothesis"
        }
        taken = {at for lines in families for at in lines}
        bullets = [item for item in page.items(parked) if BULLET.match(page.lines[item.start])]
        ideas |= {item: unescaped(page.joined(item)) for item in bullets if item.start not in taken} | families
    return {lines: ideas[lines] for lines in sorted(ideas, key=lambda lines: lines.start) if not is_blank(ideas[lines])}


def _check_layout(page: Page, blocks: list[Block]) -> None:
    page.require_closed_fences()
    for at, line in enumerate(page.lines):
        if line.startswith("<<<<<<< ") and at not in page.fenced:
            raise page.error(at, "a merge conflict is still open here. Resolve it.")
    if not page.named(BEAM):
        raise page.error(0, "no `## Beam` heading. Add one, with a `### 1. <title>` under it for each family.")
    for beam in page.named(BEAM):
        first = min([beam.stop, *(block.section.start for block in blocks if block.section.start > beam.start)])
        for field in find_fields(page, beam.until(first)):
            if field.label in LABELS:
                raise page.error(field.start, f"{field.label} belongs to no family. Put `### 1. <title>` above it.")
    for section in page.named(r"\d+[.)] "):
        if any(field.label == "Hypothesis" for field in find_fields(page, section)):
            raise page.error(section.start, "a family's heading has three marks. Write `###` here, under `## Beam`.")
    seen: dict[str, Block] = {}
    for block in blocks:
        if not block.title:
            raise page.error(block.section.start, "this family has no title. Write it like `### 1. <title>`.")
        if (twin := seen.setdefault(title_key(block.title), block)) is not block:
            problem = f"line {twin.section.start + 1} has this title too, and records go by title. Rename one family."
            raise page.error(block.section.start, problem)


def _check_fields(page: Page, block: Block) -> None:
    firsts = {field.label: field for field in reversed(block.fields)}
    for field in block.fields:
        if not known_label(field.label):
            near = difflib.get_close_matches(field.label.capitalize(), LABELS, 1, 0.8)
            if near and near[0] not in firsts:
                raise page.error(field.start, f"unknown field {field.label!r}. Write `{near[0]}:`.")
        elif (first := firsts[field.label]) is not field:
            problem = f"{field.label} is given at line {first.start + 1} too. Keep one, or start a family with `###`."
            raise page.error(field.start, problem)
    if not any(map(block.field, ("Hypothesis", "Next action", "Steps"))):
        problem = "this family says nothing to try. Give it `- Hypothesis: ...` and `- Next action: ...`, or park it."
        raise page.error(block.section.start, problem)


def _family(page: Page, block: Block) -> Family:
    _check_fields(page, block)
    values = {field.label: field.value for field in block.fields}
    starts = {field.label: field.start for field in block.fields}

    def parsed(label: str, parse: Callable[[str], Value]) -> Value:
        try:
            return parse(values.get(label, ""))
        except ValueError as error:
            raise page.error(starts[label], f"{label}: {error}.") from error

    return Family(
        number=block.number,
        title=block.title,
        line=block.section.start + 1,
        parent_result=values.get("Parent result", ""),
        hypothesis=values.get("Hypothesis", ""),
        evidence=values.get("Evidence so far", ""),
        next_action=values.get("Next action", ""),
        kill_criteria=values.get("Kill criteria", ""),
        kernel=parsed("Kernel", parse_kernel),
        target=parsed("Target", parse_target),
        steps=parsed("Steps", parse_steps),
        advice=values.get("Source", "").casefold().startswith("advice"),
        fields=values,
        field_lines={label: start + 1 for label, start in starts.items()},
    )
