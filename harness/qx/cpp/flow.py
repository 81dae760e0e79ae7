# SPDX-License-Identifier: MIT
"""What a function does with a parameter, followed through its aliases, its callees and its functors' members."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from qx.cpp.calls import bracketed, calls_in
from qx.cpp.declarations import Function, functions_in
from qx.cpp.text import DIRECTIVE, code_only, macros_in, substituted, words_in

_POINTER = re.compile(r"(?:\*|\bauto\b)\s*(?:const\s+|\w*restrict\w*\s+)*(\w+)\s*=\s*([^;*][^;]*);")
_ASSIGNMENT = re.compile(r"(?:\s*\.\w+(?:\(\))?)*\s*([-+*/|&^]?)=(?!=)")
_KERNEL_LAMBDA = re.compile(r"\[[=&\w,\s]*\]\s*\([^()]*\b(?:\w*item|id|auto)\b[^()]*\)[^{;]*\{")
_DEEPEST = 5


@dataclass
class Uses:
    reads: bool = False
    writes: bool = False
    escapes: bool = False
    """It goes to code that is not at hand, which may do either."""
    casts: set[str] = field(default_factory=set)
    """The element types to which a pointer is cast; `typename` for a template's parameter."""
    cases: list[str] = field(default_factory=list)
    """The labels of each switch over it."""
    is_condition: bool = False


class Flow:
    def __init__(self, texts: Sequence[str]) -> None:
        self._functions = [function for text in texts for function in functions_in(text)]
        self._macros = {
            macro.name: (macro.parameters, macro.body.of(code_only(text)).replace("\\", " "))
            for text in texts
            for macro in macros_in(text)
            if macro.parameters is not None
        }
        self._bodies: dict[Function, str] = {}

    def uses_of(self, function: Function, parameter: str) -> Uses:
        uses, pending = Uses(), [(function, parameter, 0)]
        for current, name, depth in pending:
            for callee, other in self._note(current, name, uses):
                if depth < _DEEPEST and not any(seen[:2] == (callee, other) for seen in pending):
                    pending.append((callee, other, depth + 1))
        return uses

    def body_of(self, function: Function) -> str:
        """With the macros that take arguments expanded."""
        if function not in self._bodies:
            body = DIRECTIVE.sub("", function.body)
            for _ in range(_DEEPEST):
                body = self._expanded(body)
            self._bodies[function] = body
        return self._bodies[function]

    def _expanded(self, body: str) -> str:
        pieces, done = [], 0
        names = "|".join(words_in(body) & self._macros.keys())
        for call in calls_in(body, names) if names and len(body) < 1 << 17 else ():
            parameters, text = self._macros[call.name]
            if call.span.start >= done:
                values = dict(zip(parameters, (span.of(body) for span in call.arguments), strict=False))
                pieces += [body[done : call.span.start], substituted(text, values)]
                done = call.span.end
        return "".join([*pieces, body[done:]])

    def _note(self, function: Function, name: str, uses: Uses) -> Iterator[tuple[Function, str]]:
        """Adds what this body does to `uses`, and yields where the parameter goes from here."""
        body, names = self.body_of(function), [name]
        for alias in names:
            mention = re.compile(rf"&\s*{alias}\b|(?<![\w.>]){alias}\b(?!\s*\[)")
            names += [new for new, value in _POINTER.findall(body) if new not in names and mention.search(value)]
        if function.is_constructor:
            members = re.findall(rf"(\w+)\s*[({{]\s*{name}\s*[)}}]", body)
            methods = [each for each in self._functions if each.scope.owner == function.scope.owner]
            yield from ((each, member) for member in members for each in methods if not each.is_constructor)
            return
        generic = {each.name for each in (*function.template, *function.scope.owner_template)}
        # Only the first casts tell its type. Later ones read it as vectors.
        for cast in () if uses.casts else re.findall(rf"(?:_cast\s*<|\()([\w:\s]+)\*\s*(?:>\s*\(|\))\s*{name}\b", body):
            uses.casts.add("typename" if words_in(cast) & generic else cast.strip())
        for switch in re.finditer(rf"\bswitch\s*\((?:[\w:<>\s]*\(|\([\w:\s]+\))?\s*{name}\s*\)+\s*\{{", body):
            block = bracketed(body, switch.end() - 1)
            while (flat := re.sub(r"\{[^{}]*\}", "", block)) != block:
                block = flat
            uses.cases += [
                label for label in re.findall(r"\bcase\s+(-?(?:\w|::)+)\s*:", block) if label not in uses.cases
            ]
        uses.is_condition |= bool(re.search(rf"\bif\s*\(\s*!?{name}\s*\)|\b{name}\s*(\?|!=\s*0\b)", body))
        for alias in names:
            _note_accesses(body, alias, uses)
        yield from self._passed_on(body, names, uses)

    def _passed_on(self, body: str, names: list[str], uses: Uses) -> Iterator[tuple[Function, str]]:
        mention = re.compile(rf"^[\s&]*(?:\w+_cast\s*<[^()]*>\s*\(|\([\w:\s*]+\))?\s*(?:{'|'.join(names)})\b(?!\s*\[)")
        for call in calls_in(body):
            for index, argument in enumerate(call.arguments):
                if (
                    call.name.endswith("_cast")
                    or call.name in ("if", "switch")
                    or not mention.search(argument.of(body))
                ):
                    continue
                callees = [each for each in self._functions if each.name == call.name and index < len(each.parameters)]
                uses.escapes |= not callees
                for callee in callees:
                    parameter = callee.parameters[index]
                    uses.reads |= parameter.type.startswith("const ") and "*" in parameter.type
                    yield from [(callee, parameter.name)] * bool(parameter.name)


def in_kernels(code: str, name: str) -> bool:
    """Whether a lambda that runs on the device names it."""
    return any(name in words_in(bracketed(code, found.end() - 1)) for found in _KERNEL_LAMBDA.finditer(code))


def _note_accesses(body: str, name: str, uses: Uses) -> None:
    for found in re.finditer(
        rf"(&\s*)?(?<![\w.>]){name}\s*(?=\[)|[;{{}}(=]\s*\*\s*(?:\w+_cast\s*<[^()]*>\s*)?(?=\(?{name}\b)", body
    ):
        end = found.end() + (len(name) if body[found.end()] not in "[(" else 0)
        while body[end : end + 1] in ("[", "(") and end < len(body):
            end += len(bracketed(body, end)) + 2
        assignment = _ASSIGNMENT.match(body, end)
        if "atomic" in body[max(0, body.rfind(";", 0, found.start())) : found.start()]:
            uses.escapes = True
        elif not found[1]:
            uses.writes |= bool(assignment)
            uses.reads |= not assignment or bool(assignment[1])
