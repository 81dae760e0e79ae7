# SPDX-License-Identifier: MIT
"""YAML that people write, into pydantic models, with errors that name the line."""

import difflib
from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, ValidationInfo, model_validator
from pydantic_core import ErrorDetails

from qx.base.errors import BadInput
from qx.base.yaml_nodes import TAG, Loader, compose, syntax_error, value_of

ModelT = TypeVar("ModelT", bound=BaseModel)
Location = Sequence[str | int]

FROM_FILE = {"from_file": True}
"""The context of a validation whose values a person typed."""
_NUMBER_TAGS = (f"{TAG}int", f"{TAG}float")


def _number_as_text(value: object, info: ValidationInfo) -> object:
    return str(value) if type(value) in (int, float) and info.context != FROM_FILE else value


Lowercase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Text = Annotated[str, BeforeValidator(_number_as_text, json_schema_input_type=str | float)]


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


def load_data(text: str, path: str) -> Any:
    return _data(compose(text, path), path)


def load_model(model: type[ModelT], text: str, path: str) -> ModelT:
    root = compose(text, path)
    while True:
        data = _data(root, path)
        try:
            return model.model_validate({} if data is None else data, context=FROM_FILE)
        except ValidationError as error:
            problems = error.errors()
            # Where text is wanted, a number is the text that was typed: `1.10` stays 1.10.
            nodes = [_find(root, problem["loc"])[0] for problem in problems if problem["type"] == "string_type"]
            if not (numbers := [node for node in nodes if node and node.tag in _NUMBER_TAGS]):
                raise _explained(problems[0], root, path) from error
            for node in numbers:
                node.tag = f"{TAG}str"


def line_of(text: str, location: Location) -> int:
    """The line of the deepest part of `location` that the document has."""
    return _find(yaml.compose(text, Loader=Loader), location)[1]


def _data(root: yaml.Node | None, path: str) -> Any:
    try:
        return value_of(root)
    except (yaml.YAMLError, ValueError, LookupError) as error:
        raise syntax_error(path, error) from error


def _explained(problem: ErrorDetails, root: yaml.Node | None, path: str) -> BadInput:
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
    return BadInput(f"{path}:{_find(root, location)[1]}: {key}: {message}{end}")


def _find(node: yaml.Node | None, location: Location) -> tuple[yaml.Node | None, int]:
    line = 0
    for part in location:
        if isinstance(node, yaml.MappingNode):
            named = [(key, value) for key, value in node.value if key.value.lower() == str(part).lower()]
            # `M` and `m` may be two dimensions, and of a merged key and the mapping's own the later counts.
            for key, value in ([entry for entry in named if entry[0].value == part] or named)[-1:]:
                node, line = value, key.start_mark.line
        elif isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
            node = node.value[part]
            line = node.start_mark.line
    return node, line + 1
