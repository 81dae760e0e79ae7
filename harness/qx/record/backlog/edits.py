# SPDX-License-Identifier: MIT
"""What an experiment changes in the backlog: one line of evidence, and the families that come and go."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from qx.contract.records.experiment import APPLIED, BeamChange, Experiment
from qx.contract.records.reasons import Reason
from qx.record.backlog.layout import (
    BEAM,
    LABELS,
    PARKED,
    Block,
    find_blocks,
    find_fields,
    is_cleanup_title,
    known_label,
)
from qx.record.backlog.reader import parked_ideas
from qx.record.backlog.values import parse_kernel, parse_target
from qx.record.documents.markdown import BULLET, Page, Section, as_text, indent_of, is_bullet, title_key

_EVIDENCE = "Kept current by qx:"
_ADVICE = "advice from a model, not evidence"
_PARSERS: dict[str, Callable[[str], object]] = {"Kernel": parse_kernel, "Target": parse_target}
_ENDED = {"kill": "killed", "retire": "retired"}
_BOOKKEEPING = (Reason.CONCLUDED, Reason.REFILL, Reason.RERUN)
_NOTES = "Notes from ended families and promoted ideas"
_HIGHEST = re.compile(r"<!-- qx: family numbers up to (\d{1,9}) have been used -->")


def with_experiment(page: Page, experiment: Experiment, history: Sequence[Experiment]) -> Page:
    removed = {title_key(change.title) for change in experiment.beam_changes if change.action == "remove"}
    for key in sorted(removed):
        page = _without_family(page, key, experiment.id)
    changes = [change for change in experiment.beam_changes if as_text(change.title)]
    joining = [change for change in changes if change.action in ("add", "promote")]
    for change in joining:
        if title_key(change.title) not in removed:
            page = _with_family(page, change)
    for change in changes:
        if change.action == "park":
            page = _with_parked(page, change)
    for change in joining:
        page = _without_parked(page, change, experiment.id)
    for family in filter(None, [experiment.family, *_endings(experiment)]):
        page = _with_evidence(page, family, history)
    return page


def _block(page: Page, key: str) -> Block | None:
    return next((block for block in find_blocks(page) if title_key(block.title) == key), None)


def _highest_number(page: Page) -> int:
    noted = [int(match[1]) for line in page.lines if (match := _HIGHEST.match(line))]
    return max([0, *noted, *(block.number or 0 for block in find_blocks(page))])


def _noting_highest(page: Page, highest: int) -> Page:
    """People refer to families by number, so the number of one that has left is never given out again."""
    if _highest_number(page) >= highest or not page.named(BEAM):
        return page
    note = f"<!-- qx: family numbers up to {highest} have been used -->"
    old = next((at for at, line in enumerate(page.lines) if _HIGHEST.match(line)), None)
    if old is not None:
        return page.replaced(old, old + 1, [note])
    return page.replaced(below := page.named(BEAM)[0].start + 1, below, [note])


def _without_family(page: Page, key: str, experiment: str) -> Page:
    block = _block(page, key)
    if not block:
        return page
    # Prose after the last field may be about the whole beam, so it stays.
    stop = max([block.section.start + 1, *(field.stop for field in block.fields)])
    while stop < block.section.stop and not page.lines[stop].strip():
        stop += 1
    notes = _notes(page, block.section.until(stop), (*LABELS, "Source", *map(_suggested, LABELS)))
    name = "a family" if block.number is None else f"family {block.number}"
    rest = _with_notes(page.replaced(block.section.start, stop, []), f"From {name}, ended by {experiment}", notes)
    return _noting_highest(rest, _highest_number(page))


def _notes(page: Page, section: Section, leaving: Sequence[str]) -> list[str]:
    """All that stands under the heading but the fields in `leaving`. Their sub-bullets and comments are notes too."""
    going: set[int] = set()
    for field in (field for field in find_fields(page, section) if field.label in leaving):
        going.add(field.start)
        for at in range(field.start + 1, field.stop):
            line, margin = page.lines[at], indent_of(page.lines[field.start])
            if (is_bullet(line) and (field.label == "Steps" or _is_qx_evidence(line))) or (
                at - 1 in going and line.strip() and not is_bullet(line) and indent_of(line) > margin
            ):
                going.add(at)
    kept = [at for at in range(section.start + 1, section.stop) if at not in going or "<!--" in page.saved(at)]
    lines = [page.saved(section.start).lstrip("# ")] * ("<!--" in page.saved(section.start))
    return "\n".join([*lines, *map(page.saved, kept)]).strip("\n").split("\n")


def _with_notes(page: Page, title: str, notes: list[str]) -> Page:
    if not "".join(notes).strip():
        return page
    page, section = page.with_section(_NOTES, _NOTES)
    return page.with_paragraph(page.end_of(section), [f"### {title}", *notes])


def _with_family(page: Page, change: BeamChange) -> Page:
    blocks, is_cleanup = find_blocks(page), is_cleanup_title(change.title)
    if _block(page, title_key(change.title)):
        return page
    if is_cleanup and any(block.is_cleanup for block in blocks):
        return _with_parked(page, change)
    page, beam = page.with_section(BEAM, "Beam")
    inside = [block for block in blocks if beam.start < block.section.start < beam.stop]
    marks = "#" * (inside[-1].section.level if inside else 3)
    lines = [f"{marks} {_highest_number(page) + 1}. {as_text(change.title)}", *_field_lines(change)]
    return page.with_paragraph(
        inside[-1].section.start if inside and inside[-1].is_cleanup else page.end_of(beam), lines
    )


def _field_lines(change: BeamChange) -> list[str]:
    given = {known_label(label): value for label, value in change.fields.items() if value.strip()}
    defaults = {"Parent result": "none.", "Hypothesis": change.reason or change.title, "Evidence so far": "none yet."}
    lines = []
    for label in LABELS:
        if value := given.get(label) or defaults.get(label):
            # Unescaped, this would be refused as a field that was typed into another.
            text = as_text(value).replace("Steps:", "Steps\\:")
            lines.append(f"- {label if _is_readable(label, value) else _suggested(label)}: {text}")
    return lines + [f"- Source: {_ADVICE}."] * change.advice


def _suggested(label: str) -> str:
    return f"Suggested {label.lower()}"


def _is_readable(label: str, value: str) -> bool:
    """A model's malformed field must not leave a backlog that the next run refuses. Steps can't be checked here."""
    try:
        _PARSERS.get(label, str)(" ".join(value.split()))
    except ValueError:
        return False
    return label != "Steps"


def _names_idea(title: str, idea: str) -> bool:
    key, written = title_key(title), title_key(idea)
    if key.endswith(("…", "...")):
        return len(key) > 20 and written.startswith(key.rstrip("…. "))
    return written.startswith(key) and bool(re.match(r"$| ?[:;.](?: |$)| [(—]", written[len(key) :]))


def _with_parked(page: Page, change: BeamChange) -> Page:
    ideas = parked_ideas(page).values()
    if _block(page, title_key(change.title)) or any(_names_idea(change.title, idea) for idea in ideas):
        return page
    page, parked = page.with_section(PARKED, "Parked (not on the beam)")
    why = as_text(change.reason or change.fields.get("Hypothesis", ""), 600)
    idea = ": ".join(filter(None, [as_text(change.title), why])) + f" ({_ADVICE})" * change.advice
    inner = next((section for section in page.sections if parked.start < section.start < parked.stop), None)
    return page.with_bullet(parked.until(inner.start) if inner else parked, idea)


def _without_parked(page: Page, change: BeamChange, experiment: str) -> Page:
    """A promoted idea leaves the parked list only once the beam holds its words."""
    if not (block := _block(page, title_key(change.title))):
        return page
    carried = title_key(" ".join([block.title, *(field.value for field in block.fields)]))
    values = {title_key(value) for value in [change.reason, *change.fields.values()]}
    for lines, idea in reversed(parked_ideas(page).items()):
        if (title_key(idea) in values or _names_idea(change.title, idea)) and title_key(idea) in carried:
            family = next((section for section in page.sections if section.start == lines.start), None)
            commented = [page.saved(at) for at in lines if "<!--" in page.saved(at)]
            notes = _notes(page, family, ["Hypothesis"]) if family else commented
            title = f"From the idea that {experiment} promoted to family {block.number}"
            page = _with_notes(page.replaced(lines.start, lines.stop, []), title, notes)
    return page


def without_evidence(page: Page) -> Page:
    """Without the lines that qx keeps current."""
    for block in reversed(find_blocks(page)):
        if field := block.field("Evidence so far"):
            lines = _evidence_lines(page, field.start, field.stop)
            page = page.replaced(lines.start, lines.stop, [])
    return page


def refreshed(page: Page, history: Sequence[Experiment]) -> Page:
    """After a merge: a number of its own for each family, one note of the highest, and current evidence."""
    highest, seen = _highest_number(page), set()
    for block in find_blocks(page):
        if block.number is not None and block.number in seen:
            at, highest = block.section.start, highest + 1
            page = page.replaced(at, at + 1, [re.sub(r"\d+", str(highest), page.saved(at), count=1)])
        seen.add(block.number)
    if len(notes := [at for at, line in enumerate(page.lines) if _HIGHEST.match(line)]) > 1:
        for at in reversed(notes):
            page = page.replaced(at, at + 1, [])
        page = _noting_highest(page, highest)
    for block in find_blocks(page):
        page = _with_evidence(page, block.title, history)
    return page


def _with_evidence(page: Page, family: str, history: Sequence[Experiment]) -> Page:
    block = _block(page, title_key(family))
    summary = _summary(family, history)
    if not block or not summary:
        return page
    field = block.field("Evidence so far")
    if not field:
        last = block.fields[-1] if block.fields else None
        at, margin = (last.stop, indent_of(page.lines[last.start])) if last else (block.section.start + 1, 0)
        lines = [f"{' ' * margin}- Evidence so far:", f"{' ' * margin}  - {_EVIDENCE} {summary}"]
        return page.replaced(at, at, lines)
    bullet = BULLET.match(page.lines[field.start])
    line = f"{' ' * (len(bullet[0].expandtabs(4)) if bullet else 2)}- {_EVIDENCE} {summary}"
    old = _evidence_lines(page, field.start, field.stop)
    return page.replaced(old.start, old.stop, [line])


def _evidence_lines(page: Page, field_start: int, field_stop: int) -> range:
    start = next((at for at in range(field_start + 1, field_stop) if _is_qx_evidence(page.lines[at])), field_stop)
    stop = min(start + 1, field_stop)
    # An editor may have wrapped the line since. After a full stop, only another device's sentence is qx's.
    while stop < field_stop and indent_of(line := page.lines[stop]) > indent_of(page.lines[start]):
        has_ended = page.lines[stop - 1].rstrip().endswith((").", "findings.md."))
        if BULLET.match(line) or (has_ended and not re.match(r"\s*On(?: [^:]*: \d+ [A-Z]|[^.:]*$)", line)):
            break
        stop += 1
    return range(start, stop)


def _is_qx_evidence(line: str) -> bool:
    bullet = BULLET.match(line)
    return bullet is not None and line.startswith(_EVIDENCE, bullet.end())


def _endings(experiment: Experiment) -> dict[str, str]:
    return {change.title: _ENDED[change.action] for change in experiment.beam_changes if change.action in _ENDED}


def _summary(family: str, history: Sequence[Experiment]) -> str:
    tried: dict[str, list[Experiment]] = {}
    ended: dict[str, str] = {}
    for experiment in history:
        if experiment.family == family and experiment.reason not in _BOOKKEEPING:
            tried.setdefault(experiment.device, []).append(experiment)
            if experiment.verdict != "RECORDED" and experiment.proposer != "person":
                ended.pop(experiment.device, None)
        if ending := _endings(experiment).get(family):
            ended[experiment.device] = f"{ending} on {experiment.finished.date()}, see findings.md"
    sentences = []
    for device in dict.fromkeys([*tried, *ended]):
        parts = _progress(tried[device]) if device in tried else []
        sentences.append(f"On {as_text(device, 120)}: {'; '.join(filter(None, [*parts, ended.get(device)]))}.")
    return " ".join(sentences)


def _progress(experiments: list[Experiment]) -> list[str]:
    counts = Counter(experiment.verdict for experiment in experiments)
    parts = [", ".join(f"{count} {verdict}" for verdict, count in counts.items())]
    reverts = [experiment for experiment in experiments if experiment.reason == Reason.REVERTED]
    reverted = {undone for revert in reverts for undone in revert.refers_to}
    wins = [(each.speedup, each.id) for each in experiments if each.speedup and each.verdict in APPLIED]
    if standing := [win for win in wins if win[1] not in reverted]:
        parts.append("best applied win {:.2f}x ({})".format(*max(standing)))
    last = experiments[-1]
    return [*parts, f"last {last.id} on {last.finished.date()}, {last.verdict} ({as_text(last.reason, 60)})"]
