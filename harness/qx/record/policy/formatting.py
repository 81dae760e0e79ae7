# SPDX-License-Identifier: MIT
"""Whether two versions of a file differ in more than comments and layout."""

import ast
import json
import pprint
import re
from functools import lru_cache
from itertools import groupby
from typing import Any

from qx.base.errors import BadInput
from qx.base.files import digest, plain_text
from qx.base.yamlfile import load_data

_CPP_TOKEN = re.compile(
    r"""
      (?P<comment> //[^\n]* | /\*.*?\*/ )
    | (?:u8|[uUL])? R"(?P<delimiter>[^\s()\\]{0,16})\( .*? \)(?P=delimiter)"
    | (?:u8|[uUL])? (?: "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' )
    | (?P<directive> \#[ \t]*define[ \t]+\w+\(? )      # whether a space follows a macro's name matters
    | \.?\d (?: [eEpP][+-] | '\w | [\w.] )*
    | \w+
    | \+\+ | -- | -> | && | \|\| | :: | << | \#\# | [-+*/%&|^!=<>]=
    | \S | \n
    """,
    re.VERBOSE | re.DOTALL,
)


def same_meaning(path: str, one: str | None, other: str | None) -> bool:
    return one == other or (one is not None and other is not None and meaning(path, one) == meaning(path, other))


def same_but_for_layout(path: str, one: str | None, other: str | None) -> bool:
    """Their comments have the same words too, but for those with which clang-format closes a namespace."""

    def words(text: str | None) -> list[str]:
        return sorted(re.findall(r"\w+", re.sub(r"(?m)^(\s*\})\s*// namespace[\w: ]*", r"\1", text or "")))

    return words(one) == words(other) and same_meaning(path, one, other)


def meaning_digest(path: str, text: str | None) -> str | None:
    if text is None:
        return None
    # pprint sorts a mapping's keys, but is slow on a source's tokens.
    return digest((pprint.pformat if path.endswith(".yaml") else repr)(meaning(path, text)))


@lru_cache(maxsize=256)
def meaning(path: str, text: str) -> Any:
    """Equal for versions that do the same. A file that does not parse means its text."""
    text = plain_text(text)
    try:
        if path.endswith(".yaml"):
            return _without_prose(load_data(text, path), path)
        if path.endswith(".json"):
            return json.loads(text)
        return _python_meaning(text) if path.endswith(".py") else _cpp_meaning(text)
    except (BadInput, SyntaxError, ValueError, RecursionError):
        return text


def _without_prose(data: Any, path: str) -> Any:
    if not (path.endswith("/kernel.yaml") and isinstance(data, dict)):
        return data
    variants = data.get("variants")
    for described in [data, *(variants.values() if isinstance(variants, dict) else ())]:
        if isinstance(described, dict):
            described.pop("summary", None)
    return data


def _python_meaning(text: str) -> str:
    module = ast.parse(text)
    for node in ast.walk(module):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.dump(module)


def _cpp_meaning(text: str) -> list[object]:
    """Tokens, with each directive as one, and a run of includes in any order, since clang-format sorts them."""
    lines: list[list[str]] = [[]]
    for token in _CPP_TOKEN.finditer(text.replace("\\\n", "")):
        if token[0] == "\n":
            lines.append([])
        elif token["directive"]:
            lines[-1] += ["#", *token[0][1:].split()]
        elif not token["comment"]:
            lines[-1].append(token[0])
    tokens: list[object] = []
    for are_includes, run in groupby(filter(None, lines), lambda line: line[:2] == ["#", "include"]):
        for line in sorted(run) if are_includes else run:
            tokens += [tuple(line)] if line[0] == "#" else line
    return tokens
