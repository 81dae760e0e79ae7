# SPDX-License-Identifier: MIT
"""The changed lines of a file with those around them, as a unified diff has them."""

import difflib
from collections.abc import Iterator, Sequence

from pydantic import BaseModel

CONTEXT_LINES = 3


class StoredHunk(BaseModel, frozen=True):
    starts: tuple[int, int]
    """How many lines come before it, in the old file and in the new."""
    lines: list[str]
    """Each begins with a space, `-` or `+`."""

    def side(self, sign: str) -> list[str]:
        return [line[1:] for line in self.lines if line[0] in (" ", sign)]

    def reversed(self) -> "StoredHunk":
        signs = {" ": " ", "-": "+", "+": "-"}
        return StoredHunk(starts=self.starts[::-1], lines=[signs[line[0]] + line[1:] for line in self.lines])

    def trimmed(self, above: int, below: int) -> "StoredHunk":
        """Without so many lines at either end."""
        old, new = self.starts
        return StoredHunk(starts=(old + above, new + above), lines=self.lines[above : len(self.lines) - below])

    @property
    def context(self) -> tuple[int, int]:
        """How many unchanged lines it has at either end."""
        signs = "".join(line[0] for line in self.lines)
        return len(signs) - len(signs.lstrip()), len(signs) - len(signs.rstrip())


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def with_line_ends_of(model: str | None, text: str | None) -> str | None:
    if text is None or not model:
        return text
    return with_lf(text).replace("\n", "\r\n") if "\r\n" in model else with_lf(text)


def lines_of(text: str | None) -> list[str]:
    # Not str.splitlines, which also splits at form feeds, as git does not.
    *whole, rest = (text or "").split("\n")
    return [f"{line}\n" for line in whole] + [rest] * bool(rest)


def hunks_between(before: str | None, after: str | None) -> list[StoredHunk]:
    old, new = lines_of(before), lines_of(after)
    # difflib takes a line that is common in a long file for noise, so it gets only the part that differs.
    same = _same_at_start(old, new)
    head = max(same - CONTEXT_LINES, 0)
    tail = max(_same_at_start(old[same:][::-1], new[same:][::-1]) - CONTEXT_LINES, 0)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    hunks = []
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT_LINES):
        lines = []
        for tag, start, end, new_start, new_end in group:
            lines += [f"{' ' if tag == 'equal' else '-'}{line}" for line in old[start:end]]
            lines += [f"+{line}" for line in new[new_start:new_end] if tag != "equal"]
        hunks.append(StoredHunk(starts=(head + group[0][1], head + group[0][3]), lines=lines))
    return hunks


def _same_at_start(old: list[str], new: list[str]) -> int:
    shorter = min(len(old), len(new))
    return next((count for count in range(shorter) if old[count] != new[count]), shorter)


def unified(path: str, hunks: Sequence[StoredHunk], creates: bool, deletes: bool) -> str:
    def span(start: int, count: int) -> str:
        return f"{start + 1}" if count == 1 else f"{start + bool(count)},{count}"

    lines = [f"--- {'/dev/null' if creates else f'a/{path}'}\n", f"+++ {'/dev/null' if deletes else f'b/{path}'}\n"]
    for hunk in hunks:
        old, new = (span(start, len(hunk.side(sign))) for start, sign in zip(hunk.starts, "-+", strict=True))
        lines += [f"@@ -{old} +{new} @@\n", *hunk.lines]
    ended = (line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
    return "".join(ended) if hunks else ""


def applied(hunks: Sequence[StoredHunk], text: str) -> str:
    """Each hunk at the line that it names. Lines that stay keep their ends, and new ones take the file's."""
    old, new, done = lines_of(text), [], 0
    for hunk in hunks:
        new += old[done : hunk.starts[0]]
        done = hunk.starts[0]
        for line in hunk.lines:
            if line[0] == " ":
                new += old[done : done + 1]
            elif line[0] == "+":
                new.append(with_line_ends_of("".join(old[:1]), line[1:]) or "")
            done += line[0] != "+"
    return "".join([*new, *old[done:]])


def applied_by_context(hunks: Sequence[StoredHunk], text: str) -> str | None:
    """To a file that has changed since. None unless each hunk has exactly one place in it."""
    old = lines_of(with_lf(text))
    placed: list[StoredHunk] = []
    for hunk in hunks:
        done = placed[-1].starts[0] + len(placed[-1].side("-")) if placed else 0
        if not (found := next(_placements(hunk, old), None)) or found.starts[0] < done:
            return None
        placed.append(found)
    return applied(placed, text)


def _placements(hunk: StoredHunk, old: list[str]) -> Iterator[StoredHunk]:
    """With all its context first, and then with less."""
    above, below = hunk.context
    for fuzz in range(CONTEXT_LINES + 1):
        narrow = hunk.trimmed(min(fuzz, above), min(fuzz, below))
        wanted = [with_lf(line) for line in narrow.side("-")]
        places = [start for start in range(len(old)) if old[start : start + len(wanted)] == wanted]
        if wanted and len(places) == 1:
            yield StoredHunk(starts=(places[0], places[0]), lines=narrow.lines)
