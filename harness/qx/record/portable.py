# SPDX-License-Identifier: MIT
"""The one place where an experiment's text is cleaned, on its way into a record."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from qx.contract.records.experiment import Experiment
from qx.contract.records.patch import WITHHELD
from qx.record.privacy.cleaning import cleaned, cleaned_output, without_folders

_QUOTING = {"explanation", "diagnostic", "waits", "detail"}
# These hold free text. The others are names, by which records find their kernel, family and device.
_PROSE = {*_QUOTING, "title", "hypothesis", "reason", "conclusion", "command", "flags"}


def portable_command(arguments: list[str], root: Path) -> list[str]:
    """Of any other absolute path, only the file's name stays."""
    relative = [cleaned(argument, root) for argument in arguments]
    return [re.sub(r"^(--[\w-]+=|-C)?/.*/(?=.)", r"\1", argument) for argument in relative]


def portable(
    experiment: Experiment, root: Path, users_lines: Collection[str] = (), own_gates: Collection[str] = ()
) -> Experiment:
    """The patch stays exact. A compiler may quote `users_lines`, and `own_gates` are the user's programs."""
    quotable = sorted((line for line in users_lines if len(re.findall(r"\w", line)) > 4), key=len, reverse=True)
    outputs = [result.detail for name in own_gates if (result := experiment.gate_results.get(name)) and result.detail]

    def clean(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            kept = {"title"} if "action" in value else {"reason"} if "verdict" in value else set()
            return {name: clean(item, "" if name in kept else name) for name, item in value.items()}
        if isinstance(value, list):
            return [clean(item, key) for item in value]
        if not isinstance(value, str) or not value:
            return value
        if key in _QUOTING:
            for output in outputs:
                value = value.replace(output, cleaned_output(output, root))
            for line in quotable:
                value = value.replace(line, WITHHELD)
        return cleaned(value, root) if key in _PROSE else without_folders(value, root)

    fields = clean(experiment.model_dump(exclude={"patch", "timings"}))
    timings = [
        timing.replace(missing={name: cleaned(why, root) for name, why in timing.missing.items()})
        if timing.missing
        else timing
        for timing in experiment.timings
    ]
    exact = {"patch": experiment.patch, "timings": timings}
    return Experiment.model_validate(fields | exact | {"command": portable_command(fields["command"], root)})
