# SPDX-License-Identifier: MIT
"""Options and output that all commands share."""

import json
import os
import re
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from qx.base.errors import QxError
from qx.base.progress import Progress
from qx.cli.help import device_classes

if TYPE_CHECKING:
    from rich.console import Console

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout, and all else on stderr.")]
DeviceOption = Annotated[
    str | None,
    typer.Option(
        "--device",
        autocompletion=device_classes,
        help="A class (intel-gpu, nvidia-gpu, cpu), a model's name, or a selector.",
    ),
]
RayOption = Annotated[
    str | None,
    typer.Option("--ray", metavar="ADDRESS|local", help="Use every device of a Ray cluster, or of this machine."),
]

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """`text` without the characters that a terminal would obey."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def console(as_json: bool = False) -> "Console":
    """Where a command's words go. It reads no markup: style with rich.text.Text."""
    from rich.console import Console

    return Console(stderr=as_json, markup=False, highlight=False, emoji=False)


def say(text: str, as_json: bool = False) -> None:
    print(printable(text), file=sys.stderr if as_json else sys.stdout, flush=True)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False), flush=True)


def command_line() -> list[str]:
    return sys.argv[1:]


def show_error(error: QxError) -> None:
    """The error may be that a stream cannot be written, as on a full disk. The exit status then has to tell."""
    document = json.dumps({"error": str(error), "status": error.status}, indent=2) + "\n"
    texts = {sys.stderr: f"qx: {printable(str(error))}\n", sys.stdout: document if "--json" in command_line() else ""}
    for stream, text in texts.items():
        try:
            print(text, end="", file=stream, flush=True)
        except OSError:
            # Python flushes the stream again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def plain_progress() -> Progress:
    """A line on stderr for each new stage and each note."""
    last_stage = ""

    def on_stage(stage: str, done: int, total: int) -> None:
        nonlocal last_stage
        if stage != last_stage:
            last_stage = stage
            say(f"  {stage}", as_json=True)

    return Progress(on_stage, lambda text: say(text, as_json=True))
