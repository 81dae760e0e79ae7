# SPDX-License-Identifier: MIT
"""What a repository's own metadata says of an operation: shapes, tolerances, its format, whether it must repeat."""

import math
import posixpath
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import PositiveFloat

from qx.adopt.functions.finding import plain_name
from qx.adopt.functions.slots import dtype_named
from qx.base.errors import BadInput
from qx.base.files import read_text
from qx.base.limits import YAML_BYTES
from qx.base.yamlfile import Text, load_model
from qx.contract.kernels.dtypes import CASE_DTYPES, DTYPES
from qx.contract.workspace import Workspace
from qx.record.landing.manifest import Foreign, Operation

ForeignT = TypeVar("ForeignT", bound=Foreign)
_AXES = {"rows": ("batch", "sequence"), "dim": ("hidden",), "cols": ("hidden",)}


class Tolerance(Foreign, frozen=True):
    rtol: PositiveFloat


class Policies(Foreign, frozen=True):
    deterministic_required: list[str] = []


class Tolerances(Foreign, frozen=True):
    tolerances: dict[str, Tolerance] = {}
    policies: Policies = Policies()


class BenchmarkShapes(Foreign, frozen=True):
    benchmark_shapes: dict[str, dict[str, Any]] = {}


class Format(Foreign, frozen=True):
    note: str = ""


class Formats(Foreign, frozen=True):
    formats: dict[Text, Format] = {}


class BenchmarkConfig(Foreign, frozen=True):
    kernel: str = ""
    runs: list[dict[str, Any]] = []


@dataclass
class Seeds:
    """`priority` and `guards` hold entries of kernel.yaml."""

    priority: list[dict[str, Any]] = field(default_factory=list)
    guards: list[dict[str, Any]] = field(default_factory=list)
    tolerances: dict[str, float] = field(default_factory=dict)
    deterministic: bool = False
    notes: list[str] = field(default_factory=list)


def format_note(workspace: Workspace, operation: Operation | None) -> str:
    manifest = workspace.settings.repository.manifest
    if not manifest or not operation or not operation.format:
        return ""
    formats = _load(workspace, Formats, posixpath.join(posixpath.dirname(manifest), "quant-formats.yaml")).formats
    return f"{operation.format}: {formats.get(operation.format, Format()).note}".removesuffix(": ")


def find_seeds(workspace: Workspace, name: str, operation: Operation | None, dims: list[str]) -> Seeds:
    seeds = Seeds()
    _add_benchmarked_shapes(seeds, workspace, name, dims)
    if registry := workspace.settings.repository.registry:
        if not (workspace.root / registry).is_dir():
            raise BadInput(f"qx.yaml: repository.registry: {registry} is no folder. Correct or remove it.")
        _add_registry_shapes(seeds, workspace, f"{registry}/benchmark-shapes.yaml", dims)
        _add_tolerances(seeds, workspace, f"{registry}/tolerances.yaml", name, operation or Operation())
    return seeds


def _load(workspace: Workspace, model: type[ForeignT], path: str) -> ForeignT:
    file = workspace.root / path
    return load_model(model, read_text(file, YAML_BYTES) if file.is_file() else "", path)


def _add_benchmarked_shapes(seeds: Seeds, workspace: Workspace, name: str, dims: list[str]) -> None:
    dtypes_by_shape: dict[tuple[int, ...], list[str]] = {}
    for path in workspace.list_folder("perf/configs", ".yaml"):
        if name not in (workspace.read(path) or ""):
            continue
        config = _load(workspace, BenchmarkConfig, path)
        for written in config.runs:
            run = {key.lower(): value for key, value in written.items()}
            sizes = tuple(run.get(dim.lower(), 0) for dim in dims)
            if run.get("kernel", config.kernel) == name and all(type(size) is int and size > 0 for size in sizes):
                dtypes_by_shape.setdefault(sizes, []).extend(filter(None, [dtype_named(str(run.get("dtype")))]))
                seeds.notes = [f"Priority shapes come from {path}."]
    for sizes, dtypes in dtypes_by_shape.items():
        seeds.priority.append({"shape": dict(zip(dims, sizes, strict=True)), "dtypes": list(dict.fromkeys(dtypes))})


def _add_registry_shapes(seeds: Seeds, workspace: Workspace, path: str, dims: list[str]) -> None:
    """The middle of each family of shapes that has the operation's axes: the largest counts, the others guard."""
    shapes = []
    for family in _load(workspace, BenchmarkShapes, path).benchmark_shapes.values():
        middle = {axis.lower(): sizes[(len(sizes) - 1) // 2] for axis, sizes in family.items() if _are_sizes(sizes)}
        axes = {dim: [dim.lower()] if dim.lower() in middle else _AXES.get(dim.lower(), [dim]) for dim in dims}
        # One shared name, such as n, says too little about what the family describes.
        if len(dims) > 1 and all(axis in middle for needed in axes.values() for axis in needed):
            shapes.append({dim: math.prod(middle[axis] for axis in needed) for dim, needed in axes.items()})
    if shapes:
        *small, largest = sorted(shapes, key=lambda shape: math.prod(shape.values()))
        seeds.notes.append(f"{'Guard' if seeds.priority else 'Priority and guard'} shapes come from {path}.")
        seeds.priority = seeds.priority or [{"shape": largest}]
        seeds.guards = [{"shape": shape} for shape in small]


def _are_sizes(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(type(size) is int and size > 0 for size in value)


def _add_tolerances(seeds: Seeds, workspace: Workspace, path: str, name: str, operation: Operation) -> None:
    stated = _load(workspace, Tolerances, path)
    by_dtype = {dtype_named(key) or key.lower(): tolerance for key, tolerance in stated.tolerances.items()}
    for dtype in CASE_DTYPES:
        # Rounding the result to its dtype may alone exceed the registry's rtol, so one step more is allowed.
        step = DTYPES[dtype].step
        tolerance = by_dtype.get("quantized" if operation.format else dtype)
        if tolerance and tolerance.rtol + step < DTYPES[dtype].loosest_tolerance:
            seeds.tolerances[dtype] = float(f"{tolerance.rtol + step:.3g}")
    required = set(map(plain_name, stated.policies.deterministic_required))
    seeds.deterministic = plain_name(name) in required or plain_name(operation.family) in required
    if seeds.tolerances:
        seeds.notes.append(f"Tolerances are the rtol of {path} plus one step of the dtype.")
