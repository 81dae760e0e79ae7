# SPDX-License-Identifier: MIT
"""The report in a real browser."""

import random
import re

import pytest
from playwright.sync_api import expect

from made_up_records import ENVIRONMENT, measurement, night, record, write_workspace
from qx.contract.records.experiment import Decision
from qx.contract.records.patch import FileChange, Patch
from qx.contract.workspace import Workspace
from qx.review.report.page import write_report

MARKUP = '</script><img src=missing.png onerror="document.title=1"><!-- {{ 7 * 7 }} &amp;'
MARKED = "x00000064"


def workspace_with(root, experiments):
    write_workspace(root, experiments)
    return Workspace.find(root)


@pytest.fixture(scope="module")
def experiments():
    marked = record(
        100, "CANDIDATE", "faster", kernel="rope", speedup=3.0, title=MARKUP, family=MARKUP, hypothesis=MARKUP,
        explanation=MARKUP, diagnostic=MARKUP, waits=[MARKUP], refers_to=["x00000003"],
        decisions=[Decision(rule=MARKUP, outcome="", reason=MARKUP)],
        patch=Patch(files=[FileChange(path="a.cpp", before="old\n", after=f"// {MARKUP}\n")]),
        **measurement(random.Random(1), 3.0),
    )  # fmt: skip
    newer = ENVIRONMENT.model_copy(update={"compiler": "DPC++ 2027.1"})
    elsewhere = record(
        101, "REJECTED", "slower", kernel="rope", environment=newer, **measurement(random.Random(2), 0.5)
    )
    broken = record(102, "INCONCLUSIVE", "build_failed", kernel="gemm", patch=marked.patch)
    return [*night(60), marked, elsewhere, broken]


@pytest.fixture(scope="module")
def report(tmp_path_factory, experiments):
    workspace = workspace_with(tmp_path_factory.mktemp("night"), experiments)
    next(workspace.root.rglob("experiments")).joinpath("xcut.json").write_text('{"id": ')
    return write_report(workspace).as_uri()


@pytest.fixture
def page(blank_page, report):
    blank_page.goto(report)
    return blank_page


def listed(page):
    return page.eval_on_selector_all("#table a", "links => links.map(link => link.hash.slice(1))")


def test_search_and_filters(page, experiments):
    newest_first = experiments[::-1]
    page.click("#more")
    assert listed(page) == [each.id for each in newest_first]
    page.select_option("[name=verdict]", "REJECTED")
    page.select_option("[name=kernel]", "rope")
    assert listed(page) == [each.id for each in newest_first if (each.verdict, each.kernel) == ("REJECTED", "rope")]
    page.locator("[data-family='gemm: idea 2']").click()
    assert listed(page) == [each.id for each in newest_first if each.family == "gemm: idea 2"]
    page.select_option("[name=family]", "")
    page.select_option("#order", "gain")
    assert listed(page)[0] == MARKED
    page.fill("#search", "BUILD gemm")
    assert listed(page) == ["x00000066"]


def test_markup_stays_text(page):
    page.click(f"#waiting a[href='#{MARKED}']")
    expect(page.locator("#evidence .diff .added")).to_have_text(f"+// {MARKUP}")
    assert page.inner_text("#evidence").count(MARKUP) == 9
    assert MARKUP in page.inner_text("#waiting") and MARKUP in page.inner_text("#ideas")
    assert page.locator("img").count() == 0 and page.title().startswith("qx report")


def test_links_and_keyboard(page, report):
    page.keyboard.press("/")
    page.keyboard.type("rope")
    page.focus("#table a")
    page.keyboard.press("Enter")
    expect(page.locator("#evidence .top")).to_contain_text("x00000065")
    expect(page.locator("#close")).to_be_focused()
    page.keyboard.press("j")
    page.click("#evidence a[href='#x00000003']")
    expect(page.locator("#evidence .top")).to_contain_text("x00000003")
    page.keyboard.press("Escape")
    expect(page.locator("#evidence")).to_be_hidden()
    expect(page.locator("#table a").first).to_be_focused()
    page.goto("about:blank")
    page.goto(f"{report}#x00000066")
    expect(page.locator("#evidence")).to_contain_text("build failed")


def test_plots_say_where_toolchains_meet_and_lead_to_the_evidence(page):
    rope = page.locator("#progress figure", has=page.locator("h3", has_text="rope"))
    expect(rope).to_contain_text("different drivers, toolchains or hosts")
    expect(page.locator("#progress svg a[href='#x00000066']")).to_have_count(1)
    rope.locator("a[href='#x00000065'] .mark").click()
    expect(page.locator("#evidence .top")).to_contain_text("x00000065")


def test_the_samples_are_drawn_where_they_were_measured(page, report, experiments):
    page.goto(f"{report}#{MARKED}")
    plot = page.locator("#evidence svg").first
    expect(plot.locator(".samples")).to_have_count(20)
    [timing, *_] = next(each for each in experiments if each.id == MARKED).timings
    measured = timing.candidate.samples_us[0]
    dots = plot.locator(".side1 .samples").first.get_attribute("d")
    drawn = [float(y) for y in re.findall(r" ([\d.]+)h", dots)]
    (y0, us0), (y1, us1), *_ = plot.locator(".grid").evaluate_all(
        "lines => lines.map(line => [+line.getAttribute('y1'), parseFloat(line.nextSibling.textContent)])"
    )
    assert [us0 * (us1 / us0) ** ((y - y0) / (y1 - y0)) for y in drawn] == pytest.approx(measured, rel=0.005)


def test_phone_dark_and_a_damaged_record(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.wait_for_selector("#roofline .today")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    page.click("#theme")
    assert page.evaluate(background) == light
    assert "xcut.json" in page.inner_text("#damaged")


@pytest.mark.parametrize("count", [0, 1])
def test_a_workspace_with_next_to_nothing(blank_page, tmp_path, count):
    page = blank_page
    page.goto(write_report(workspace_with(tmp_path, night(1) if count else [])).as_uri())
    expect(page.locator("#count")).to_have_text(f"{count} of {count} match")
    expect(page.locator("#progress .mark")).to_have_count(count)
