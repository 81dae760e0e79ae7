# SPDX-License-Identifier: MIT
"""The judge's thresholds. qx.yaml and kernel.yaml may tighten them and can never loosen them."""

from typing import Self

from pydantic import Field, model_validator

from qx.base.yamlfile import Misplaced, Written

_STRICTER = {"rounds": max, "knob_bar": max, "source_bar": max, "regression_limit": min, "honest_error_factor": min}


class Rules(Written):
    rounds: int = Field(10, le=1000)
    """Pairs of fresh processes, in each of which a winner must be ahead."""
    knob_bar: float = 0.03
    source_bar: float = 0.08
    regression_limit: float = Field(0.03, ge=0)
    honest_error_factor: float = Field(4.0, ge=1)

    @model_validator(mode="after")
    def _never_looser(self) -> Self:
        for name, stricter in _STRICTER.items():
            default, value = Rules.model_fields[name].default, getattr(self, name)
            if stricter(default, value) != value:
                way = "more" if stricter is max else "less"
                raise Misplaced([name], f"{value} loosens a rule that may only be tightened. Use {default} or {way}")
        return self

    def tightened_by(self, other: "Rules") -> "Rules":
        return Rules(**{name: pick(getattr(self, name), getattr(other, name)) for name, pick in _STRICTER.items()})
