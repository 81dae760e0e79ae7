# SPDX-License-Identifier: MIT
import json

import pytest
from jsonschema import Draft202012Validator

from qx.base.yamlfile import load_data
from qx.contract.schemas import schema_files
from support import PROJECT, qx


def problems(schema, text):
    validator = Draft202012Validator(json.loads(schema_files()[schema]))
    return [error.message for error in validator.iter_errors(load_data(text, "file"))]


def test_the_committed_schemas_are_those_of_the_models(tmp_path):
    qx(tmp_path, "schema")
    written, committed = (
        {path.name: path.read_text() for path in root.glob("schemas/*")} for root in (tmp_path, PROJECT)
    )
    assert written == committed, "run `qx schema` in the repository's root"
    assert "gitignore" in json.loads(written["qx.schema.json"])["properties"]["frozen"]["description"]


def test_the_shipped_files_fit_them():
    for path in PROJECT.glob("kernels/*/kernel.yaml"):
        assert problems("kernel.schema.json", path.read_text()) == []
    assert problems("qx.schema.json", (PROJECT / "qx.yaml").read_text()) == []
    assert problems("qx.schema.json", "rules: {knob_bar: 5%}\nmodels: {command: claude -p}") == []


@pytest.mark.parametrize("text", ["target: [cpu]", "timeouts: {build_s: 0}", "rules: {rounds: many}"])
def test_a_slip_does_not(text):
    assert len(problems("qx.schema.json", text)) == 1
