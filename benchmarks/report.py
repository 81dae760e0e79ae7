# SPDX-License-Identifier: MIT
"""How long `qx report` takes for a large history, how large the page is, and how soon it can be used."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from browser import open_browser
from made_up_records import night, write_workspace

TARGETS = {"written, s": 10, "size, MB": 15, "usable, s": 3}


def seconds_until_usable(page_file):
    """From opening the file until the plots are drawn, a search is answered and its evidence is shown."""
    with open_browser() as browser:
        page = browser.new_page()
        start = time.perf_counter()
        page.goto(page_file.as_uri())
        page.wait_for_selector("#progress .mark")
        page.fill("#search", "x00000007")
        page.click("#table a[href='#x00000007']")
        page.wait_for_selector("#evidence .samples")
        return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=2000)
    count = parser.parse_args().experiments
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write_workspace(root, night(count))
        print(f"{count} invented records, {sum(path.stat().st_size for path in root.rglob('*.json')) / 1e6:.0f} MB")
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "qx", "-C", root, "report"], check=True, stdout=subprocess.DEVNULL)
        print(f"qx report took {os.times().children_user + os.times().children_system:.1f} CPU s")
        page_file = root / "build" / "report.html"
        figures = [time.perf_counter() - start, page_file.stat().st_size / 1e6, seconds_until_usable(page_file)]
    results = list(zip(TARGETS.items(), figures, strict=True))
    for (name, target), figure in results:
        print(f"{name:11} {figure:5.1f}  target {target:2}  {'met' if figure < target else 'MISSED'}")
    return any(figure >= target for (_, target), figure in results)


if __name__ == "__main__":
    sys.exit(main())
