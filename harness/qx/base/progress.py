# SPDX-License-Identifier: MIT
"""How long work reports its stage and learns that time is up, without printing or exiting."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from qx.base.errors import OutOfTime


@dataclass
class Progress:
    on_stage: Callable[[str, int, int], None] = lambda stage, done, total: None
    """`total` is 0 where the amount of work is unknown."""
    on_note: Callable[[str], None] = lambda text: None
    deadline: float = math.inf
    """On the clock of time.monotonic."""
    cancelled: bool = False

    def cancel(self) -> None:
        """Ends the work at its next check, as if the time were up."""
        self.cancelled = True

    @property
    def seconds_left(self) -> float:
        return -math.inf if self.cancelled else self.deadline - time.monotonic()

    def check(self) -> None:
        if self.seconds_left <= 0:
            raise OutOfTime("the time budget has ended. Run qx again to go on.")

    def stage(self, name: str, done: int = 0, total: int = 0) -> None:
        self.check()
        self.on_stage(name, done, total)

    def note(self, text: str) -> None:
        self.on_note(text)
