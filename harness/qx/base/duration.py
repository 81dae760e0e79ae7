# SPDX-License-Identifier: MIT
"""Lengths of time as people type them: 90s, 10m, 8h, 1h30m."""

import re

from qx.base.errors import BadInput

_UNIT_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_PART = re.compile(
    r"(\d{1,9}(?:\.\d+)?|\.\d+)\s*(d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"
)


def parse_duration(text: str, option: str = "--budget") -> float:
    """In seconds. A bare number is refused, since 8 could as well mean hours as seconds."""
    typed = text.strip().lower()
    seconds = sum(float(amount) * _UNIT_SECONDS[unit[0]] for amount, unit in _PART.findall(typed))
    if _PART.sub("", typed) or seconds <= 0:
        raise BadInput(f"{option} {text!r}: not a time above zero with its unit. Write it as in 90s, 10m, 8h or 1h30m.")
    return seconds
