# SPDX-License-Identifier: MIT
"""Markdown that people also edit: its headings and bullets by line, and edits that leave all other bytes alone.

A full parser gives no way back to the saved bytes, and takes seconds on a long notebook.
"""

import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from qx.base.errors import BadInput
from qx.base.files import BOM, without_bom
from qx.base.limits import DOCUMENT_LINES

BULLET = re.compile(r"(\s*)(?:[-*+•◦▪·–—]|\d{1,9}[.)])(?:\s+|$)")
_MARKER = re.compile(rf"(?:> ?)*(?:{BULLET.pattern}|[-+•◦▪·–—](?=[^\W\d]|[*`\[]))?(?:\[[ xX]?\] )?")
_CONFLICT = re.compile(r"(?:<{7}|>{7})(?: |$)")
_UNDERLINE = re.compile(r"(-{3,}|={3,})\s*")
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\u200b\u2060\ufeff\xad]|(?<!\\)<!--(?:(?!<!--).)*?-->")
_FENCE = re.compile(r"\s*(`{3,}+(?!.*`)|~{3,})")
_HEADING = re.compile(r"(#)(?:\s|$)|[ \xa0]{0,3}(#{2,6})(?!#)")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff]")
# Only what could be markup where it stands, so that `rms_norm` and `a <= b` stay readable in the source.
_MARKUP = re.compile(
    r"[\\`*\[\]|~$]|<(?!=? )|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^[-+>=#]|(?<= )#(?=#*$)|(?<=\d)[.)](?= |$)"
)
_ESCAPED = re.compile(r"\\([!-/:-@\[-`{-~])")


def as_text(text: str, limit: int | None = None) -> str:
    """`text` on one line, of at most `limit` characters as shown, with nothing in it that markdown would obey."""
    line = _UNPRINTABLE.sub("\ufffd", " ".join(text.split()))
    if limit and len(line) > limit:
        line = f"{line[: limit - 1]}…"

    def escape(match: re.Match[str]) -> str:
        harmless = match[0] in ".)" and not (match.start() < 10 and line[: match.start()].isdigit())
        return match[0] if harmless else f"\\{match[0]}"

    return _MARKUP.sub(escape, line)


def unescaped(markdown: str) -> str:
    """The inverse of `as_text`, on one line."""
    return _ESCAPED.sub(r"\1", " ".join(markdown.split()))


def title_key(title: str) -> str:
    """Equal for two spellings of one title that differ in case, spacing or emphasis."""
    return " ".join(re.sub(r"[`*\\]", "", unicodedata.normalize("NFC", as_text(title))).casefold().split())


def without_marker(line: str) -> str:
    """A line's words, without the bullet, checkbox or quotation mark before them."""
    text = " ".join(line.split())
    return text[marker.end() :] if (marker := _MARKER.match(text)) else text


def is_bullet(line: str) -> bool:
    """Also one typed without its space, as in `-Steps:`."""
    return bool(BULLET.match(line) or re.match(r"\s*[-•–—][*`]*[A-Za-z][\w *`]{2,60}:", line))


def indent_of(line: str) -> int:
    spaced = line.expandtabs(4)
    return len(spaced) - len(spaced.lstrip())


def table_row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


@dataclass(frozen=True)
class Section:
    """A heading at `start`, and all that stands under it before `stop`. Both count lines from 0."""

    level: int
    title: str
    start: int
    stop: int

    def until(self, stop: int) -> "Section":
        return replace(self, stop=stop)

    def is_called(self, pattern: str) -> bool:
        """Whether the title's words begin with `pattern`, in any case, after any number or symbol."""
        return bool(re.match(rf"[\W\d_]*(?:{pattern})", " ".join(self.title.split()), re.IGNORECASE))


