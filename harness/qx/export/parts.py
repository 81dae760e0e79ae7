# SPDX-License-Identifier: MIT
"""The variants' code in an export: the judge's own builds, each a shared library beside the one that dispatches."""

import base64
import hashlib
import io
import re
from collections.abc import Sequence

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from qx.base.errors import BadInput
from qx.base.progress import Progress
from qx.device.builds.builder import Builder, BuildFailure, Entry
from qx.device.builds.cache import Binary, BuildCache
from qx.device.builds.units import Unit

_ENTRY = re.compile(rb"qx_[0-9a-f]{12}_[0-9a-f]{12}")
_IN_A_COPY = re.compile(rb"qx_[0-9a-f]{12}")
_KERNEL_NAME = "__sycl_offload_entry_name"


def build_parts(judges: Builder, units: Sequence[Unit], progress: Progress) -> dict[Unit, Binary]:
    """The binary that was gated, unless it shares its file with settings that are not shipped. Then it is rebuilt."""
    shipped = Builder(judges.compiler, BuildCache(judges.cache.folder / "shipped"))
    symbols = {unit.symbol.encode() for unit in units}
    for unit in units:
        if not shipped.find(unit) and isinstance(judged := judges.find(unit), Entry) and judged.library:
            content = judged.library.path.read_bytes()
            if set(_ENTRY.findall(content)) <= symbols:
                shipped.cache.store([shipped.key(unit)], content)
    parts = {}
    for unit, built in shipped.build(units, progress=progress).items():
        if isinstance(built, BuildFailure):
            raise BadInput(f"{unit.path} does not build:\n{built.diagnostic}\nMend it, or leave its kernel out.")
        assert built.library
        parts[unit] = built.library
    return parts


def with_own_kernel_names(part: bytes) -> bytes:
    """The SYCL runtime knows a kernel by its name alone, in the whole process, and runs the first of that name.

    A variant's own kernels are named after their code. One from a header is not, so the four letters that begin every
    such name are replaced by four that stand for this build.
    """
    prefix = b"q" + base64.b64encode(hashlib.sha256(part).digest(), b"_Q")[:3]
    shared = {name for name in _kernel_names(part) if not _IN_A_COPY.search(name)}
    return re.sub(rb"_ZTS[\w$]+", lambda name: prefix + name[0][4:] if name[0] in shared else name[0], part)


def _kernel_names(part: bytes) -> list[bytes]:
    elf = ELFFile(io.BytesIO(part))
    table = elf.get_section_by_name(".symtab")
    assert isinstance(table, SymbolTableSection)
    symbols = [symbol for symbol in table.iter_symbols() if symbol.name.startswith(_KERNEL_NAME)]
    starts = [next(elf.address_offsets(symbol["st_value"])) for symbol in symbols]
    return [part[start : part.index(b"\0", start)] for start in starts]
