# SPDX-License-Identifier: MIT
"""Cutting a draft's shapes to what each class of device can time quickly, and to what the source can read."""

from typing import Any

from qx.adopt.functions.source import WIDE_LOAD_BYTES
from qx.contract.devices.device_classes import GPU_CLASSES, HOST_CLASS
from qx.contract.kernels.kernel import Case, Contract

ShapesEntry = dict[str, Any]
# Elements and FLOPs. The fp64 oracle runs on the host for every case, and a verdict takes hundreds of launches.
_GPU_LIMITS = (3 << 26, 1 << 37)
_CPU_LIMITS = (3 << 21, 1 << 27)
_MOST_PRIORITY_SHAPES = 4
_FEW_ROWS = 64


def usable(contract: Contract, entries: list[ShapesEntry]) -> list[ShapesEntry]:
    """Those that are legal, each with only dtypes that the kernel has, and none twice."""
    kept: list[ShapesEntry] = []
    for entry in entries:
        dtypes = [dtype for dtype in contract.dtypes if dtype in (entry.get("dtypes") or contract.dtypes)]
        if dtypes and all(contract.is_legal(Case(dtype=dtype, shape=entry["shape"])) for dtype in dtypes):
            trimmed = {key: value for key, value in entry.items() if key != "dtypes"}
            trimmed |= {} if dtypes == contract.dtypes else {"dtypes": dtypes}
            kept += [trimmed] * (trimmed not in kept)
    return kept


def fitted_priority(contract: Contract, entries: list[ShapesEntry]) -> list[ShapesEntry]:
    """GPUs time them all. A CPU times a cut-down copy of the one with the most dtypes."""
    if any("classes" in entry for entry in entries):
        return entries
    entries = [entry | {"shape": _within(contract, entry["shape"], _GPU_LIMITS)} for entry in entries]
    entries = usable(contract, entries)[:_MOST_PRIORITY_SHAPES]
    if all(_within(contract, entry["shape"], _CPU_LIMITS) == entry["shape"] for entry in entries):
        return entries
    main = max(entries, key=lambda entry: len(entry.get("dtypes", contract.dtypes)))
    on_cpu = main | {"shape": _within(contract, main["shape"], _CPU_LIMITS), "classes": [HOST_CLASS]}
    return [*(entry | {"classes": list(GPU_CLASSES)} for entry in entries), on_cpu]


def fitted_guards(contract: Contract, entries: list[ShapesEntry]) -> list[ShapesEntry]:
    fitted = [
        entry if "classes" in entry else entry | {"shape": _within(contract, entry["shape"], _CPU_LIMITS)}
        for entry in entries
    ]
    return usable(contract, fitted)


def with_aligned_rows(contract: Contract, fields: ShapesEntry) -> ShapesEntry | None:
    """`fields` for a source whose wide loads need each row to start aligned. A lone row may still be any length."""
    matrices = [tensor.shape for tensor in contract.tensors.values() if tensor.dtype == "t" and len(tensor.shape) > 1]
    rules = [f"{' * '.join(map(grouped, rows))} == 1 or {_aligned(length)}" for *rows, length in matrices]
    if not rules:
        return None
    legal = list(dict.fromkeys([*contract.legal, *rules]))
    narrowed = contract.model_copy(update={"legal": legal})
    lengths = {shape[-1] for shape in matrices}
    leading = {rows for shape in matrices for rows in shape[:-1]} - lengths

    def mended(entry: ShapesEntry) -> list[ShapesEntry]:
        sizes = entry["shape"].items()
        rounded = {name: -(-size // 8) * 8 if name in lengths else size for name, size in sizes}
        lone = {name: 1 if name in leading else size for name, size in sizes}
        return usable(narrowed, [entry]) or usable(narrowed, [entry | {"shape": rounded}, entry | {"shape": lone}])

    priority = [mended(entry)[:1] for entry in fields["priority"]]
    guards = [guard for entry in fields.get("guards", []) for guard in mended(entry)]
    return fields | {"legal": legal, "priority": [found[0] for found in priority if found], "guards": guards}


def grouped(formula: str) -> str:
    return formula if formula.isidentifier() else f"({formula})"


def _aligned(length: str) -> str:
    return f"{grouped(length)} * itemsize % {WIDE_LOAD_BYTES} == 0"


def _within(contract: Contract, shape: dict[str, int], limits: tuple[int, int]) -> dict[str, int]:
    """Halves the largest size until it fits. The last size goes last, as it sets the inner loop's length."""
    dtype = contract.dtypes[0]
    case = Case(dtype=dtype, shape=shape)
    if contract.element_count(case) <= limits[0] and contract.flop_count(case) <= limits[1]:
        return shape
    last = list(shape)[-1]
    for name in sorted(shape, key=lambda name: (name == last or shape[name] <= _FEW_ROWS, -shape[name])):
        halved = shape | {name: shape[name] // 2}
        if not contract.dims[name].values and contract.is_legal(Case(dtype=dtype, shape=halved)):
            return _within(contract, halved, limits)
    return shape
