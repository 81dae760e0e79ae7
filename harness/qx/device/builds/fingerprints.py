# SPDX-License-Identifier: MIT
"""Telling settings that compiled to the same code, so that a search times only one of them.

A fingerprint covers a copy's device images and host functions, without its own name and its addresses. Only the search
uses it: a mistake here could cost a setting its turn, never a verdict.
"""

import bisect
import functools
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from elftools.elf.elffile import ELFFile

from qx.base.files import digest

_SYMBOL = np.dtype(
    [("name", "<u4"), ("info", "u1"), ("other", "u1"), ("section", "<u2"), ("at", "<u8"), ("size", "<u8")]
)
_RELOCATION = np.dtype([("at", "<u8"), ("kind", "<u4"), ("symbol", "<u4"), ("addend", "<i8")])
_OWN_NAME = re.compile(rb"qx_[0-9a-f]{12}")
_IMAGE = re.compile(rb"\.sycl_offloading\.\d+\.data")
_FUNCTION = 2
# Generated, and different for each copy only by its place in the batch's table of parameters.
_TABLE_LOOKUP = b"getKernelParamDesc"


class _Library:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            sections = list(ELFFile(file).iter_sections())
            self._contents = [(section["sh_addr"], section.data()) for section in sections]
        by_name = {section.name: data for section, (_, data) in zip(sections, self._contents, strict=True)}
        self._constants = [section.name for section in sections].index(".rodata")
        self.symbols = np.frombuffer(by_name[".symtab"], _SYMBOL)
        strings = by_name[".strtab"]
        self.names = [strings[start : strings.index(b"\0", start)] for start in self.symbols["name"].tolist()]
        self._relocations = sorted(np.frombuffer(by_name[".rela.text"], _RELOCATION).tolist())

    def content(self, section: int, address: int, size: int) -> bytes:
        start, data = self._contents[section]
        return bytes(data[address - start : address - start + size])

    def function(self, section: int, address: int, size: int) -> bytes:
        """Its code, with each address replaced by the name or the constant that it refers to."""
        code, referred = bytearray(self.content(section, address, size)), []
        first, last = (bisect.bisect_left(self._relocations, (at,)) for at in (address, address + size))
        for at, _, symbol, addend in self._relocations[first:last]:
            code[at - address : at - address + 4] = bytes(4)
            if self.symbols["section"][symbol] == self._constants:
                constant = self.content(self._constants, int(self.symbols["at"][symbol]) + addend + 4, 16)
                referred.append(b"" if constant[:4].decode("latin-1").isprintable() else constant)
            else:
                referred.append(self.names[symbol])
        return bytes(code) + b"".join(referred)


@functools.lru_cache(maxsize=64)
def fingerprints(path: Path) -> dict[str, str]:
    """By namespace, for a library linked with its relocations kept."""
    library, parts = _Library(path), defaultdict(list)
    for name, (_, info, _, section, address, size) in zip(library.names, library.symbols.tolist(), strict=True):
        if _IMAGE.fullmatch(name):
            content = library.content(section, address, size)
            owner = _OWN_NAME.search(content)
            if not owner and b"qx_" in content:
                return {}
        elif info & 0xF == _FUNCTION and _TABLE_LOOKUP not in name and (owner := _OWN_NAME.search(name)):
            content = library.function(section, address, size)
        else:
            continue
        if owner:
            parts[owner[0].decode()].append((bool(_IMAGE.fullmatch(name)), digest(_OWN_NAME.sub(b"", content))))
    # A copy without a readable image has been compressed or compiled ahead, and cannot be compared.
    return {name: digest(str(sorted(own))) for name, own in parts.items() if any(is_image for is_image, _ in own)}
