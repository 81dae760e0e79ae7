# SPDX-License-Identifier: MIT
"""What the Makefiles and CMake files above a source say of it, where no database does. Nothing is run."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from qx.adopt.builds.compile_commands import Compilation
from qx.contract.workspace import Workspace
from qx.cpp.text import DIRECTIVE, code_only, macros_in, words_in
from qx.experiment.entry_points import read_or_skip

_NAMES = ("Makefile", "CMakeLists.txt", "meson.build")
_SHIPPED = re.compile(
    r"(?<![\w-])-(O(?:[123s]|fast)|f(?:no-)?(?:fast|finite|associative|unsafe)-math[\w-]*|f?fp-(?:model|contract)=[\w=]+"
    r"|f(?:no-)?offload-fp32-prec-\w+|fhonor-\w+|fno-approx-func|(?:no-)?(?:ftz|fma))(?![\w=-])"
)
_DEFINITION = re.compile(r'(?:-D|[\s("])([A-Z_][A-Z0-9_]*)=("[^"\n]*"|[\w.]+(?![\w.$]))')
# A block for one of these is not the optimized SYCL build on Linux.
_OTHER_BUILD = re.compile(
    r"(?<!NOT )\b\w*(debug|deb\b|debinfo|msvc|win32|apple|cuda|hip|omp|openmp|sanitize)", re.IGNORECASE
)


def read_compilation(workspace: Workspace, source: str, texts: Mapping[str, str], why: str) -> Compilation:
    """`texts` are the source and its headers. `why` says what stood in the way of a database."""
    files = dict(_build_files(workspace, source))
    optimizing = next((path for path, text in files.items() if _SHIPPED.search(text)), None)
    shipped = [f"-{flag}" for flag in dict.fromkeys(_SHIPPED.findall(files[optimizing]))] if optimizing else []
    everything = "\n".join(files.values())
    flags = [*_definitions(everything, texts), *dict.fromkeys(re.findall(r"-Wno-[\w+-]*narrowing", everything))]
    is_release = re.search(r'set\s*\(\s*CMAKE_BUILD_TYPE\s+"?Release', everything, re.IGNORECASE)
    if is_release and not any(flag.startswith("-O") for flag in shipped):
        shipped, flags = ["-O3", *shipped], [*flags, "-DNDEBUG"]
    read = f"were read from the text of {', '.join(files)}" if shipped or flags else "are the compiler's defaults"
    origin = (
        f"No compile_commands.json names it{f', and {why}' * bool(why)}. So folders come from its #include lines, "
        f"and flags {read}. Check `build` against the command that really compiles it."
    )
    return Compilation(origin, flags=flags, shipped_flags=shipped)


def _build_files(workspace: Workspace, source: str) -> Iterator[tuple[str, str]]:
    """The nearest first. A header is compiled by whoever includes it, so only those beside it count."""
    folder = source
    while folder:
        folder = posixpath.dirname(folder)
        for path in (posixpath.join(folder, name) for name in _NAMES):
            if text := read_or_skip(workspace, path):
                yield path, _active_lines(text)
                for name in re.findall(r"(?m)^\s*include\s*\(\s*(?:\$\{\w+\}/)?([\w/.-]+\.cmake)", text):
                    included = posixpath.normpath(posixpath.join(folder, name))
                    if not included.startswith("..") and _SHIPPED.search(more := read_or_skip(workspace, included)):
                        yield included, _active_lines(more)


def _active_lines(text: str) -> str:
    kept, skipping = [], list[bool]()
    for line in re.sub(r"(?m)#.*|^\s*(option|message)\s*\(.*|set_source_files_properties\s*\([^)]*\)", "", text).split(
        "\n"
    ):
        keyword = re.match(r"\s*(if\w*|else\s*if\w*|else|endif)\b(.*)", line, re.IGNORECASE)
        if not keyword:
            kept += [line] * (not any(skipping))
            continue
        word = keyword[1].lower()
        del skipping[len(skipping) - (not word.startswith("if")) :]
        skipping += [bool(_OTHER_BUILD.search(keyword[2]))] * (word != "endif")
    return "\n".join(kept)


def _definitions(build_text: str, texts: Mapping[str, str]) -> list[str]:
    """Those that the code cannot compile without: it uses the name outside any #if, and defines it nowhere."""
    used, defined = set[str](), set[str]()
    for text in texts.values():
        macros = macros_in(text)
        defined |= {macro.name for macro in macros}
        used |= words_in(" ".join([DIRECTIVE.sub("", code_only(text)), *(each.body.of(text) for each in macros)]))
    found: dict[str, str] = {}
    for name, value in _DEFINITION.findall(build_text):
        if name in used - defined:
            # A string that the build computes, such as a version, has no bearing on a kernel.
            found.setdefault(name, '""' if "$" in value else value)
    return [f"-D{name}={value}" for name, value in found.items()]
