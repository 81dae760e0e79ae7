# SPDX-License-Identifier: MIT
"""The `qx` command. Each command's module imports what is heavy inside the command, so that start-up stays quick."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from qx import __version__
from qx.base.errors import BadInput, NeedsPerson, QxError
from qx.cli.commands import (
    agents,
    bench,
    doctor,
    export,
    init,
    inspection,
    judging,
    notebook,
    packs,
    policy,
    review,
    run,
    schema,
    toolchain,
    tuning,
    whole_models,
)
from qx.cli.help import examples
from qx.cli.output import command_line, show_error

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
_MEASURING = (init, run, judging, tuning, bench, export, whole_models)
for commands in (*_MEASURING, review, notebook, policy, packs, doctor, inspection, toolchain, schema, agents):
    app.add_typer(commands.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"qx {__version__}")
        raise typer.Exit


@app.callback(epilog=examples("qx init --example demo", "qx -C demo run --beam --budget 10m", "qx -C demo review"))
def qx(
    directory: Annotated[Path | None, typer.Option("-C", metavar="DIR", help="Run as if started in DIR.")] = None,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Optimize SYCL kernels unattended, with evidence behind every verdict."""
    if directory:
        try:
            os.chdir(directory)
        except OSError as error:
            raise BadInput(f"-C {directory}: {error.strerror}. Name an existing folder.") from error


def main() -> None:
    if "--json" in command_line():
        # What a library or a child process writes to the first descriptor must not reach the JSON.
        sys.stdout = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name="qx")
        finally:
            sys.stdout.flush()
    except QxError as error:
        show_error(error)
        sys.exit(error.status)
    except OSError as error:
        where = "" if error.filename else "reading or writing failed: "
        show_error(NeedsPerson(f"{where}{error}. Mend that, then run qx again: finished experiments are kept."))
        sys.exit(NeedsPerson.status)
