# SPDX-License-Identifier: MIT
"""The facts about one compiled kernel, and reading them from the files that Intel's GPU compiler writes."""

import ctypes
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import yaml
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from qx.contract.kernels.dtypes import Dtype

# A few registers, stored outside a loop, cost nothing that a timer sees.
TOLERATED_SPILL_BYTES = 256

# A little-endian 64-bit ELF header whose machine is EM_INTELGT.
_ZEBIN = re.compile(rb"\x7fELF\x02\x01.{12}\xcd\x00", re.DOTALL)
_TYPE_NAMES = {"f32": "float", "f64": "double", "f16": "half", "bf16": "bfloat16"}
_ANY_TYPE = re.compile(r"[\w:]*\b(float|double|half|bfloat16)\b|\d+")


@dataclass(frozen=True)
class CompiledKernel:
    """None stands for what this device's compiler does not tell."""

    name: str
    registers: int | None = None
    spill_bytes: int | None = None
    """For one hardware thread, as is `private_bytes`."""
    private_bytes: int | None = None
    """Arrays that stayed out of the registers."""
    simd: int | None = None
    local_bytes: int | None = None
    """What the code itself declares. A local_accessor is sized at the launch."""
    matrix_engine: bool | None = None


def kernels_in(content: bytes, namespace: str) -> list[CompiledKernel]:
    """Those of `namespace` in the Xe binaries that `content` is or embeds."""
    described = {kernel["name"]: kernel for kernel in _descriptions(content) if namespace in kernel["name"]}
    return [_from_description(kernel) for kernel in described.values()]


def _descriptions(content: bytes) -> Iterator[dict[str, Any]]:
    for found in _ZEBIN.finditer(content):
        try:
            section = ELFFile(io.BytesIO(content[found.start() :])).get_section_by_name(".ze_info")
        except ELFError:  # data that only looks like a header
            continue
        if section:
            yield from yaml.safe_load(section.data().rstrip(b"\0")).get("kernels") or []


def _from_description(kernel: dict[str, Any]) -> CompiledKernel:
    environment = kernel["execution_env"]
    buffers = {each["usage"]: each["size"] for each in kernel.get("per_thread_memory_buffers", [])}
    return CompiledKernel(
        name=readable_name(kernel["name"]),
        registers=environment["grf_count"],
        spill_bytes=environment.get("spill_size", buffers.get("spill_fill_space", 0)),
        private_bytes=environment.get("private_size", buffers.get("private_space", 0)),
        simd=environment["simd_size"],
        local_bytes=environment.get("slm_size", 0),
        matrix_engine=environment.get("has_dpas", False),
    )


def readable_name(mangled: str) -> str:
    """Demangled, without parameter lists and qx's own namespace."""
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    name: str = (demangle(mangled.encode(), None, None, None) or mangled.encode()).decode(errors="replace")
    name = re.sub(r"^typeinfo name for |qx_[0-9a-f]{12}::|sycl::_V1::(\w+::)*|\(anonymous namespace\)::", "", name)
    while (shorter := re.sub(r"\([^()]*\)( const)?", "", name)) != name:
        name = shorter
    return name.replace("::operator::", "::")


def of_dtype(kernels: Sequence[CompiledKernel], dtype: Dtype) -> list[CompiledKernel]:
    """One library may serve several dtypes. Of kernels that differ only in types, those that name this one most."""
    twins = defaultdict(list)
    for kernel in kernels:
        twins[_ANY_TYPE.sub("", kernel.name)].append(kernel)

    def mentions(kernel: CompiledKernel) -> int:
        return len(re.findall(rf"\b{_TYPE_NAMES.get(dtype, dtype)}\b", kernel.name))

    return [kernel for group in twins.values() for kernel in group if mentions(kernel) == max(map(mentions, group))]


def most_spilled(kernels: Sequence[CompiledKernel]) -> int:
    return max((kernel.spill_bytes or 0 for kernel in kernels), default=0)
