# SPDX-License-Identifier: MIT
"""The syntax tree of a source. No header is read and no macro expanded, so any file parses, in milliseconds."""

import functools
import re
from collections.abc import Iterable, Iterator

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser, Query, QueryCursor

from qx.cpp.text import DIRECTIVE, Span, blanked, code_only, macros_in

_CPP = Language(tree_sitter_cpp.language())
# The grammar allows attributes in fewer places than SYCL puts them, and knows no macro that stands for one.
_ATTRIBUTE = re.compile(
    r"\[\[[^;{}]*?\]\]|\b(?:__attribute__|__declspec|__launch_bounds__|_Pragma)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
    r"|\b(?:__\w*(?:inline|restrict)\w*|__(?:host|device|global)__|[A-Z_]*(?:_EXTERNAL|_INLINE|_API|_EXPORT|_RESTRICT))\b"
)
# A macro alone on its line stands for whole statements or declarations, and needs no semicolon.
_LONE_MACRO = re.compile(
    r"(?<=[;{}])(?:\s*\b[A-Z_][A-Z0-9_]{2,}\((?:[^(){};]|\([^(){};]*\))*\)[ \t\r]*(?=\n\s*[\w}]))+"
)


@functools.lru_cache(maxsize=32)
def tree_of(source: str) -> Node:
    """With every branch of each #if, and without the directives themselves."""
    code = _without(code_only(source), DIRECTIVE.finditer(code_only(source)))
    marks = [*DIRECTIVE.finditer(code_only(source)), *_ATTRIBUTE.finditer(code), *_LONE_MACRO.finditer(code)]
    return _parse(_without(source, marks))


def macro_tree_of(source: str) -> Node:
    """The bodies of its macros alone, each where it stands."""
    characters = list(blanked(source) + " ")
    for macro in macros_in(source):
        characters[macro.body.start : macro.body.end + 1] = macro.body.of(code_only(source)).replace("\\", " ") + ";"
    return _parse("".join(characters))


def span_of(node: Node) -> Span:
    return Span(node.start_byte, node.end_byte)


def nodes_of(root: Node, *kinds: str) -> list[Node]:
    """Those of these kinds at any depth, in the order of the source."""
    return sorted(QueryCursor(_query(kinds)).captures(root).get("node", []), key=lambda node: node.start_byte)


def ancestors(node: Node) -> Iterator[Node]:
    while parent := node.parent:
        yield (node := parent)


def innermost_declarator(node: Node, stop: str = "") -> Node:
    """The name in `*const name[4]` or `name = 1`; or the first declarator of the kind `stop` on the way there."""
    while node.type != stop and node.type.endswith("declarator"):
        inner = node.child_by_field_name("declarator") or next(iter(node.named_children), None)
        if inner is None:
            break
        node = inner
    return node


@functools.cache
def _query(kinds: tuple[str, ...]) -> Query:
    return Query(_CPP, f"[{' '.join(f'({kind})' for kind in kinds)}] @node")


def _without(text: str, marks: Iterable[re.Match[str]]) -> str:
    pieces, done = [], 0
    for start, end in sorted(mark.span() for mark in marks):
        pieces += [text[done:start], blanked(text[max(start, done) : end])]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _parse(text: str) -> Node:
    # One byte for each character, so that the tree's offsets are the text's.
    return Parser(_CPP).parse(re.sub(r"[^\0-\x7f]", "_", text.replace("\ufeff", " ")).encode()).root_node
