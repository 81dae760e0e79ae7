# SPDX-License-Identifier: MIT
"""Changing one value of a YAML document, in block or flow style, and leaving all other text as it was saved."""

import json
from collections.abc import Sequence
from typing import Any

import yaml

from qx.base.files import without_bom
from qx.base.yaml_nodes import Loader, value_of


class NotEditable(Exception):
    """The keys lead to no mapping that is written out, as where an anchor supplies it."""


def assign(text: str, keys: Sequence[str], value: Any) -> str:
    """Makes the value under `keys` equal to `value`. Mappings and lists that only grow are extended in place."""
    # libyaml's offsets do not count a BOM.
    body = without_bom(text)
    return text.removesuffix(body) + _assign(body, keys, value)


def append(text: str, keys: Sequence[str], item: Any) -> str:
    """Adds `item` to the list under `keys`, or starts that list."""
    entries = _entries(_mapping_at(text, keys[:-1]), keys[-1])
    written = value_of(entries[0][1]) if entries else None
    return assign(text, keys, [*(written or []), item])


def _assign(text: str, keys: Sequence[str], value: Any) -> str:
    parent = _mapping_at(text, keys[:-1])
    if not (entries := _entries(parent, keys[-1])):
        return _extend(text, parent, {keys[-1]: value})
    key, node = entries[0]
    written = value_of(node)
    if written == value:
        return text
    is_alias = node.start_mark.index < key.end_mark.index
    if written and not is_alias and isinstance(value, dict) and written.keys() <= value.keys():
        for name, inner in value.items():
            text = _assign(text, [*keys, name], inner)
        return text
    if written and not is_alias and isinstance(value, list) and value[: len(written)] == written:
        return _extend(text, node, value[len(written) :])
    following = [other.start_mark.index for other, _ in parent.value if other.start_mark.index > key.start_mark.index]
    end = _end_of_content(text, following[0] if following else parent.end_mark.index - bool(parent.flow_style))
    return f"{text[: key.end_mark.index]}: {_flow(value)}{text[end:]}"


def _mapping_at(text: str, keys: Sequence[str]) -> Any:
    try:
        node = yaml.compose(text, Loader=Loader)
    except yaml.YAMLError as error:
        raise NotEditable from error
    for name in keys:
        entries = _entries(node, name) if isinstance(node, yaml.MappingNode) else []
        node = entries[0][1] if entries else None
    if not isinstance(node, yaml.MappingNode):
        raise NotEditable
    return node


def _entries(mapping: yaml.Node, name: str) -> list[tuple[yaml.Node, Any]]:
    """Those named `name`, the exact spelling before any in another letter case."""
    found = [(key, value) for key, value in mapping.value if key.value.lower() == name.lower()]
    return sorted(found, key=lambda entry: entry[0].value != name)


def _extend(text: str, collection: yaml.CollectionNode, items: dict[str, Any] | list[Any]) -> str:
    if collection.flow_style:
        end = _end_of_content(text, collection.end_mark.index - 1)
        return f"{text[:end]}{', ' * bool(collection.value)}{_flow(items)[1:-1]}{text[end:]}"
    end = _end_of_content(text, collection.end_mark.index)
    rest_of_line = text[end:].partition("\n")[0].rstrip("\r")
    end += len(rest_of_line)
    first = collection.value[0][0] if isinstance(items, dict) else collection
    start_of_line = ("\r\n" if "\r\n" in text else "\n") + " " * first.start_mark.column
    return text[:end] + "".join(start_of_line + line for line in _block(items)) + text[end:]


def _end_of_content(text: str, limit: int) -> int:
    """Where the last value before `limit` ends: comments, commas and blank lines after it do not count."""
    ends = [
        token.end_mark.index
        for token in yaml.scan(text, Loader=Loader)
        if token.start_mark.index < token.end_mark.index <= limit and not isinstance(token, yaml.FlowEntryToken)
    ]
    return len(text[: max(ends)].rstrip())


def _block(items: dict[str, Any] | list[Any]) -> list[str]:
    if isinstance(items, list):
        return [f"- {_flow(item)}" for item in items]
    lines = []
    for name, value in items.items():
        if value and isinstance(value, dict):
            lines += [f"{_flow(name)}:", *(f"  {line}" for line in _block(value))]
        else:
            lines.append(f"{_flow(name)}: {_flow(value)}")
    return lines


def _flow(value: Any) -> str:
    dumped = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=1 << 30).strip()[1:-1]
    return json.dumps(value) if "\n" in dumped else dumped
