# SPDX-License-Identifier: MIT
"""Why an experiment has its verdict, and why a run stopped. The values are the strings in the records."""

from enum import StrEnum, auto
from typing import Self


class _Stored(StrEnum):
    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        """A record of a later qx may hold a reason that this one lacks. It opens, and matches no rule."""
        if not isinstance(value, str):
            return None
        member = str.__new__(cls, value)
        member._name_, member._value_ = value.upper(), value
        return member


class Reason(_Stored):
    # LANDED, KEPT and CANDIDATE
    FASTER = auto()
    SIMPLER = auto()
    FIXES = auto()
    NEW = auto()
    # MIXED
    REGRESSES = auto()
    # REJECTED
    WRONG_RESULT = auto()
    FORBIDDEN = auto()
    SLOWER = auto()
    BELOW_BAR = auto()
    BY_PERSON = auto()
    # INCONCLUSIVE
    OVERLAP = auto()
    NEUTRAL = auto()
    TIMEOUT = auto()
    CRASH = auto()
    BUILD_FAILED = auto()
    IMPLAUSIBLE = auto()
    NOT_APPLIED = auto()
    SEARCH_FAILED = auto()
    NODE_LOST = auto()
    # DEFERRED
    NEEDS_MODEL = auto()
    NEEDS_DEVICE = auto()
    NEEDS_CONTRACT = auto()
    NEEDS_SANDBOX = auto()
    MODEL_DOWN = auto()
    INCUMBENT_FAILS = auto()
    MAX_USD = auto()
    REFUSED = auto()
    BAD_REPLY = auto()
    # RECORDED
    BASELINE = auto()
    PROFILE = auto()
    GATED = auto()
    OVERALL = auto()
    NO_GAIN = auto()
    NO_CHANGE = auto()
    DUPLICATE = auto()
    PART = auto()
    ADVICE = auto()
    CONCLUDED = auto()
    REFILL = auto()
    RERUN = auto()
    REVERTED = auto()
    # A whole model with and without the workspace's kernels, whatever the verdict
    MODEL = auto()


class StopReason(_Stored):
    """Where unlike devices stop for different reasons, a run names the first in this order."""

    BUDGET = auto()
    MAX_USD = auto()
    NEEDS_MODEL = auto()
    NEEDS_SANDBOX = auto()
    WAITING = auto()
    BEAM_EMPTY = auto()
    INTERRUPTED = auto()
    NEEDS_PERSON = auto()
    BAD_INPUT = auto()
    ERROR = auto()
    # `qx advise` ends with the reason of its one record.
    ADVICE = auto()
    REFUSED = auto()
    BAD_REPLY = auto()
