# SPDX-License-Identifier: MIT
"""Telling a failed check so that it teaches: its kind, the smallest shape that fails too, and the wrong elements."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from qx.base.errors import BadInput, NeedsPerson
from qx.device.worker import WorkerLost
from qx.judge.gates.calls import OrderMatters, WrongResult
from qx.judge.gates.cases.checks import Check, Kind
from qx.judge.gates.cases.shapes import Room, ShapeFinder, nearest_size
from qx.judge.gates.cases.values import in_words
from qx.judge.gates.expected.comparison import WrongRegion
from qx.judge.gates.placement import Misbehaved

SHRINK_TRIALS, SHRINK_S = 48, 10
_ANY_ROOM = Room(1 << 62, 1 << 62)


@dataclass(frozen=True)
class Failure:
    check: Check
    error: Misbehaved | WorkerLost

    @property
    def kind(self) -> str:
        if isinstance(self.error, OrderMatters):
            return "another order of work-items, which shows a missing barrier or a race"
        return in_words(self.check.style) if self.check.kind == Kind.VALUES else self.check.kind.value

    @property
    def where(self) -> WrongRegion:
        error = self.error.__cause__ if isinstance(self.error, OrderMatters) else self.error
        return error.where() if isinstance(error, WrongResult) else WrongRegion()

    def explanation(self, smallest: "Failure") -> str:
        told = f"At {self.check.description}, {self.error}. The kind of case: {self.kind}."
        is_shrunk = smallest.check.case != self.check.case
        told += f" It also fails at {smallest.check.case.label}, the smallest shape found." * is_shrunk
        return f"{told} There {where}." if (where := smallest.where.exact) else told

    def diagnostic(self) -> str:
        """For whoever repairs the candidate, who must not learn a hidden shape."""
        is_timed = self.check.kind == Kind.TIMED
        told = self.check.description if is_timed else f"a hidden {self.check.case.dtype} case ({self.kind})"
        output = f"\n{self.error.output[-1500:]}" if isinstance(self.error, WorkerLost) else ""
        where = f" There {rough}." if (rough := self.where.rough) else ""
        return f"At {told}, {self.error}.{where}{output}"


def shrink(failure: Failure, finder: ShapeFinder, run: Callable[[Check], None]) -> Failure:
    """Bisects each size in turn. A failure that needs the calls before it, or that ends the worker, stays as it is."""
    is_sequence = failure.check.earlier and failure.check.kind != Kind.AFTER_NAN
    if is_sequence or isinstance(failure.error, WorkerLost):
        return failure
    trials, deadline = iter(range(SHRINK_TRIALS, 0, -1)), time.monotonic() + SHRINK_S

    def failure_at(name: str, size: int) -> Failure | None:
        case = finder.exactly(failure.check.case.shape | {name: size}, _ANY_ROOM)
        if not (case and time.monotonic() < deadline and next(trials, 0)):
            return None
        check = replace(failure.check, case=case)
        try:
            run(check)
        except Misbehaved as error:
            return Failure(check, error)
        except (BadInput, NeedsPerson):  # no fair problem has this shape
            pass
        return None

    with contextlib.suppress(WorkerLost):
        for name in sorted(finder.sizes, key=lambda name: failure.check.case.shape[name]):
            dimension = finder.contract.dims[name]
            passing, size = 0, nearest_size(dimension, 1)
            while passing < size < failure.check.case.shape[name]:
                smaller = failure_at(name, size)
                failure, passing = (smaller, passing) if smaller else (failure, size)
                size = nearest_size(dimension, (passing + failure.check.case.shape[name]) // 2)
    return failure
