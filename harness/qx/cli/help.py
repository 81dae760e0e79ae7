# SPDX-License-Identifier: MIT
"""Examples for --help, and what the shell completes. A key press runs this, so it reads only the names of files."""

import re
from pathlib import Path

import typer

from qx.base.files import find_root


def examples(*commands: str) -> str:
    """An epilog. A paragraph that begins with \\b is not wrapped, so each line can be copied."""
    return "\n".join(["\b", f"Example{'s' * (len(commands) > 1)}:", *(f"  {command}" for command in commands)])


def kernel_names(context: typer.Context) -> list[str]:
    """With the drafts, which `gate`, `try` and `kernel add` take."""
    paths = _find(context, "kernels/*/kernel.yaml") + _find(context, "kernels/*/kernel.draft.yaml")
    return _plain(sorted(path.parent.name for path in paths))


def experiment_ids(context: typer.Context) -> list[str]:
    """The newest run's first."""
    return _plain([path.stem for path in sorted(_find(context, "perf/results/*/*/experiments/*.json"), reverse=True)])


def device_classes() -> list[str]:
    from qx.contract.devices.device_classes import DEVICE_CLASSES

    return list(DEVICE_CLASSES)


def _find(context: typer.Context, pattern: str) -> list[Path]:
    # No command runs during completion, so -C has not changed the folder, and no shell has expanded its `~`.
    try:
        root = find_root(Path(context.find_root().params.get("directory") or ".").expanduser())
        return list(root.glob(pattern)) if root else []
    except (OSError, RuntimeError):
        return []


def _plain(names: list[str]) -> list[str]:
    """zsh evaluates what is offered, and the files may be somebody else's."""
    return [name for name in dict.fromkeys(names) if re.fullmatch(r"\w[\w.-]*", name)]
