# SPDX-License-Identifier: MIT
"""What a C++ source defines at namespace scope. It reads text and expands no macro; the compiler has the last word."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from qx.base.files import without_bom
from qx.cpp.knobs import code_only

_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\r?\n|[^\n])*", re.MULTILINE)
_ATTRIBUTE = re.compile(r"\[\[.*?\]\]|__attribute__\s*\(\(.*?\)\)", re.DOTALL)
_NAMESPACE = re.compile(r"(?:inline )?namespace\b ?([\w: ]*)")
_ENUM = re.compile(r"(?:typedef )?enum (?:class |struct )?(\w+)")
_FUNCTION = re.compile(r"([^()]*?[\s*&>])((?:\w+::)*\w+) ?\((.*)\)(?: ?(?:const|noexcept|->[^()]*))*")
_PARAMETER = re.compile(r"(.*[\s*&>])(\w+)")


@dataclass(frozen=True)
class Parameter:
    type: str
    name: str
    has_default: bool = False


@dataclass(frozen=True)
class Function:
    name: str
    namespace: tuple[str, ...]
    """An unnamed namespace is an empty string."""
    specifiers: str
    """All that stands before the name: the template head, `static`, the return type."""
    parameters: tuple[Parameter, ...]
    body: str

    @property
    def qualified_name(self) -> str:
        return qualified(self.namespace, self.name)

    @property
    def is_template(self) -> bool:
        return self.specifiers.startswith("template")

    @property
    def is_visible(self) -> bool:
        return "" not in self.namespace and not re.search(r"\bstatic\b", self.specifiers)

    @property
    def takes_queue(self) -> bool:
        return any(re.search(r"\bqueue\b", parameter.type) for parameter in self.parameters)


def qualified(namespace: tuple[str, ...], name: str) -> str:
    return "::".join(filter(None, [*namespace, name]))


def words_in(code: str) -> set[str]:
    return set(re.findall(r"[A-Za-z_]\w*", code))


def functions_in(source: str) -> list[Function]:
    return [
        Function(found[2], namespace, found[1].strip(), tuple(_parameters(found[3])), body)
        for namespace, head, body in _blocks(source)
        if (found := _FUNCTION.fullmatch(head))
    ]


def enums_in(source: str) -> dict[str, list[str]]:
    """The enumerators of each enumeration, by its qualified name."""
    return {
        qualified(namespace, found[1]): re.findall(r"(?:^|,)\s*(\w+)", body)
        for namespace, head, body in _blocks(source)
        if (found := _ENUM.match(head))
    }


def _blocks(source: str) -> Iterator[tuple[tuple[str, ...], str, str]]:
    """The namespace, head and body of each pair of braces at namespace scope."""
    code = _DIRECTIVE.sub("", code_only(without_bom(source)))
    scopes: list[list[str]] = []
    head, start, braces, parentheses = "", 0, 0, 0
    for mark in re.finditer(r"[{}();]", code):
        parentheses += (mark[0] == "(") - (mark[0] == ")")
        if parentheses or mark[0] == ")":
            continue
        if braces:
            braces += (mark[0] == "{") - (mark[0] == "}")
            if braces:
                continue
            yield tuple(name for scope in scopes for name in scope), head, code[start : mark.start()]
        elif mark[0] == "{":
            head = " ".join(_ATTRIBUTE.sub(" ", code[start : mark.start()]).split())
            if namespace := _NAMESPACE.fullmatch(head):
                scopes.append(namespace[1].replace(" ", "").split("::"))
            elif head == "extern":
                scopes.append([])
            else:
                braces = 1
        elif mark[0] == "}" and scopes:
            scopes.pop()
        start = mark.end()


def _parameters(text: str) -> Iterator[Parameter]:
    depth, start = 0, 0
    for index, character in enumerate(f"{text},"):
        depth += (character in "<({") - (character in ">)}")
        if character == "," and depth == 0:
            declaration, equals, _ = text[start:index].partition("=")
            start = index + 1
            if named := _PARAMETER.fullmatch(declaration.strip()):
                yield Parameter(named[1].strip(), named[2], bool(equals))
            elif declaration.strip():
                yield Parameter(declaration.strip(), "", bool(equals))
