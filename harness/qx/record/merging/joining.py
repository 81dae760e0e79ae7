# SPDX-License-Identifier: MIT
"""A three-way merge of markdown by section, then by paragraph, bullet, row and field.

git merges by line, and entries that have some lines in common would end up mixed.
"""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import pairwise

from qx.record.backlog.layout import LABELS, find_blocks
from qx.record.documents import notebook
from qx.record.documents.markdown import Page, is_bullet, title_key

Key = tuple[Hashable, int]
Parts = dict[Key, list[str]]
Join = Callable[[Key, list[str], list[str], list[str]], list[str]]

_HEADING = "#"


def join_pages(base: Page, ours: Page, theirs: Page) -> list[str]:
    """Where both sides changed one field of a family, both versions stand between conflict markers."""
    sections = _joined(_sections(base), _sections(ours), _sections(theirs), _join_section)
    return _spaced(sections.values())


def join_notebooks(base: Page, ours: Page, theirs: Page, times: Mapping[str, float]) -> list[str]:
    """Each side's entries stay in their order, and none is dropped. `times` has those of the records, by id."""
    old, mine, yours = map(_entries, (base, ours, theirs))
    entries = _joined({key: old[key] for key in old if key in mine and key in yours}, mine, yours, _join_section)
    new = [key for key in yours if key not in mine]
    ages = _ages(mine, times) | {key: age for key, age in _ages(yours, times).items() if key not in mine}
    return _spaced(entries.get(key, []) for key in heapq.merge(mine, new, key=ages.__getitem__))


def _ages(entries: Parts, times: Mapping[str, float]) -> dict[Key, tuple[str, float]]:
    ages, date, time = {}, "", 0.0
    for key, lines in entries.items():
        date = heading.date if lines and (heading := notebook.parse_heading(lines[0])) else date
        time = times.get(str(key[0]), time)
        ages[key] = date, time
    return ages


def _joined(base: Parts, ours: Parts, theirs: Parts, join: Join) -> Parts:
    joined = {}
    # The side that has changed the order decides it.
    shared = base.keys() & ours.keys()
    kept_order = [key for key in ours if key in shared] == [key for key in base if key in shared]
    for key in _order(ours, theirs, by_theirs=kept_order and bool(base)):
        if key in ours and key in theirs:
            old, mine, yours = base.get(key, []), ours[key], theirs[key]
            unchanged = _same(yours, old) or _same(yours, mine)
            joined[key] = mine if unchanged else yours if _same(mine, old) else join(key, old, mine, yours)
        elif not _same(only := ours.get(key) or theirs.get(key, []), base.get(key, [])):
            joined[key] = only
    return joined


def _order(ours: Parts, theirs: Parts, by_theirs: bool) -> list[Key]:
    """What only one side has follows the shared part that it follows there: first ours, then theirs."""
    following: dict[Key | None, list[Key]] = defaultdict(list)
    for side, other in ((ours, theirs), (theirs, ours)):
        last = None
        for key in side:
            if key in other:
                last = key
            else:
                following[last].append(key)
    shared = [key for key in (theirs if by_theirs else ours) if key in ours and key in theirs]
    return [*following[None], *(key for first in shared for key in (first, *following[first]))]


def _same(first: list[str], second: list[str]) -> bool:
    return " ".join(first).split() == " ".join(second).split()


def _join_section(_: Key, base: list[str], ours: list[str], theirs: list[str]) -> list[str]:
    paragraphs = _joined(_paragraphs(base), _paragraphs(ours), _paragraphs(theirs), _join_paragraph)
    return [line for lines in paragraphs.values() for line in lines]


def _join_paragraph(key: Key, _: list[str], ours: list[str], theirs: list[str]) -> list[str]:
    """Only a heading and a field are known by more than their words, and so can differ."""
    if key[0] == _HEADING:
        return ours
    return ["<<<<<<< ours", *filter(None, ours), "=======", *filter(None, theirs), ">>>>>>> theirs"]


def _sections(page: Page) -> Parts:
    """A family is known by its title, without its number."""
    titles = {block.section.start: block.title for block in find_blocks(page)}
    path: dict[int, str] = {}
    names: list[Hashable] = [()]
    for section in page.sections:
        path = {level: title for level, title in path.items() if 1 < level < section.level}
        path[section.level] = title_key(titles.get(section.start, section.title))
        names.append(tuple(path.values()))
    return _parts(page, [0, *(section.start for section in page.sections)], names)


def _entries(page: Page) -> Parts:
    ids = {entry.line - 1: entry.experiment for entry in notebook.qx_entries(page)}
    starts = [section.start for section in notebook.entry_sections(page)]
    return _parts(page, [0, *starts], ["", *(ids.get(at, page.lines[at]) for at in starts)])


def _paragraphs(lines: list[str]) -> Parts:
    """Each with the blank lines before it."""
    page = Page("\n".join(["## Beam", *lines]).rstrip(), "")
    is_family = bool(lines) and lines[0].startswith("###")
    blocks = find_blocks(page)[:1] if is_family else []
    fields = {field.start: field.label for block in blocks for field in block.fields if field.label in LABELS}
    # Both sides may add to the evidence.
    fields = {at: label for at, label in fields.items() if label != "Evidence so far"}
    starts = [
        at
        for at, (above, line) in enumerate(pairwise(page.lines), 1)
        if at == 1
        or (
            at not in page.fenced and above.strip() and (not line.strip() or _stands_alone(above, line) or at in fields)
        )
    ]
    names: list[Hashable] = []
    for start, stop in pairwise([*starts, len(page.lines)]):
        label = next((fields[at] for at in range(start, stop) if at in fields), None)
        is_heading = start == 1 and page.lines[1].startswith("#")
        names.append(_HEADING if is_heading else label or tuple(" ".join(page.lines[start:stop]).split()))
    return _parts(page, starts, names)


def _stands_alone(above: str, line: str) -> bool:
    return is_bullet(line) or any(re.match(r"\s*(?:\||<!--|##)", each) for each in (above, line))


def _parts(page: Page, starts: Sequence[int], names: Sequence[Hashable]) -> Parts:
    seen: Counter[Hashable] = Counter()
    parts = {}
    for name, (start, stop) in zip(names, pairwise([*starts, len(page.lines)]), strict=True):
        seen[name] += 1
        parts[name, seen[name]] = [page.saved(at) for at in range(start, stop)]
    return parts


def _spaced(sections: Iterable[list[str]]) -> list[str]:
    """The last section of each side ends without a blank line."""
    lines: list[str] = []
    for section in sections:
        lines += [""] * bool(lines and section and lines[-1].strip() and not lines[-1].startswith("#")) + section
    return lines
