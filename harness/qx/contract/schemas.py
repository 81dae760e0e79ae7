# SPDX-License-Identifier: MIT
"""JSON Schemas of qx.yaml and kernel.yaml, with which an editor completes and checks them."""

import ast
import inspect
import json
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from qx.base.yamlfile import Written
from qx.contract.kernels.kernel import Contract
from qx.contract.settings import Settings

_MODELS: dict[str, type[Written]] = {"qx.schema.json": Settings, "kernel.schema.json": Contract}


def schema_files() -> dict[str, str]:
    """By file name."""
    schemas = {name: model.model_json_schema(schema_generator=_ForEditors) for name, model in _MODELS.items()}
    dialect = {"$schema": _ForEditors.schema_dialect}
    return {name: f"{json.dumps(dialect | schema, indent=2)}\n" for name, schema in schemas.items()}


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def literal_schema(self, schema: core_schema.LiteralSchema) -> JsonSchemaValue:
        """The case's dtype is typed `T`, though qx holds it in lower case."""
        return super().literal_schema(schema | {"expected": schema["expected"] + ["T"] * ("t" in schema["expected"])})

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        """Fields are described here, since pydantic's option for it would parse the source at every start of qx."""
        result, model = super().model_schema(schema), schema["cls"]
        for statements in pairwise(ast.parse(inspect.getsource(model)).body[0].body):  # type: ignore[attr-defined]
            match statements:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    if field := model.model_fields.get(name):
                        result["properties"][field.alias or name]["description"] = inspect.cleandoc(text)
        return result
