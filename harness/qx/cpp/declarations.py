# SPDX-License-Identifier: MIT
"""What a C++ source defines outside function bodies: functions, methods, classes, aliases and enumerations."""

import functools
import re
from dataclasses import dataclass, field, replace

from tree_sitter import Node

from qx.cpp.syntax import innermost_declarator, span_of, tree_of
from qx.cpp.text import Span, code_only, compact

_CLASSES = ("class_specifier", "struct_specifier", "union_specifier")
_NAMES = ("identifier", "field_identifier", "type_identifier")
_LAUNCH = re.compile(r"\b(submit|parallel_for\w*|single_task|nd_launch)\s*[(<]")


@dataclass(frozen=True)
class Parameter:
    type: str
    """`typename` for a template's type parameter."""
    name: str
    default: str = ""


@dataclass(frozen=True)
class NameScope:
    namespace: tuple[str, ...] = ()
    """An unnamed namespace is an empty string."""
    owner: str = ""
    """The class, for a method."""
    owner_template: tuple[Parameter, ...] = ()
    is_public: bool = True


@dataclass(frozen=True)
class Function:
    name: str
    scope: NameScope
    template: tuple[Parameter, ...]
    specifiers: str
    """What stands before the name, such as `static` and the return type."""
    parameters: tuple[Parameter, ...]
    span: Span
    body: str
    """Without comments and literals. A constructor's begins with its members' initializers."""

    @property
    def title(self) -> str:
        return "::".join(filter(None, [self.scope.owner, self.name]))

    @property
    def qualified_name(self) -> str:
        return qualified(self.scope.namespace, self.title)

    @property
    def is_static(self) -> bool:
        return "static" in self.specifiers.split()

    @property
    def is_constructor(self) -> bool:
        return self.name == self.scope.owner.rpartition("::")[2]

    @property
    def is_visible(self) -> bool:
        is_local = "" in self.scope.namespace or (self.is_static and not self.scope.owner)
        return self.scope.is_public and not is_local

    @property
    def has_no_symbol(self) -> bool:
        return bool(self.template or self.scope.owner_template) or "inline" in self.specifiers.split()

    @property
    def launches(self) -> bool:
        return bool(_LAUNCH.search(self.body))


@dataclass
class Outline:
    functions: list[Function] = field(default_factory=list)
    definitions: list[tuple[str, Span]] = field(default_factory=list)
    """Each name that code elsewhere can use, with all that using it reaches. A method counts under its class."""
    promised: list[tuple[str, Span]] = field(default_factory=list)
    """Functions and variables that are declared without a definition."""
    aliases: dict[str, str] = field(default_factory=dict)
    enums: dict[str, dict[str, int | None]] = field(default_factory=dict)
    """By qualified name. A value is None where it is no plain number."""


def qualified(namespace: tuple[str, ...], name: str) -> str:
    return "::".join(filter(None, [*namespace, name]))


@functools.lru_cache(maxsize=512)
def outline_of(source: str) -> Outline:
    reader = _Reader(code_only(source))
    pending = [(tree_of(source), NameScope())]
    while pending:
        pending += reversed(reader.read(*pending.pop()))
    return reader.outline


def functions_in(source: str) -> list[Function]:
    return outline_of(source).functions


