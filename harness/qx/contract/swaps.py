# SPDX-License-Identifier: MIT
"""`swaps/*.yaml`: the kernels that stand in for one model's modules on one device."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from qx.base.yamlfile import Written
from qx.contract.kernels.dtypes import Dtype

SWAPS_FOLDER = "swaps"


class TensorType(Written):
    dtype: Dtype
    shape: tuple[NonNegativeInt, ...]


class Swap(Written):
    """A kernel in place of like modules, for calls with exactly these inputs."""

    within: str = ""
    """The fingerprint of the module from which the paths in `modules` start."""
    modules: list[str]
    then: list[str] = []
    """The module's last children, which the kernel leaves out. They run on its result, in this order."""
    inputs: list[TensorType]
    result: tuple[NonNegativeInt, ...]
    """The shape that the module gives the kernel's output."""
    kernel: str
    dtype: Dtype
    tensors: dict[str, NonNegativeInt | str]
    """For each input of the kernel: a position among the call's arguments, or the name of a parameter or buffer."""
    dims: dict[str, int]
    scalars: dict[str, int | float] = {}
    code: str = ""
    """A digest of the setting and sources that served this case when the swap won."""
    threads: PositiveInt | None = None
    """Torch's, when it won on a CPU. With another number the module may be the faster one."""


class StoredSwaps(Written):
    format_version: Literal[1] = Field(1, alias="schema")
    device: str
    architecture: str | None = None
    experiment: str
    """The comparison that last changed this file."""
    swaps: list[Swap]
