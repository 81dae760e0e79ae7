# SPDX-License-Identifier: MIT
"""C++ sources as text, though a comment may hold bytes that are not UTF-8. Compilers accept those, and so does qx.

Each such byte becomes a private-use character, which JSON can carry where a lone surrogate would break it.
"""

import re

_FIRST_STAND_IN = 0x10FE00
_STAND_INS = "\U0010fe80-\U0010feff"
_NEEDS_STAND_IN = re.compile(f"[\udc80-\udcff{_STAND_INS}]")
_STAND_IN = re.compile(f"[{_STAND_INS}]")


def text_of(data: bytes) -> str:
    """`bytes_of` gives the same bytes back, whatever they are."""
    return _NEEDS_STAND_IN.sub(
        lambda found: "".join(chr(_FIRST_STAND_IN + byte) for byte in found[0].encode(errors="surrogateescape")),
        data.decode(errors="surrogateescape"),
    )


def bytes_of(text: str) -> bytes:
    if text.isascii():
        return text.encode()
    escaped = _STAND_IN.sub(lambda found: chr(0xDC00 + ord(found[0]) - _FIRST_STAND_IN), text)
    return escaped.encode(errors="surrogateescape")
