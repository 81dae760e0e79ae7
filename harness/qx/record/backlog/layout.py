# SPDX-License-Identifier: MIT
"""Where a backlog's families and their fields stand. It refuses nothing, so a half-edited file can be updated."""

import re
from dataclasses import dataclass

from qx.record.documents.markdown import Page, Section, indent_of, is_bullet, unescaped, without_marker

BEAM = r"(?:the |active )?beam\b"
PARKED = r"parked\b"
_CLEANUP = r"clean[- ]?up\b"
LABELS = ("Parent result", "Hypothesis", "Evidence so far", "Next action", "Kill criteria", "Kernel", "Target", "Steps")
_SPELLINGS = {label.casefold(): label for label in (*LABELS, "Source")} | {
    "parent": "Parent result",
    "evidence": "Evidence so far",
    "next": "Next action",
    "next actions": "Next action",
    "kill criterion": "Kill criteria",
    "step": "Steps",
    "targets": "Target",
    "kernels": "Kernel",
}
_LABELLED = re.compile(r"[*_`]{0,3}([A-Za-z][A-Za-z _-]{0,30}?)[*_`]{0,3} ?[:\uff1a](?:[*_`]{1,3}(?= |$))?")
_NUMBERED = re.compile(r"(?:(?:beam|family) )?#?(\d{1,9})(?:[.):]| [-–—])(?: |$|(?=[^\W\d]))", re.IGNORECASE)


@dataclass
class FamilyField:
    label: str
    """Its usual spelling, if qx knows it."""
    start: int
    stop: int
    parts: list[str]
    """The text after the label, then each sub-bullet."""

    @property
    def value(self) -> str:
        return "; ".join(filter(None, map(unescaped, self.parts)))


@dataclass(frozen=True)
class Block:
    """One family's lines."""

    section: Section
    number: int | None
    title: str
    is_cleanup: bool
    fields: list[FamilyField]

    def field(self, label: str) -> FamilyField | None:
        return next((field for field in self.fields if field.label == label), None)


def known_label(written: str) -> str | None:
    return _SPELLINGS.get(" ".join(re.split(r"[\s_-]+", written.strip())).casefold())


def is_cleanup_title(title: str) -> bool:
    """The noun only: "Clean up the epilogue" is a family like any other."""
    return bool(re.match(r"clean-?up\b", title.strip(), re.IGNORECASE))


def find_blocks(page: Page) -> list[Block]:
    blocks = [_block(page, family, False) for beam in page.named(BEAM) for family in _subsections(page, beam)]
    for lane in page.named(_CLEANUP):
        families = [_block(page, family, True) for family in _subsections(page, lane) or [lane]]
        # A lane that is only prose or a to-do list has nothing for qx to run.
        blocks += [block for block in families if any(known_label(field.label) for field in block.fields)]
    return blocks


def find_fields(page: Page, section: Section) -> list[FamilyField]:
    """A label that stands indented or in a wrapped line opens its field, if the family has that field nowhere else."""
    plain = _fields(page, section, set())
    return _fields(page, section, set(LABELS) - {field.label for field in plain})


def _fields(page: Page, section: Section, missing: set[str]) -> list[FamilyField]:
    fields: list[FamilyField] = []
    field: FamilyField | None = None
    for item in page.items(section):
        for at in item:
            line = page.lines[at]
            bullet = at not in page.fenced and is_bullet(line)
            text = without_marker(line) if bullet or at == item.start else " ".join(line.split())
            labelled = None if at in page.fenced else _LABELLED.match(text)
            known = labelled and known_label(labelled[1])
            outer = field is None or indent_of(line) <= indent_of(page.lines[field.start]) + 1
            # In a list a wrapped line may begin with "kernel:"; only a bullet opens the next field there.
            may_open = at == item.start or bullet or not is_bullet(page.lines[item.start])
            is_astray = known in missing and (bullet or known == "Steps" or not text[0].islower())
            is_listed = field and bullet and not known and _heads_a_list(page, field) and not _is_note(labelled, field)
            if labelled and not is_listed and (at == item.start or (known and outer and may_open) or is_astray):
                fields.append(field := FamilyField(known or labelled[1], at, at + 1, [text[labelled.end() :]]))
            elif at == item.start and not is_listed:
                field = None
            elif field and text:
                field.stop = at + 1
                if bullet:
                    field.parts.append(text)
                else:
                    field.parts[-1] += f" {text}"
    return fields


def _heads_a_list(page: Page, field: FamilyField) -> bool:
    return not field.parts[0].strip() and (field.label == "Steps" or not is_bullet(page.lines[field.start]))


def _is_note(labelled: re.Match[str] | None, field: FamilyField) -> bool:
    """Below `Steps:`, `- tune: plain` is a step and `- Owner: me` is none."""
    return labelled is not None and not (field.label == "Steps" and labelled[1].islower())


def other_lines(page: Page, block: Block) -> dict[int, str]:
    """The words of the family's bullets and paragraphs that belong to no field of qx's, by line."""
    taken = {at for field in block.fields if known_label(field.label) for at in range(field.start, field.stop)}
    starts = (at for item in page.items(block.section) for at in item if at == item.start or is_bullet(page.lines[at]))
    return {at: without_marker(page.lines[at]) for at in starts if at not in taken and at not in page.fenced}


def _subsections(page: Page, parent: Section) -> list[Section]:
    outermost: list[Section] = []
    for section in page.sections:
        if parent.start < section.start < parent.stop and (not outermost or section.start >= outermost[-1].stop):
            outermost.append(section)
    return outermost


def _block(page: Page, section: Section, in_lane: bool) -> Block:
    heading = " ".join(section.title.split())
    if (unclosed := heading.rstrip("#")).endswith(" "):
        heading = unclosed.rstrip()
    if heading.startswith("**") and heading.endswith("**"):
        heading = heading[2:-2]
    numbered = _NUMBERED.match(heading)
    title = unescaped(heading[numbered.end() if numbered else 0 :])
    is_cleanup = in_lane or is_cleanup_title(title)
    return Block(section, int(numbered[1]) if numbered else None, title, is_cleanup, find_fields(page, section))
