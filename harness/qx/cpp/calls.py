# SPDX-License-Identifier: MIT
"""Where a name is called, and with what. Brackets decide, since a call in a macro's body is no whole syntax."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from qx.cpp.text import Span, code_only, compact

_MARK = re.compile(r"->|<<|[<>]=|[][(){}<>,;]")
_BRACKET = re.compile(r"[][(){}]")
_OPENING = re.compile(r"[\s\\]*([(<{])")


@dataclass(frozen=True)
class Call:
    name: str
    span: Span
    template_arguments: tuple[Span, ...]
    arguments: tuple[Span, ...]


def calls_in(source: str, name: str = r"[A-Za-z_]\w*") -> Iterator[Call]:
    """`name` is a pattern. What declares a function looks the same, so callers skip the outline's spans."""
    code = code_only(source)
    for found in re.finditer(rf"\b(?:{name})\b", code):
        opening, template_arguments = _OPENING.match(code, found.end()), list[Span]()
        if opening and opening[1] == "<":
            template_arguments, end = _split(code, opening.start(1))
            opening = _OPENING.match(code, end) if end else None
        if opening and opening[1] != "<":
            arguments, end = _split(code, opening.start(1))
            if end:
                yield Call(found[0], Span(found.start(), end), tuple(template_arguments), tuple(arguments))


def items_of(listed: str) -> list[str]:
    """The parts of `(a, f(b, c))` or `{1, 2}`."""
    return [compact(span.of(listed)) for span in _split(listed, 0)[0]]


def _split(code: str, start: int) -> tuple[list[Span], int]:
    """The parts between the bracket at `start` and its match, and where that ends; 0 if it has none."""
    parts, open_brackets, begin = list[Span](), [code[start]], start + 1
    for mark in _MARK.finditer(code, start + 1):
        token = mark[0]
        if token in (")", "]", "}", ";"):
            # Any `<` still open was a comparison.
            while open_brackets and open_brackets[-1] == "<":
                open_brackets.pop()
            if not open_brackets:
                break
        if token in "([{" or (token == "<" and re.match(r"\w", code[mark.start() - 1])):
            open_brackets.append(token)
        elif token in ")]}" or (token == ">" and open_brackets[-1] == "<"):
            open_brackets.pop()
        if not open_brackets or (token == "," and len(open_brackets) == 1):
            parts += [Span(begin, mark.start())] * bool(parts or open_brackets or code[begin : mark.start()].strip())
            begin = mark.end()
        if not open_brackets:
            return parts, mark.end()
    return [], 0


def bracketed(code: str, start: int) -> str:
    """What stands between the bracket at `start` and its match, or the end of the code."""
    depth = 0
    for mark in _BRACKET.finditer(code, start):
        depth += 1 if mark[0] in "([{" else -1
        if not depth:
            return code[start + 1 : mark.start()]
    return code[start + 1 :]
