# SPDX-License-Identifier: MIT
"""`perf/findings.md`: what won, and what was rejected and why, so that nobody derives it again."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from qx.base.files import read_text
from qx.base.limits import DOCUMENT_BYTES
from qx.contract.records.experiment import APPLIED, Experiment
from qx.contract.records.reasons import Reason
from qx.record.documents.entry import claim, entry_title
from qx.record.documents.markdown import (
    BULLET,
    Page,
    Section,
    UncommentedPage,
    as_text,
    is_bullet,
    table_row,
    title_key,
    unescaped,
)

PATH = "perf/findings.md"
WINS_HEADER = [table_row("finding", "effect", "date", "notebook entry"), "|---|---|---|---|"]
REJECTED_TITLE = "Rejected — with the reason, so they are not retried"
_WINS, _REJECTED, _PATTERNS, _RETIRED = (
    r"wins\b",
    r"(?:what was |ideas )?reject(?:ed|ions?|s)\b",
    r"patterns\b",
    r"retired\b",
)
_UNSETTLED = r".*\b(?:open|reopened|contradictions?|superseded|withdrawn|overturned|template|example|format)\b"
_BOLD = re.compile(r"(\*\*|__)((?:\\.|[^\\])+?)\1")
_VERDICT = re.compile(r"(.*) (?:—|–|--?) (?:REJECTED|REVERTED)\b", re.IGNORECASE)
_SOURCE = re.compile(r"Device: (.{1,300}); experiment `([\w-]+)`\.\)")
_END_OF_TITLE = re.compile(
    r"[:.;!](?: |$)| (?:—|–|--?|->|→) |—| [(\[](?=\d{4}|reject|slower)| (?:(?:is|was) )?(?:rejected|slower)\b|$"
)
_TABLE_RULE = re.compile(r"[\s|:]*-[-\s|:]*")


@dataclass(frozen=True)
class Finding:
    title: str
    text: str
    """The whole finding, title included, on one line."""
    device: str | None = None
    """None where a person wrote it without qx's closing `(Device: ...)`."""
    experiment: str | None = None
    keys: frozenset[str] = frozenset()
    """The `family_key` of each title that it may name: without bold, a title that holds a colon has no clear end."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Findings:
    rejections: list[Finding]
    wins: list[Finding]
    patterns: list[Finding]


def read_findings(root: Path) -> Findings:
    return parse_findings(read_text(root / PATH, DOCUMENT_BYTES) if (root / PATH).exists() else "")


def parse_findings(text: str) -> Findings:
    page = UncommentedPage(text, PATH)
    page.require_no_conflict()
    found: dict[str | None, list[Finding]] = {_REJECTED: [], _WINS: [], _PATTERNS: []}
    kind, level = None, 0
    for section, stop in zip(
        page.sections, [*(each.start for each in page.sections[1:]), len(page.lines)], strict=False
    ):
        inside = _findings(page, section.until(stop))
        called = next((name for name in (_REJECTED, _WINS, _PATTERNS, _RETIRED) if section.is_called(name)), None)
        if called and (kind is None or section.level <= max(level, 2) or len(section.title.split()) == 1):
            kind, level = called, section.level
        elif section.level > level and kind:
            inside = _under_heading(section.title, inside)
        # Below a `##` section, a line with one `#` is a pasted comment.
        elif section.level > 1 or level == 1:
            kind = None
        if kind is None and not section.is_called(_UNSETTLED):
            found[_REJECTED] += [finding for finding in inside if _has_verdict(finding)]
        found.get(kind, []).extend(inside)
    return Findings(found[_REJECTED], found[_WINS], found[_PATTERNS])


def family_key(title: str) -> str:
    """Equal for a family's title and the ways in which a finding quotes it."""
    words = re.sub(r"^(?:(?:beam|family) )?#?\d+[.):] ", "", title_key(title))
    return re.sub(r"[\"'“”_]", "", words).rstrip(". ")


def with_experiment(page: Page, experiment: Experiment) -> Page:
    if f"experiment `{experiment.id}`" in page.text:
        return page
    if experiment.verdict in APPLIED:
        page = _with_win(page, experiment)
    elif (experiment.verdict, experiment.reason) == ("REJECTED", Reason.BY_PERSON):
        page = _with_rejection(page, experiment, experiment.title, "REJECTED", experiment.explanation)
    elif (experiment.verdict, experiment.reason) == ("RECORDED", Reason.REVERTED):
        page = _with_wins_withdrawn(page, experiment)
        page = _with_rejection(
            page, experiment, experiment.title.removeprefix("Revert "), "REVERTED", experiment.explanation
        )
    for change in experiment.beam_changes:
        if change.action == "kill":
            page = _with_rejection(page, experiment, change.title, "REJECTED", change.reason)
        elif change.action == "retire":
            page, retired = page.with_section(_RETIRED, "Retired families")
            page = page.with_bullet(retired, _statement(experiment, change.title, "RETIRED", change.reason))
    return page


