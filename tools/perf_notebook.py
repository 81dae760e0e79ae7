#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""`qx notebook index | check | migrate`, under the name that QuixiCore's scripts and instructions call."""

import io
import sys

try:
    from qx.base.errors import QxError
    from qx.cli.commands.notebook import commands
    from qx.cli.output import print_json, printable
except ModuleNotFoundError as missing:
    advice = "Run it with the Python that has qx, such as .venv/bin/python, or `pip install .` in qx's folder."
    print(f"perf_notebook: this Python has no {missing.name}. {advice}", file=sys.stderr)
    sys.exit(3)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        commands(prog_name="perf_notebook.py")
    except QxError as error:
        print(f"perf_notebook: {printable(str(error))}", file=sys.stderr)
        if "--json" in sys.argv:
            print_json({"error": str(error), "status": error.status})
        sys.exit(error.status)


if __name__ == "__main__":
    main()
