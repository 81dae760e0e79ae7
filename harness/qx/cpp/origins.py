# SPDX-License-Identifier: MIT
"""Following an argument back through its callers, to the places that give it a value."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from qx.cpp.calls import Call, calls_in, items_of
from qx.cpp.declarations import Function, functions_in, outline_of
from qx.cpp.includes import included_files
from qx.cpp.knobs import constants_in, integer_at
from qx.cpp.suffixes import HEADER_SUFFIXES
from qx.cpp.text import Macro, Span, code_only, compact, line_at, macros_in
from qx.cpp.variables import variables_in

_DEEPEST, _MOST_FILES = 6, 64
_CAST = re.compile(r"\s*(?:static_cast<[^()]*>\s*\((.*)\)|\(\s*[\w: ]+\)\s*(\w.*?))\s*", re.DOTALL)


@dataclass(frozen=True)
class CallerFiles:
    """The files in which callers are looked for."""

    naming: Callable[[str], Mapping[str, str]]
    """Those that may name a word, by path."""
    read: Callable[[str], str | None]
    folders: Sequence[str] = ()
    """Where headers are found."""


@dataclass(frozen=True)
class Origin:
    path: str
    line: int
    text: str
    values: tuple[int, ...] = ()
    """Empty where the text is computed at run time."""
    literal: Span | None = None
    """The one number that an edit could change."""

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"


def call_sites(path: str, callee: Function | Macro, search: CallerFiles) -> Iterator[tuple[str, str, Call]]:
    """Each caller's path and text. A file with a function of its own by that name calls that one."""
    name, text = callee.name, search.read(path) or ""
    is_local = (
        isinstance(callee, Macro) or not callee.is_visible or any(each.name == "main" for each in functions_in(text))
    )
    naming = {path: text} if is_local and not path.endswith(HEADER_SUFFIXES) else search.naming(name)
    nearest = sorted(naming, key=lambda other: -len(posixpath.commonprefix([other, path])))[:_MOST_FILES]
    for caller, text in ((other, naming[other]) for other in nearest):
        own = [function.span for function in functions_in(text) if function.name == name]
        macros = [macro.body for macro in macros_in(text) if macro.name == name]
        if (own or macros) and caller != path:
            continue
        declaring = [*own, *(span for promised, span in outline_of(text).promised if promised == name)]
        for call in calls_in(text, re.escape(name)):
            is_definition = any(body.start == call.span.end for body in macros)
            if not is_definition and not any(span.holds(call.span.start) for span in declaring):
                yield caller, text, call


def origins_of(path: str, function: Function, parameter: str, search: CallerFiles, depth: int = 0) -> list[Origin]:
    """For a parameter of the function, or of its template."""
    in_template = any(each.name == parameter for each in function.template)
    listed = function.template if in_template else function.parameters
    index = [each.name for each in listed].index(parameter)
    required = sum(not each.default for each in function.parameters)
    origins, uses_default = [], True
    for caller, text, call in call_sites(path, function, search):
        passed = call.template_arguments if in_template else call.arguments
        if required <= len(call.arguments) <= len(function.parameters) and index < len(passed):
            origins += _traced(caller, text, passed[index], search, depth + 1)
            uses_default = False
    if uses_default and listed[index].default:
        text = search.read(path) or ""
        if found := re.compile(rf"\b{parameter}\s*=([^,>)]+)").search(code_only(text), function.span.start):
            origins += _traced(path, text, Span(*found.span(1)), search, depth + 1)
    return list(dict.fromkeys(origins))


def _traced(path: str, text: str, span: Span, search: CallerFiles, depth: int) -> list[Origin]:
    code = code_only(text)
    while cast := _CAST.fullmatch(code, span.start, span.end):
        span = Span(*cast.span(1 if cast[1] else 2))
    written = compact(span.of(code))
    line = line_at(text, span.end - len(span.of(code).lstrip(" \t\r\n\\")))
    if literal := integer_at(code, span):
        return [Origin(path, line, written, (literal[0],), literal[1])]
    if written.startswith("{") and all(item.rstrip("uUlL").isdecimal() for item in items_of(written) if item):
        return [Origin(path, line, written, tuple(int(item.rstrip("uUlL")) for item in items_of(written) if item))]
    named = (
        _named(path, text, written, span.start, search, depth) if written.isidentifier() and depth < _DEEPEST else []
    )
    return named or [Origin(path, line, written)]


def _named(path: str, text: str, name: str, offset: int, search: CallerFiles, depth: int) -> list[Origin]:
    for macro in macros_in(text):
        if macro.body.holds(offset) and macro.parameters and name in macro.parameters:
            index, calls = macro.parameters.index(name), call_sites(path, macro, search)
            passed = [(at, other, call.arguments[index]) for at, other, call in calls if index < len(call.arguments)]
            return [origin for each in passed for origin in _traced(*each, search, depth + 1)]
    earlier = [each for each in variables_in(text) if each.name == name and each.value.end <= offset]
    if local := [each for each in earlier if each.block and each.block.holds(offset)]:
        return _traced(path, text, local[-1].value, search, depth + 1)
    for function in functions_in(text):
        if function.span.holds(offset) and any(
            each.name == name for each in (*function.template, *function.parameters)
        ):
            return origins_of(path, function, name, search, depth)
    if outer := [each for each in earlier if not each.block]:
        return _traced(path, text, outer[-1].value, search, depth + 1)
    return [
        Origin(at, line_at(other, each.literal.start), each.literal.of(other), (each.value,), each.literal)
        for at, other in ({path: text} | included_files({path: text}, search.folders, search.read)).items()
        for each in constants_in(other)
        if each.name == name and not each.is_local
    ]
