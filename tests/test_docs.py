# SPDX-License-Identifier: MIT
"""The manual against itself and against the source."""

import ast
import re

import pytest
from markdown_it import MarkdownIt

from guides import GUIDES, Command, File, steps_of
from qx.contract.records.reasons import Reason
from support import PROJECT

PAGES = [
    *PROJECT.glob("docs/**/*.md"),
    *map(PROJECT.joinpath, ("README.md", "CHANGELOG.md", "AGENTS.md", "perf/perf.md")),
]
MESSAGES = (PROJECT / "docs/messages.md").read_text()


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    inline = [child for token in tokens(page) for child in token.children or []]
    found = [each.attrs.get("href") or each.attrs.get("src") for each in inline]
    return [link.partition("#") for link in found if link and "://" not in link]


def anchors(page):
    """As GitHub makes them."""
    found = tokens(page)
    titles = [found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_each_link_leads_to_a_file_and_a_heading_and_each_page_is_linked():
    known, reached, broken = {page: anchors(page) for page in PAGES}, {PROJECT / "README.md"}, []
    for page in PAGES:
        for path, _, anchor in links(page):
            target = (page.parent / path).resolve() if path else page
            reached |= {target} - {page}
            if not target.exists() or (anchor and anchor not in known.get(target, ())):
                broken.append(f"{page.name}: {path}#{anchor}")

    assert not broken
    assert not set(PAGES) - reached


def test_each_benchmark_that_the_manual_names_exists():
    named = {name for page in PAGES for name in re.findall(r"\bbenchmarks/\w+\.py", page.read_text())}
    assert named and not [name for name in named if not (PROJECT / name).exists()]


def strings_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def test_each_listed_message_is_one_that_qx_prints():
    source = "\n".join(text for path in PROJECT.glob("harness/qx/**/*.py") for text in strings_of(path))
    listed = re.findall(r"(?m)^\| `([^`]+)` \|", MESSAGES)

    assert len(listed) > 40
    assert not [message for message in listed if message not in source]


def test_each_reason_is_explained():
    assert not [reason for reason in Reason if f"`{reason}`" not in MESSAGES.partition("## Reasons")[2]]


@pytest.mark.parametrize("guide", GUIDES)
def test_a_guide_can_be_read_as_steps_that_end_in_a_win(guide):
    steps = list(steps_of(guide))
    commands = [step for step in steps if isinstance(step, Command)]

    assert any(re.search("LANDED|KEPT", command.shown) for command in commands)
    for file in (step for step in steps if isinstance(step, File) and step.path.endswith(".py")):
        ast.parse(file.text)
