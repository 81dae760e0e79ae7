# SPDX-License-Identifier: MIT
"""Brings any notebook into the canonical form. Only `##` headings are rewritten, and entries move whole."""

from dataclasses import dataclass, field
from itertools import pairwise

from qx.record.documents.markdown import Page, Section
from qx.record.documents.notebook import entry_sections, generated_lines, index_block, parse_heading, with_index
from qx.record.documents.notebook_repair import split_date, split_verdict, stated_verdict


@dataclass(frozen=True)
class Rewrite:
    line: int
    old: str
    new: str


@dataclass(frozen=True)
class Migration:
    page: Page
    entries: int
    moved: int
    """How many entries have another place in the order."""
    rewrites: list[Rewrite]


@dataclass
class _Entry:
    date: str
    lines: list[int | str] = field(default_factory=list)


def migrate(page: Page) -> Migration:
    page.require_no_conflict()
    page.require_closed_fences()
    old_index = generated_lines(page, index_block(page))
    headings = {section.start: _canonical(page, section) for section in entry_sections(page)}
    preamble, entries = _Entry(""), list[_Entry]()
    for at in range(len(page.lines)):
        if at in headings and (heading := parse_heading(headings[at])):
            entries.append(_Entry(heading.date))
        if at not in old_index:
            rewritten = at in headings and headings[at] != page.lines[at]
            (entries[-1] if entries else preamble).lines.append(headings[at] if rewritten else at)
    ordered = sorted(_oldest_first(entries), key=lambda entry: entry.date)
    moved = sum(old is not new for old, new in zip(entries, ordered, strict=True))
    lines = list(preamble.lines)
    for entry in ordered:
        if moved and lines and (isinstance(last := lines[-1], str) or page.lines[last].strip()):
            lines.append("")
        lines += entry.lines
    rewrites = [Rewrite(at + 1, page.lines[at], new) for at, new in headings.items() if new != page.lines[at]]
    return Migration(with_index(page.rearranged(lines)), len(entries), moved, rewrites)


def _canonical(page: Page, section: Section) -> str:
    """An undated heading goes one level down, so it stays with the entry above it, or in the preamble."""
    line = page.lines[section.start]
    if parse_heading(line):
        return line
    date, rest = split_date(page, section)
    if not date:
        return f"#{line}"
    title, verdict = split_verdict(rest)
    return f"## {date}: {title.rstrip(' —') or 'Untitled'} — {verdict or stated_verdict(page, section)}"


def _oldest_first(entries: list[_Entry]) -> list[_Entry]:
    """Reverses each newest-first stretch, since sorting alone would leave the entries of one day backwards."""
    stretches: list[list[_Entry]] = []
    for entry in entries:
        if stretches and entry.date <= stretches[-1][-1].date:
            stretches[-1].append(entry)
        else:
            stretches.append([entry])
    result: list[_Entry] = []
    for stretch in stretches:
        falls = sum(later.date < earlier.date for earlier, later in pairwise(stretch))
        # Among rising dates, a single fall is one entry that was added late.
        result += stretch[::-1] if falls >= (1 if len(stretches) == 1 else 2) else stretch
    return result
