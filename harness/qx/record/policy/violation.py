# SPDX-License-Identifier: MIT
"""What the policy finds wrong with a commit."""

from dataclasses import dataclass

STAGED = "staged"


@dataclass(frozen=True)
class Violation:
    rule: str
    path: str | None
    message: str
    """The cause and the next step."""
    commit: str = STAGED
