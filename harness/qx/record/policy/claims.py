# SPDX-License-Identifier: MIT
"""Whether a commit message claims that a kernel got faster, and whether a record bears it out."""

import re
from collections.abc import Collection, Sequence

from qx.contract.records.experiment import Experiment
from qx.contract.records.reasons import Reason

_HEADER = re.compile(r"(?P<type>\w+)(?:\((?P<scope>[^)]*)\))?!?:")
_WORD = r"(?:faster|quicker|speed-?ups?|(?:speeds?|sped) (?:\S+ )?up|(?:more |higher )?throughput)"
_AMOUNT = r"(?<![\w.])(\d+(?:\.\d+)?) ?(x|×|%|times|percent)(?!\w)"
_SPEED = re.compile(rf"\b{_WORD}\b", re.IGNORECASE)
_FIGURES = [
    re.compile(rf"{_AMOUNT}\s+{_WORD}\b", re.IGNORECASE),
    re.compile(rf"\b{_WORD}:?\s+(?:\S+\s+){{0,2}}?{_AMOUNT}", re.IGNORECASE),
]
# A figure may be rounded up, as 1.96 is to 2.
_ROUNDING = 1.05


def speaks_of_speed(text: str) -> bool:
    return bool(_SPEED.search(text))


def persons_reason(record: Experiment) -> str:
    """Why someone rejected or reverted a change, as its commit quotes it. It claims nothing, whatever its figures."""
    return one_line(record.explanation) if record.reason in (Reason.BY_PERSON, Reason.REVERTED) else ""


def one_line(text: str) -> str:
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())


def claims_speed(message: str, kernels: Collection[str]) -> bool:
    """By its type, `perf`; by a figure; or by a word of speed in its subject. Not if it is about something else."""
    subject = message.strip().partition("\n")[0]
    header = _HEADER.match(subject)
    kind, scope = (header["type"].lower(), header["scope"]) if header else ("", None)
    names_kernel = bool(_named(subject, [*kernels, "kernel", "kernels"]))
    if scope and not names_kernel:
        return False
    plain_claim = kind != "docs" and names_kernel and speaks_of_speed(subject)
    return kind == "perf" or plain_claim or bool(_ratios(message))


def unsupported(message: str, kernels: Collection[str], records: Sequence[Experiment]) -> str | None:
    """What the claim lacks. `records` are the valid ones that the commit adds, rests on or cites."""
    named = _named(message.strip().partition("\n")[0], kernels)
    backing = [record for record in records if _best_ratio(record) and (not named or record.kernel in named)]
    if not backing:
        return f"claims speed, but no record of a confirmed gain{f' of {named[0]}' if named else ''} comes with it"
    # qx's own message quotes the title of its experiment, which may hold a hope.
    quoted = {ratio for record in backing for ratio in _ratios(f"{record.title}\n{record.explanation}")}
    claimed, measured = max(_ratios(message) - quoted, default=0), max(map(_best_ratio, backing))
    if claimed > measured * _ROUNDING:
        return f"claims {claimed:.3g}x, but its records show {measured:.3g}x at most"
    return None


def _named(subject: str, names: Collection[str]) -> list[str]:
    return [name for name in names if re.search(rf"\b{re.escape(name)}\b", subject, re.IGNORECASE)]


def _ratios(text: str) -> set[float]:
    figures = [match.groups() for pattern in _FIGURES for match in pattern.finditer(text)]
    return {1 + float(amount) / 100 if unit.lower() in ("%", "percent") else float(amount) for amount, unit in figures}


def _best_ratio(record: Experiment) -> float:
    """0 where the record allows no claim."""
    overall = record.comparison.ratio if record.comparison and record.reason == Reason.OVERALL else None
    if not (gain := record.speedup or overall):
        return 0
    rounds = record.comparison.round_ratios if record.comparison else []
    return max([gain, *rounds, *(timing.ratio or 0 for timing in record.timings)])
