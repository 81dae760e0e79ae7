# SPDX-License-Identifier: MIT
"""Making a workspace of a pack, or bringing one up to a newer pack."""

import json
import lzma
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from qx.base.errors import BadInput
from qx.base.files import digest, write_atomic
from qx.base.limits import MIB, PACK_BYTES
from qx.base.overwriting import require_no_link_out
from qx.device.builds.pack import MANIFEST, PackManifest
from qx.git.repo import top_level
from qx.record.documents import pages
from qx.record.store import Store, record_path, was_applied

OPENED = ".qx-opened.json"
"""The digest of each file as the last pack had it, which tells a newer pack from work done in the folder."""


def open_pack(pack: Path, folder: Path) -> None:
    is_reopened = (folder / MANIFEST).exists()
    if not is_reopened and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder}: not empty, and a pack overwrites nothing. Name a new or empty folder.")
    try:
        with zipfile.ZipFile(pack) as archive:
            _require_sound(archive, pack)
            builds = {name for name in archive.namelist() if name.startswith("build/")}
            packed = {name: digest(archive.read(name)) for name in archive.namelist() if name not in builds}
            changed = _changed_since_opened(folder, packed) if is_reopened else [*packed]
            for name in changed:
                require_no_link_out(folder / name, folder)
            archive.extractall(folder, [*builds, *packed.keys() & changed])
    except (zipfile.BadZipFile, lzma.LZMAError, FileNotFoundError, IsADirectoryError, KeyError, ValueError) as error:
        raise BadInput(f"{pack}: not a whole pack of this qx ({error}). Make one with `qx build --pack`.") from error
    for name in {*changed} - packed.keys():
        (folder / name).unlink()
    for binary in folder.glob("build/*/binaries/*"):
        binary.chmod(0o755)
    write_atomic(folder / OPENED, json.dumps(packed))
    if not is_reopened and top_level(folder):
        # A repository around the folder would take every file here for the user's uncommitted work.
        write_atomic(folder / ".gitignore", "*\n")


def _require_sound(archive: zipfile.ZipFile, pack: Path) -> None:
    if sum(member.file_size for member in archive.infolist()) > PACK_BYTES:
        raise BadInput(f"{pack}: unpacks to more than the limit of {PACK_BYTES // MIB} MiB. Pack fewer kernels.")
    PackManifest.model_validate_json(archive.read(MANIFEST))
    strays = (name for name in archive.namelist() if {"/", "..", ".git"} & {*PurePosixPath(name).parts})
    if damaged := next(strays, None) or archive.testzip():
        raise zipfile.BadZipFile(f"{damaged} is damaged")


def _changed_since_opened(folder: Path, packed: Mapping[str, str]) -> list[str]:
    """The files that this pack brings, alters or drops. Raises where that would cost or spoil work done here."""

    def today(name: str) -> str | None:
        return digest((folder / name).read_bytes()) if (folder / name).is_file() else None

    records = Store(folder).experiments()
    own = [record for record in records if record_path(record) not in packed]
    # Without its list, the folder began as this pack unless it differs in more than its own run has changed.
    worked_on = {*pages.PATHS, *(path for record in own if was_applied(record) for path in record.patch.paths)}
    opened = {name: sha for name, sha in packed.items() if own and name in worked_on}
    with suppress(OSError, ValueError):
        opened = json.loads((folder / OPENED).read_bytes())
    changed = sorted(name for name in {*packed, *opened} if packed.get(name) not in (opened.get(name), today(name)))
    edited = [name for name in changed if today(name) != opened.get(name)]
    if changed and (own or edited):
        work = "results that were measured on the old one" if own else f"an edited {edited[0]}"
        raise BadInput(
            f"{folder}: this pack has another {(edited or changed)[0]}, and the folder holds {work}. "
            "Nothing was changed. Open the pack in a new folder."
        )
    return changed
