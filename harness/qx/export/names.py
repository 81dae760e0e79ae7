# SPDX-License-Identifier: MIT
"""What an export, its kernels and their arguments are called in C++ and in Python."""

import keyword
import re
from collections.abc import Iterable
from dataclasses import dataclass

from qx.base.errors import BadInput

DEFAULT_NAME = "qx_kernels"

# The keywords, and the macros in lower case that the SYCL headers bring in.
_TAKEN_IN_CPP = re.compile(
    "alignas|alignof|and|and_eq|asm|auto|bitand|bitor|bool|break|case|catch|char|char(8|16|32)_t|class|compl|concept"
    "|const|consteval|constexpr|constinit|const_cast|continue|co_await|co_return|co_yield|decltype|default|delete|do"
    "|double|dynamic_cast|else|enum|explicit|export|extern|false|float|for|friend|goto|if|inline|int|long|mutable"
    "|namespace|new|noexcept|not|not_eq|nullptr|operator|or|or_eq|private|protected|public|register|reinterpret_cast"
    "|requires|return|short|signed|sizeof|static|static_assert|static_cast|struct|switch|template|this|thread_local"
    "|throw|true|try|typedef|typeid|typename|typeof|union|unsigned|using|virtual|void|volatile|wchar_t|while|xor"
    "|xor_eq|alloca|assert|errno|linux|offsetof|unix"
)


@dataclass(frozen=True)
class ExportName:
    name: str = DEFAULT_NAME
    """That of the header, the namespace, the library and the CMake package."""
    tag: str = ""
    """Tells apart exports of one name, whose libraries and symbols would otherwise stand in for each other."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", self.name) or cpp_name(self.name) != self.name:
            raise BadInput(f"--name {self.name}: no name for a C++ namespace. Use lower case, such as my_kernels.")

    @property
    def soname(self) -> str:
        return f"lib{self.name}-{self.tag}.so" if self.tag else f"lib{self.name}.so"

    @property
    def target(self) -> str:
        return f"qx::{self.name.removeprefix('qx_')}"


def identifier(kernel_name: str) -> str:
    return re.sub(r"^(?=\d)|\W", "_", kernel_name, flags=re.ASCII)


def cpp_name(kernel_name: str) -> str:
    name = identifier(kernel_name)
    return f"{name}_" if _TAKEN_IN_CPP.fullmatch(name) else name


def operator_name(kernel_name: str) -> str:
    """To torch, an underscore at the end would mean in place. A namespace of torch.ops has an attribute `name`."""
    name = identifier(kernel_name)
    return f"{name}_op" if keyword.iskeyword(name) or name == "name" else name


def python_name(argument: str) -> str:
    return f"{argument}_" if keyword.iskeyword(argument) else argument


def require_distinct(kernel_names: Iterable[str]) -> None:
    owners: dict[str, str] = {}
    for kernel in kernel_names:
        for name in (cpp_name(kernel), operator_name(kernel)):
            if (owner := owners.setdefault(name, kernel)) != kernel:
                raise BadInput(f"kernels/{owner} and kernels/{kernel} would both be called {name}. Rename one folder.")
