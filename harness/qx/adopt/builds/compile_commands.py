# SPDX-License-Identifier: MIT
"""One source's entry in a compilation database, sorted into what a contract's `build` takes and what it leaves out."""

import functools
import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from qx.base.errors import BadInput
from qx.base.files import read_text, without_bom
from qx.base.limits import DOCUMENT_BYTES, SOURCE_BYTES
from qx.contract.devices.device_classes import DEFAULT_CLASS

_PLACES = ("compile_commands.json", "*build*/compile_commands.json", "*build*/*/compile_commands.json")
_WITH_VALUE = re.compile(
    r"-[IDUox]|-i(system|quote|dirafter|nclude|macros)|--include|-M[FTQ]|-X(s|clang|arch_\w+|sycl-target-\S+)|-mllvm"
)
_FOLDER = re.compile(r"-I|-isystem|-iquote|-idirafter")
# These have no bearing on the code: warnings, debug information, and what to write where.
_SILENT = re.compile(
    r"-([cwxv]|o|g.*|M.*|W(?!no-).*|R.*|pipe|pedantic.*|pthread|f(sycl|PIC|pic|PIE|pie))|-f.*(diagn|visib).*"
)
# qx decides the target and the link itself, and a worker has none of these runtimes.
_LEFT_OUT = re.compile(
    r"-fsycl-(targets|device-code-split|link|host-compiler|max-parallel)|-f(no-)?(lto|sanitize|profile|coverage|plugin)"
    r"|-[fq]i?openmp|-X(s|clang)|-mllvm|-ftime|-f\w+-prefix-map|--(?!std=)"
)
CODE_GENERATION = re.compile(r"-O\w*$|-[fm]|-(no-)?(ftz|fma|prec-\w+)$|-a?x[A-Za-z]|-q")
_OTHER_VENDOR = re.compile(r"nvptx|cuda|nvidia|amdgcn|hip\b|gfx\d", re.IGNORECASE)
_DEEPEST_RESPONSE_FILE = 8


class CompileCommand(BaseModel):
    directory: Path
    file: Path
    command: str = ""
    arguments: list[str] = []


@dataclass
class Compilation:
    origin: str
    """A sentence on where it comes from."""
    include: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    shipped_flags: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


def own_databases(root: Path) -> list[Path]:
    """The repository's own, the newest first."""
    found = [path for pattern in _PLACES for path in root.glob(pattern) if path.is_file()]
    return sorted(found, key=lambda path: -path.stat().st_mtime)


def suits_targets(text: str, targets: list[str]) -> bool:
    """Whether flags or a preset with this text build for the vendor that the workspace's claims are about."""
    return bool(_OTHER_VENDOR.search(text)) == any(map(_OTHER_VENDOR.search, targets))


def find_compilation(
    root: Path, databases: dict[Path, str], source: str, targets: list[str] | None = None
) -> Compilation | None:
    """Of the entries for `source`, the one that is built with SYCL, for the target, and optimized."""
    entries = [
        (list(_words(entry.directory, entry.arguments or _split(entry.command, name))), entry, name)
        for database, name in databases.items()
        for entry in _entries(database, name, database.stat().st_mtime_ns).get((root / source).resolve(), [])
    ]

    def merit(words: list[str]) -> tuple[bool, bool, bool]:
        aimed = " ".join(word for word in words if re.match(r"-fsycl-targets|--offload-arch|--cuda", word))
        level = [word for word in words if word.startswith("-O")]
        is_debug = level[-1] == "-O0" if level else "-g" in words
        return "-fsycl" in words, suits_targets(aimed, targets or [DEFAULT_CLASS]), not is_debug

    ranked = sorted(entries, key=lambda each: merit(each[0]), reverse=True)
    found = [_sorted(root, entry.directory, words[1:], name) for words, entry, name in ranked]
    if any((each.flags, each.shipped_flags) != (found[0].flags, found[0].shipped_flags) for each in found):
        found[0].origin += f" Of {len(found)} entries for the file, this is the one that suits the target best."
    return found[0] if found else None


@functools.lru_cache(maxsize=8)
def _entries(database: Path, name: str, _modified: int) -> dict[Path, list[CompileCommand]]:
    by_file: dict[Path, list[CompileCommand]] = {}
    try:
        text = without_bom(read_text(database, DOCUMENT_BYTES))
        for entry in TypeAdapter(list[CompileCommand]).validate_python(json.loads(text)):
            entry.directory = database.parent / entry.directory
            by_file.setdefault((entry.directory / entry.file).resolve(), []).append(entry)
    except (ValidationError, ValueError, RecursionError) as error:
        raise BadInput(f"{name}: not a compilation database. Configure the build again, or delete it.") from error
    return by_file


def _split(command: str, name: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError as error:
        raise BadInput(f"{name}: a command has an open quote. Configure the build again, or delete it.") from error


def _words(directory: Path, words: list[str], depth: int = 0) -> Iterator[str]:
    for word in words:
        file = directory / word[1:]
        if word.startswith("@") and depth < _DEEPEST_RESPONSE_FILE and file.is_file():
            yield from _words(directory, _split(without_bom(read_text(file, SOURCE_BYTES)), word[1:]), depth + 1)
        else:
            yield word


def _sorted(root: Path, directory: Path, arguments: list[str], name: str) -> Compilation:
    def place(value: str) -> str:
        path = (directory / value).resolve()
        return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()

    found, words = Compilation(f"The build is that of {name}."), iter(arguments)
    for word in words:
        joined = re.fullmatch(r"(-[IDU]|-i(?:system|quote|dirafter)|--include=|-include(?!-))(.+)", word)
        option, value = (
            (joined[1], joined[2]) if joined else (word, next(words, "") if _WITH_VALUE.fullmatch(word) else "")
        )
        if _FOLDER.fullmatch(option):
            found.include.append(place(value))
        elif option in ("-D", "-U"):
            found.flags.append(option + value)
        elif re.fullmatch(r"--?include=?|-imacros", option):
            found.flags += ["-include", place(value) if (directory / value).is_file() else value]
        elif re.match(r"--?std=|-Wno-", option):
            found.flags.append(option)
        elif _SILENT.fullmatch(option) or option[:1] not in "-@":
            continue
        elif not _LEFT_OUT.match(value or option) and CODE_GENERATION.match(value if "-Xarch" in option else option):
            (found.left_out if _LEFT_OUT.match(option) else found.shipped_flags).extend(filter(None, [option, value]))
        else:
            found.left_out.append(f"{option} {value}".strip())
    found.include = list(dict.fromkeys(found.include))
    return found
