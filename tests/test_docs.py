"""Every link in the documentation leads to a file of the repository, and to a heading that it has."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    page
    for pattern in ("*.md", "docs/*.md", "examples/*/*.md", "onnx_models/*/*.md", "deployment/*.md")
    for page in ROOT.glob(pattern)
)


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them: lower case, without punctuation, and numbered where a heading repeats."""
    blocks, seen = tokens(page), Counter()
    for index, block in enumerate(blocks):
        if block.type == "heading_open":
            title = "".join(child.content for child in blocks[index + 1].children)
            anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def local_links(page):
    """Each as it is written, with its file and its anchor."""
    for block in tokens(page):
        for child in block.children or ():
            link = child.attrGet("href") or child.attrGet("src")
            if link and not (parts := urlsplit(link)).scheme:
                yield link, (page.parent / unquote(parts.path)).resolve() if parts.path else page, parts.fragment


def broken_links(page):
    return [
        link
        for link, target, anchor in local_links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    assert broken_links(page) == []


def test_the_readme_links_to_every_page():
    linked = {target for _, target, _ in local_links(ROOT / "README.md")}
    assert set(ROOT.resolve().glob("docs/*.md")) - linked == set()


def test_a_missing_file_picture_or_heading_is_found(tmp_path):
    (tmp_path / "other.md").write_text("# A site's `limits`\n\n## Twice\n\n## Twice\n\n```\n# Comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n\n[a](#top) [b](other.md#a-sites-limits) [c](other.md#twice-1) [d](https://example.org/gone)\n\n"
        "[e](gone.md) ![f](gone.png) [g](#twice)\n\n| Cell |\n|---|\n| [h](other.md#comment) |\n"
    )
    assert broken_links(page) == ["gone.md", "gone.png", "#twice", "other.md#comment"]
