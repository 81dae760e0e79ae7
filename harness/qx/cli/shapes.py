# SPDX-License-Identifier: MIT
"""The option --shape."""

import re

from qx.base.errors import BadInput


def parse_sizes(shape: str) -> dict[str, int]:
    pairs = [re.fullmatch(r"\s*(\w+)\s*=\s*([0-9]{1,18})\s*", part) for part in shape.split(",")]
    if not all(pairs):
        raise BadInput(f"--shape {shape!r} is no list of sizes. Write it like rows=4096,dim=8192.")
    return {pair[1]: int(pair[2]) for pair in pairs if pair}
