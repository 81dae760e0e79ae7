# SPDX-License-Identifier: MIT
"""Where a backlog's families and their fields stand. It refuses nothing, so a half-edited file can be updated."""

import re
from dataclasses import dataclass

from qx.record.documents.markdown import BULLET, Page, Section, indent_of, unescaped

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
}
_LABELLED = re.compile(r"[*_`]{0,3}([A-Za-z][A-Za-z _-]{0,30}?)[*_`]{0,3} ?:(?:[*_`]{1,3}(?= |$))?")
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
    fields: list[FamilyField] = []
    field: FamilyField | None = None
    for item in page.items(section):
        for at in item:
            line = page.lines[at]
            bullet = None if at in page.fenced else BULLET.match(line)
            text = " ".join(line[bullet.end() if bullet else 0 :].split())
            labelled = None if at in page.fenced else _LABELLED.match(text)
            known = labelled and known_label(labelled[1])
            outer = field is None or indent_of(line) <= indent_of(page.lines[field.start]) + 1
            # In a list a wrapped line may begin with "kernel:"; only a bullet opens the next field there.
            may_open = at == item.start or bullet or not BULLET.match(page.lines[item.start])
            if labelled and (at == item.start or (known and outer and may_open)):
                fields.append(field := FamilyField(known or labelled[1], at, at + 1, [text[labelled.end() :]]))
            elif at == item.start and not (field and bullet and _heads_a_list(page, field)):
                field = None
            elif field and text:
                field.stop = at + 1
                if bullet:
                    field.parts.append(text)
                else:
                    field.parts[-1] += f" {text}"
    return fields


def _heads_a_list(page: Page, field: FamilyField) -> bool:
    return not field.parts[0].strip() and not BULLET.match(page.lines[field.start])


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
