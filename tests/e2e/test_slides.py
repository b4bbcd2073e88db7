"""Each lesson's deck, as a browser lays it out."""

import builtins
import re
import symtable

from tools.lessons import find_lessons, list_mime_bundles
from tools.slides import render_deck, render_mathml, write_decks

import nbformat
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from playwright.sync_api import expect

# A figure's minimum size makes its labels 16 px, so a figure with smaller labels overflows.
FIND_LAYOUT_ERRORS = """() => Reveal.getSlides().flatMap((slide, index) => {
    slide.style.display = "flex";
    const bounds = slide.querySelector("main").getBoundingClientRect();
    const parts = [...slide.querySelectorAll("main > :not(aside), main :is(table, math, li)")];
    const isOutOfBounds = (part) => {
        const box = part.getBoundingClientRect();
        return box.width > 0 && (box.bottom > bounds.bottom + 1 || box.right > bounds.right + 1
            || box.top < bounds.top - 1 || box.left < bounds.left - 1);
    };
    const isTooSmall = (part) => parseFloat(getComputedStyle(part).fontSize) * part.currentCSSZoom
        < (part.matches(".code") ? 22 : 16);
    const errors = {
        empty: !parts.length,
        overflows: parts.some(isOutOfBounds),
        "answers its question": slide.querySelector(".predict ~ :not(.code, aside)"),
        "too small": parts.some((part) => !part.closest("math") && isTooSmall(part)),
    };
    return Object.keys(errors).filter((name) => errors[name]).map((name) => `${index} ${name}`);
})"""

for_each_lesson = pytest.mark.parametrize("path", find_lessons(), ids=lambda path: path.stem)


def open_deck(page, directory, *cells):
    title = new_markdown_cell("# 99 · Test\n\n**Why?**")
    (directory / "deck.html").write_text(render_deck(new_notebook(cells=[title, *cells])), "utf-8")
    page.goto((directory / "deck.html").as_uri())
    page.locator(".reveal.ready").wait_for()


def list_slide_texts(page):
    """Return the visible text of each slide after the title."""
    script = """(boxes) => boxes.map((box) => [...box.querySelectorAll(":scope > :not(aside)")]
        .map((block) => block.matches("img") ? "[figure]" : block.textContent.trim()).join(" "))"""
    return page.locator("main").evaluate_all(script)[1:]


def create_figure_cell():
    lesson = nbformat.read(find_lessons(["2"])[0], as_version=4)
    return next(cell for cell in lesson.cells if "image/png" in str(cell.get("outputs")))


def create_claim_cell():
    output = new_output("display_data", {"text/html": "<div>Holds.</div>"})
    return new_code_cell("claim()", metadata={"tags": ["hide-input"]}, outputs=[output])


