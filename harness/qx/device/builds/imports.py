# SPDX-License-Identifier: MIT
"""What a candidate may take from the process around it, judged by the symbols that its library imports."""

import io
import re
from collections import Counter

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from qx.cpp.text import code_only, compact
from qx.device.builds.units import Unit

_DENIED = {
    "makes its own queue or context": r"_ZN4sycl3_V1(5queue|7context)C[12]|make_queue|khr_get_default_queue",
    "runs a host task": r"SetHostTask|host_task|enqueue_native_command",
    "starts a thread": r"pthread_create|thrd_create|_ZNSt6thread|__kmpc_|GOMP_",
    "opens files": r"basic_(i|o)?fstream|basic_filebuf|__basic_file|filesystem",
}
_HARMLESS_C = (
    r"(mem|str|wcs|wmem)\w+|bcmp|(m|c|re|aligned_)alloc|free|posix_memalign|\w*printf\w*|f?puts|f?putc(har)?|fwrite"
    r"|fflush|std(out|err)|abort|_?exit|raise|(u|nano)?sleep|getenv|clock(_gettime)?|time|s?rand|to(lower|upper)"
    r"|pthread_(mutex|rwlock|once)\w*|sched_yield|sysconf|cat(open|gets)|setlocale|fe\w+"
    r"|(a?(sin|cos|tan)h?|exp|exp2|expm1|log|log2|log10|log1p|pow|sqrt|cbrt|erfc?|ceil|floor|l*round|l*rint|trunc"
    r"|fma|fmax|fmin|fmod|ldexp|frexp|nextafter)[fl]?"
)
_RUNTIME = (
    r"_Z\w+|__sycl_\w+|__cxa_\w+|__gxx_\w+|_Unwind_\w+|_ITM_\w+|__gmon_start__|__tls_get_addr|__stack_chk_fail"
    r"|__assert_fail|__errno_location|__libc_single_threaded|__dynamic_cast|__once_proxy|__pthread_key_create"
    r"|_?_intel_\w+|__(svml|libm)_\w+|__(isoc\d+|ctype)_\w+|__(mem|str)\w+_chk|__(extend|trunc|u?div|u?mod|popcount)\w+\d"
)
_ALLOWED = re.compile(f"{_HARMLESS_C}|{_RUNTIME}")
_ASSEMBLY = re.compile(r"\b(?:__)?asm(?:__)?\b[^;]*")
# An import cannot show a second use of what the repository's code uses already, so then the text has to.
_DENIED_WORDS = re.compile(
    r"\b(?:(?:queue|context)\s*\w*\s*[({;]|host_task|pthread_create|std::(?:j?thread|async)|[io]?fstream|f?open)[^;]*"
)


def forbidden_source(unit: Unit) -> str | None:
    if path := _file_that_adds(unit, _ASSEMBLY):
        return f"{path} uses inline assembly, which could make system calls"
    return None


def forbidden_import(library: bytes, linked: tuple[str, ...]) -> str | None:
    """`linked` names a vendor variant's libraries, whose functions begin with the same word (dnnl, dnnl_...)."""
    return _violation(_imports(library), linked)


def forbidden_addition(unit: Unit, library: bytes, existing: bytes) -> str | None:
    """As `forbidden_import`, for what `library` does that the `existing` one does not."""
    known = set(_imports(existing))
    if violation := _violation([name for name in _imports(library) if name not in known], unit.options.link):
        return violation
    if path := _file_that_adds(unit, _DENIED_WORDS):
        return f"{path} adds a queue, a thread, a host task or a file"
    return None


def _file_that_adds(unit: Unit, pattern: re.Pattern[str]) -> str | None:
    before = dict([(unit.existing.path, unit.existing.source), *unit.existing.options.headers]) if unit.existing else {}
    for path, text in ((unit.path, unit.source), *unit.options.headers) if unit.is_edited else ():
        if text != before.get(path) and _uses(text, pattern) - _uses(before.get(path, ""), pattern):
            return path
    return None


def _uses(text: str, pattern: re.Pattern[str]) -> Counter[str]:
    return Counter(compact(text[found.start() : found.end()]) for found in pattern.finditer(code_only(text)))


def _imports(library: bytes) -> list[str]:
    table = ELFFile(io.BytesIO(library)).get_section_by_name(".dynsym")
    assert isinstance(table, SymbolTableSection)
    return [symbol.name for symbol in table.iter_symbols() if symbol["st_shndx"] == "SHN_UNDEF" and symbol.name]


def _violation(names: list[str], linked: tuple[str, ...]) -> str | None:
    for action, pattern in _DENIED.items():
        for name in filter(re.compile(pattern).search, names):
            return f"it {action} (it imports {name[:80]})"
    for name in names:
        if not _ALLOWED.fullmatch(name) and not name.startswith(linked):
            return f"it reaches outside its kernel by calling {name[:80]}"
    return None
