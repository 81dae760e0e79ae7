# SPDX-License-Identifier: MIT
"""The numbers, rates and shapes that a target or a kill criterion states."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from qx.contract.kernels.dtypes import DTYPES
from qx.contract.kernels.kernel import Case

_GROUPED = r"[1-9]\d{0,2}(?:[, '’_]\d{3}){1,3}(?!\d)"
NUMBER = rf"(?<![\w.])([-+]?(?:{_GROUPED}(?:\.\d{{1,9}})?|\d{{1,9}}(?:[.,]\d{{1,9}})?(?:e[-+]?\d)?|\.\d{{1,9}}))"
RATE = rf"{NUMBER}(?: ?[-–] ?[\d.,]+)?\+? ?([mgt])(i?b ?/ ?s(?:ec)?|bps|flops?(?:/s)?)\b"

_SIZE = rf"(?:{_GROUPED}|\d{{1,12}})"
_CONDITION = re.compile(
    rf"\b((?:[a-z_]\w* ?= ?){{0,8}}[a-z_]\w*) ?"
    rf"(?:([<>]=?|[≤≥]|==?) ?({_SIZE}(?:/\d{{1,12}})*)| in [{{\[(]([\d, ]+)[}}\])])"
    r"(?![\w%×]|\.\d)"
)
_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    "≤": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "≥": operator.ge,
}
_DTYPE_NAMES = {name: name for name in DTYPES} | {"fp16": "f16", "fp32": "f32", "fp64": "f64", "bfloat16": "bf16"}
_PLACES = {"at", "on", "in", "for", "when", "where", "with"}
_FILLERS = _PLACES | {"a", "all", "and", "any", "average", "case", "cases", "each", "every", "least", "only", "or"}
_FILLERS |= {"device", "priority", "row", "shape", "shapes", "the", "this"}


class Rate(NamedTuple):
    amount: float
    """In GB/s or GFLOP/s."""
    is_bytes: bool


class Condition(NamedTuple):
    dimension: str
    comparison: str
    sizes: tuple[int, ...]

    def holds(self, case: Case) -> bool:
        size = next((size for name, size in case.shape.items() if name.lower() == self.dimension), None)
        compare = _COMPARISONS.get(self.comparison, operator.eq)
        return size is not None and any(compare(size, wanted) for wanted in self.sizes)


@dataclass(frozen=True)
class Scope:
    """The cases that a figure is about: the priority cases, unless it says more."""

    conditions: tuple[Condition, ...] = ()
    dtypes: frozenset[str] = frozenset()
    rest: str = ""
    """Words that narrow it in some other way, such as a device's name."""

    def covers(self, case: Case) -> bool:
        return case.dtype in (self.dtypes or [case.dtype]) and all(each.holds(case) for each in self.conditions)


def number(figure: str) -> float:
    """`2,000` is two thousand, and `82,5` has a decimal comma."""
    is_grouped = re.match(_GROUPED, figure.lstrip("+-"))
    return float(re.sub(r"[, '’_]", "", figure) if is_grouped else figure.replace(",", "."))


def rate_of(figure: str, prefix: str, unit: str) -> Rate:
    """From the groups of `RATE`."""
    if re.fullmatch(r"[1-9]\d{0,2}\.\d\d0", figure):
        raise ValueError(f"{figure} may mean {float(figure):g} or {figure.replace('.', '')}. Write one of these")
    base, power = 1024 if unit.lower().startswith("i") else 1000, "mgt".index(prefix.lower()) + 2
    return Rate(number(figure) * base**power / 1e9, "flop" not in unit.lower())


def parse_scope(after: str, before: str = "") -> Scope:
    """From the words after a figure. Of those before it, and of those in brackets, only sizes and dtypes count."""
    text = f"{before} {after}".lower()
    conditions = []
    for names, comparison, size, listed in _CONDITION.findall(text):
        sizes = re.findall(r"\d+", listed or re.sub(r"[^\d/]", "", size))
        conditions += [Condition(name.strip(), comparison, tuple(map(int, sizes))) for name in names.split("=")]
    dtypes = frozenset(_DTYPE_NAMES[word] for word in re.findall(r"\w+", text) if word in _DTYPE_NAMES)
    remainder = re.sub(r"\([^()]*\)|\bafter [a-z ]*", " ", _CONDITION.sub(" ", after.lower()))
    words = [word for word in re.findall(r"\w+", remainder) if word not in _DTYPE_NAMES]
    first = next((at for at, word in enumerate(words) if word in _PLACES or word[0].isdigit()), len(words))
    return Scope(tuple(conditions), dtypes, " ".join(word for word in words[first:] if word not in _FILLERS))
