"""The site, built once with warnings as errors, then read as files and in a browser."""

import re
import subprocess
import sys
from functools import cache
from io import BytesIO
from urllib.parse import unquote, urlsplit

from tools.lessons import NOTEBOOKS, ROOT, find_stored_notebooks

import nbformat
import pytest
from bs4 import BeautifulSoup
from PIL import Image
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def sphinx_build(tmp_path_factory):
    site = tmp_path_factory.mktemp("build") / "site"
    options = ["--quiet", "--fail-on-warning", "--conf-dir", ROOT / "docs", ROOT, site]
    command = [sys.executable, "-m", "sphinx", *options]
    return site, subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def site(sphinx_build):
    return sphinx_build[0]


@cache
def parse_html(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def get_page_path(source, site):
    return site / source.relative_to(ROOT).with_suffix(".html")


def test_builds_without_warnings(sphinx_build):
    _, result = sphinx_build
    assert (result.returncode, result.stderr) == (0, "")


def test_sidebar_lists_all_pages_except_solutions(site):
    sources = [
        *find_stored_notebooks(),
        *NOTEBOOKS.glob("exercises/*.ipynb"),
        *ROOT.glob("docs/*.md"),
    ]
    listed = {
        site / link["href"] for link in parse_html(site / "index.html").select(".sidebar-tree a")
    }
    assert {get_page_path(source, site) for source in [*sources, ROOT / "data/README.md"]} <= listed
    assert not list(site.rglob("solutions"))


def test_links_resolve_and_math_is_rendered(site):
    for path in site.rglob("*.html"):
        for article in parse_html(path)("article"):
            for link in article.select('a[href]:not([href^="https://"])'):
                url = urlsplit(link["href"])
                target = path.parent / unquote(url.path) if url.path else path
                assert target.is_file(), (path.name, link)
                assert not url.fragment or parse_html(target.resolve()).find(id=url.fragment)
            for formula in article("math"):
                assert not {"\\", "&"} & set(formula.text), (path.name, formula.text)


@pytest.mark.parametrize("path", find_stored_notebooks(), ids=lambda path: path.stem)
def test_page_has_figures_claims_and_equations(path, site):
    cells, article = (
        nbformat.read(path, as_version=4).cells,
        parse_html(get_page_path(path, site)).article,
    )
    outputs = [output for cell in cells for output in cell.get("outputs", []) if "data" in output]
    alt_texts = [out.metadata["image/png"]["alt"] for out in outputs if "image/png" in out.data]
    assert [image["alt"] for image in article.select(".cell_output img")] == alt_texts
    claims = [out.data["text/plain"] for out in outputs if out.data["text/plain"][:6] == "Holds:"]
    text = article.text
    assert all(claim in text for claim in claims)
    prose = "".join(cell.source for cell in cells if cell.cell_type == "markdown")
    assert len(article.select('math[display="block"]')) == prose.count("$$") / 2


def test_animation_keeps_frames(site):
    path = site / "notebooks/09_cross_validation.html"
    files = [path.parent / image["src"] for image in parse_html(path).select(".cell_output img")]
    assert max(Image.open(BytesIO(file.read_bytes())).n_frames for file in files) > 1


def test_markdown_output_has_a_table(site):
    article = parse_html(site / "notebooks/27_deployment.html").article
    assert "Intended use" in [cell.text for cell in article.select(".cell_output td")]


def test_phone_scrolls_code_and_not_the_page(site, page):
    page.set_viewport_size({"width": 360, "height": 800})
    page.goto((site / "notebooks/22_embeddings.html").as_uri())
    expect(page.locator(".cell_input pre").first).to_have_css("white-space", "pre")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_search_and_navigation(site, page):
    errors = []
    page.on("pageerror", errors.append)
    page.goto((site / "index.html").as_uri())
    page.get_by_placeholder("Search").fill("learning rate")
    page.keyboard.press("Enter")
    expect(page.locator(".search-summary")).to_contain_text(re.compile(r"found \d+ pages"))
    page.locator('#search-results a[href^="notebooks/06_"]').first.click()
    expect(page.locator('math[display="block"]').first).to_be_visible()
    page.locator("article").get_by_role("link", name="exercises", exact=True).click()
    expect(page.locator("article h1")).to_contain_text("Exercises 06")
    assert errors == []


def test_code_fits_and_dataframes_are_styled(site, page):
    page.set_viewport_size({"width": 1366, "height": 768})
    page.goto((site / "notebooks/20_your_own_data.html").as_uri())
    is_clipped = "(blocks) => blocks.some((block) => block.scrollWidth > block.clientWidth)"
    assert not page.locator(".cell_input pre").evaluate_all(is_clipped)
    cell = page.locator("table.dataframe td").first
    expect(cell).to_have_css("text-align", "right")
    expect(cell).to_have_css("border-bottom-style", "solid")
    expect(cell).to_have_css("border-left-width", "0px")
