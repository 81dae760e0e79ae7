#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""`qx notebook index | check | migrate`, under the name that QuixiCore's scripts and instructions call."""

import io
import os
import sys
from importlib.util import find_spec
from pathlib import Path


def main() -> int:
    if not find_spec("qx"):
        venv = Path(__file__).resolve().parent.parent / ".venv"
        if (venv / "bin" / "python").exists() and Path(sys.prefix).resolve() != venv.resolve():
            os.execv(venv / "bin" / "python", [str(venv / "bin" / "python"), *sys.argv])
        print("perf_notebook: this Python has no qx. Install it with `pip install .` in qx's folder.", file=sys.stderr)
        return 3

    from qx.base.errors import QxError
    from qx.cli.commands.notebook import commands
    from qx.cli.output import print_json, printable

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        commands(prog_name="perf_notebook.py")
    except QxError as error:
        print(f"perf_notebook: {printable(str(error))}", file=sys.stderr)
        if "--json" in sys.argv:
            print_json({"error": str(error), "status": error.status})
        return error.status
    return 0


if __name__ == "__main__":
    sys.exit(main())
