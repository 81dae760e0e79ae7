# SPDX-License-Identifier: MIT
"""An adopted repository's own list of operations: reading it, and entering a variant without touching another line."""

import posixpath
from typing import Any

from pydantic import BaseModel, model_validator

from qx.base.errors import BadInput
from qx.base.yaml_edits import NotEditable, append
from qx.base.yamlfile import Text, load_model
from qx.contract.records.patch import FileChange, Patch
from qx.contract.workspace import Workspace


class Foreign(BaseModel, frozen=True):
    """A mapping in a file that other tools own: unknown keys are theirs, and known ones may be in any letter case."""

    @model_validator(mode="before")
    @classmethod
    def _fold_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {} if data is None else data
        return {str(key).lower(): value for key, value in data.items() if value is not None}


class ListedVariant(Foreign, frozen=True):
    name: Text = ""
    path: str = ""

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data

    def holds(self, source: str) -> bool:
        return bool(self.path) and f"{source}/".startswith(f"{posixpath.normpath(self.path)}/")


class Operation(Foreign, frozen=True):
    family: str = ""
    path: str = ""
    paths: list[str] = []
    dtypes: list[Text] = []
    quant_format: str | list[str] = ""
    note: str = ""
    variants: list[ListedVariant] = []

    @property
    def places(self) -> list[str]:
        """Files and folders that may hold its source, the most exact first."""
        return [place for place in [*(variant.path for variant in self.variants), self.path, *self.paths] if place]

    @property
    def format(self) -> str:
        return self.quant_format if isinstance(self.quant_format, str) else "+".join(self.quant_format)


class Manifest(Foreign, frozen=True):
    operations: dict[Text, Operation] = {}


def read_operations(workspace: Workspace) -> dict[str, Operation]:
    path = workspace.settings.repository.manifest
    if not path:
        return {}
    if (text := workspace.read(path)) is None:
        raise BadInput(f"qx.yaml: repository.manifest: {path} is no file. Correct or remove it.")
    return load_model(Manifest, text, path).operations


def with_variants_entered(workspace: Workspace, patch: Patch) -> Patch:
    """`patch`, and a line in the manifest for each source that it adds to a kernel."""
    path = workspace.settings.repository.manifest
    created = {change.path for change in patch.files if change.before is None}
    if not path or not created or path in patch.paths:
        return patch
    after = workspace.patched(patch)
    for name in workspace.kernel_names():
        if f"kernels/{name}/kernel.yaml" in patch.paths:
            kernel = after.kernel(name)
            for variant in kernel.contract.variants:
                if kernel.source_path(variant) in created:
                    after = after.patched(variant_entry(after, name, variant, kernel.source_path(variant)))
    return Patch(files=[*patch.files, *workspace.patch_to({path: after.read(path)}).files])


def variant_entry(workspace: Workspace, operation: str, variant: str, source: str) -> Patch:
    """Lists `source` under an operation that the manifest has. Empty where it is listed already."""
    path = workspace.settings.repository.manifest
    listed = read_operations(workspace).get(operation)
    if not path or listed is None or any(known.holds(source) for known in listed.variants):
        return Patch()
    before = workspace.read(path) or ""
    entry = {"name": variant, "status": "experimental", "path": source}
    try:
        after = append(before, ["operations", operation, "variants"], entry)
        entered = len(load_model(Manifest, after, path).operations[operation].variants) > len(listed.variants)
    except (BadInput, NotEditable):
        return Patch()
    return Patch(files=[FileChange(path=path, before=before, after=after)] if entered else [])
