# SPDX-License-Identifier: MIT
"""`qx mcp`."""

from pathlib import Path

import typer

from qx.cli.help import examples
from qx.cli.output import DeviceOption, JsonFlag

app = typer.Typer()


@app.command("mcp", epilog=examples("qx -C ~/kernels mcp --device intel-gpu"))
def serve(device: DeviceOption = None, as_json: JsonFlag = False) -> None:
    """Serve the beam and the judge to a coding agent.

    Speaks the Model Context Protocol on stdin and stdout, which is JSON with or without --json.
    """
    from qx.cli.mcp_server import make_server
    from qx.contract.workspace import Workspace

    make_server(Workspace.find(Path.cwd()).root, device).run("stdio")
