"""The manual's links resolve, and its reference is what the code generates."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

import hf_bert_repro
from docs import make_reference

CHECKOUT = Path(__file__).parents[1]
PAGES = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md"), *CHECKOUT.glob("model_cards/*/README.md")])


def parse(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    inline = (child for token in parse(page) for child in token.children or ())
    targets = (urlsplit(token.attrs.get("href") or token.attrs.get("src") or "") for token in inline)
    return [target for target in targets if not target.scheme and (target.path or target.fragment)]


def anchors(page):
    """Return the anchors that GitHub gives the page's headings."""
    tokens = parse(page)
    titles = (tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(CHECKOUT).as_posix())
def test_every_relative_link_and_anchor_resolves(page):
    for link in links(page):
        target = page.parent / link.path if link.path else page
        assert target.exists(), link.geturl()
        assert not link.fragment or link.fragment in anchors(target), link.geturl()


def test_the_readme_leads_to_every_page():
    linked = {CHECKOUT / link.path for link in links(CHECKOUT / "README.md")}
    assert set(CHECKOUT.glob("docs/*.md")) <= linked


def test_the_reference_is_current():
    text = make_reference.render()
    assert not [name for name in hf_bert_repro.__all__ if f"`{name}`" not in text]
    assert make_reference.PAGE.read_text(encoding="utf-8") == text, "Run `make docs`."
