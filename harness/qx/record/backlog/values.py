# SPDX-License-Identifier: MIT
"""The backlog fields that qx acts on: Kernel, Target and Steps. Each parser raises ValueError with the fix."""

import re
from dataclasses import dataclass

from qx.record.documents.markdown import without_marker

_NUMBER = r"([-+]?\d{1,9}(?:[.,]\d{1,9})?)"
_LEAD = r"(?:(?:reach|hit|at least|about|>=?|≥|~) ?){0,3}"
_PERCENT = r" ?(?:%|per ?cent)"
_ROOFLINE = r" (?:of )?(?:the )?(?:measured )?(?:(?:memory|bandwidth|compute) )?(?:roofline|ceiling)\b"
_AMOUNT = rf"{_NUMBER}({_PERCENT}| ?[x×])"
_SHARE = re.compile(rf"{_LEAD}{_NUMBER}(?:(?:{_PERCENT})? ?[-–] ?[\d.]+)?({_PERCENT})?{_ROOFLINE}", re.IGNORECASE)
_OVER = re.compile(rf"{_LEAD}{_AMOUNT} (?:speedup )?(?:over|faster than|better than|vs\.?) (.+)", re.IGNORECASE)
_BEAT = re.compile(rf"beat (.{{1,200}}?) by {_LEAD}{_AMOUNT}", re.IGNORECASE)


@dataclass(frozen=True)
class Target:
    """A share of the roofline, a margin over a baseline, or, with neither, prose that qx cannot measure."""

    text: str
    roofline_share: float | None = None
    """0.85 for `85% of roofline`."""
    margin: float | None = None
    """0.5 for both `50% over plain` and `1.5x over plain`."""
    baseline: str | None = None

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Step:
    action: str
    """Its first word, in lower case."""
    argument: str
    """The other words."""
    text: str


def parse_target(text: str) -> Target | None:
    words = re.sub(r"[`*]", "", text).rstrip(". ")
    if is_blank(words):
        return None
    if share := _SHARE.match(words):
        value = _number(share[1]) / (100 if share[2] else 1)
        if not 0 < value <= 1:
            raise ValueError("a share of the roofline is above 0% and at most 100%. Write it like `85% of roofline`")
        return Target(text, roofline_share=value)
    if over := _OVER.match(words):
        return _margin(text, over[1], over[2], over[3])
    if beat := _BEAT.match(words):
        return _margin(text, beat[2], beat[3], beat[1])
    if re.fullmatch(rf"\S*{_PERCENT}{_ROOFLINE}|{_LEAD}{_AMOUNT}(?: over| of| faster than)?", words, re.IGNORECASE):
        raise ValueError("a target needs a figure and what it refers to: `85% of roofline`, or `1.5x over plain`")
    return Target(text)


def parse_steps(text: str) -> list[Step]:
    """Only their words. What they mean is decided in beam/steps.py."""
    breaks = r";|(?:^| )\(?\d[.)] " if re.match(r"\(?1[.)] ", text) else ";"
    parts = [without_marker(part.replace("`", "")).rstrip(".,") for part in re.split(breaks, text)]
    return [_step(part) for part in parts if not is_blank(part)]


def parse_kernel(text: str) -> str | None:
    name = text.strip("`*\"'. ")
    if is_blank(name):
        return None
    if " " in name or "," in name:
        raise ValueError("a family works on one kernel. Give the name of its folder under kernels/")
    return name


def is_blank(value: str) -> bool:
    return value.strip(" .").casefold() in ("", "-", "–", "—", "…", "none", "none yet", "n/a", "tbd")


def _step(text: str) -> Step:
    word, _, argument = re.sub(r"(?i)^then ", "", text).partition(" ")
    return Step(word.casefold().strip("*_:\"'“”"), argument.strip("*\"'“”"), text)


def _margin(text: str, figure: str, unit: str, baseline: str) -> Target:
    margin = _number(figure) - 1 if unit.strip().lower() in "x×" else _number(figure) / 100
    if margin < 0:
        raise ValueError("that is slower than its baseline. Write a margin like `20% over plain` or `1.2x over plain`")
    name = re.split(r"[,;(]| (?:at|on|in|for) ", re.sub(r"(?i)^the ", "", baseline))[0]
    return Target(text, margin=round(margin, 9), baseline=re.sub(r"(?i) (variant|baseline)$", "", name.strip()))


def _number(figure: str) -> float:
    return float(figure.replace(",", "."))
