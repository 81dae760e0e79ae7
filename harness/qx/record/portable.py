# SPDX-License-Identifier: MIT
"""Keeping this machine's folders out of what gets committed."""

import re
from pathlib import Path
from typing import Any

from qx.contract.experiment import Experiment


def portable_text(text: str, root: Path) -> str:
    """Paths in the workspace become relative, and those in the home folder begin with ~."""
    for folder, inside, itself in ((root, "", "."), (Path.home(), "~/", "~")):
        if len(folder.parts) > 1 and str(folder) in text:
            start = rf"(?:(?<![\w./-])|(?<=-[IL])){re.escape(str(folder))}"
            text = re.sub(rf"{start}(?![\w-])", itself, re.sub(f"{start}/", inside, text))
    # A name that is not UTF-8 reaches Python with surrogates, which JSON cannot hold.
    return text.encode(errors="replace").decode()


def portable_command(arguments: list[str], root: Path) -> list[str]:
    """Of any other absolute path, only the file's name stays."""
    relative = [portable_text(argument, root) for argument in arguments]
    return [re.sub(r"^(--[\w-]+=|-C)?/.*/(?=.)", r"\1", argument) for argument in relative]


def portable(experiment: Experiment, root: Path) -> Experiment:
    """The patch stays exact, and timings hold no paths."""

    def cleaned(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: cleaned(item) for key, item in value.items()}
        if isinstance(value, list):
            return [cleaned(item) for item in value]
        return portable_text(value, root) if isinstance(value, str) else value

    fields = cleaned(experiment.model_dump(exclude={"patch", "timings"}))
    exact = {"patch": experiment.patch, "timings": experiment.timings}
    return Experiment.model_validate(fields | exact | {"command": portable_command(fields["command"], root)})
