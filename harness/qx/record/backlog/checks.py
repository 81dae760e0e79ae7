# SPDX-License-Identifier: MIT
"""The refusals of a backlog. Whatever looks like a family or a field is either read or named with its line."""

import difflib
import re

from qx.record.backlog.layout import BEAM, LABELS, PARKED, Block, find_fields, known_label, other_lines
from qx.record.documents.markdown import Page, title_key

_OFF_THE_BEAM = (
    rf"{PARKED}|.*\b(?:archiv|done|ended|finished|complete|closed|retired|killed|dead|rejected|dropped|abandoned|landed"
    r"|old|past|history|later|future|someday|hold|paused|deferred|ideas|migrated|template|example|format|not on)"
)
# After these words, what follows is plainly the field's value, and no sentence that happens to begin so.
_WITHOUT_COLON = {
    "Steps": r"steps\b",
    "Kernel": r"kernel\W+\w+\W*$",
    "Target": r"target\W+(?:\w+ ){0,2}\W*\d",
    **{label: rf"{label}\b" for label in ("Hypothesis", "Next action", "Kill criteria")},
}


def check_layout(page: Page, blocks: list[Block]) -> None:
    page.require_closed_fences()
    page.require_no_conflict()
    if not page.named(BEAM):
        raise page.error(0, "no `## Beam` heading. Add one, with a `### 1. <title>` under it for each family.")
    for beam in page.named(BEAM):
        first = min([beam.stop, *(block.section.start for block in blocks if block.section.start > beam.start)])
        for field in find_fields(page, beam.until(first)):
            if field.label in LABELS:
                raise page.error(field.start, f"{field.label} belongs to no family. Put `### 1. <title>` above it.")
    _check_none_is_cut_off(page, blocks)
    seen: dict[str, Block] = {}
    for block in blocks:
        if not block.title:
            raise page.error(block.section.start, "this family has no title. Write it like `### 1. <title>`.")
        if (twin := seen.setdefault(title_key(block.title), block)) is not block:
            problem = f"line {twin.section.start + 1} has this title too, and records go by title. Rename one family."
            raise page.error(block.section.start, problem)


def check_fields(page: Page, block: Block) -> None:
    firsts = {field.label: field for field in reversed(block.fields)}
    for field in block.fields:
        if not known_label(field.label):
            near = difflib.get_close_matches(field.label.capitalize(), LABELS, 1, 0.8)
            if near and near[0] not in firsts:
                raise page.error(field.start, f"unknown field {field.label!r}. Write `{near[0]}:`.")
        elif (first := firsts[field.label]) is not field:
            problem = f"{field.label} is given at line {first.start + 1} too. Keep one, or start a family with `###`."
            raise page.error(field.start, problem)
    _check_labels_in_prose(page, block)
    if not any(map(block.field, ("Hypothesis", "Next action", "Steps"))):
        problem = "this family says nothing to try. Give it `- Hypothesis: ...` and `- Next action: ...`, or park it."
        raise page.error(block.section.start, problem)


def _check_none_is_cut_off(page: Page, blocks: list[Block]) -> None:
    """A heading such as `## Notes`, or a pasted `# comment`, ends the beam. No family or field may be lost to it."""
    outer, beam = None, page.named(BEAM)[0]
    read = {field.start for block in blocks for field in block.fields}
    stops = [section.start for section in page.sections[1:]] + [len(page.lines)]
    for section, stop in zip(page.sections, stops, strict=True):
        outer = section if section.level <= 2 else outer
        labels = {
            field.label: field.start for field in find_fields(page, section.until(stop)) if field.start not in read
        }
        is_numbered = section is outer and re.match(r"\d+[.)] ", section.title)
        if is_numbered and labels.keys() & {"Hypothesis", "Next action", "Steps"}:
            raise page.error(section.start, "a family's heading has three marks. Write `###` here, under `## Beam`.")
        if outer is None or section.start < beam.start or outer.is_called(_OFF_THE_BEAM):
            continue
        is_notes = section is outer and section.level == 2
        wanted = ("Hypothesis", "Steps", "Kernel", "Kill criteria") if is_notes else LABELS
        for label in (label for label in labels if label in wanted):
            raise page.error(
                outer.start,
                f"this heading ends the beam, so the {label} at line {labels[label] + 1} would not be read. Move it "
                "below the last family, or put it in a code fence. Families that are not to run go under `## Parked`.",
            )


def _check_labels_in_prose(page: Page, block: Block) -> None:
    missing = {label: start for label, start in _WITHOUT_COLON.items() if not block.field(label)}
    lines = other_lines(page, block)
    lines |= {at: page.joined(range(at, at + 1)) for at in _unbulleted_or_nested(page, block)}
    for at, text in sorted(lines.items()):
        for label, start in missing.items():
            if re.match(rf"[*_`]*{start}", text, re.IGNORECASE):
                raise page.error(at, f"this looks like the field {label}, without its colon. Write `- {label}: ...`.")
    for field in block.fields if "Steps" in missing else ():
        if any(re.search(r"\bSteps[*_]*: ", part) for part in field.parts):
            raise page.error(field.start, f"Steps stands inside {field.label}. Give it a line of its own.")


def _unbulleted_or_nested(page: Page, block: Block) -> list[int]:
    """The later lines of a field that begin with a capital, as a label does."""
    later = (at for field in block.fields for at in range(field.start + 1, field.stop) if at not in page.fenced)
    return [at for at in later if re.match(r"[*_`]*(?:Steps|Kernel|Target|Kill)\b", page.joined(range(at, at + 1)))]
