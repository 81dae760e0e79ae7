# SPDX-License-Identifier: MIT
"""How the repository's own build compiles one source."""

import json
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from qx.base.errors import BadInput
from qx.base.files import read_text, without_bom
from qx.base.limits import DOCUMENT_BYTES

_PLACES = ("compile_commands.json", "*build*/compile_commands.json", "*build*/*/compile_commands.json")
_FOLDER_OPTIONS = ("-isystem", "-iquote", "-I")
_KEPT_OPTIONS = ("-D", "-U")


class CompileCommand(BaseModel):
    directory: Path
    file: Path
    command: str = ""
    arguments: list[str] = []


@dataclass
class Compilation:
    database: str
    include: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """Code-generation flags, which are qx's to choose, and folders outside the workspace."""


def find_compilation(root: Path, source: str) -> Compilation | None:
    """From the newest compile_commands.json that names `source`."""
    databases = [path for pattern in _PLACES for path in root.glob(pattern) if path.is_file()]
    for database in sorted(databases, key=lambda path: -path.stat().st_mtime):
        name = database.relative_to(root).as_posix()
        try:
            text = without_bom(read_text(database, DOCUMENT_BYTES))
            for entry in TypeAdapter(list[CompileCommand]).validate_python(json.loads(text)):
                if (entry.directory / entry.file).resolve() == root / source:
                    return _sort_options(root, entry, Compilation(name))
        except (ValidationError, ValueError, RecursionError) as error:
            raise BadInput(f"{name}: not a compilation database. Configure the build again, or delete it.") from error
    return None


def _sort_options(root: Path, entry: CompileCommand, compilation: Compilation) -> Compilation:
    words = iter(entry.arguments or shlex.split(entry.command))
    for word in words:
        option = next((option for option in _FOLDER_OPTIONS + _KEPT_OPTIONS if word.startswith(option)), None)
        if option is None:
            if word.startswith(("-f", "-O", "-m", "-X")) and word not in ("-fsycl", "-fPIC"):
                compilation.left_out.append(word)
            continue
        value = word.removeprefix(option) or next(words, "")
        if option in _KEPT_OPTIONS:
            compilation.flags.append(option + value)
        elif (folder := (entry.directory / value).resolve()).is_relative_to(root):
            compilation.include.append(folder.relative_to(root).as_posix())
        else:
            compilation.left_out.append(option + value)
    return compilation