class Page:
    """One document. Edits return a new page, with this one's BOM and line endings."""

    def __init__(self, text: str, name: str) -> None:
        if max(text.count("\n"), text.count("\r")) > DOCUMENT_LINES:
            raise BadInput(f"{name}: longer than the limit of {DOCUMENT_LINES:,} lines. Split or shorten it.")
        self.text, self.name = text, name
        self._bom = BOM * text.startswith(BOM)

    @cached_property
    def _saved(self) -> list[str]:
        # Not str.splitlines, which also splits at form feeds, as editors and git do not.
        return io.StringIO(without_bom(self.text), newline="").readlines()

    @cached_property
    def lines(self) -> list[str]:
        return [line.rstrip("\r\n") for line in self._saved]

    @cached_property
    def _newline(self) -> str:
        return (self._saved and self._saved[0][len(self.saved(0)) :]) or "\n"

    def error(self, at: int, problem: str) -> BadInput:
        return BadInput(f"{self.name}:{at + 1}: {problem}")

    @cached_property
    def _fences(self) -> tuple[frozenset[int], tuple[int, str] | None]:
        fenced: set[int] = set()
        opening: tuple[int, str] | None = None
        for at, line in enumerate(self.lines if "```" in self.text or "~~~" in self.text else ()):
            if ("```" in line or "~~~" in line) and (fence := _FENCE.match(line)):
                if not opening:
                    opening = at, fence[1]
                elif fence[1].startswith(opening[1]) and line.strip() == fence[1]:
                    fenced.update(range(opening[0], at + 1))
                    opening = None
        return frozenset(fenced), opening

    @property
    def fenced(self) -> frozenset[int]:
        """The lines of code fences. One that is never closed hides nothing."""
        return self._fences[0]

    def require_closed_fences(self) -> None:
        if opening := self._fences[1]:
            raise self.error(opening[0], f"unbalanced fence: this one is never closed. Close it with {opening[1]}")

    @cached_property
    def conflict_markers(self) -> list[int]:
        lines = self.lines if "<<<<<<<" in self.text or ">>>>>>>" in self.text else []
        return [at for at, line in enumerate(lines) if _CONFLICT.match(line) and at not in self.fenced]

    def require_no_conflict(self) -> None:
        for at in self.conflict_markers:
            raise self.error(at, "a merge conflict is still open here. Settle it with `qx notebook merge`.")

    @cached_property
    def sections(self) -> list[Section]:
        """In the order of their headings, nested ones included."""
        sections = []
        next_at_level = [len(self.lines)] * 7
        for level, title, at in reversed(list(self.headings())):
            sections.append(Section(level, title, at, next_at_level[level]))
            next_at_level[level:] = [at] * (7 - level)
        return sections[::-1]

    def headings(self) -> Iterator[tuple[int, str, int]]:
        """Level, title and line of each. It reads only as far as it is asked."""
        marked = (at for at, line in enumerate(self.lines) if "#" in line[:4] or line.startswith(("---", "===")))
        return filter(None, (self._heading(mark) for mark in marked if mark not in self.fenced))

    def _heading(self, mark: int) -> tuple[int, str, int] | None:
        """Level, title and line of the heading that has its `#` or its underline at `mark`."""
        line = self.lines[mark]
        if heading := _HEADING.match(line):
            return len(heading[1] or heading[2]), line[heading.end() :].strip(), mark
        if not (mark and _UNDERLINE.fullmatch(line)) or (mark > 1 and self.lines[mark - 2].strip()):
            return None
        # Under a sentence or a field, the line is a rule.
        is_title = re.fullmatch(r"(?:\d{4}-.*|[^\W\d][^:]*)(?<!\.)", title := self.lines[mark - 1].rstrip())
        return (1 if line.startswith("=") else 2, title, mark - 1) if is_title else None

    def named(self, pattern: str) -> list[Section]:
        """The `##` sections that are called so."""
        return [section for section in self.sections if section.level == 2 and section.is_called(pattern)]

    def saved(self, at: int) -> str:
        """The line as it is in the file, without its ending."""
        return self._saved[at].rstrip("\r\n")

    def items(self, section: Section) -> Iterator[range]:
        """The section's paragraphs and outermost bullets, each with its wrapped lines and sub-bullets."""
        start = last = -1
        for at in range(section.start + 1, section.stop):
            line = self.lines[at]
            if not line.strip():
                continue
            apart = at not in self.fenced and bool(
                _HEADING.match(line) or line.lstrip().startswith("<!--") or line.startswith(("---", "==="))
            )
            if start >= 0:
                nested = at in self.fenced or indent_of(line) > indent_of(self.lines[start]) + 1
                if not apart and (nested or (at == last + 1 and not self._opens_item(at, start))):
                    last = at
                    continue
                yield range(start, last + 1)
            start = last = -1 if apart else at
        if start >= 0:
            yield range(start, last + 1)

    def _opens_item(self, at: int, start: int) -> bool:
        # A wrapped line may begin with "2026-07-10).", "12. " or a dash, and still belongs to its paragraph.
        if not is_bullet(self.lines[at]):
            return False
        return is_bullet(self.lines[start]) or not re.match(r"\s*[\d–—]", self.lines[at])

    def joined(self, item: range) -> str:
        """An item's markdown on one line, without its bullet."""
        return without_marker(" ".join(self.lines[item.start : item.stop]))

    def end_of(self, section: Section) -> int:
        """Where the section's last line that is not blank ends."""
        return next(at for at in range(section.stop, section.start, -1) if self.lines[at - 1].strip())

    def replaced(self, start: int, stop: int, lines: Sequence[str]) -> "Page":
        before = self._saved[:start]
        if lines and before and not before[-1].endswith(("\n", "\r")):
            before[-1] += self._newline
        new = [line + self._newline for line in lines]
        return type(self)("".join([self._bom, *before, *new, *self._saved[stop:]]), self.name)

    def with_paragraph(self, at: int, lines: Sequence[str]) -> "Page":
        """`lines` inserted at `at`, with a blank line between them and their neighbours."""
        above = [""] * bool(at and self.lines[at - 1].strip())
        below = [""] * bool(at < len(self.lines) and self.lines[at].strip())
        return self.replaced(at, at, [*above, *lines, *below])

    def with_bullet(self, section: Section, text: str) -> "Page":
        """One more bullet at the end of the section."""
        items, end = list(self.items(section)), self.end_of(section)
        if items and items[-1].stop == end and self.lines[items[-1].start].startswith(("- ", "* ", "+ ")):
            return self.replaced(end, end, [self.lines[items[-1].start][:2] + text])
        return self.with_paragraph(end, [f"- {text}"])

    def with_section(self, pattern: str, title: str) -> tuple["Page", Section]:
        """The first section that `pattern` names; where there is none, a new one at the end."""
        page = self if self.named(pattern) else self.with_paragraph(len(self.lines), [f"## {title}"])
        return page, page.named(pattern)[0]

    def rearranged(self, order: Sequence[int | str]) -> "Page":
        """A page of these lines: a number is a line of this page, with its own ending, and a string is a new one."""
        saved = [self._saved[line] if isinstance(line, int) else line for line in order]
        ended = [line if line.endswith(("\n", "\r")) else line + self._newline for line in saved]
        return Page(self._bom + "".join(ended), self.name)


class UncommentedPage(Page):
    """A page on which what is commented out does not count, though edits keep it."""

    def __init__(self, text: str, name: str) -> None:
        super().__init__(text, name)
        opening = None
        for at, line in enumerate(self.lines):
            if opening is None:
                if line.lstrip().startswith("<!--") and "-->" not in line and at not in self.fenced:
                    opening = at
            elif "-->" in line:
                self.lines[opening : at + 1] = ["<!-- -->"] * (at + 1 - opening)
                opening = None
        # A line that is only a comment stays one, so that it ends no family and is not taken for a blank line.
        self.lines = [seen if (seen := _INVISIBLE.sub("", line)).strip() else line for line in self.lines]
