# SPDX-License-Identifier: MIT
"""The prompts, as templates beside this file. A workspace may replace any of them (`models.prompts`)."""

import re
from functools import cache
from pathlib import Path

from jinja2 import FileSystemLoader, StrictUndefined, TemplateError, TemplateSyntaxError
from jinja2.sandbox import SandboxedEnvironment

from qx.base.errors import BadInput
from qx.contract.records.reasons import Reason
from qx.contract.workspace import Workspace


def render(template: str, workspace: Workspace | None = None, /, **values: object) -> str:
    own = workspace.settings.models.prompts if workspace else None
    if not workspace or not own:
        return _templates(None).get_template(template).render(values).strip()
    if not (workspace.root / own).is_dir():
        raise BadInput(f"qx.yaml: models.prompts: {own} is no folder of this workspace. Correct or remove it.")
    try:
        return _templates(workspace.root / own).get_template(template).render(values).strip()
    except (TemplateError, UnicodeDecodeError) as error:
        place = f"{error.name}:{error.lineno}" if isinstance(error, TemplateSyntaxError) else template
        raise BadInput(f"{own}/{place}: {error}. Correct the template, or remove it to use qx's own.") from error


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]} [... {len(text) - limit} more characters left out]"


def fence(text: str) -> str:
    """A code block that `text` cannot end."""
    ticks = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{ticks}\n{text.rstrip()}\n{ticks}"


@cache
def _templates(own_folder: Path | None) -> SandboxedEnvironment:
    folders = [folder for folder in (own_folder, Path(__file__).parent) if folder]
    templates = SandboxedEnvironment(
        loader=FileSystemLoader(folders, encoding="utf-8-sig"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        # A person may add a template during a run.
        cache_size=0 if own_folder else -1,
    )
    templates.filters.update(clip=clip, fence=fence)
    templates.globals.update(Reason=Reason)
    return templates
