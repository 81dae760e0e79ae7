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
    """The distance from 1 to the next value; 0 for an integer."""
    loosest_tolerance: float = 0
    """The most that any result may be off, as a share of its own size plus its row's. Integers are exact."""
    floor_steps: float = 0
    """The least tolerance. An f32 result also carries the error of exp, rsqrt and the like."""
    uses_matrix_engines: bool = False

    @property
    def is_integer(self) -> bool:
        return not self.step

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
    "i64": ElementType(8, "std::int64_t", "int64", r"int64|long"),
    "u8": ElementType(1, "std::uint8_t", "uint8", r"uint8|byte|unsignedchar"),
    "i8": ElementType(1, "std::int8_t", "int8", r"int8|(signed)?char"),
    "i32": ElementType(4, "std::int32_t", "int32", r"int(32)?"),
}
CASE_DTYPES = tuple(name for name, element in DTYPES.items() if not element.is_integer)
"""Those that a case may have. The others serve single arguments."""
DEFAULT_DTYPE = "f32"
"""That of a scalar which names none, and of a function whose parameters name none."""

if TYPE_CHECKING:
    Dtype = str
    Element = str
else:
    Dtype = Annotated[Literal[CASE_DTYPES], Lowercase]
    Element = Annotated[Literal[("t", *DTYPES)], Lowercase]
