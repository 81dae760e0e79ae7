# SPDX-License-Identifier: MIT
"""Reading unified diffs as `git diff` and `diff -u` write them, and applying their hunks to a text."""

import codecs
import operator
import re
from dataclasses import dataclass, field

from unidiff.errors import UnidiffParseError
from unidiff.patch import Hunk as ParsedHunk
from unidiff.patch import PatchSet

from qx.base.errors import BadInput
from qx.base.files import BOM, without_bom

_MOVE = re.compile(r"(rename|copy) (from|to) (.+)")
_NOT_TEXT = re.compile(r"GIT binary patch$|Binary files .* differ$|(new file mode|new mode|index \S+) 1[26]0000$")
_REMAKE = "Make the patch again with `git diff`"


@dataclass
class Hunk:
    line: int
    """Of its header, in the diff."""
    start: int
    """How many lines of the old file come before it."""
    body: list[tuple[str, str]]
    """Each line's mark (space, - or +), and its text without the line ending."""
    unended: bool
    """It adds a line that ends the file without a newline."""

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
    return without_bom(line).rstrip("\r\n")


def parse(text: str, name: str) -> list[FileDiff]:
    # By their numbers. The last stands for the end, so that every line of the diff has one after it.
    lines = dict(enumerate([*map(_bare, split_lines(text)), "end"], 1))
    moves = _moves(lines, name)
    edits = _edits(lines, name)
    files: list[FileDiff] = []
    for file in sorted([*moves, *edits], key=lambda file: file.line):
        last = files[-1] if files else None
        if last and last.moved and not last.hunks and file.hunks and (file.new or "").endswith(last.new or "\0"):
            last.hunks = file.hunks
        else:
            files.append(file)
    if not files:
        raise BadInput(f"{name}:1: not a unified diff: it has no `---` and `+++` lines. {_REMAKE} or `diff -u`.")
    return files


def _moves(lines: dict[int, str], name: str) -> list[FileDiff]:
    """From git's own headers, which unidiff misreads where a path has a space and no a/ before it."""
    moves = []
    for number, line in lines.items():
        if _NOT_TEXT.match(line):
            raise BadInput(f"{name}:{number}: changes a binary file, a link or a submodule. Keep to text files.")
        if move := _MOVE.fullmatch(line):
            if move[2] == "from":
                moves.append(FileDiff(number, _path(move[3]), None, moved=move[1]))
            elif moves:
                moves[-1].new = _path(move[3])
    return moves


def _edits(lines: dict[int, str], name: str) -> list[FileDiff]:
    headers = [number for number, line in lines.items() if line.startswith("@@")]
    unread = iter([f"{line}\n" if line[:1] in " +-@\\" else "not for unidiff\n" for line in lines.values()])
    try:
        patched = PatchSet(unread)
    except (UnidiffParseError, ValueError) as error:
        # Its errors name no line, but it has read no further than the one at fault.
        at = len(lines) - operator.length_hint(unread)
        if earlier := [header for header in headers if header < at]:
            raise _miscounted(name, earlier[-1]) from error
        raise BadInput(f"{name}:{at}: a hunk without `---` and `+++` lines right above it. {_REMAKE}.") from error
    edits = []
    for file in patched:
        hunks = [_hunk(hunk, lines, name) for hunk in file if hunk.source or hunk.target]
        edits.append(FileDiff((file.diff_line_no or 0) - 1, _path(file.source_file), _path(file.target_file), hunks))
    # unidiff skips a malformed header, and its hunk with it.
    if skipped := set(headers) - {hunk.line for edit in edits for hunk in edit.hunks}:
        raise _miscounted(name, min(skipped))
    return edits


def _hunk(hunk: ParsedHunk, lines: dict[int, str], name: str) -> Hunk:
    body = {line.diff_line_no: line for line in hunk if line.diff_line_no}
    header, after = min(body) - 1, max(body) + 1
    after += lines[after].startswith("\\")
    # unidiff drops lines beyond the header's count, which would apply a part of the change. `--` begins a signature.
    goes_on = lines[after].startswith(("+", "-", " ")) and lines[after].strip() not in ("", "--")
    if goes_on and not (lines[after].startswith("--- ") and lines[after + 1].startswith("+++ ")):
        raise _miscounted(name, header)
    return Hunk(
        line=header,
        start=hunk.source_start - bool(hunk.source_length),
        body=[(line.line_type, _bare(line.value)) for line in body.values() if line.line_type != "\\"],
        unended=any(line.is_added and lines[number + 1].startswith("\\") for number, line in body.items()),
    )


def _miscounted(name: str, header: int) -> BadInput:
    return BadInput(f"{name}:{header}: the hunk does not have the lines that its header counts. {_REMAKE}.")


def _path(spelled: str) -> str | None:
    path = spelled.split("\t")[0].strip()
    if len(path) > 1 and path[0] == path[-1] == '"':
        path = codecs.escape_decode(path[1:-1].encode(), "replace")[0].decode(errors="replace")
    return None if path == "/dev/null" else path


def apply(hunks: list[Hunk], before: str, path: str, name: str) -> str:
    """Lines that stay keep their bytes; new lines get the file's own line ending."""
    old = split_lines(without_bom(before))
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
        if hunk.unended:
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
