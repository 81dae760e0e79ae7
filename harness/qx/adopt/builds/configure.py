# SPDX-License-Identifier: MIT
"""A compilation database for a repository that has none: the configure step of its build gate, run in the sandbox."""

import json
import shlex
import shutil
from pathlib import Path

from qx.base.files import digest, write_atomic
from qx.base.progress import Progress
from qx.contract.workspace import Workspace
from qx.cpp.suffixes import SOURCE_SUFFIXES
from qx.device.session import scratch_folder
from qx.git.files import repository_files
from qx.judge.gates.repository_gates import GateCommands

CMAKE_FILES = ("CMakeLists.txt", ".cmake", "CMakePresets.json")
_TIMEOUT_S = 180


def configure_command(workspace: Workspace) -> str | None:
    commands = (command for gate in workspace.settings.gates for command in gate.run)
    return next((each for each in commands if shlex.split(each)[0] == "cmake" and "--build" not in each), None)


def configured_database(workspace: Workspace, progress: Progress) -> tuple[Path | None, str]:
    """The database, or why there is none. The repository is read-only meanwhile, and the answer is kept."""
    command, root = configure_command(workspace), workspace.root
    if not command or not shutil.which("cmake"):
        return None, "cmake is not on PATH" if command else ""
    files = repository_files(root)
    state = [(path, (root / path).stat().st_mtime_ns) for path in files if path.endswith(CMAKE_FILES)]
    commands = GateCommands(workspace, progress)
    inputs = [
        command,
        str(root),
        commands.environment,
        state,
        [path for path in files if path.endswith(SOURCE_SUFFIXES)],
    ]
    folder = (root / workspace.settings.build_folder).resolve() / "configured" / digest(json.dumps(inputs))[:12]
    database, outcome = folder / "compile_commands.json", folder / "qx-outcome"
    if not outcome.exists():
        progress.stage(f"reading the build from `{command}`")
        shutil.rmtree(folder, ignore_errors=True)
        # It also makes git ignore the builds.
        with scratch_folder(workspace):
            folder.mkdir(parents=True)
            configure = [
                *shlex.split(command),
                "-S",
                str(root),
                "-B",
                str(folder),
                "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
            ]
            finished = commands.run_one(configure, folder, _TIMEOUT_S, also_readable=[root])
        said = finished.output.replace(f"{root}/", "").partition("CMake Error")[2] or finished.output[-200:]
        write_atomic(outcome, "" if finished.status == 0 else " ".join(said.split())[:200] or "no output")
    problem = outcome.read_text()
    return (database, "") if database.is_file() and not problem else (None, f"`{command}` fails here ({problem})")
