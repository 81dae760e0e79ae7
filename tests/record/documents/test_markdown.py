# SPDX-License-Identifier: MIT
import pytest
from hypothesis import given
from markdown_it import MarkdownIt

from qx.base.errors import BadInput
from qx.base.limits import DOCUMENT_LINES
from qx.record.documents.markdown import Page, as_text, unescaped
from sample_records import hostile_text

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@given(hostile_text)
def test_foreign_text_renders_as_itself_wherever_it_stands(text):
    line = as_text(text)
    assert len(line.splitlines()) <= 1
    for template in ("{}", "- {}", "### {}", "| {} |\n|---|") if line else ():
        (inline,) = [token for token in PARSER.parse(template.format(line)) if token.type == "inline"]
        assert [(child.type, child.content) for child in inline.children] == [("text", unescaped(line))]


def test_ordinary_text_stays_readable():
    text = "rms_norm: a <= b (1.5x), task #9 & more. Done in 2026."
    assert as_text(text) == text
    assert as_text("x" * 50, limit=10) == "xxxxxxxxx…"


def test_headings_in_fences_of_any_kind_are_not_sections():
    text = "## a\n````\n```\n## b\n```\n````\n~~~\n## c\n~~~\n```code``` in a line\n## d\n"
    assert [section.title for section in Page(text, "f").sections] == ["a", "d"]


def test_too_many_lines_are_refused():
    with pytest.raises(BadInput, match=r"big\.md: longer than the limit"):
        Page("\n" * (DOCUMENT_LINES + 1), "big.md")
