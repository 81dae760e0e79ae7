# SPDX-License-Identifier: MIT
"""The first screen, the plots and every state of the page, in a real browser."""

import random
from itertools import combinations

import pytest
from playwright.sync_api import expect

from made_up_records import ENVIRONMENT, measurement, record, side, write_workspace
from made_up_states import write_states
from qx.contract.workspace import Workspace
from qx.review.overview import Overview
from qx.review.report.page import write_page, write_report
from support import qx

BOXES = "nodes => nodes.map(node => node.getBoundingClientRect().toJSON())"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("states")


@pytest.fixture(scope="module")
def ids(root):
    return {name: each.id for name, each in write_states(root).items()}


@pytest.fixture(scope="module")
def report(root, ids):
    return write_report(Workspace.find(root)).as_uri()


@pytest.fixture
def page(blank_page, report):
    blank_page.goto(report)
    return blank_page


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """Twelve kernels close together under the roof, each with a win, and three wins that wait."""
    rng, root = random.Random(0), tmp_path_factory.mktemp("crowded")

    def win(number):
        figures = measurement(rng, 2.0, rng.uniform(170, 260), cases=1, flops_per_byte=rng.uniform(0.3, 1.2))
        kernel, verdict = f"fused_norm_{number % 12}", "KEPT" if number < 12 else "CANDIDATE"
        patch = {"files": [{"path": f"{number}.cpp", "before": None, "after": ""}]}
        return record(number, verdict, "faster", kernel=kernel, speedup=2.0, patch=patch, **figures)

    write_workspace(root, map(win, range(15)))
    return write_report(Workspace.find(root)).as_uri()


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """Fifteen kernels with long names, three wins and both of torch's times each, on a device beside two others."""
    rng, root, made = random.Random(0), tmp_path_factory.mktemp("full"), []

    def add(verdict, reason, kernel, device="NVIDIA H200", **fields):
        patch = {"files": [] if verdict == "RECORDED" else [{"path": f"{len(made)}.cpp", "before": None, "after": ""}]}
        environment = ENVIRONMENT.replace(device=ENVIRONMENT.device.replace(name=device))
        fields |= {"kernel": kernel, "device": device, "environment": environment, "patch": patch}
        made.append(record(len(made), verdict, reason, **fields))

    def win(kernel, ratio, verdict="KEPT", **fields):
        add(verdict, "faster", kernel, speedup=ratio, **measurement(rng, ratio, cases=1), **fields)

    for device in ("AMD EPYC (avx512)", "Intel Arc B580 Graphics"):
        win("rope", 2.0, device=device)
    add("KEPT", "fixes", "argmax", device="AMD EPYC (avx512)")
    for kernel in (f"fused_add_rms_norm{letter}" for letter in "abcdefghijklmno"):
        for ratio in (1.05, 1.3, 348.47):
            win(kernel, ratio)
        [timing] = measurement(rng, 1, cases=1)["timings"]
        others = {"torch_eager": side(rng, 40_000), "torch_compile": side(rng, 1000)}
        add("RECORDED", "baseline", kernel, timings=[timing.replace(others=others, candidate=None, ratio=None)])
    for letter in "abcde":
        waits = ["the gate ctest did not run, " * 5, "the patch changes a shared header, " * 4]
        win(f"fused_add_rms_norm{letter}", 1.2, "CANDIDATE", waits=waits)
    write_workspace(root, made)
    return write_report(Workspace.find(root)).as_uri()


def listed(page):
    return page.eval_on_selector_all("#table a", "links => links.map(link => link.hash.slice(1))")


def figure(page, kernel):
    return page.locator("#progress figure", has=page.locator("h3", has_text=kernel))


def overlap(one, other):
    return all(
        one[low] < other[high] and other[low] < one[high] for low, high in (("left", "right"), ("top", "bottom"))
    )


def test_twelve_kernels_and_what_waits_fit_the_first_screen(blank_page, crowded):
    blank_page.goto(crowded)
    boxes = blank_page.locator(".board tbody tr, #waiting li, #failed, #spent").evaluate_all(BOXES)
    assert len(boxes) == 12 + 3 + 2 and max(box["bottom"] for box in boxes) <= 800


def test_fifteen_kernels_take_a_line_each_and_fit_the_first_screen_with_what_waits(blank_page, full):
    blank_page.goto(full)
    rows = blank_page.locator(".board:visible tbody tr").evaluate_all(BOXES)
    waiting = blank_page.locator("#waiting :is(li, button)").evaluate_all(BOXES)
    assert (len(rows), len(waiting)) == (15, 4 + 1)
    assert max(box["bottom"] for box in rows + waiting) <= 800
    assert max(box["height"] for box in rows) < 35
    assert blank_page.locator(".board:visible .scrolls").evaluate("box => box.scrollWidth <= box.clientWidth")
    assert [box["height"] < 35 for box in blank_page.locator("h1 span").evaluate_all(BOXES)] == [True] * 4


