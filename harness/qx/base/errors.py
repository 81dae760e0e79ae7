# SPDX-License-Identifier: MIT
"""The expected ways for a command to end early. Anything else that is raised is a bug in qx."""

import difflib
from collections.abc import Iterable


class QxError(Exception):
    """Its message names the cause and the next step; `status` is the command's exit status."""

    status = 1


class BadInput(QxError):
    status = 2


class NeedsPerson(QxError):
    status = 3


class DeviceFails(NeedsPerson):
    """One device cannot be trusted. A run that has others goes on without it."""


class OutOfTime(QxError):
    """The budget ended in the middle of some work, which therefore measured nothing."""


def unknown(what: str, name: str, known: Iterable[str]) -> BadInput:
    names = sorted(known)
    nearest = difflib.get_close_matches(name, names, n=5, cutoff=0)
    hint = f"Use one of: {', '.join(nearest)}{', ...' if len(names) > len(nearest) else ''}"
    return BadInput(f"unknown {what} {name!r}. {hint if names else 'There is none yet'}.")
