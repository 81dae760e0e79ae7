# SPDX-License-Identifier: MIT
"""The judge's thresholds. qx.yaml and kernel.yaml may tighten them and can never loosen them."""

import re
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from qx.base.yamlfile import FROM_FILE, Misplaced, Written

_STRICTER = {"rounds": max, "knob_bar": max, "source_bar": max, "regression_limit": min, "honest_error_factor": min}


def _share(value: object, info: ValidationInfo) -> object:
    if isinstance(value, str) and (percent := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)\s*%", value)):
        return float(percent[1]) / 100
    if (
        info.context == FROM_FILE
        and isinstance(value, str | int | float)
        and re.match(r"\+?0*[1-9][\d.]*$", str(value))
    ):
        raise ValueError(f"{value} may mean {value}% or {value}x. Write a share, such as 0.05 or 5%")
    return value


Share = Annotated[float, BeforeValidator(_share, json_schema_input_type=float | str)]


class Rules(Written):
    rounds: int = Field(10, le=1000)
    """Pairs of fresh processes, in each of which a winner must be ahead."""
    knob_bar: Share = 0.03
    """The gain that a new route or knob value must exceed."""
    source_bar: Share = 0.08
    """The gain that new or longer source must exceed."""
    regression_limit: Share = Field(0.03, ge=0)
    """How much slower a guard case may get."""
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
