# SPDX-License-Identifier: MIT
"""The compiler's arguments for a batch of units, and for each further source that they link."""

from collections.abc import Sequence
from pathlib import Path

from qx.cpp.suffixes import C_SUFFIX
from qx.device.builds.compiler import Compiler
from qx.device.builds.outside import Installation, installation_of
from qx.device.builds.units import CompileOptions

LIBRARY_FLAGS = (
    "-shared",
    "-fPIC",
    "-fvisibility=hidden",
    "-ffunction-sections",
    "-Wl,-z,defs,--emit-relocs",
    "-ferror-limit=0",
)
_OBJECT_FLAGS = ("-c", "-fPIC", "-fvisibility=hidden", "-ffunction-sections", "-fdata-sections")
# The linker drops all that the call does not reach: a file's `main`, and whatever needs the rest of the repository.
_EXPORTS = "qx-exports.map"
_REACHED_ONLY = ("-fdata-sections", "-fuse-ld=lld", f"-Wl,--gc-sections,--version-script={_EXPORTS}")
_STAND_INS = "qx-stand-ins"


def installations(options: CompileOptions) -> list[Installation]:
    return [installation_of(name) for name in options.libraries or ()]


def linked_folders(options: CompileOptions) -> tuple[Path, ...]:
    return tuple(each.prefix / "lib" for each in installations(options) if each.link_flags)


def supporting_files(options: CompileOptions) -> dict[str, str]:
    stand_ins = {path: text for each in installations(options) for path, text in each.library.stand_ins.items()}
    exports = {} if options.shipped_flags is None else {_EXPORTS: "{ global: qx_*; local: *; };\n"}
    return {f"{_STAND_INS}/{path}": text for path, text in stand_ins.items()} | exports


def compile_arguments(compiler: Compiler, options: CompileOptions, extra: Sequence[str] = ()) -> list[str]:
    return [*compiler.flags([*options.flags, *extra], options.shipped_flags), *_include_flags(options)]


def library_arguments(
    compiler: Compiler, options: CompileOptions, extra: Sequence[str], objects: list[str]
) -> list[str]:
    return [
        *compiler.flags([*options.flags, *extra], options.shipped_flags),
        *LIBRARY_FLAGS,
        *(() if options.shipped_flags is None else _REACHED_ONLY),
        *_include_flags(options),
        "batch.cpp",
        *objects,
        *(f"-l{library}" for library in options.link),
        *(flag for each in installations(options) for flag in each.link_flags),
    ]


def object_arguments(
    compiler: Compiler, options: CompileOptions, path: str, own_flags: Sequence[str], extra: Sequence[str] = ()
) -> list[str]:
    if not path.endswith(C_SUFFIX):
        return [*compile_arguments(compiler, options, [*own_flags, *extra]), *_OBJECT_FLAGS, "-xc++", f"./{path}"]
    definitions = [flag for flag in options.flags if flag.startswith(("-D", "-U"))]
    flags = [*(options.shipped_flags or ()), *definitions, *own_flags]
    return [*flags, *_include_flags(options), *_OBJECT_FLAGS, "-xc", f"./{path}"]


def _include_flags(options: CompileOptions) -> list[str]:
    return [
        *(f"-isystem{folder}" if folder.startswith("/") else f"-I./{folder}" for folder in options.include),
        *(flag for each in installations(options) for flag in each.include_flags),
        *[f"-idirafter./{_STAND_INS}"] * bool(options.libraries),
    ]
