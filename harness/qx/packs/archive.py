# SPDX-License-Identifier: MIT
"""A pack's file: a workspace with its builds, for a machine that has no compiler."""

import io
import re
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from qx.base.files import digest
from qx.base.overwriting import opens_with
from qx.base.yamlfile import load_model
from qx.contract.settings import Settings
from qx.contract.workspace import Workspace
from qx.device.builds.builder import Builder, Built, Entry
from qx.device.builds.cache import Binary
from qx.device.builds.pack import MANIFEST, WORKER_KEY, PackManifest
from qx.device.builds.units import Unit
from qx.device.session import make_builder

IS_PACK = opens_with(rb"PK\x03\x04.{26}" + re.escape(MANIFEST).encode())


def archive_of(
    files: Mapping[str, bytes], workspace: Workspace, builder: Builder, worker: Binary, built: Mapping[Unit, Built]
) -> bytes:
    compiler, cache = builder.compiler, workspace.settings.build_folder
    # There, the keys come from the manifest and the packed qx.yaml, which name no folder of this machine.
    toolchain = replace(compiler.toolchain, identity=digest(compiler.toolchain.identity))
    flags = load_model(Settings, files["qx.yaml"].decode(), "qx.yaml").profile.flags
    key = make_builder(workspace, replace(compiler, toolchain=toolchain, profile_flags=tuple(flags))).key
    libraries = {
        key(unit): entry.library for unit, entry in built.items() if isinstance(entry, Entry) and entry.library
    }
    libraries[WORKER_KEY] = worker
    binaries = {binary: _without_home(binary.path.read_bytes()) for binary in set(libraries.values())}
    hashes = {binary: digest(content) for binary, content in binaries.items()}
    manifest = PackManifest(target=compiler.target, compiler=toolchain.version, identity=toolchain.identity)
    members = {MANIFEST: manifest.model_dump_json(indent=2).encode(), **dict(sorted(files.items()))}
    members |= {f"{cache}/keys/{name}": bytes.fromhex(hashes[binary]) for name, binary in libraries.items()}
    members |= {f"{cache}/binaries/{hashes[binary]}": content for binary, content in binaries.items()}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_LZMA) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def _without_home(binary: bytes) -> bytes:
    """The worker's search path names this machine's toolchain. A filler of the same length moves no offset."""
    for home in {bytes(Path.home()), bytes(Path.home().resolve())} - {b"/"}:
        binary = binary.replace(home + b"/", b"/".ljust(len(home), b"_") + b"/")
    return binary
