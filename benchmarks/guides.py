# SPDX-License-Identifier: MIT
"""Follows the guides under docs/guides/ as a new user would, with qx installed outside the checkout.

python benchmarks/guides.py [sycl] [pytorch] [overnight] [git] [--keep DIR]

A guide runs from a wheel of this checkout. `git` installs HEAD from a git URL, and follows the guide that uses the
example. The dependencies are this Python's, so only the build backend is downloaded. Exits with 1 if a guide stalls.

In a guide, a block whose first line is a comment with a path is saved as that file. A `$` line of a console block is
run. It has to end with the status that its comment gives, or 0, and to print each win that is shown below it. An
experiment's id in a command stands for the win that waits.
"""

import argparse
import json
import os
import re
import site
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

PROJECT = Path(__file__).resolve().parent.parent
GUIDES = ("sycl", "pytorch", "overnight")
_ID = re.compile(r"\bx[0-9a-f]{8}\b")
_WIN = re.compile(r"\b(?:LANDED|KEPT|CANDIDATE)\b")
_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "qx guides"), ("EMAIL", "guides@example.invalid"))
}


class File(NamedTuple):
    path: str
    text: str


class Command(NamedTuple):
    line: str
    shown: str

    @property
    def status(self) -> int:
        stated = re.search(r"# exits with (\d)", self.line)
        return int(stated[1]) if stated else 0


def steps_of(guide: str) -> Iterator[File | Command]:
    page = (PROJECT / "docs" / "guides" / f"{guide}.md").read_text()
    for block in (token for token in MarkdownIt().parse(page) if token.type == "fence"):
        if block.info == "console":
            for part in re.split(r"(?m)^\$ ", block.content)[1:]:
                yield Command(*part.split("\n", 1))
        elif named := re.match(r"(?://|#) ([\w/]+\.\w+)\n", block.content):
            yield File(named[1], block.content)


def install(folder: Path, source: str) -> dict[str, str]:
    """Returns the environment of a shell in which that qx is the only one."""
    venv.create(folder, symlinks=True)
    # Python reads no .pth file of a folder that one names, so an editable qx there stays out.
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    python = folder / "bin" / "python"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= _IDENTITY | {"PATH": f"{python.parent}:{os.environ['PATH']}", "COLUMNS": "110"}
    pip = [python, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, PROJECT], env=environment, check=True)
    package = next(folder.glob("*.whl")) if source == "wheel" else f"git+{PROJECT.as_uri()}"
    subprocess.run([*pip, "install", "--no-deps", "--ignore-installed", package], env=environment, check=True)
    found = subprocess.check_output([python, "-c", "import qx; print(qx.__file__)"], env=environment, cwd=folder)
    if not Path(found.decode().strip()).is_relative_to(packages):
        sys.exit(f"The environment takes qx from {found.decode().strip()}, not from its own folder.")
    return environment


def follow(guide: str, home: Path, environment: dict[str, str]) -> str:
    """Prints the transcript. Returns where the guide stalled, or nothing."""
    home.mkdir()
    folder = home
    for step in steps_of(guide):
        if isinstance(step, File):
            (folder / step.path).parent.mkdir(parents=True, exist_ok=True)
            (folder / step.path).write_text(step.text)
            continue
        line = step.line
        if _ID.search(line):
            review = subprocess.check_output(["qx", "review", "--json"], cwd=folder, env=environment)
            if not (waiting := json.loads(review)["waiting"]):
                return f"no win waits for `{line}`"
            line = _ID.sub(waiting[0]["id"], line)
        print(f"$ {line}", flush=True)
        status, output, folder = _run(line, folder, environment)
        print(output.replace(str(home), "~"), end="", flush=True)
        if status != step.status:
            return f"`{line}` exited with {status}"
        if missing := set(_WIN.findall(step.shown)) - set(_WIN.findall(output)):
            return f"`{line}` did not say {', '.join(sorted(missing))}"
    return ""


def _run(line: str, folder: Path, environment: dict[str, str]) -> tuple[int, str, Path]:
    """The status, the output, and the folder that the shell ended in."""
    with tempfile.NamedTemporaryFile("r") as ended:
        script = f"trap 'pwd > {ended.name}' EXIT; exec 2>&1\n{line}"
        result = subprocess.run(
            ["bash", "-c", script], cwd=folder, env=environment, input="", text=True, capture_output=True
        )
        return result.returncode, result.stdout, Path(ended.read().strip())


def main(parts: list[str], root: Path) -> int:
    environments: dict[str, dict[str, str]] = {}
    stalled = False
    for part in parts:
        source, guide = ("git", "overnight") if part == "git" else ("wheel", part)
        if source not in environments:
            environments[source] = install(root / f"venv-{source}", source)
        started = time.monotonic()
        problem = follow(guide, root / part, environments[source])
        print(f"== {guide}, from {source}: {problem or 'reached its result'} ({time.monotonic() - started:.0f} s)\n")
        stalled |= bool(problem)
    return int(stalled)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="by default, all")
    parser.add_argument("--keep", type=Path, help="work in this new folder, and leave it")
    options = parser.parse_args()
    if strangers := set(options.parts) - {*GUIDES, "git"}:
        parser.error(f"no such part: {', '.join(strangers)}")
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(options.parts or [*GUIDES, "git"], (options.keep or Path(scratch)).resolve()))
