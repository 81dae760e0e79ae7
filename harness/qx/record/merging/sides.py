# SPDX-License-Identifier: MIT
"""The versions of a document that a merge could not join, from git's index or from the conflict markers."""

import re
from typing import NamedTuple

from qx.git.repo import Blob, Git
from qx.record.documents.markdown import Page

_MARKER = re.compile(r"(<|\||>)\1{6}(?: .*)?|(=)={6}\s*")
# In the order in which the markers follow each other. The part after `|` is there only in git's diff3 style.
_MAY_FOLLOW = {">": "<", "<": "|=", "|": "=", "=": ">"}


class Sides(NamedTuple):
    base: str
    """Empty where it is unknown, so that each side's lines count as added."""
    ours: str
    theirs: str


def unmerged(git: Git) -> dict[str, dict[str, Blob]]:
    """By path and stage."""
    found: dict[str, dict[str, Blob]] = {}
    for row in filter(None, git.run("ls-files", "--unmerged", "-z").split("\0")):
        fields, path = row.split("\t", 1)
        mode, blob_id, stage = fields.split()
        found.setdefault(path, {})[stage] = Blob(mode, blob_id)
    return found


def staged_sides(git: Git, path: str, stages: dict[str, Blob]) -> Sides:
    return Sides(*(git.text({path: stages[stage]}, path) or "" if stage in stages else "" for stage in "123"))


def is_as_git_left_it(git: Git, path: str) -> bool:
    merged = git.ask("rev-parse", "--verify", "--quiet", f"AUTO_MERGE:./{path}")
    return merged is not None and merged == git.ask("hash-object", "--", path)


def marked_sides(page: Page, base: str) -> Sides:
    """Each side has all that stands outside the conflicts, so edits made since the merge are kept."""
    ours, theirs = list[int](), list[int]()
    part, opened, marks = ">", 0, set(page.conflict_markers)
    for at, line in enumerate(page.lines):
        marker = _MARKER.fullmatch(line) if part != ">" or at in marks else None
        if not marker:
            ours += [at] * (part in "><")
            theirs += [at] * (part in ">=")
        elif line[0] in _MAY_FOLLOW[part]:
            part, opened = line[0], at if part == ">" else opened
        else:
            raise page.error(at, "this conflict marker lacks its partners. Delete it, keeping the text of both sides.")
    if part != ">":
        raise page.error(opened, "this conflict is never closed. Delete its markers, keeping the text of both sides.")
    return Sides(base, page.rearranged(ours).text, page.rearranged(theirs).text)
