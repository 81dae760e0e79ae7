# SPDX-License-Identifier: MIT
"""YAML that people write, into pydantic models, with errors that name the line."""

import difflib
from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from qx.base.errors import BadInput
from qx.base.limits import YAML_DEPTH, YAML_NODES

ModelT = TypeVar("ModelT", bound=BaseModel)
Location = Sequence[str | int]

Lowercase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Text = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) in (int, float) else value)]


class Misplaced(ValueError):
    """A validator's complaint about a key further down, so that the error names that key's line."""

    def __init__(self, location: Location, message: str) -> None:
        super().__init__(message)
        self.location = location


class Written(BaseModel):
    """A mapping in a file that people write. Field names may be in any letter case; unknown ones are errors."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, validate_by_name=True, serialize_by_alias=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _fold_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        folded: dict[str, Any] = {}
        for key, value in data.items():
            name = str(key).lower()
            if name not in known and name not in cls.model_fields:
                nearest = difflib.get_close_matches(name, known, n=1)
                fix = f"Did you mean {nearest[0]!r}?" if nearest else f"Use one of: {', '.join(known)}"
                raise Misplaced([str(key)], f"unknown key. {fix}")
            if name in folded:
                raise Misplaced([str(key)], "given twice, in different letter case. Remove one")
            folded[name] = value
        return {name: value for name, value in folded.items() if value is not None}


def compose(text: str, path: str) -> yaml.Node | None:
    """The document's nodes, after the checks of nesting, size with aliases expanded, and repeated keys."""
    try:
        depth = 0
        for event in yaml.parse(text, Loader=yaml.CSafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > YAML_DEPTH:
                raise BadInput(f"{path}: nested deeper than the limit of {YAML_DEPTH} levels. Flatten it.")
        root: yaml.Node | None = yaml.compose(text, Loader=yaml.CSafeLoader)
    except yaml.YAMLError as error:
        raise _syntax_error(path, error) from error
    pending = [root]
    for _ in range(YAML_NODES):
        if not pending:
            return root
        node = pending.pop()
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                    raise BadInput(f"{path}:{key.start_mark.line + 1}: a key must be a name, given once. Remove one.")
                seen.add(key.value)
                pending.append(value)
    raise BadInput(f"{path}: more than the limit of {YAML_NODES} values, with aliases expanded. Shorten it.")


def _syntax_error(path: str, error: Exception) -> BadInput:
    mark = getattr(error, "problem_mark", None)
    problem = getattr(error, "problem", None) or str(error).splitlines()[0]
    place = f"{path}:{mark.line + 1}" if mark else path
    return BadInput(f"{place}: not valid YAML: {problem}. Check the indentation (spaces), brackets and quotes there.")


def load_data(text: str, path: str) -> Any:
    compose(text, path)
    try:
        return yaml.load(text, Loader=yaml.CSafeLoader)
    except (yaml.YAMLError, ValueError) as error:
        raise _syntax_error(path, error) from error


def load_model(model: type[ModelT], text: str, path: str) -> ModelT:
    data = load_data(text, path)
    try:
        return model.model_validate({} if data is None else data)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem.get("ctx", {}).get("error")
        location = [*problem["loc"], *(cause.location if isinstance(cause, Misplaced) else ())]
        if cause:
            message = str(cause)
        elif problem["type"] == "missing":
            message = "missing. Add this key"
        else:
            message = f"{problem['msg']}, not {problem['input']!r:.60}. Correct the value"
        key = ".".join(map(str, location)) or "the file"
        end = "" if message.endswith("?") else "."
        raise BadInput(f"{path}:{line_of(text, location)}: {key}: {message}{end}") from error


def line_of(text: str, location: Location) -> int:
    """The line of the deepest part of `location` that the document has."""
    node, line = yaml.compose(text, Loader=yaml.CSafeLoader), 0
    for part in location:
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value.lower() == str(part).lower():
                    node, line = value, key.start_mark.line
                    break
        elif isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
            node = node.value[part]
            line = node.start_mark.line
    return line + 1
