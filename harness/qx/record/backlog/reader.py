# SPDX-License-Identifier: MIT
"""Reading `perf/backlog.md`: the beam's families, the cleanup lane and the parked ideas."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from qx.base.errors import BadInput
from qx.base.files import read_text
from qx.base.limits import BACKLOG_BYTES, BACKLOG_HEADINGS, BACKLOG_LINES
from qx.record.backlog.checks import check_fields, check_layout
from qx.record.backlog.layout import PARKED, Block, find_blocks, find_fields, other_lines
from qx.record.backlog.values import Step, Target, is_blank, parse_kernel, parse_steps, parse_target
from qx.record.documents.markdown import Page, UncommentedPage, is_bullet, unescaped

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
    notes: dict[int, str]
    """What stands outside the fields, by line."""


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
    check_layout(page, blocks)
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
        bullets = [item for item in page.items(parked) if is_bullet(page.lines[item.start])]
        ideas |= {item: unescaped(page.joined(item)) for item in bullets if item.start not in taken} | families
    return {lines: ideas[lines] for lines in sorted(ideas, key=lambda lines: lines.start) if not is_blank(ideas[lines])}


def _family(page: Page, block: Block) -> Family:
    check_fields(page, block)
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
        notes={at + 1: text for at, text in other_lines(page, block).items()},
    )
