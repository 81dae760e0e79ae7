# SPDX-License-Identifier: MIT
"""Makes the README's pictures, report.png and review.png, from a workspace in which qx has really run."""

import argparse
import io
import tempfile
from pathlib import Path

from PIL import Image
from rich.console import Console
from rich.terminal_theme import MONOKAI

from browser import open_browser
from qx.cli.views.overview import show_overview
from qx.contract.workspace import Workspace
from qx.review.overview import Overview
from qx.review.report.page import write_page

TERMINAL = """<meta charset="utf-8"><pre style="display: inline-block; margin: 0; padding: 16px 20px;
font: 14px/1.4 'DejaVu Sans Mono', monospace; color: {foreground}; background: {background}">{code}</pre>"""


def save_small(screenshot, path):
    Image.open(io.BytesIO(screenshot)).convert("RGB").quantize(256).save(path, optimize=True)
    print(f"{path}: {path.stat().st_size // 1000} KB")


def report_picture(page, overview):
    """From the top to the end of the first row of plots."""
    with tempfile.TemporaryDirectory() as folder:
        page.goto(write_page(overview, Path(folder) / "report.html").as_uri())
        page.wait_for_selector("#progress .mark", state="attached")
        plot = page.locator("#progress figure").first.bounding_box()
        clip = {"x": 0, "y": 0, "width": page.viewport_size["width"], "height": plot["y"] + plot["height"] + 12}
        return page.screenshot(full_page=True, clip=clip)


def review_picture(page, overview):
    console = Console(record=True, width=110, file=io.StringIO(), markup=False, highlight=False)
    console.print("$ qx review")
    show_overview(console, overview)
    page.set_content(console.export_html(theme=MONOKAI, code_format=TERMINAL, inline_styles=True))
    return page.locator("pre").screenshot()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent.parent / "docs" / "images")
    arguments = parser.parse_args()
    overview = Overview.read(Workspace.find(arguments.workspace))
    if not any(experiment.timings for experiment in overview.history.experiments):
        parser.error(f"{arguments.workspace} has no timed experiment. Run `qx run --beam` there first.")
    arguments.out.mkdir(parents=True, exist_ok=True)
    with open_browser() as browser:
        for name, picture in {"report.png": report_picture, "review.png": review_picture}.items():
            page = browser.new_page(viewport={"width": 1200, "height": 800})
            save_small(picture(page, overview), arguments.out / name)


if __name__ == "__main__":
    main()
