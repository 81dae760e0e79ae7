# SPDX-License-Identifier: MIT
"""Finding and rewriting the integer `constexpr` constants of a C++ source."""

import functools
import re
from collections.abc import Mapping

_NOT_CODE = re.compile(r"""//(?:\\\r?\n|[^\n])*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*'""", re.DOTALL)
_CONSTANT = re.compile(r"\bconstexpr\s+[\w:\s]{1,80}?\s(\w+)\s*(?:=\s*([^;{}]+?)\s*;|\{\s*([^;{}]+?)\s*\})")
_INTEGER = re.compile(r"(-?(?:0x[\da-f']+|[1-9][\d']*|0))[ulz]*|(true|false)", re.IGNORECASE)


@functools.lru_cache(maxsize=64)
def code_only(source: str) -> str:
    """`source` with comments and literals blanked, at the same offsets and lines."""
    return _NOT_CODE.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), source)


def find_knobs(source: str) -> dict[str, int]:
    """The constants whose value is an integer or boolean literal."""
    knobs: dict[str, int] = {}
    for constant in _CONSTANT.finditer(code_only(source)):
        if literal := _INTEGER.fullmatch(constant[2] or constant[3]):
            knobs.setdefault(
                constant[1], int(literal[1].replace("'", ""), 0) if literal[1] else int(literal[2] == "true")
            )
    return knobs


def set_knobs(source: str, knobs: Mapping[str, int]) -> str:
    """Rewrites each definition of each knob, and no other byte."""
    for constant in reversed(list(_CONSTANT.finditer(code_only(source)))):
        group = 2 if constant[2] else 3
        if constant[1] in knobs and (literal := _INTEGER.fullmatch(constant[group])):
            value = knobs[constant[1]]
            start = constant.start(group)
            text, length = (str(value), len(literal[1])) if literal[1] else (str(bool(value)).lower(), len(literal[2]))
            source = source[:start] + text + source[start + length :]
    return source
