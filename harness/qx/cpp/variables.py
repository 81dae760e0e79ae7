# SPDX-License-Identifier: MIT
"""The variables of a source, at any depth, with what each starts as."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from qx.cpp.syntax import ancestors, innermost_declarator, macro_tree_of, nodes_of, span_of, tree_of
from qx.cpp.text import Span, code_only, compact, macros_in

_BLOCKS = ("compound_statement", "for_statement", "for_range_loop")


@dataclass(frozen=True)
class Variable:
    name: str
    type: str
    """With its qualifiers, and a `*` for a pointer."""
    value: Span
    """Its initializer as written, with any braces or parentheses. For a loop over a range, that range."""
    block: Span | None
    """The block that can see it; None for one outside any function."""
    is_element: bool = False
    """It runs over `value`."""


@functools.lru_cache(maxsize=256)
def variables_in(source: str) -> tuple[Variable, ...]:
    code = code_only(source)
    found = list(_variables(tree_of(source), code))
    if any("const" in macro.body.of(code) for macro in macros_in(source)):
        found += _variables(macro_tree_of(source), code)
    return tuple(sorted(found, key=lambda variable: variable.value.start))


def _variables(root: Node, code: str) -> Iterator[Variable]:
    for node in nodes_of(root, "declaration", "field_declaration", "for_range_loop"):
        declarators, kind = node.children_by_field_name("declarator"), node.child_by_field_name("type")
        if not (declarators and kind):
            continue
        is_loop = node.type == "for_range_loop"
        spelled = compact(code[(kind if is_loop else node).start_byte : declarators[0].start_byte])
        block = node if is_loop else next((each for each in ancestors(node) if each.type in _BLOCKS), None)
        for declarator in declarators:
            name = innermost_declarator(declarator)
            if value := node.child_by_field_name("right") if is_loop else _initializer(node, declarator):
                stars = "*" * code.count("*", declarator.start_byte, name.start_byte)
                visible = span_of(block) if block else None
                yield Variable(span_of(name).of(code), spelled + stars, span_of(value), visible, is_loop)


def _initializer(node: Node, declarator: Node) -> Node | None:
    if node.type == "field_declaration":
        following = declarator.next_named_sibling
        return following if following in node.children_by_field_name("default_value") else None
    # Inside a function, `vector<float> x(n)` reads as a declaration of a function.
    is_ambiguous = declarator.type == "function_declarator" and node.parent and node.parent.type in _BLOCKS
    return declarator.child_by_field_name("parameters" if is_ambiguous else "value")
