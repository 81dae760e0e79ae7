# SPDX-License-Identifier: MIT
"""What a repository already has: its files, metadata, build presets, test suite and parity script."""

import json
import posixpath
import re
import shlex
from pathlib import Path

from pydantic import ValidationError

from qx.adopt.builds.compile_commands import suits_targets
from qx.base.errors import BadInput
from qx.base.files import read_text, without_bom
from qx.base.limits import SOURCE_BYTES, YAML_BYTES
from qx.base.yamlfile import Text, load_model
from qx.contract.devices.device_classes import DEFAULT_CLASS
from qx.contract.repository import RepositoryGate, RepositorySettings, ResultLabels
from qx.cpp.suffixes import SOURCE_SUFFIXES
from qx.git.files import repository_files
from qx.record.landing.manifest import Foreign, Manifest

NO_DEVICE = r"(?i)\bno\b.{0,30}\b(gpu|xpu|device)s?\b.{0,40}\bskip|\bskip.{0,40}\bno\b.{0,30}\b(gpu|xpu|device)"
_SYCL_OPTION = re.compile(
    r'(?i)\boption\s*\(\s*(\w*(?:SYCL|DPCPP)(?:_BACKEND|_SUPPORT)?)\s+"[^"]*"\s*(?:OFF|FALSE|0)?\s*\)'
)
CTEST_PASSED = r"^100% tests passed"
SCRIPT_PASSED = r"^(PASS(ED)?|OK)\b|\b[1-9]\d* passed\b"


class Backend(Foreign, frozen=True):
    backend: Text = ""
    repo: Text = ""
    contract: Text = "unversioned"


class Preset(Foreign, frozen=True):
    name: str
    hidden: bool = False
    inherits: str | list[str] = []
    configurepreset: str = ""
    cachevariables: dict[str, object] = {}


class Presets(Foreign, frozen=True):
    configurepresets: list[Preset] = []
    buildpresets: list[Preset] = []
    testpresets: list[Preset] = []


def find_repository_settings(root: Path) -> RepositorySettings:
    manifest = _first(root, ".quixicore/kernels.yaml", ".quixicore/kernels.yml")
    backend = _first(root, ".quixicore/backend.yaml", ".quixicore/backend.yml")
    if manifest:
        load_model(Manifest, read_text(root / manifest, YAML_BYTES), manifest)
    stated = load_model(Backend, read_text(root / backend, YAML_BYTES), backend) if backend else Backend()
    labels = ResultLabels(backend=stated.backend or root.name, repo=stated.repo or root.name, contract=stated.contract)
    # A backend's clone often sits inside the umbrella repository, which holds the registry.
    folders = ["registry", ".quixicore/registry", *["../registry"] * bool(manifest)]
    registry = _first(root, *(f"{at}/{file}.yaml" for at in folders for file in ("tolerances", "benchmark-shapes")))
    return RepositorySettings(
        adopted=True,
        manifest=manifest,
        registry=registry and posixpath.dirname(registry),
        python=_first(root, ".venv/bin/python", "venv/bin/python"),
        results=labels if manifest or backend or _first(root, "perf/harness/perf_diff.py") else None,
    )


def find_gates(root: Path) -> list[RepositoryGate]:
    files = repository_files(root)
    return [*_cmake_gates(root, files), *_parity_gates(root, files)]


def _first(root: Path, *paths: str) -> str | None:
    return next((path for path in paths if (root / path).is_file()), None)


def _skim(path: Path) -> str:
    """For searching a file that qx only takes hints from."""
    with path.open(errors="replace") as file:
        return file.read(SOURCE_BYTES)


def _cmake_gates(root: Path, files: list[str]) -> list[RepositoryGate]:
    if "CMakeLists.txt" not in files:
        return []
    lists = "\n".join(_skim(root / path) for path in files if posixpath.basename(path) == "CMakeLists.txt")
    build, test = _cmake_commands(_read_presets(root), _skim(root / "CMakeLists.txt"))
    # Makefiles say "Built target"; Ninja counts its steps.
    gates = [RepositoryGate(name="build", run=build, proof=[r"Built target|^\[\d+/\d+\]"])]
    if re.search(r"(?i)\b(add_test|\w+_discover_tests)\s*\(", lists):
        tests = (_skim(root / path) for path in files if "test" in path.lower() and path.endswith(SOURCE_SUFFIXES))
        says_pass = any(re.search(r'"PASS(\\n)?"', text) for text in tests)
        proof = [CTEST_PASSED, *[r"^\d+: PASS$"] * says_pass]
        skipped = [NO_DEVICE, r"\*\*\*Skipped"]
        gates.append(RepositoryGate(name="ctest", run=[f"{test} --verbose"], proof=proof, skipped=skipped))
    return gates


