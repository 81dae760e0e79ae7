# SPDX-License-Identifier: MIT
"""Building a draft's call before anyone fills in its blanks."""

from dataclasses import replace

from qx.adopt.builds.linking import build_failure, with_definers
from qx.adopt.builds.settings import RepositoryBuild
from qx.adopt.contracts.blanks import probe_draft
from qx.adopt.contracts.draft import full_draft
from qx.adopt.contracts.library import Meaning
from qx.adopt.contracts.subject import Subject
from qx.base.progress import Progress
from qx.contract.workspace import Kernel

_LINK_ROUNDS = 8


def linked(
    repository: RepositoryBuild, subject: Subject, meaning: Meaning | None, progress: Progress
) -> tuple[Subject, str | None]:
    """With the further sources that its call needs; and the compiler's complaint, if it still has one."""
    failure = None
    for _ in range(0 if subject.fields["routed"] else _LINK_ROUNDS):
        draft, build = full_draft(subject, meaning) if meaning else probe_draft(subject), subject.fields["build"]
        failure = build_failure(Kernel(subject.name, subject.workspace, draft.contract()), progress)
        if not failure or (grown := with_definers(repository, subject.source.path, build, failure)) == build:
            break
        progress.note(f"The call also needs {', '.join(grown['sources'])}.")
        subject = replace(subject, fields=subject.fields | {"build": grown})
    return subject, failure
