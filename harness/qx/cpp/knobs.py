# SPDX-License-Identifier: MIT
"""Finding and rewriting the integer constants and macros of a C++ source."""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from qx.cpp.text import Span, code_only, macros_in, words_in
from qx.cpp.variables import variables_in

_INTEGER = re.compile(
    r"[\s\\({]*(?:(-?(?:0x[\da-f']+|[1-9][\d']*|0))[ulz]*|(true|false))[\s\\)}]*", re.IGNORECASE | re.ASCII
)
# Where one name is several of these, the first is the knob.
_KINDS = ("constexpr", "macro", "const")


@dataclass(frozen=True)
class Constant:
    name: str
    kind: Literal["constexpr", "macro", "const"]
    value: int
    literal: Span
    """Without its suffix."""
    is_local: bool = False


def integer_at(code: str, span: Span) -> tuple[int, Span] | None:
    """The value and the place of an integer or boolean literal, if that is all that `span` holds."""
    found = _INTEGER.fullmatch(code, span.start, span.end)
    if not found:
        return None
    if found[1]:
        return int(found[1].replace("'", ""), 0), Span(*found.span(1))
    return int(found[2] == "true"), Span(*found.span(2))


@functools.lru_cache(maxsize=256)
def constants_in(source: str) -> tuple[Constant, ...]:
    code, constants = code_only(source), []
    for macro in macros_in(source):
        if macro.parameters is None and (literal := integer_at(code, macro.body)):
            constants.append(Constant(macro.name, "macro", *literal))
    for variable in variables_in(source):
        qualifiers = words_in(variable.type) & {"constexpr", "const"}
        if qualifiers and "*" not in variable.type and (literal := integer_at(code, variable.value)):
            kind: Literal["constexpr", "const"] = "constexpr" if "constexpr" in qualifiers else "const"
            constants.append(Constant(variable.name, kind, *literal, is_local=variable.block is not None))
    return tuple(constants)


def definitions_of(constants: Iterable[Constant]) -> dict[str, list[Constant]]:
    """By name, those that a knob of that name means."""
    by_name: dict[str, list[Constant]] = {}
    for constant in sorted(constants, key=lambda each: _KINDS.index(each.kind)):
        known = by_name.setdefault(constant.name, [])
        known += [constant] * (not known or known[0].kind == constant.kind)
    return by_name


def find_knobs(source: str) -> dict[str, int]:
    """The constants and macros whose value is an integer or boolean literal."""
    return {name: found[0].value for name, found in definitions_of(constants_in(source)).items()}


def set_knobs(source: str, knobs: Mapping[str, int]) -> str:
    """Rewrites each definition of each knob, and no other byte."""
    defined = definitions_of(constants_in(source)) if knobs else {}
    return with_literals(source, {each.literal: knobs[name] for name in knobs for each in defined.get(name, [])})


def with_literals(source: str, values: Mapping[Span, int]) -> str:
    for span in sorted(values, key=lambda span: -span.start):
        is_boolean = span.of(source).isalpha()
        text = str(bool(values[span])).lower() if is_boolean else str(values[span])
        source = source[: span.start] + text + source[span.end :]
    return source
