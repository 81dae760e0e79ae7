# SPDX-License-Identifier: MIT
"""The date and verdict of an entry that was written freely. Whatever would take a guess is left open."""

import calendar
import re
from collections.abc import Iterator
from datetime import date

from qx.record.documents.markdown import BULLET, Page, Section
from qx.record.documents.notebook import CURRENT_VERDICTS, VERDICTS

_MONTHS = {name.lower(): n for names in (calendar.month_name, calendar.month_abbr) for n, name in enumerate(names) if n}
_MONTH = f"(?P<month>{'|'.join(_MONTHS)})\\.?"
_DATES = [
    re.compile(rf"(?<![\w.]){form}(?![\d])", re.IGNORECASE | re.ASCII)
    for form in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        rf"{_MONTH} (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{{4}})",
        rf"(?P<day>\d\d?)(?:st|nd|rd|th)?[ -]{_MONTH},?[ -](?P<year>\d{{4}})",
    )
]
_YEAR_LAST = re.compile(r"[(\[]?(\d\d?([/.-])\d\d?\2\d{4})\b")
_LABELLED = re.compile(r"[*_]{0,2}(date|decision|verdict|status)[*_]{0,2} ?:[*_]{0,2} ?(.*)", re.IGNORECASE)
_ANY_LABEL = re.compile(r"[*_]{0,2}[A-Z][\w -]{0,30}[*_]{0,2}:")
_AFTER_DASH = re.compile(r"(?: (?:—|–|--?) |—|: )[*_\[(]{0,2}([A-Za-z]+)\b[*_\])]{0,2}")
_BRACKETED = re.compile(r" [\[(]([A-Z]+)[\])]$")
_WORDS = {verdict.lower(): verdict for verdict in CURRENT_VERDICTS} | {
    "keep": "KEPT",
    "reject": "REJECTED",
    "defer": "DEFERRED",
}
_DOUBT = re.compile(
    r"\b(not|never|nothing|none|neither|if|unless|until|pending|maybe|revert\w*|drop\w*)\b|n['’]t\b|\?"
    r"|^(keep|kept)\W+(the |our )?(baseline|incumbent|old|current|existing|original|previous|as is|\w+ing)\b"
)
_SEPARATORS = " :—–-,"


def split_date(page: Page, section: Section) -> tuple[str | None, str]:
    """The date in the heading, or else on a `Date:` line, and what is left of the heading."""
    title = " ".join(section.title.split())
    if not (found := _find_date(title)):
        if unclear := _YEAR_LAST.match(title):
            raise page.error(section.start, f"day and month are unclear in {unclear[1]}. Write it as YYYY-MM-DD.")
        stated = (_find_date(text) for label, text in _statements(page, section) if label == "date")
        return next((found[0] for found in stated if found and found[1].start() == 0), None), title
    day, match = found
    before, after = title[: match.start()], title[match.end() :]
    if before[-1:] + after[:1] in ("()", "[]"):
        return day, f"{before[:-1].rstrip()}{after[1:]}".strip(_SEPARATORS)
    if not before and not after.startswith("/"):
        return day, after.lstrip(_SEPARATORS)
    # In the middle of a phrase, or a range of days, the date is part of what the title says.
    return day, title


def split_verdict(title: str) -> tuple[str, str | None]:
    """The title, and the verdict that it ends in, with its detail."""
    padded = f" — {title}" if title.upper() in VERDICTS else title
    for match in reversed([*_AFTER_DASH.finditer(padded), *_BRACKETED.finditer(padded)]):
        word, detail = match[1], padded[match.end() :]
        # In lower case, or after a colon, it is a verdict only where it stands alone: "gemm: mixed precision".
        alone = not detail.strip(" .") or (word.isupper() and detail.startswith(" ("))
        after_dash = not match[0].startswith(":")
        if (alone or after_dash) if word in VERDICTS else (alone and word.upper() in CURRENT_VERDICTS):
            if "(" in match[0] and ")" not in match[0]:
                detail = f" ({detail.lstrip(_SEPARATORS)}"
            detail = f" {detail.strip()}".replace(" — ", " - ").rstrip()
            return padded[: match.start()].rstrip(_SEPARATORS), word.upper() + detail
    return title, None


def stated_verdict(page: Page, section: Section) -> str:
    """What the Decision, Verdict and Status lines say, where they say one thing plainly."""
    verdicts: list[str] = []
    for label, text in sorted(_statements(page, section), key=lambda statement: statement[0] == "status"):
        plain = re.sub(r"[*`]", "", text).lower()
        first, *later = [_WORDS.get(word) for word in re.findall(r"\w+", plain)] or [None]
        if label == "date" or (label == "status" and not first):
            continue
        # Later in a statement, "deferred" is about the work that remains.
        others = [verdict for verdict in later if verdict and verdict != "DEFERRED"]
        if _DOUBT.search(plain.split(". ")[0]) or (others and not first):
            return "UNLABELED"
        verdicts += [first, *others] if first else []
    return verdicts[0] if len(set(verdicts)) == 1 or set(verdicts) == {"KEPT", "LANDED"} else "UNLABELED"


def _find_date(text: str) -> tuple[str, re.Match[str]] | None:
    for match in sorted((match for form in _DATES for match in form.finditer(text)), key=re.Match.start):
        month = _MONTHS.get(match["month"].lower()) or int(match["month"])
        try:
            return str(date(int(match["year"]), month, int(match["day"]))), match
        except ValueError:
            continue
    return None


def _statements(page: Page, section: Section) -> Iterator[tuple[str, str]]:
    for item in page.items(section):
        lines = [page.joined(range(at, at + 1)) for at in item]
        starts = [n for n, at in enumerate(item) if BULLET.match(page.lines[at]) or _ANY_LABEL.match(lines[n]) or not n]
        for start, stop in zip(starts, [*starts[1:], len(item)], strict=True):
            if item[start] not in page.fenced and (labelled := _LABELLED.match(" ".join(lines[start:stop]))):
                yield labelled[1].lower(), labelled[2]