@pytest.mark.parametrize("width", [1280, 1101, 641, 320])
def test_a_ratio_is_labelled_inside_its_plot_and_the_page_keeps_its_width(blank_page, full, width):
    blank_page.set_viewport_size({"width": width, "height": 800})
    blank_page.goto(full)
    plot = figure(blank_page, "fused_add_rms_normo").locator("svg")
    expect(plot.locator(".label")).to_have_text(["1.05×", "1.30×", "348.47×"])
    [frame], labels = plot.evaluate_all(BOXES), plot.locator(".label").evaluate_all(BOXES)
    assert all(box["right"] <= frame["right"] and frame["top"] <= box["top"] for box in labels)
    [even] = plot.locator(".even").evaluate_all(BOXES)
    assert all(box["bottom"] < even["top"] for box in labels)
    assert blank_page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_change_that_was_not_timed_gets_no_axis_and_its_mark_is_explained(blank_page, full):
    blank_page.goto(full)
    expect(blank_page.locator(".board:visible")).not_to_contain_text("claims no speedup")
    blank_page.get_by_role("button", name="AMD EPYC").click()
    expect(blank_page.locator(".board:visible")).to_contain_text("claims no speedup")
    expect(figure(blank_page, "argmax").locator(".mark")).to_have_count(1)
    expect(figure(blank_page, "argmax").locator(".grid, .even")).to_have_count(0)


def test_the_first_screen_answers_for_one_device_at_a_time(page):
    board = page.locator(".board:visible")
    expect(page.locator("h1")).to_have_text("1 of 3 kernels got faster on Invented GPU. 1 win waits for you.")
    expect(board.locator("tbody tr").first.locator("td")).to_contain_text(["rms_norm", "2.65×", "3.00×", "0.90×"])
    expect(board.locator(".model")).to_contain_text("1.25× the speed without qx's kernels")
    expect(board.locator(".model")).to_contain_text(
        "with qx 51.2 ms, without 64.0 ms, eager torch 64.0 ms, torch.compile"
    )
    expect(page.locator("#failed h2")).to_have_text("Failed: 1 wrong result, 1 crash")
    expect(page.locator("#spent")).to_contain_text("$1.25")
    expect(page.locator("#damaged")).to_contain_text("xcut.json")
    page.get_by_role("button", name="Older GPU").click()
    expect(board.locator("td:first-child")).to_have_text(["rope"])
    expect(page.locator("#progress h3")).to_have_text(["rope"])


def test_the_terminal_gives_the_same_answers(root, ids):
    shown = " ".join(qx(root, "review").stdout.split())
    assert f"rms_norm 2.65× (2.63–2.68) 3.00× 0.90× {ids['win']}" in shown
    for words in (
        "3.00× (2.93–3.03×)",
        "Whole model, decoder.py: 1.25×",
        "1 wrong result, 1 crash",
        "$1.25",
        "'Older GPU'",
    ):
        assert words in shown


def test_now_is_the_newest_measurement_of_what_runs_now(page, ids):
    for kernel, time, source in [("rms_norm", "75 µs", "bench"), ("softmax", "900 µs", "mixed")]:
        now = figure(page, kernel).locator("tr", has_text="rows=1024").locator("a")
        assert (now.inner_text(), now.get_attribute("href")) == (time, f"#{ids[source]}")


def test_progress_shows_each_paired_ratio_and_none_of_the_drift(page):
    plot = figure(page, "rms_norm").locator("svg")
    expect(plot.locator(".mark")).to_have_count(3)
    (even, _), *_, (top, ratio) = plot.locator(".grid").evaluate_all(
        "lines => lines.map(line => [+line.getAttribute('y1'), parseFloat(line.nextSibling.textContent)])"
    )
    heights = plot.locator(".mark").evaluate_all("marks => marks.map(mark => +mark.getAttribute('y'))")
    assert [ratio ** ((y - even) / (top - even)) for y in heights] == pytest.approx([0.8, 2.65, 0.7])
    assert not any(overlap(*pair) for pair in combinations(plot.locator(".mark").evaluate_all(BOXES), 2))
    expect(figure(page, "softmax").locator(".mark")).to_have_text(["☆", "↩", "▲"])


@pytest.mark.parametrize("width", [1280, 390])
def test_roofline_labels_stay_with_their_dots_and_clear_of_all_else(blank_page, crowded, width):
    blank_page.set_viewport_size({"width": width, "height": 800})
    blank_page.goto(crowded)
    plot = blank_page.locator("#roofline svg")
    expect(plot.locator(".label")).to_have_count(12)
    [frame], texts = plot.evaluate_all(BOXES), plot.locator("text").evaluate_all(BOXES)
    assert all(
        frame["left"] <= box["left"] and box["right"] <= frame["right"] and frame["top"] <= box["top"] for box in texts
    )
    labels, leaders, dots = (plot.locator(name).evaluate_all(BOXES) for name in (".label", ".leader", ".today"))
    inner = [box | {"top": box["top"] + 1, "bottom": box["bottom"] - 1} for box in labels]
    assert not any(overlap(*pair) for pair in combinations(inner, 2))
    for label, leader, dot in zip(labels, leaders, dots, strict=True):
        reach = {side: leader[side] + (5 if side in ("right", "bottom") else -5) for side in leader}
        assert overlap(reach, label) and overlap(reach, dot)
    on_roofs = plot.locator(".roof").evaluate_all("""roofs => roofs.flatMap(roof => Array.from({length: 400}, (_, at) =>
        roof.getPointAtLength(roof.getTotalLength() * at / 400).matrixTransform(roof.getScreenCTM()))
        .map(({x, y}) => ({left: x, right: x, top: y, bottom: y})))""")
    assert not any(overlap(point, label) for point in on_roofs for label in labels)


