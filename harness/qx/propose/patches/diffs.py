# SPDX-License-Identifier: MIT
"""Reading unified diffs as `git diff` and `diff -u` write them, and applying their hunks to a text."""

import codecs
import re
from dataclasses import dataclass, field

from qx.base.errors import BadInput
from qx.base.files import BOM

_HUNK_HEADER = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@")
_MOVE = re.compile(r"(rename|copy) (from|to) (.+)")
_NOT_TEXT = re.compile(r"GIT binary patch$|Binary files .* differ$|(new file mode|new mode|index \S+) 1[26]0000$")
_REMAKE = "Make the patch again with `git diff`"


@dataclass
class Hunk:
    line: int
    """Of its header, in the diff."""
    start: int
    """How many lines of the old file come before it."""
    body: list[tuple[str, str]] = field(default_factory=list)
    """Each line's mark (space, - or +), and its text without the line ending."""
    unended: str = ""
    """The marks of the lines that end their file without a newline."""

    def side(self, marks: str) -> list[str]:
        """For matching, so without the trailing blanks that editors add and strip."""
        return [text.rstrip(" \t") for mark, text in self.body if mark in marks]


@dataclass
class FileDiff:
    line: int
    old: str | None
    """As the diff spells it. None for /dev/null."""
    new: str | None
    hunks: list[Hunk] = field(default_factory=list)
    moved: str | None = None
    """`rename` or `copy`. Git writes the paths of those without a/ and b/."""


def split_lines(text: str) -> list[str]:
    """With their endings. Not str.splitlines, which also splits at form feeds."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _bare(line: str) -> str:
    return line.removeprefix(BOM).rstrip("\r\n")


def parse(text: str, name: str) -> list[FileDiff]:
    lines = [_bare(line) for line in split_lines(text)]
    files: list[FileDiff] = []
    at = 0
    while at < len(lines):
        line = lines[at]
        at += 1
        if _NOT_TEXT.match(line):
            raise BadInput(f"{name}:{at}: changes a binary file, a link or a submodule. Keep to text files.")
        if move := _MOVE.fullmatch(line):
            if move[2] == "from":
                files.append(FileDiff(at, _path(move[3]), None, moved=move[1]))
            elif files:
                files[-1].new = _path(move[3])
        elif _is_file_header(lines, at - 1):
            old, new = _path(line[4:]), _path(lines[at][4:])
            if not (files and files[-1].moved and not files[-1].hunks and (new or "").endswith(files[-1].new or "\0")):
                files.append(FileDiff(at, old, new))
            at += 1
        elif line.startswith("@@"):
            if not files:
                raise BadInput(f"{name}:{at}: a hunk without `---` and `+++` lines above it. {_REMAKE}.")
            at = _read_hunk(lines, at, name, files[-1])
    if not files:
        raise BadInput(f"{name}:1: not a unified diff: it has no `---` and `+++` lines. {_REMAKE} or `diff -u`.")
    return files


def _is_file_header(lines: list[str], at: int) -> bool:
    return [line[:4] for line in lines[at : at + 2]] == ["--- ", "+++ "]


def _path(spelled: str) -> str | None:
    path = spelled.split("\t")[0].strip()
    if len(path) > 1 and path[0] == path[-1] == '"':
        path = codecs.escape_decode(path[1:-1].encode(), "replace")[0].decode(errors="replace")
    return None if path == "/dev/null" else path


def _read_hunk(lines: list[str], at: int, name: str, file: FileDiff) -> int:
    """Reads the hunk whose header is just above `lines[at]`, and returns where it ends."""
    header = _HUNK_HEADER.match(lines[at - 1])
    miscounted = BadInput(f"{name}:{at}: the hunk does not have the lines that its header counts. {_REMAKE}.")
    if not header:
        raise miscounted
    old_left, new_left = int(header[2] or 1), int(header[3] or 1)
    hunk = Hunk(at, int(header[1]) - bool(old_left))
    while at < len(lines) and (old_left or new_left or lines[at].startswith("\\")):
        # Editors strip the space that marks an empty line of context.
        mark, text = lines[at][:1] or " ", lines[at][1:]
        at += 1
        if mark == "\\" and hunk.body:
            hunk.unended += hunk.body[-1][0]
            continue
        old_left -= mark in " -"
        new_left -= mark in " +"
        if mark not in " -+" or min(old_left, new_left) < 0:
            raise miscounted
        hunk.body.append((mark, text.removeprefix(BOM)))
    following = lines[at] if at < len(lines) else ""
    goes_on = following.startswith(("+", "-", " ")) and following.strip() not in ("", "--")
    if old_left or new_left or (goes_on and not _is_file_header(lines, at)):
        raise miscounted
    file.hunks.append(hunk)
    return at


def apply(hunks: list[Hunk], before: str, path: str, name: str) -> str:
    """Lines that stay keep their bytes; new lines get the file's own line ending."""
    old = split_lines(before.removeprefix(BOM))
    bare = [_bare(line).rstrip(" \t") for line in old]
    newline = "\r\n" if old and old[0].endswith("\r\n") else "\n"
    result: list[str] = []
    done = drift = 0
    for hunk in hunks:
        start = _find(hunk.side(" -"), bare, done, hunk.start + drift)
        if start is None:
            raise _does_not_apply(hunk, bare, path, name)
        result += old[done:start]
        done, drift = start, start - hunk.start
        for mark, text in hunk.body:
            if mark != "-":
                result.append(text + newline if mark == "+" else old[done])
            done += mark != "+"
        if "+" in hunk.unended:
            result[-1] = _bare(result[-1])
    result += old[done:]
    ended = [line if line.endswith("\n") else line + newline for line in result[:-1]]
    return BOM * before.startswith(BOM) + "".join(ended + result[-1:])


def _find(wanted: list[str], lines: list[str], earliest: int, expected: int) -> int | None:
    """The start of the occurrence nearest to where the diff expects it."""
    if not wanted:
        return expected if earliest <= expected <= len(lines) else None
    if expected >= earliest and lines[expected : expected + len(wanted)] == wanted:
        return expected
    # Searching in text, not in lists, keeps a long hunk in a repetitive file from taking quadratic time.
    needle, haystack = ("\n" + "".join(f"{line}\n" for line in part) for part in (wanted, lines[earliest:]))
    middle = sum(len(line) + 1 for line in lines[earliest : max(expected, earliest)])
    places = (haystack.find(needle, middle), haystack.rfind(needle, 0, middle + len(needle)))
    starts = [earliest + haystack.count("\n", 0, place) for place in places if place >= 0]
    return min(starts, key=lambda start: abs(start - expected), default=None)


def _does_not_apply(hunk: Hunk, lines: list[str], path: str, name: str) -> BadInput:
    if hunk.side(" +") and _find(hunk.side(" +"), lines, 0, hunk.start) is not None:
        return BadInput(f"{name}:{hunk.line}: does not apply: {path} already has this change. Remove the hunk.")
    present = set(lines)
    missing = next((f"the line {text!r:.100}" for text in hunk.side(" -") if text not in present), "its lines in order")
    return BadInput(f"{name}:{hunk.line}: does not apply: {path} does not have {missing}. {_REMAKE} from today's file.")
