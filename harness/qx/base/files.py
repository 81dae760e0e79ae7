# SPDX-License-Identifier: MIT
"""Reading text within a limit, and writing it so that a file is always wholly old or wholly new."""

import hashlib
import os
from pathlib import Path

from qx.base.errors import BadInput, NeedsPerson
from qx.base.limits import MIB
from qx.base.source_text import bytes_of, text_of

BOM = "\ufeff"
_ALWAYS_UTF8 = (".json", ".jsonl", ".html")


def read_text(path: Path, limit_bytes: int) -> str:
    """The file exactly as saved: a BOM and CRLF stay, so that an edit can keep them."""
    data = _read_bytes(path, limit_bytes)
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}:{line}: not UTF-8 text. Save the file as UTF-8.") from error


def read_source(path: Path, limit_bytes: int) -> str:
    """As `read_text`, for C++ and its diffs, where a comment may be in any 8-bit encoding."""
    data = _read_bytes(path, limit_bytes)
    return read_text(path, limit_bytes) if b"\0" in data else text_of(data)


def _read_bytes(path: Path, limit_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise BadInput(f"{path}: cannot read it ({error.strerror}). Check the path.") from error
    if len(data) > limit_bytes:
        raise BadInput(f"{path}: larger than the limit of {limit_bytes // MIB} MiB. Split or shorten it.")
    return data


def without_bom(text: str) -> str:
    return text.removeprefix(BOM)


def plain_text(text: str) -> str:
    """As a clean file would read: no BOM, and LF."""
    return without_bom(text).replace("\r\n", "\n")


def encoded(name: str, text: str) -> bytes:
    """A source gets its stray bytes back. A record that quotes one must stay UTF-8, so it keeps their stand-ins."""
    return text.encode() if name.endswith(_ALWAYS_UTF8) else bytes_of(text)


def decoded(name: str, data: bytes) -> str:
    return data.decode(errors="replace") if name.endswith(_ALWAYS_UTF8) else text_of(data)


def write_atomic(path: Path, content: str | bytes) -> None:
    path = path.resolve()
    # One fixed name, so that the next write clears what a killed one left.
    partial = path.with_name(f".{path.name}.qx-partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(encoded(path.name, content) if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            partial.chmod(path.stat().st_mode)
        partial.replace(path)
    except OSError as error:
        if partial.is_file():
            partial.unlink()
        raise NeedsPerson(
            f"{path}: cannot write it ({error.strerror}). The file is unchanged. "
            "Free disk space or mend the permissions, then run qx again."
        ) from error


def digest(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def find_root(start: Path) -> Path | None:
    """The nearest folder with a qx.yaml, within the repository that holds `start`."""
    for folder in (start.resolve(), *start.resolve().parents):
        if (folder / "qx.yaml").exists():
            return folder
        if (folder / ".git").exists():
            break
    return None
