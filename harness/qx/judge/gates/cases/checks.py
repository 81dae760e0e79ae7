# SPDX-License-Identifier: MIT
"""One thing that the gates ask of a kernel."""

from dataclasses import dataclass
from enum import StrEnum

from qx.contract.kernels.kernel import Case
from qx.judge.gates.cases.values import Style, in_words


class Kind(StrEnum):
    """The values are what a failure says."""

    SIZE = "an odd size"
    EMPTY = "a size of zero"
    TILES = "whole tiles"
    PAST_TILES = "several dimensions past a tile"
    CONSTANT = "a size near one of the source's constants"
    LONG = "one long dimension"
    VALUES = "extreme values"
    SCALAR = "a special value of a scalar"
    IN_PLACE = "an output in an input's buffer"
    NEW_SHAPE = "a call after one with another shape"
    NEW_SCALAR = "a call after one with another scalar"
    NEW_POINTER = "a call after one with another pointer"
    NEW_DATA = "a call after one with other data in the same buffers"
    AFTER_NAN = "a call after one on NaN inputs"
    TIMED = "a timed shape"
    LARGE = "a tensor of over 2^31 elements"


@dataclass(frozen=True)
class Check:
    kind: Kind
    case: Case
    style: Style
    draw: int
    """The seed of its data."""
    misaligned: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    """The inputs that get `style`, where it is not the first."""
    scalars: tuple[tuple[str, float], ...] = ()
    aliases: tuple[tuple[str, str], ...] = ()
    """Outputs, each with the input whose buffer it is."""
    earlier: Case | None = None
    """The call before: on NaN inputs for AFTER_NAN, and otherwise the last check, whose addresses this one keeps."""
    is_mirrored: bool = False
    """On the CPU device it also runs with the work-items in the opposite order."""
    is_harsh: bool = False
    """It looks for gross faults, not for precision, and counts only if torch passes the oracle on it."""

    @property
    def description(self) -> str:
        data = in_words(self.style) + f" in {' and '.join(self.targets)}" * bool(self.targets)
        parts = [
            f"{self.case.label} with {data}",
            *(f"{name}={value:.9g}" for name, value in self.scalars),
            *(f"{output} in the buffer of {shared}" for output, shared in self.aliases),
            *[f"{' and '.join(self.misaligned)} misaligned"] * bool(self.misaligned),
            *([f"after {self.earlier.label}"] if self.earlier else []),
        ]
        return ", ".join(parts)
