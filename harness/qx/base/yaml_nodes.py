# SPDX-License-Identifier: MIT
"""YAML 1.2 as nodes, which know their lines, within the limits on nesting and size."""

import re
from collections.abc import Iterator
from typing import Any

import yaml
from yamlcore import CCoreLoader

from qx.base.errors import BadInput
from qx.base.files import without_bom
from qx.base.limits import MIB, YAML_BYTES, YAML_DEPTH, YAML_NODES, YAML_VALUE_CHARACTERS

TAG = "tag:yaml.org,2002:"
_STRAY = {
    "\t": "a tab. Indent with spaces",
    "`": "a backtick. Delete the code fence, or put the value in quotes",
    "*": "a value that begins with `*` is an alias. Put a pattern in quotes",
}


class Loader(CCoreLoader, yaml.constructor.SafeConstructor):  # type: ignore[misc]
    """The core schema, with the merge key `<<` that most readers of YAML 1.2 also keep."""

    construct_mapping = yaml.constructor.SafeConstructor.construct_mapping

    def __init__(self, text: str) -> None:
        # Text from a web page has no-break spaces, which would join a key to its value, or a command's words.
        CCoreLoader.__init__(self, text.replace("\xa0", " "))


Loader.add_implicit_resolver(f"{TAG}merge", re.compile("<<$"), ["<"])


def compose(text: str, path: str) -> yaml.Node | None:
    """The document's nodes, after the checks of nesting, size with aliases expanded, keys and commas."""
    try:
        depth = 0
        for event in yaml.parse(text, Loader=Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > YAML_DEPTH:
                raise BadInput(f"{path}: nested deeper than the limit of {YAML_DEPTH} levels. Flatten it.")
        root: yaml.Node | None = yaml.compose(text, Loader=Loader)
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise BadInput(f"{path}:{line}: not valid YAML: {error.reason}. Delete that character.") from error
    except yaml.YAMLError as error:
        for mark in filter(None, (getattr(error, name, None) for name in ("problem_mark", "context_mark"))):
            if fix := _STRAY.get(without_bom(text)[mark.index : mark.index + 1]):
                raise BadInput(f"{path}:{mark.line + 1}: not valid YAML: {fix}.") from error
        raise syntax_error(path, error) from error
    _check_size(root, path)
    for node in dict.fromkeys(expanded(root)):
        if isinstance(node, yaml.MappingNode):
            _check_keys(node, path)
        if isinstance(node, yaml.CollectionNode) and node.flow_style:
            _check_commas(node, path)
    return root


def value_of(node: yaml.Node | None) -> Any:
    return Loader("").construct_document(node) if node else None


def expanded(root: yaml.Node | None) -> Iterator[yaml.Node]:
    """Every key and value, once for each alias that reaches it."""
    pending = [root] if root else []
    while pending:
        yield (node := pending.pop())
        pending += reversed(_children(node))


def syntax_error(path: str, error: Exception) -> BadInput:
    mark = getattr(error, "problem_mark", None)
    problem = getattr(error, "problem", None) or str(error).splitlines()[0]
    place = f"{path}:{mark.line + 1}" if mark else path
    return BadInput(f"{place}: not valid YAML: {problem}. Check the indentation (spaces), brackets and quotes there.")


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [part for entry in node.value for part in entry]
    return node.value if isinstance(node, yaml.SequenceNode) else []


def _error(path: str, node: yaml.Node, problem: str) -> BadInput:
    return BadInput(f"{path}:{node.start_mark.line + 1}: {problem}.")


def _check_size(root: yaml.Node | None, path: str) -> None:
    """What reads the values works once for each alias, so the limits are on the expanded document."""
    values = characters = 0
    for node in expanded(root):
        if not isinstance(node, yaml.ScalarNode):
            values += len(node.value)
        elif len(node.value) > YAML_VALUE_CHARACTERS:
            raise _error(path, node, f"a value is limited to {YAML_VALUE_CHARACTERS:,} characters. Shorten it")
        else:
            characters += len(node.value)
        if values > YAML_NODES or characters > YAML_BYTES:
            limit = f"{YAML_NODES} values" if values > YAML_NODES else f"{YAML_BYTES // MIB} MiB"
            raise _error(path, node, f"more than the limit of {limit}, with aliases expanded. Shorten the file")


def _check_keys(mapping: yaml.MappingNode, path: str) -> None:
    """It also makes each key a name, be it `null` or `true`."""
    seen = set()
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode) or key.value in seen:
            raise _error(path, key, "a key must be a name, given once. Remove one")
        seen.add(key.value)
        if key.tag != f"{TAG}merge":
            key.tag = f"{TAG}str"


def _check_commas(collection: yaml.CollectionNode, path: str) -> None:
    """In brackets, `1,024` is two values. `[64,128]` is meant so; only the order tells `[768, 1,536]` from it."""
    nodes = _children(collection)
    digits = [node.value if isinstance(node.value, str) and node.value.isdecimal() else "" for node in nodes]
    touches = [at > 0 and node.start_mark.index == nodes[at - 1].end_mark.index + 1 for at, node in enumerate(nodes)]
    for at, right in enumerate(digits):
        if not (touches[at] and right and (left := digits[at - 1])):
            continue
        if isinstance(collection, yaml.MappingNode):
            is_split = at % 2 == 0 and nodes[at + 1].value == ""
        else:
            falls = at > 1 and not touches[at - 1] and float(digits[at - 2] or 0) > float(left)
            falls_next = at + 1 < len(nodes) and not touches[at + 1] and float(digits[at + 1] or right) < float(right)
            is_split = (len(right) > 1 and right.startswith("0")) or (len(right) == 3 and (falls or falls_next))
        if is_split:
            fix = "Write one number without a comma, or put a space after the comma between two"
            raise _error(path, nodes[at], f"{left},{right} reads as two values. {fix}")
