# SPDX-License-Identifier: MIT
"""What comes before parsing: comments, literals, directives and macros. Offsets are always those of the source."""

import functools
import re
from dataclasses import dataclass

_NOT_CODE = re.compile(
    r"""//(?:\\\r?\n|[^\n])*|/\*.*?\*/|\b(?:u8|[uUL])?R"([^\s()\\]{0,16})\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|"""
    r"""(?<!\w)'(?:\\.|[^'\\\n])*'""",
    re.DOTALL,
)
DIRECTIVE = re.compile(r"^[ \t\ufeff]*#(?:\\\r?\n|[^\n])*", re.MULTILINE)
_DEFINE = re.compile(r"\ufeff?\s*#\s*define\s+(\w+)(?:\(([^)]*)\))?")
_WORD = re.compile(r"\b[A-Za-z_]\w*")


@dataclass(frozen=True)
class Span:
    start: int
    end: int

    def holds(self, offset: int) -> bool:
        return self.start <= offset < self.end

    def of(self, text: str) -> str:
        return text[self.start : self.end]


@dataclass(frozen=True)
class Macro:
    name: str
    parameters: tuple[str, ...] | None
    """None where it takes no parentheses."""
    body: Span


def blanked(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))


@functools.lru_cache(maxsize=512)
def code_only(source: str) -> str:
    """`source` with comments and literals blanked, at the same offsets and lines."""
    return _NOT_CODE.sub(lambda found: blanked(found[0]), source)


def words_in(code: str) -> set[str]:
    return set(_WORD.findall(code))


def compact(code: str) -> str:
    """On one line, with single spaces."""
    return " ".join(code.replace("\\\r\n", " ").replace("\\\n", " ").split())


def line_at(source: str, offset: int) -> int:
    return source.count("\n", 0, offset) + 1


def substituted(code: str, values: dict[str, str]) -> str:
    """With each unqualified use of a name replaced."""
    return re.sub(r"(?<![\w.])(?<!::)(?<!->)[A-Za-z_]\w*", lambda found: values.get(found[0], found[0]), code)


@functools.lru_cache(maxsize=512)
def macros_in(source: str) -> tuple[Macro, ...]:
    code, macros = code_only(source), []
    for directive in DIRECTIVE.finditer(code):
        if found := _DEFINE.match(code, directive.start(), directive.end()):
            parameters = None if found[2] is None else tuple(_WORD.findall(found[2]))
            macros.append(Macro(found[1], parameters, Span(found.end(), directive.end())))
    return tuple(macros)