def _findings(page: Page, section: Section) -> list[Finding]:
    findings: list[Finding] = []
    for item in page.items(section):
        if _is_table(page, item):
            findings += [_row(page.lines[at]) for at in item[2:]]
            continue
        for part in _split_at_leads(page, item):
            finding = _paragraph(page.joined(part))
            # Sub-bullets, and findings typed one to a line.
            starts = [at for at in part[1:] if is_bullet(page.lines[at]) or page.lines[at - 1].rstrip().endswith(".")]
            more = [_paragraph(page.joined(range(at, min(at + 3, part.stop)))).keys for at in starts]
            findings.append(replace(finding, keys=finding.keys.union(*more)))
    return findings


def _under_heading(title: str, inside: list[Finding]) -> list[Finding]:
    """A heading is a finding's title, or that of a group, such as a kernel's name."""
    own = [finding for finding in inside if not _has_verdict(finding)]
    others = [finding for finding in inside if _has_verdict(finding)]
    if not own and not all(finding.experiment for finding in others):
        return others
    heading = _paragraph(title.strip("# "))
    keys = heading.keys.union(*(each.keys | _paragraph(f"{title}: {each.text}").keys for each in own))
    return [replace(heading, text=": ".join([heading.text, *map(str, own)]), keys=keys), *others]


def _has_verdict(finding: Finding) -> bool:
    return bool(finding.experiment or re.match(r" (?:—|–|--?) REJECTED\b", finding.text.removeprefix(finding.title)))


def _split_at_leads(page: Page, item: range) -> list[range]:
    """Findings typed with no blank line between them still begin with a bold lead after a full stop."""
    leads = [
        at
        for at in item[1:]
        if page.lines[at].startswith("**")
        and page.lines[at - 1].rstrip().endswith((".", ".)"))
        and _VERDICT.match(page.joined(range(at, min(at + 2, item.stop))))
    ]
    return [range(start, stop) for start, stop in zip([item.start, *leads], [*leads, item.stop], strict=True)]


def _is_table(page: Page, item: range) -> bool:
    return len(item) > 1 and "|" in page.lines[item[0]] and bool(_TABLE_RULE.fullmatch(page.lines[item[1]]))


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in re.split(r"(?<!\\)\|", row.strip().removeprefix("|").removesuffix("|"))]


def _row(line: str) -> Finding:
    cells = _cells(line)
    finding = _finding(cells[0], "; ".join(cells))
    return replace(finding, keys=frozenset(map(family_key, map(unescaped, cells[:3]))))


@lru_cache(maxsize=8192)
def _paragraph(text: str) -> Finding:
    """A run reads the findings again after each new one."""
    bold = _BOLD.match(text)
    lead = bold[2] if bold else re.split(r"[.:] ", text, maxsplit=1)[0]
    verdict = _VERDICT.match(lead)
    finding = _finding(verdict[1] if verdict else lead.rstrip(".:"), lead + text[bold.end() :] if bold else text)
    key, words = family_key(finding.title), family_key(finding.text[:400])
    ends = () if bold and verdict else _END_OF_TITLE.finditer(words, len(key) if bold else 0)
    return replace(finding, keys=frozenset({key, *(words[: end.start()] for end in ends)}))


def _finding(title: str, text: str) -> Finding:
    source = _SOURCE.match(text, text.rfind("(Device: ") + 1)
    device, experiment = (unescaped(source[1]), source[2]) if source else (None, None)
    return Finding(unescaped(title), unescaped(text), device, experiment)


def _source(experiment: Experiment) -> str:
    return f"(Device: {as_text(experiment.device, 120)}; experiment `{experiment.id}`.)"


def _statement(experiment: Experiment, title: str, verdict: str, reason: str) -> str:
    lead = f"**{as_text(title) or 'Untitled'} — {verdict} ({experiment.finished.date()}).**"
    return " ".join(filter(None, [lead, as_text(reason, 1000), _source(experiment)]))


def _with_rejection(page: Page, experiment: Experiment, title: str, verdict: str, reason: str) -> Page:
    page, section = page.with_section(_REJECTED, REJECTED_TITLE)
    statement = _statement(experiment, title, verdict, reason)
    items = list(page.items(section))
    if items and BULLET.match(page.lines[items[-1].start]):
        return page.with_bullet(section, statement)
    return page.with_paragraph(page.end_of(section), [statement])


def _with_win(page: Page, experiment: Experiment) -> Page:
    page, section = page.with_section(_WINS, "Wins")
    effect = claim(experiment) or f"{as_text(experiment.reason)}; no speed is claimed"
    finding = as_text(experiment.family or "", 200) or entry_title(experiment)
    row = table_row(
        finding, effect, str(experiment.finished.date()), f"{entry_title(experiment)} {_source(experiment)}"
    )
    if tables := _win_tables(page, section):
        return page.replaced(tables[-1].stop, tables[-1].stop, [row])
    return page.with_paragraph(page.end_of(section), [*WINS_HEADER, row])


def _win_tables(page: Page, section: Section) -> list[range]:
    return [item for item in page.items(section) if _is_table(page, item) and len(_cells(page.lines[item[0]])) == 4]


def _with_wins_withdrawn(page: Page, revert: Experiment) -> Page:
    for at in [at for section in page.named(_WINS) for table in _win_tables(page, section) for at in table[2:]]:
        if _row(page.lines[at]).experiment in revert.refers_to and len(cells := _cells(page.saved(at))) > 1:
            cells[1] = f"reverted on {revert.finished.date()}; was {cells[1]}"
            page = page.replaced(at, at + 1, [table_row(*cells)])
    return page
