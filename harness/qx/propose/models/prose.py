# SPDX-License-Identifier: MIT
"""A model's words on their way into a record. Only the judge produces figures, so a model's are taken out."""

import re

from qx.propose.models.prompts import clip

REMOVED = "[figure removed]"

_NUMBER = r"\d+(?:[.,]\d+)*"
_UNIT = (
    r"%|(?:percent|per cent|pct|[kmgt]i?(?:b|bytes?) ?(?:/ ?s(?:ec)?|ps|per second)"
    r"|[kmgt]?(?:fl)?ops?/s|[kmgt](?:fl)?ops?"
    r"|[nuµμm]s|[num]?secs?|(?:nano|micro|milli)?seconds?|cycles|times (?:as )?(?:fast|slow|quick)(?:er)?)\b"
)
# `4x4` is a tile, and `4x unrolled` or `unroll 4x` a design. Neither is a measurement.
_FACTOR = r"(?:[x×]|-?fold)(?!\w| ?\d|[ -]unroll)"
_FIGURE = re.compile(
    rf"(?P<design>\bunroll\w* (?:\w+ ){{0,3}}?\d+[x×]|\b[a-z]\w+ \d+\.\d+\.\d+)"
    rf"|(?<![\w.,])(?:{_NUMBER} ?(?:-|–|to) ?)?{_NUMBER} ?(?:{_UNIT}|{_FACTOR})"
    rf"|(?<![\w.,])[x×]?\d+\.\d+(?:s\b|(?!\w))"
    rf"|(?<=speedup of )\d+|(?<=factor of )\d+",
    re.IGNORECASE,
)


def for_the_record(text: str, limit: int) -> str:
    """On one line, within `limit` characters or so, without times, rates, shares and factors."""
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text[: 4 * limit]).split())
    return clip(_FIGURE.sub(lambda found: found["design"] or REMOVED, line), limit)