def test_a_share_names_its_ceiling_and_one_over_100_percent_says_why(page):
    expect(page.locator("#roofline tr", has_text="rms_norm").locator("td")).to_contain_text(
        ["110%", "memory, 400 GB/s"]
    )
    expect(page.locator("#roofline")).to_contain_text("Over 100% (rms_norm): it moves the contract's bytes faster")


SHOWN = {
    "waiting win": ["It waits: the gate ctest", "review accept", "20%", "$1.25", "0.0002 for f32", "-fp-model=fast"],
    "failed gate": ["wrong result", "fail", "out[2, 256] was never written"],
    "crash": ["SIGSEGV", "not run"],
    "mixed": ["some cases slower", "0.85× regresses"],
    "revert": ["too clever", "-// reverted win"],
    "reverted win": ["no longer holds", "reverted by"],
    "bench": ["eager torch", "225 µs", "3.00×", "torch.compile", "67.5 µs", "No oneDNN: it is not installed"],
    "decoder.py": ["1.25× faster", "Without qx", "51.2 ms", "torch.compile", "57.6 ms"],
}


@pytest.mark.parametrize("width", [1280, 320])
def test_every_state_shows_its_evidence_within_the_screen(page, report, ids, width):
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    for name, expected in SHOWN.items():
        page.goto(f"{report}#{ids[name]}")
        expect(page.locator("#evidence-name")).to_contain_text(ids[name])
        words = page.text_content("#evidence")
        assert [each for each in expected if each not in words] == []
        boxes = page.locator("#evidence :is(td, dd, button, code, h2)").evaluate_all(BOXES)
        assert all(box["left"] >= 0 and box["right"] <= width for box in boxes), name


def test_won_and_did_not_win_and_back_brings_the_filters_back_with_their_rows(page, report, ids):
    page.select_option("[name=result]", "not won")
    assert len(listed(page)) == 6 and ids["crash"] in listed(page)
    page.select_option("[name=result]", "won")
    page.select_option("[name=kernel]", "softmax")
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("[name=kernel]")).to_have_value("softmax")
    assert listed(page) == [ids["reverted win"]]


def test_close_leaves_no_step_in_the_history(page, report, ids):
    for _ in range(2):
        page.click(f"#table a[href='#{ids['revert']}']")
        page.click(f"#evidence a[href='#{ids['reverted win']}']")
        expect(page.locator("#evidence-name")).to_contain_text(ids["reverted win"])
        page.click("#close")
        expect(page).to_have_url(report)
    page.click(f"#table a[href='#{ids['crash']}']")
    expect(page.locator("#evidence")).to_be_visible()
    page.go_back()
    expect(page.locator("#evidence")).to_be_hidden()
    page.go_back()
    assert page.url == "about:blank"
    page.goto(f"{report}#{ids['crash'].upper()}")
    page.click("#close")
    expect(page).to_have_url(report)


def test_previous_and_next_keep_the_focus_and_are_disabled_at_the_ends(page, report, ids):
    page.goto(f"{report}#{ids['decoder.py']}")
    expect(page.locator("#previous")).to_be_disabled()
    page.focus("#next")
    for name in ("waiting win", "crash"):
        page.keyboard.press("Enter")
        expect(page.locator("#evidence-name")).to_contain_text(ids[name])
        expect(page.locator("#next")).to_be_focused()
    page.goto(f"{report}#{ids['on another device']}")
    expect(page.locator("#next")).to_be_disabled()
    expect(page.locator("#previous")).to_be_enabled()


def test_a_narrowed_page_holds_its_selection_and_says_which_ids_it_lacks(blank_page, root, ids):
    page, narrowed = blank_page, Overview.read(Workspace.find(root)).narrowed(since=ids["revert"], kernel="softmax")
    page.goto(f"{write_page(narrowed, root / 'narrowed.html').as_uri()}#{ids['win']}")
    expect(page.locator("#evidence")).to_contain_text(f"This page has no experiment {ids['win']}")
    expect(page.locator("#evidence")).to_contain_text("only experiments of softmax since 2026-01-05")
    assert listed(page) == [ids["mixed"], ids["revert"]]
    assert page.locator("#progress h3, #ideas h3").all_text_contents() == ["softmax"] * 2