class _Reader:
    def __init__(self, code: str) -> None:
        self.code, self.outline = code, Outline()

    def read(self, node: Node, scope: NameScope) -> list[tuple[Node, NameScope]]:
        """Notes what `node` declares, and returns the nodes in it that may declare more."""
        body, name = node.child_by_field_name("body"), self._field(node, "name")
        match node.type:
            case "namespace_definition" if body:
                return [(body, replace(scope, namespace=(*scope.namespace, *name.replace(" ", "").split("::"))))]
            case "function_definition" if self._function(node, scope):
                return []
            case kind if kind in _CLASSES:
                return self._class(node, body, name, scope) if body else []
            case "enum_specifier":
                self._enum(node, name, scope)
                return []
            case "alias_declaration":
                self.outline.aliases[name] = self._field(node, "type")
                self._define(name, node, scope)
            case "type_definition" | "declaration":
                self._declaration(node, scope)
        return [(child, scope) for child in node.named_children if child.named_child_count]

    def _text(self, node: Node | None) -> str:
        return compact(span_of(node).of(self.code)) if node else ""

    def _field(self, node: Node, name: str) -> str:
        return self._text(node.child_by_field_name(name))

    def _define(self, name: str, node: Node, scope: NameScope) -> None:
        if not scope.owner:
            self.outline.definitions.append((name, span_of(_with_template(node))))

    def _function(self, node: Node, scope: NameScope) -> bool:
        outer, body = node.child_by_field_name("declarator"), node.child_by_field_name("body")
        declarator = outer and innermost_declarator(outer, stop="function_declarator")
        if not (declarator and body and declarator.type == "function_declarator"):
            return False
        spelled = re.sub(r"\s", "", self._field(declarator, "declarator"))
        *qualifiers, name = re.sub(r"(?<=\w)(?<!operator)<.*?>(?=::|$)", "", spelled).split("::")
        self._define(name, node, scope)
        if qualifiers:
            # Only the class's own declaration could tell it from a namespace, and either is spelled the same.
            self._define(qualifiers[-1], node, scope)
            scope = replace(scope, owner="::".join(qualifiers))
        specifiers = compact(self.code[node.start_byte : declarator.start_byte])
        parameters = self._parameters(declarator.child_by_field_name("parameters"))
        text, span = self.code[declarator.end_byte : body.end_byte], span_of(_with_template(node))
        self.outline.functions.append(Function(name, scope, self._template(node), specifiers, parameters, span, text))
        return True

    def _class(self, node: Node, body: Node, name: str, scope: NameScope) -> list[tuple[Node, NameScope]]:
        name = name.partition("<")[0].strip()
        self._define(name, node, scope)
        owner = "::".join(filter(None, [scope.owner, name]))
        is_public, members = node.type != "class_specifier", []
        for member in body.named_children:
            if member.type == "access_specifier":
                is_public = self._text(member).startswith("public")
            members.append(
                (member, NameScope(scope.namespace, owner, self._template(node), scope.is_public and is_public))
            )
        return members

    def _enum(self, node: Node, name: str, scope: NameScope) -> None:
        body, members = node.child_by_field_name("body"), dict[str, int | None]()
        if not body:
            return
        following: int | None = 0
        for member in (each for each in body.named_children if each.type == "enumerator"):
            if written := self._field(member, "value"):
                following = int(written) if written.isdecimal() else None
            members[self._field(member, "name")] = following
            following = None if following is None else following + 1
        name = name or self._field(node.parent or node, "declarator")
        self.outline.enums[qualified((*scope.namespace, scope.owner), name)] = members

    def _declaration(self, node: Node, scope: NameScope) -> None:
        for declarator in node.children_by_field_name("declarator"):
            name = self._text(innermost_declarator(declarator)).rpartition("::")[2]
            is_function = innermost_declarator(declarator, stop="function_declarator").type == "function_declarator"
            if node.type == "type_definition":
                self.outline.aliases[name] = self._field(node, "type") + "*" * self._text(declarator).count("*")
            if node.type == "declaration" and (is_function or self._text(node).startswith("extern ")):
                self.outline.promised += [(name, span_of(node))] * (not scope.owner)
            else:
                self._define(name, node, scope)

    def _template(self, node: Node) -> tuple[Parameter, ...]:
        return self._parameters(_with_template(node).child_by_field_name("parameters"))

    def _parameters(self, listed: Node | None) -> tuple[Parameter, ...]:
        nodes = [node for node in (listed.named_children if listed else []) if node.type.endswith("declaration")]
        return tuple(parameter for parameter in map(self._parameter, nodes) if parameter.type != "void")

    def _parameter(self, node: Node) -> Parameter:
        if "type_parameter" in node.type or "template_template" in node.type:
            name = next((self._text(each) for each in node.named_children if each.type in _NAMES), "")
            return Parameter("typename" + "..." * ("variadic" in node.type), name, self._field(node, "default_type"))
        declarator = node.child_by_field_name("declarator")
        inner = declarator and innermost_declarator(declarator)
        if not (declarator and inner and inner.type in _NAMES):
            return Parameter(self._text(node).partition("=")[0].strip(), "", self._field(node, "default_value"))
        spelled = compact(re.sub(r"\b\w*restrict\w*", "", self.code[node.start_byte : inner.start_byte], flags=re.I))
        is_array = "[" in self.code[inner.end_byte : declarator.end_byte]
        return Parameter(spelled + "*" * is_array, self._text(inner), self._field(node, "default_value"))


def _with_template(node: Node) -> Node:
    return node.parent if node.parent and node.parent.type == "template_declaration" else node
