# SPDX-License-Identifier: MIT
"""The backlog fields that qx acts on: Kernel, Target and Steps. Each parser raises ValueError with the fix."""

import re
from dataclasses import dataclass, field

from qx.record.backlog.figures import NUMBER, RATE, Rate, Scope, number, parse_scope, rate_of
from qx.record.documents.markdown import without_marker

_LEAD = r"(?:(?:reach|hit|achieve|get to|at least|more than|above|over|about|around|>=?|≥|~|≈) ?){0,3}"
_PERCENT = r" ?(?:%|per ?cent)"
_ROOFLINE = r" (?:of )?(?:the )?(?:measured )?(?:(?:memory|bandwidth|compute) )?(?:roofline|ceiling)\b"
_AMOUNT = rf"{NUMBER}({_PERCENT}| ?[x×])"
_SHARE = re.compile(rf"{_LEAD}{NUMBER}(?:(?:{_PERCENT})? ?[-–] ?[\d.]+)?({_PERCENT})?{_ROOFLINE}", re.IGNORECASE)
_OVER = re.compile(rf"{_LEAD}{_AMOUNT} (?:speedup )?(?:over|faster than|better than|vs\.?) (.+)", re.IGNORECASE)
_PART = re.compile(rf"{_LEAD}{NUMBER}{_PERCENT} of (.+)", re.IGNORECASE)
_RATE = re.compile(rf"{_LEAD}{RATE}", re.IGNORECASE)
_BEAT = re.compile(rf"beat (.{{1,200}}?) by {_LEAD}{_AMOUNT}", re.IGNORECASE)


@dataclass(frozen=True)
class Target:
    """A share of the roofline, a rate, a margin over a baseline, or else prose that qx cannot measure."""

    text: str
    roofline_share: float | None = None
    """0.85 for `85% of roofline`."""
    margin: float | None = None
    """0.5 for both `50% over plain` and `1.5x over plain`."""
    baseline: str | None = None
    rate: Rate | None = None
    scope: Scope = field(default_factory=Scope)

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
        value = number(share[1]) / (100 if share[2] else 1)
        if not 0 < value <= 1:
            raise ValueError("a share of the roofline is above 0% and at most 100%. Write it like `85% of roofline`")
        return Target(text, roofline_share=value, scope=parse_scope(words[share.end() :]))
    if rate := _RATE.match(words):
        return Target(text, rate=rate_of(*rate.groups()), scope=parse_scope(words[rate.end() :]))
    if over := _OVER.match(words):
        return _against(text, _margin(over[1], over[2]), over[3])
    if beat := _BEAT.match(words):
        return _against(text, _margin(beat[2], beat[3]), f"{beat[1]}, {words[beat.end() :]}")
    if part := _PART.match(words):
        return _against(text, number(part[1]) / 100 - 1, part[2])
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


def _margin(figure: str, unit: str) -> float:
    is_ratio = unit.strip().lower() in "x×"
    if is_ratio and re.fullmatch(r"\d,\d{3}", figure):
        raise ValueError(f"{figure} may mean {figure.replace(',', '.')} or {number(figure):g}. Write one of these")
    margin = number(figure) - 1 if is_ratio else number(figure) / 100
    if margin < 0:
        raise ValueError("that is slower than its baseline. Write a margin like `20% over plain` or `1.2x over plain`")
    return margin


def _against(text: str, margin: float, words: str) -> Target:
    words = re.sub(r"(?i)^the ", "", words)
    name = re.split(r"[,;(]| (?:at|on|in|for|when|and) ", words)[0]
    baseline = re.sub(r"(?i) (variant|baseline)$", "", name.strip())
    return Target(text, margin=round(margin, 9), baseline=baseline, scope=parse_scope(words[len(name) :]))
