# SPDX-License-Identifier: MIT
"""`qx toolchain`."""

import sys
from typing import Annotated

import typer

from qx.base.errors import NeedsPerson
from qx.cli.help import examples
from qx.cli.output import JsonFlag, print_json, say

app = typer.Typer()
toolchain_app = typer.Typer(no_args_is_help=True)
app.add_typer(
    toolchain_app, name="toolchain", help="Install the SYCL compiler.", epilog=examples("qx toolchain install")
)


@toolchain_app.command(epilog=examples("qx toolchain install --yes"))
def install(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Accept the download and its licence.")] = False,
    pinned: Annotated[bool, typer.Option("--pinned", help="Install even though `icpx` is on PATH.")] = False,
    reinstall: Annotated[bool, typer.Option("--reinstall", help="Install afresh, even over a whole one.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Install the pinned DPC++ and bubblewrap, or mend them."""
    import shutil

    from qx.device import installation, toolchain

    is_wanted = pinned or not (shutil.which("icpx") and shutil.which("bwrap"))
    if reinstall or (is_wanted and not installation.is_whole()):
        say(f"{installation.NOTICE}\nIt goes into {toolchain.pinned_prefix()}.", as_json)
        if not yes and not (sys.stdin.isatty() and typer.confirm("Install it?", err=True)):
            options = " --reinstall" * reinstall + " --pinned" * pinned
            raise NeedsPerson(f"nothing was installed. To accept, run `qx toolchain install --yes{options}`.")
        installation.install_pinned(again=reinstall)
    found = toolchain.find_toolchain()
    say(f"qx uses {found.compiler}: {found.version}", as_json)
    if as_json:
        print_json({"compiler": str(found.compiler), "version": found.version})
