# SPDX-License-Identifier: MIT
"""Which of a source's constants are knobs, with the values worth trying, and what its vector loads demand."""

import re
from dataclasses import dataclass, field

from qx.adopt.contracts.signature import dtype_named
from qx.adopt.contracts.source import Source
from qx.contract.dtypes import DEFAULT_DTYPE, DTYPES
from qx.cpp.knobs import find_knobs
from qx.cpp.text import code_only, words_in

# A limit or a fact of the format stays as it is: a smaller kMaxD passes every case that happens to fit.
_FIXED = {"max", "min", "limit", "cap", "dim", "dims", "head", "heads", "mask", "bits", "bytes", "phase", "eps"}
_WORK_GROUP = {"threads", "wg", "local", "workgroup"}
_TUNABLE = {"per", "unroll", "tile", "slabs", "vec", "rows", "cols", "subgroups", "chunk", "split", "splits", "target"}
_TUNABLE |= {"bm", "bn", "bk", "tm", "tn", "stages", "prefetch", "repeats", "items", "ilp"}
_SUB_GROUP_SIZES = [8, 16, 32]
_WORK_GROUP_SIZES = [1, 16, 32, 64, 128, 256, 512, 1024]
_VECTOR = re.compile(r"\bvec\s*<\s*([\w:]+)\s*,\s*(\d+)?")
WIDE_LOAD_BYTES = 16


@dataclass
class Tunables:
    knobs: dict[str, list[int]] = field(default_factory=dict)
    constraints: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)


def find_tunables(source: Source) -> Tunables:
    code = source.reached_code()
    used = words_in(code)
    tunables = Tunables()
    for name, value in find_knobs(source.text).items():
        if name in used:
            _sort_constant(tunables, name, value, code)
    for name, formula in source.constants.items():
        is_product = re.fullmatch(r"\w+(\s*\*\s*\w+)+", formula)
        if name in used and _is_work_group(name) and is_product and set() < words_in(formula) <= tunables.knobs.keys():
            tunables.constraints.append(f"{' '.join(formula.split())} <= max_work_group")
    return tunables


def needed_alignment(source: Source) -> int:
    """The bytes to which pointers must be aligned, where the code reads them as sycl::vec."""
    code = source.reached_code()
    aliases = " ".join(re.findall(r"\busing\s+\w+\s*=[^;]+", code_only(source.text)))
    vectors = _VECTOR.findall(f"{code} {aliases}")
    if "reinterpret_cast" not in code or not vectors:
        return 1
    widest = max(_element_bytes(element) * int(count or 1) for element, count in vectors)
    return min(max(WIDE_LOAD_BYTES, 1 << (widest - 1).bit_length()), 256)


def _sort_constant(tunables: Tunables, name: str, value: int, code: str) -> None:
    if re.search(rf"reqd_sub_group_size\s*\(\s*{name}\s*\)", code):
        values = _SUB_GROUP_SIZES
        tunables.constraints.append(f"{name} in sub_group_sizes")
    elif value < 1 or _words(name) & _FIXED or not (_is_work_group(name) or _words(name) & _TUNABLE):
        tunables.passed_over.append(name)
        return
    elif _is_work_group(name):
        values = _WORK_GROUP_SIZES
        tunables.constraints.append(f"{name} <= max_work_group")
    else:
        values = [max(1, value * eighths // 8) for eighths in (1, 2, 4, 16, 32)]
    tunables.knobs[name] = sorted({value, *values})


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}


def _is_work_group(name: str) -> bool:
    words = _words(name)
    return not words & {"per", "target"} and (bool(words & _WORK_GROUP) or {"work", "group"} <= words)


def _element_bytes(element: str) -> int:
    bits = re.search(r"8|16|32|64", element)
    return int(bits[0]) // 8 if bits else DTYPES[dtype_named(element) or DEFAULT_DTYPE].itemsize