def list_figure_metadata(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [out.metadata["image/png"] for out in outputs if "image/png" in out.get("data", {})]


@for_each_lesson
def test_deck_has_headings_figures_claims_and_math(path):
    notebook = nbformat.read(path, as_version=4)
    deck = BeautifulSoup(render_deck(notebook), "html.parser")
    prose = "\n\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    bundles = list_mime_bundles(notebook)

    assert deck.select_one(".title h1").text.startswith(path.name[:2])
    assert deck.select_one(".title h1 + p strong")
    assert {"You will be able to", "Key points"} <= {heading.text for heading in deck("h2")}
    assert len(deck.select(".predict")) == prose.count("\n\n**Predict first.**")
    figures = [data["text/plain"] for data in bundles if "image/png" in data]
    assert [image["alt"] for image in deck.select(".figure img")] == figures
    assert all(bundle["min_font_size"] for bundle in list_figure_metadata(notebook))
    claims = [data["text/plain"] for data in bundles if data.get("text/plain", "")[:6] == "Holds:"]
    text = deck.text
    assert all(claim in text for claim in claims)
    assert len(deck.select('math[display="block"]')) == prose.count("$$") / 2
    assert not [formula.text for formula in deck("math") if {"\\", "&"} & set(formula.text)]


@for_each_lesson
def test_deck_defines_the_names_that_its_code_uses(path):
    notebook = nbformat.read(path, as_version=4)
    deck = BeautifulSoup(render_deck(notebook), "html.parser")
    imports = [
        line
        for cell in notebook.cells
        if "slideshow" in cell.metadata
        for line in re.findall(r"^(?:import|from) [^(\n]+(?:\([^)]+\))?", cell.source, re.MULTILINE)
    ]
    source = "\n".join([*imports, *(listing.text for listing in deck.select(".code"))])
    scopes = [symtable.symtable(source, path.name, "exec")]
    for scope in scopes:
        scopes.extend(scope.get_children())
    defined = {symbol.get_name() for symbol in scopes[0].get_symbols() if symbol.is_local()}
    symbols = (symbol for scope in scopes for symbol in scope.get_symbols())
    used = {symbol.get_name() for symbol in symbols if symbol.is_global()}
    assert used - defined - set(dir(builtins)) == set()


def test_no_slide_overflows(page, tmp_path):
    errors = {}
    for deck in write_decks(find_lessons(), tmp_path):
        page.goto(deck.as_uri())
        page.locator(".reveal.ready").wait_for()
        errors[deck.stem] = page.evaluate(FIND_LAYOUT_ERRORS)
    assert {name: messages for name, messages in errors.items() if messages} == {}


def test_print_view_has_the_same_layout(page, tmp_path):
    (deck,) = write_decks(find_lessons(["2"]), tmp_path)
    measure_slides = """(boxes) => boxes.map((box) => {
        const slide = box.parentElement;
        if (!slide.closest(".pdf-page")) slide.style.display = "flex";
        return [box.offsetLeft, box.offsetTop, box.offsetWidth, box.offsetHeight];
    })"""
    page.goto(deck.as_uri())
    page.locator(".reveal.ready").wait_for()
    expected = page.locator("main").evaluate_all(measure_slides)
    page.goto(f"{deck.as_uri()}?print-pdf")
    expect(page.locator(".pdf-page")).to_have_count(len(expected))
    assert page.locator("main").evaluate_all(measure_slides) == expected


ENTRIES = [f"Entry {number}." for number in range(60)]


@pytest.mark.parametrize(
    "cell",
    [
        new_markdown_cell("\n\n".join(f"**{entry}**" for entry in ENTRIES)),
        new_markdown_cell("\n".join(f"- {entry}" for entry in ENTRIES)),
        new_markdown_cell("| Heading |\n|---|\n" + "\n".join(f"| {entry} |" for entry in ENTRIES)),
        new_code_cell("\n".join(f"# {entry}" for entry in ENTRIES)),
        new_code_cell("count()", outputs=[new_output("stream", text="\n".join(ENTRIES))]),
    ],
    ids=["prose", "list", "table", "code", "output"],
)
def test_long_content_is_paginated(cell, page, tmp_path):
    open_deck(page, tmp_path, new_markdown_cell("## Long"), cell)
    assert re.findall(r"Entry \d+\.", "".join(page.locator("main").all_text_contents())) == ENTRIES
    assert page.evaluate(FIND_LAYOUT_ERRORS) == []


def test_listing_that_barely_overflows_is_halved(page, tmp_path):
    open_deck(page, tmp_path, new_markdown_cell("## Long"), new_code_cell("step()\n" * 22))
    assert [text.count("step()") for text in list_slide_texts(page)] == [11, 11]


def test_overflow_is_detected(page, tmp_path):
    open_deck(page, tmp_path, new_markdown_cell("## Wordy\n\n" + "word " * 600))
    assert page.evaluate(FIND_LAYOUT_ERRORS) == ["1 overflows"]


def test_metadata_selects_content():
    def create_cell(name, **metadata):
        output = new_output("stream", text=f"{name}_output")
        return new_code_cell(f"claim({name}_source)", outputs=[output], metadata=metadata)

    cells = [
        new_markdown_cell("# 99 · Test"),
        create_cell("visible"),
        create_cell("collapsed", tags=["hide-input"]),
        create_cell("skipped", slideshow={"slide_type": "skip"}),
        new_markdown_cell("**Spoken.**", metadata={"slideshow": {"slide_type": "notes"}}),
    ]
    slides = BeautifulSoup(render_deck(new_notebook(cells=cells)), "html.parser").select_one(
        ".slides"
    )
    expected = ["visible_source", "visible_output", "collapsed_output"]
    assert re.findall(r"[a-z]+_(?:source|output)", slides.text) == expected
    assert slides.aside.text == "Spoken."


def test_long_reading_continues_under_a_copy_of_the_figure(page, tmp_path):
    reading = new_markdown_cell(" ".join(ENTRIES * 3))
    open_deck(page, tmp_path, create_figure_cell(), create_claim_cell(), reading)
    texts = list_slide_texts(page)
    assert len(texts) > 1
    assert all(text.startswith("[figure]") for text in texts)
    assert re.findall(r"Entry \d+\.|Holds", " ".join(texts)) == [*ENTRIES * 3, "Holds"]
    assert page.evaluate(FIND_LAYOUT_ERRORS) == []


def test_short_content_shares_a_slide(page, tmp_path):
    open_deck(
        page,
        tmp_path,
        new_markdown_cell("## Diagram\n\nHere it is."),
        create_figure_cell(),
        new_markdown_cell("It falls.\n\n## Code\n\nOpening.\n\nSpoken.\n\nLead-in."),
        new_code_cell("prepare()  # fmt: skip"),
        new_markdown_cell("**Term.**\n\nBetween.\n\nSet-up.\n\n**Predict first.** Which?"),
        new_code_cell("train()"),
        new_markdown_cell("**Answer.**\n\n## Next\n\nOnwards.\n\n## Sources\n\n- A book."),
    )
    assert list_slide_texts(page) == [
        "Here it is. [figure] It falls.",
        "Opening. Lead-in. prepare() Term. Between. Set-up. Predict first. Which? train()",
        "Answer.",
        "Onwards. Sources A book.",
    ]


def test_claim_stays_with_its_result(page, tmp_path):
    cell = new_code_cell("step()\n" * 16, outputs=[new_output("stream", text="result\n" * 4)])
    open_deck(page, tmp_path, new_markdown_cell("## Full"), cell, create_claim_cell())
    assert list_slide_texts(page)[-1].split() == [*["result"] * 4, "Holds."]


def test_lead_in_of_a_full_listing_becomes_a_note(page, tmp_path):
    prose = new_markdown_cell("## Full\n\nOpening.\n\n" + "Lead-in. " * 40)
    open_deck(page, tmp_path, prose, new_code_cell("step()\n" * 20))
    assert [text.split() for text in list_slide_texts(page)] == [["Opening."], ["step()"] * 20]
    expect(page.locator("section:has(.code) aside")).to_contain_text("Lead-in.")


def test_wide_output_wraps_and_code_keeps_its_indentation(page, tmp_path):
    output = new_output("stream", text="word " * 40)
    cell = new_code_cell("def run():\n    if ready:\n        " + "step(); " * 14, outputs=[output])
    open_deck(page, tmp_path, new_markdown_cell("## Wide"), cell)
    assert page.evaluate(FIND_LAYOUT_ERRORS) == []
    script = "(lines) => lines.map((line) => parseFloat(getComputedStyle(line).paddingLeft))"
    first, second, third = page.locator(".code div").evaluate_all(script)
    assert first < second < third


def test_string_stays_whole_and_markdown_output_is_rendered():
    output = new_output("display_data", {"text/markdown": "| A |\n|---|\n| 1 |"})
    cell = new_code_cell('card = """\nTitle\n\nBody\n"""\n\nshow(card)', outputs=[output])
    notebook = new_notebook(cells=[new_markdown_cell("# 99 · Test"), cell])
    deck = BeautifulSoup(render_deck(notebook), "html.parser")
    assert [listing.text.split()[-1] for listing in deck.select(".code")] == ['"""', "show(card)"]
    assert deck.td.text == "1"


def test_plus_minus_is_an_operator():
    assert BeautifulSoup(render_mathml(r"a \pm b", block=False), "html.parser").mo.text == "±"


def test_keyboard_navigation_and_speaker_notes(page, tmp_path):
    answer = new_output("stream", text="<b>four</b>")
    open_deck(
        page,
        tmp_path,
        new_markdown_cell("## Sums\n\n**Predict first.** What is $2 + 2$?"),
        new_code_cell("add()", outputs=[answer]),
        new_markdown_cell("As expected."),
    )
    slide = page.locator("section.present")
    page.keyboard.press("ArrowRight")
    expect(slide).to_contain_text("Predict first.")
    expect(slide).not_to_contain_text("four")
    page.keyboard.press("Space")
    expect(slide).to_contain_text("<b>four</b>")
    expect(slide.get_by_text("As expected.")).to_be_hidden()
    with page.expect_popup() as popup:
        page.keyboard.press("s")
    notes = popup.value.locator(".speaker-controls-notes .value")
    expect(notes).to_have_text("As expected.")

    page.keyboard.press("ArrowLeft")
    expect(notes).to_be_hidden()
    page.wait_for_url("**#/1")
    page.reload()
    expect(slide).to_contain_text("Predict first.")
    page.keyboard.press("ArrowRight")
    expect(notes).to_be_visible()
