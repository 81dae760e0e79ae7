# SPDX-License-Identifier: MIT
"""What is known about a device: its identity, capabilities, tier and measured ceilings."""

import re
from typing import Annotated, Literal, get_args

from qx.base.frozen import Frozen
from qx.base.yamlfile import Lowercase
from qx.contract.devices.device_classes import DEVICE_CLASSES, ClassTraits, DeviceClass
from qx.contract.kernels.dtypes import DTYPES
from qx.contract.kernels.formula import Values

Tier = Literal["scalar", "simd_fp32", "simd_fp16", "xmx_fp16", "xmx_bf16"]
TIERS: tuple[Tier, ...] = get_args(Tier)
Capability = Annotated[Literal[Tier, "fp16", "fp64", "bf16", "atomic64", "xmx"], Lowercase]
DEVICE_NAMES = ("max_work_group", "local_memory", "compute_units", "sub_group_sizes", "is_cpu")


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", re.sub(r"\((r|tm)\)", "", name.lower())).strip("-")


class Device(Frozen):
    name: str
    architecture: str | None = None
    """What tells apart devices of one name, such as `avx2` and `avx512`. Older records have none."""
    device_class: DeviceClass
    selector: str
    """The value of ONEAPI_DEVICE_SELECTOR that shows this device alone."""
    backend: str
    driver: str
    uuid: str | None = None
    tier: Tier
    fp16: bool
    fp64: bool
    bf16: bool
    atomic64: bool
    xmx: bool
    integrated: bool
    max_work_group: int
    sub_group_sizes: tuple[int, ...]
    local_memory_bytes: int
    global_memory_bytes: int
    max_allocation_bytes: int
    cache_bytes: int
    compute_units: int
    eu_count: int | None = None
    simd_width: int | None = None
    subslices: int | None = None
    bandwidth_gbps: float | None = None

    @property
    def slug(self) -> str:
        return slug(self.name)

    @property
    def label(self) -> str:
        """Equal for two devices that are present if they are of one model."""
        return f"{self.name} ({self.architecture})" if self.architecture else self.name

    @property
    def silicon(self) -> tuple[object, ...]:
        """What a record without an architecture says of it. A CPU's UUID begins with its vendor and CPUID signature."""
        return ((self.uuid or "")[:12],) if self.traits.is_host else (self.eu_count, self.simd_width)

    def is_same_model(self, other: "Device") -> bool:
        """Whether routes and figures of the one are those of the other."""
        if self.architecture and other.architecture:
            return self.label == other.label
        return (self.name, self.silicon) == (other.name, other.silicon)

    @property
    def traits(self) -> ClassTraits:
        return DEVICE_CLASSES[self.device_class]

    def lacks(self, required: list[Capability]) -> list[str]:
        """Those of `required` that this device does not give at its tier."""
        given: set[str] = set(TIERS[: TIERS.index(self.tier) + 1])
        flags = {
            "fp16": self.fp16 and "simd_fp16" in given,
            "xmx": self.xmx and "xmx_fp16" in given,
            "bf16": self.bf16,
            "fp64": self.fp64,
            "atomic64": self.atomic64,
        }
        return [need for need in required if need not in given and not flags.get(need)]

    def formula_values(self) -> Values:
        return {
            "max_work_group": self.max_work_group,
            "local_memory": self.local_memory_bytes,
            "compute_units": self.compute_units,
            "sub_group_sizes": self.sub_group_sizes,
            "is_cpu": self.traits.is_host,
        }


class Roofline(Frozen):
    """Ceilings measured on random data, with the judge's own timer and cache state."""

    bandwidth_gbps: float
    """On a working set far larger than the caches."""
    gflops: float
    """f32 fused multiply-adds on the vector units."""
    launch_us: float
    bandwidth_by_bytes: list[tuple[int, float]]
    """Working-set sizes, ascending, with the GB/s reached on each."""
    matrix_gflops: float | None = None
    """bf16 products, on a GPU that has matrix engines."""

    def bandwidth_at(self, bytes_moved: float) -> float:
        """The best rate of any probe about this large or larger, since a small working set may stay in cache."""
        return max([self.bandwidth_gbps, *(gbps for size, gbps in self.bandwidth_by_bytes if size >= bytes_moved / 2)])

    def gflops_in(self, dtype: str) -> float:
        return max(self.gflops, self.matrix_gflops or 0) if DTYPES[dtype].uses_matrix_engines else self.gflops

    def from_memory_us(self, size: float) -> float:
        return size / self.bandwidth_gbps / 1e3

    def floor_us(self, bytes_moved: float, flops: float, dtype: str) -> float:
        return max(bytes_moved / self.bandwidth_at(bytes_moved), flops / self.gflops_in(dtype)) / 1e3