def _read_presets(root: Path) -> Presets:
    path = root / "CMakePresets.json"
    if not path.is_file():
        return Presets()
    try:
        return Presets.model_validate(json.loads(without_bom(read_text(path, YAML_BYTES))))
    except json.JSONDecodeError as error:
        raise BadInput(f"{path.name}:{error.lineno}: not valid JSON: {error.msg}. Mend it, then run again.") from error
    except (ValidationError, RecursionError) as error:
        raise BadInput(f"{path.name}: not CMake's format. Check it with `cmake --list-presets`.") from error


def _cmake_commands(presets: Presets, top_list: str) -> tuple[list[str], str]:
    """The commands that build, and the one that tests, with the preset that compiles SYCL for the target."""
    tested = {preset.configurepreset: preset.name for preset in reversed(presets.testpresets) if not preset.hidden}
    built = {preset.configurepreset: preset.name for preset in reversed(presets.buildpresets) if not preset.hidden}

    def merit(preset: Preset) -> tuple[bool, ...]:
        said = _switched_on(preset, presets)
        is_for = [bool(re.search(words, said, re.IGNORECASE)) for words in ("windows|msvc", "cpu", "debug")]
        uses_sycl = bool(re.search(r"(?i)sycl|icpx|dpcpp", said))
        return uses_sycl, suits_targets(said, [DEFAULT_CLASS]), *(not each for each in is_for), preset.name in tested

    chosen = max((preset for preset in presets.configurepresets if not preset.hidden), key=merit, default=None)
    said = _switched_on(chosen, presets) if chosen and merit(chosen)[:2] == (True, True) else ""
    # Sources behind a switch that is off would never be compiled, and the gate would pass whatever a patch did.
    options = [f"-D{name}=ON" for name in dict.fromkeys(_SYCL_OPTION.findall(top_list)) if f"{name}=" not in said]
    if not re.search(r"CMAKE_(CXX_COMPILER|TOOLCHAIN_FILE)=", said):
        has_c = not re.search(r"(?i)\bproject\s*\((?![^)]*\bC\b)[^)]*\bCXX\b", top_list)
        options = ["-DCMAKE_CXX_COMPILER=icpx", *["-DCMAKE_C_COMPILER=icx"] * has_c, *options]
    configure = " ".join(["cmake", *([f"--preset {shlex.quote(chosen.name)}"] if chosen and said else []), *options])
    if chosen and said and chosen.name in built and chosen.name in tested:
        build, test = shlex.quote(built[chosen.name]), shlex.quote(tested[chosen.name])
        return [configure, f"cmake --build --preset {build}"], f"ctest --preset {test}"
    return [f"{configure} -B build/gates", "cmake --build build/gates"], "ctest --test-dir build/gates"


def _switched_on(preset: Preset, presets: Presets) -> str:
    """Its name, and each variable that it or an ancestor sets to something other than off."""
    lineage, variables = [preset], dict[str, object]()
    for ancestor in lineage:
        variables = ancestor.cachevariables | variables
        parents = [ancestor.inherits] if isinstance(ancestor.inherits, str) else ancestor.inherits
        lineage += [other for other in presets.configurepresets if other.name in parents and other not in lineage]
    values = {key: value.get("value") if isinstance(value, dict) else value for key, value in variables.items()}
    on = [
        f"{key}={value}" for key, value in values.items() if str(value).upper() not in ("OFF", "FALSE", "NO", "0", "")
    ]
    return " ".join([preset.name, *on])


def _parity_gates(root: Path, files: list[str]) -> list[RepositoryGate]:
    scripts = [path for path in files if re.search(r"parity[^/]*\.py$", path, re.IGNORECASE)]
    if not scripts:
        return []
    script = min(scripts, key=lambda path: ("torch" not in path.lower(), "test" not in path.lower(), path))
    build = posixpath.join(posixpath.dirname(script), "build.sh")
    text = _skim(root / script)
    runner = "python -m pytest" if re.search(r"(?m)^def test_", text) and "__main__" not in text else "python"
    commands = [*[f"bash {shlex.quote(build)}"] * (build in files), f"{runner} {shlex.quote(script)}"]
    skipped = [NO_DEVICE, r"(?i)\b(xpu|gpu)\b.{0,20}\bnot available"]
    return [RepositoryGate(name="parity_script", run=commands, proof=[SCRIPT_PASSED], skipped=skipped)]
