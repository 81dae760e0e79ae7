# SPDX-License-Identifier: MIT
"""Which functions launch kernels: those that get a queue, however it is spelled, and those that submit to one."""

import re
from collections.abc import Iterable, Mapping

from qx.cpp.declarations import Function, Parameter, outline_of
from qx.cpp.text import macros_in, words_in

QueueNames = Mapping[str, bool]
"""Each name for a queue's type, and whether it hides a pointer."""


def queue_names(sources: Iterable[str], known: QueueNames | None = None) -> QueueNames:
    aliases: dict[str, str] = {}
    for source in sources:
        aliases |= {macro.name: macro.body.of(source) for macro in macros_in(source) if macro.parameters is None}
        aliases |= outline_of(source).aliases
    names = {"queue": False, **(known or {})}
    while found := {
        name: is_pointer
        for name, meaning in aliases.items()
        if name not in names and (is_pointer := queue_kind(meaning, names)) is not None
    }:
        names |= found
    return names


def queue_kind(type_name: str, names: QueueNames) -> bool | None:
    """Whether a queue of this type is passed by pointer; None if the type is no queue."""
    bare = re.sub(r"\b(const|class)\b|(?<![\w>])::|\b(?!std\b)\w+::|[&*\s]", "", type_name)
    return ("*" in type_name or names[bare]) if bare in names else None


def takes_queue(parameters: Iterable[Parameter], names: QueueNames) -> bool:
    return any(queue_kind(parameter.type, names) is not None for parameter in parameters)


def constructor_for(method: Function, functions: Iterable[Function], names: QueueNames) -> Function | None:
    """The shortest that gives a method all that it needs. None for a free or static function, or a plain class."""
    if method.is_static:
        return None
    own = [each for each in functions if each.scope.owner == method.scope.owner and each.is_constructor]
    needs_queue = not takes_queue(method.parameters, names)
    usable = [each for each in own if each.scope.is_public and (not needs_queue or takes_queue(each.parameters, names))]
    return min(usable, key=lambda each: len(each.parameters), default=None)


def is_callable_with_queue(function: Function, functions: Iterable[Function], names: QueueNames) -> bool:
    """It takes a queue, or it submits to one that its class's constructor takes."""
    if function.is_constructor or not function.scope.is_public:
        return False
    return takes_queue(function.parameters, names) or (
        function.launches and constructor_for(function, functions, names) is not None
    )


def is_called_by(function: Function, code: str) -> bool:
    owner = function.scope.owner.rpartition("::")[2]
    name = owner if function.name.startswith("operator") else function.name
    return name in code and name in words_in(code)
