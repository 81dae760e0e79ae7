# SPDX-License-Identifier: MIT
"""The one table of element types. A new dtype is a row here."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from qx.base.yamlfile import Lowercase

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class ElementType:
    itemsize: int
    cpp: str
    torch_name: str
    spellings: str
    """A pattern for the names that other people's C++ gives it."""
    step: float = 0
    """The distance from 1 to the next value; 0 for an integer or a bool."""
    loosest_tolerance: float = 0
    """The most that any result may be off, as a share of its own size plus its row's. Integers are exact."""
    floor_steps: float = 0
    """The least tolerance. An f32 result also carries the error of exp, rsqrt and the like."""
    uses_matrix_engines: bool = False
    limits: tuple[int, int] | None = None
    """An integer's least and greatest value."""

    @property
    def is_integer(self) -> bool:
        return not self.step

    @property
    def is_fp8(self) -> bool:
        """SYCL has no such type, so a tensor reaches the call as bytes."""
        return self.itemsize == 1 and not self.is_integer

    @property
    def torch(self) -> "torch.dtype":
        import torch  # it takes seconds, and most commands never need it

        dtype: torch.dtype = getattr(torch, self.torch_name)
        return dtype


# A C++ name is matched against `spellings` in this order.
DTYPES = {
    "f32": ElementType(4, "float", "float32", r"f(p|loat)?32|float", 2**-23, 1e-3, 4),
    "f16": ElementType(2, "sycl::half", "float16", r"f(p|loat)?16|half", 2**-10, 1e-2, 1.5, True),
    "bf16": ElementType(2, "sycl::ext::oneapi::bfloat16", "bfloat16", r"bf(loat)?16", 2**-7, 5e-2, 1.5, True),
    "f64": ElementType(8, "double", "float64", r"f(p|loat)?64|double", 2**-52, 1e-8, 8),
    "u64": ElementType(8, "std::uint64_t", "uint64", r"uint64|unsigned(long){1,2}", limits=(0, 2**64 - 1)),
    "i64": ElementType(8, "std::int64_t", "int64", r"int64|(long){1,2}", limits=(-(2**63), 2**63 - 1)),
    "u8": ElementType(1, "std::uint8_t", "uint8", r"uint8|byte|unsignedchar", limits=(0, 255)),
    "i8": ElementType(1, "std::int8_t", "int8", r"int8|(signed)?char", limits=(-128, 127)),
    "u16": ElementType(2, "std::uint16_t", "uint16", r"uint16|u(nsigned)?short", limits=(0, 2**16 - 1)),
    "i16": ElementType(2, "std::int16_t", "int16", r"int16|short", limits=(-(2**15), 2**15 - 1)),
    "u32": ElementType(4, "std::uint32_t", "uint32", r"uint(32)?|unsigned(int)?", limits=(0, 2**32 - 1)),
    "i32": ElementType(4, "std::int32_t", "int32", r"int(32)?", limits=(-(2**31), 2**31 - 1)),
    "bool": ElementType(1, "bool", "bool", r"bool", limits=(0, 1)),
    "f8e4m3": ElementType(1, "std::uint8_t", "float8_e4m3fn", r"(f(p|loat)?8_?)?e4m3(fn)?", 2**-3, 1e-2, 1),
    "f8e5m2": ElementType(1, "std::uint8_t", "float8_e5m2", r"(f(p|loat)?8_?)?e5m2", 2**-2, 1e-2, 1),
}
CASE_DTYPES = ("f32", "f16", "bf16")
"""Those that a draft tries for a function template. A contract may list any."""
DEFAULT_DTYPE = "f32"
"""That of a scalar which names none, and of a function whose parameters name none."""

if TYPE_CHECKING:
    Dtype = str
    Element = str
else:
    Dtype = Annotated[Literal[tuple(DTYPES)], Lowercase]
    Element = Annotated[Literal[("t", *DTYPES)], Lowercase]
