# SPDX-License-Identifier: MIT
"""Intel's GPUs by the names that people use, and what is known of each without a card."""

import re
from dataclasses import dataclass

from qx.contract.devices.device import slug
from qx.contract.kernels.formula import Values

_PREFIX = "intel_gpu_"


@dataclass(frozen=True)
class IntelPart:
    architecture: str
    names: str
    """A pattern for whole words of its name, in lower case and joined by hyphens."""
    sub_group_sizes: tuple[int, ...] = (16, 32)
    has_matrix_engines: bool = True
    oneapi: str | None = None
    """A release whose runtime knows its matrix engines, if that is newer than the pinned one."""

    @property
    def target(self) -> str:
        return _PREFIX + self.architecture

    @property
    def limits(self) -> Values:
        return {"is_cpu": False, "sub_group_sizes": self.sub_group_sizes, "max_work_group": 1024}


# The first stands for the class, where qx.yaml names no model.
INTEL_PARTS = (
    IntelPart("bmg_g21", "b50|b60|b570|b580"),
    IntelPart("bmg_g31", "b65|b70", oneapi="2026.0"),
    IntelPart("pvc", "max|ponte-vecchio"),
    IntelPart("lnl_m", "lunar-lake|130v|140v"),
    IntelPart("ptl_h", "panther-lake|b370|b390"),
    IntelPart("acm_g10", "a580|a750|a770|flex-170", (8, 16, 32)),
    IntelPart("acm_g11", "a310|a380|flex-140", (8, 16, 32)),
    IntelPart("mtl_h", "meteor-lake", (8, 16, 32), has_matrix_engines=False),
)


def part_named(name: str) -> IntelPart | None:
    """By words of its name, by its architecture, or by its value of -fsycl-targets."""
    for part in INTEL_PARTS:
        if slug(name) in (slug(part.architecture), slug(part.target)) or re.search(
            f"-({part.names})-", f"-{slug(name)}-"
        ):
            return part
    return None
