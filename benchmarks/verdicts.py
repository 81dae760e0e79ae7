# SPDX-License-Identifier: MIT
"""How soon `qx try` judges a clear win from an empty build cache, on the example's kernels, beside another checkout."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROJECT = Path(__file__).parent.parent
KERNELS = ("rms_norm", "softmax", "gemm")


def qx(checkout: Path, *arguments: str | Path) -> str:
    environment = {**os.environ, "PYTHONPATH": str(checkout / "harness")}
    command = [sys.executable, "-m", "qx", *map(str, arguments)]
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout


def verdict(checkout: Path, example: Path, kernel: str) -> dict[str, object]:
    """Each checkout judges its own copy of the same candidate: the kernel's `wide` variant as a new source."""
    candidate = example.parent / f"{kernel}_idea.cpp"
    source = (example / f"kernels/{kernel}/variants/wide.cpp").read_text()
    candidate.write_text(f"{source}// A candidate.\n")
    started = time.monotonic()
    record = json.loads(qx(checkout, "-C", example, "try", kernel, "--source", candidate, "--device", "cpu", "--json"))
    shown = {key: record.get(key) for key in ("verdict", "speedup", "stage_seconds")}
    return {"seconds": round(time.monotonic() - started, 1), **shown}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--other", type=Path, help="A checkout of another release.")
    parser.add_argument("--kernel", action="append", choices=KERNELS)
    options = parser.parse_args()
    checkouts = {"this": PROJECT} | ({"other": options.other} if options.other else {})
    for kernel in options.kernel or KERNELS:
        row = {}
        for name, checkout in checkouts.items():
            with tempfile.TemporaryDirectory() as folder:
                qx(checkout, "init", "--example", Path(folder) / "example")
                row[name] = verdict(checkout, Path(folder) / "example", kernel)
        print(json.dumps({"kernel": kernel, **row}), flush=True)


if __name__ == "__main__":
    main()
