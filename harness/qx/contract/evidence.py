# SPDX-License-Identifier: MIT
"""Whether the files that a record rests on are still those that it was measured on."""

from collections.abc import Callable

from qx.base.files import digest
from qx.contract.experiment import Experiment

Read = Callable[[str], str | None]
"""From a path in the workspace to its text, or None where there is no such file."""


def has_digest(text: str | None, wanted: str) -> bool:
    """git may convert line endings between its copy and the working tree's."""
    if text is None:
        return False
    with_lf = text.replace("\r\n", "\n")
    return any(digest(form) == wanted for form in (text, with_lf, with_lf.replace("\n", "\r\n")))


def changed_sources(experiment: Experiment, read: Read) -> list[str]:
    """Of the contract, reference, route and sources that ran, apart from the patch."""
    return sorted(path for path, wanted in experiment.inputs.items() if not has_digest(read(path), wanted))


def changed_inputs(experiment: Experiment, read: Read) -> list[str]:
    """Those, and the files that its patch no longer finds as it expects them."""
    overwritten = [change.path for change in experiment.patch.files if read(change.path) != change.before]
    return sorted({*changed_sources(experiment, read), *overwritten})
