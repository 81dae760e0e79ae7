# SPDX-License-Identifier: MIT
"""`qx schema`."""

from pathlib import Path
from typing import Annotated

import typer

from qx.base.files import write_atomic
from qx.base.overwriting import opens_with, require_replaceable
from qx.cli.help import examples
from qx.cli.output import JsonFlag, print_json, say

app = typer.Typer()


@app.command(epilog=examples("qx schema .vscode"))
def schema(
    folder: Annotated[Path, typer.Argument(help="Where they go.")] = Path("schemas"), as_json: JsonFlag = False
) -> None:
    """Write the JSON Schemas of qx.yaml and kernel.yaml.

    With them an editor completes and checks those files.
    """
    from qx.contract.schemas import schema_files

    files = {folder / name: text for name, text in schema_files().items()}
    for path in files:
        require_replaceable(path, Path.cwd(), "a JSON Schema", opens_with(rb'\s*\{\s*"\$schema"'))
    for path, text in files.items():
        write_atomic(path, text)
        say(f"wrote {path}", as_json)
    if as_json:
        print_json({"files": list(map(str, files))})
