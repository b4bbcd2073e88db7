"""Generate a reveal.js deck from each stored lesson, as one self-contained HTML file.

This module selects the content and the slide breaks. The layout depends on the browser's fonts, so
slides.js splits the slides that overflow, and merges each "mergeable" one with the previous slide
if both fit.
"""

import argparse
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape
from importlib.resources import files
from io import BytesIO
from itertools import zip_longest
from pathlib import Path

from tools.lessons import ROOT, find_lessons

import nbformat
from bs4 import BeautifulSoup, NavigableString, Tag
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from nbformat import NotebookNode
from PIL import Image
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

OUTPUT_DIRECTORY = ROOT / "build/slides"
MIN_LABEL_PIXELS = 16
_MAX_FIGURE_WIDTH = 1240
_REVEAL = files("sphinx_revealjs") / "_static/revealjs"
_OBJECTIVES_HEADING = "<h2>You will be able to</h2>"
_LIST_TAGS = ("ul", "ol")
_TOOL_DIRECTIVE = re.compile(r" +# (fmt|noqa):.*")
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+(?![a-z])")


def render_mathml(tex: str, block: bool) -> str:
    """Convert TeX to MathML, which browsers render without a script or a network."""
    formula = convert(tex, display="block" if block else "inline")
    # The converter marks ± as a variable, and browsers take × beside text for a prefix operator.
    formula = re.sub(r"<m[io]>(&#x000(?:B1|D7);)</m[io]>", r'<mo form="infix">\1</mo>', formula)
    # The bars of an absolute value would be spaced as binary operators.
    formula = re.sub(r"<mo(?=[^>]*>&#x0007C;)", '<mo lspace="0" rspace="0"', formula)
    # Browsers leave no space around a function's name, so "y ln p" would read "ylnp".
    return re.sub(r"<mi>(?=[a-z]{2})", '<mi style="padding: 0 0.15em">', formula)


_MARKDOWN = MarkdownIt("commonmark").enable("table")
_MARKDOWN.use(
    dollarmath_plugin, renderer=lambda tex, options: render_mathml(tex, options["display_mode"])
)


@dataclass
class Slide:
    heading: str
    blocks: list[str] = field(default_factory=list)
    kind: str = "text"

    def render_html(self) -> str:
        body = "\n".join(self.blocks)
        return f'<section class="{self.kind}">{self.heading}<main>{body}</main></section>'


class Deck:
    """A list of slides, built from a lesson's cells in order."""

    def __init__(self) -> None:
        self.slides = [Slide("", kind="title")]
        # The latest figure, until the next paragraph or listing.
        self.uncaptioned_figure: Slide | None = None

    def start_slide(self, kind: str = "text", heading: str | None = None) -> None:
        heading = heading or self.slides[-1].heading
        if not self.slides[-1].blocks:
            self.slides.pop()
        self.slides.append(Slide(heading, kind=kind))

    def get_current_figure(self) -> Slide | None:
        """Return the latest slide that has content, if it is a figure."""
        slide = next(slide for slide in reversed(self.slides) if slide.blocks)
        return slide if slide.kind == "figure" else None

    def add_block(self, block: str) -> None:
        self.slides[-1].blocks.append(block)

    def add_note(self, block: Tag) -> None:
        last_slide = next(slide for slide in reversed(self.slides) if slide.blocks)
        last_slide.blocks.append(f"<aside>{block}</aside>")

    def add_reading(self, blocks: list[Tag], ends_section: bool) -> list[Tag]:
        """Put the leading `blocks` that explain the latest figure under it, and return the rest."""
        figure, self.uncaptioned_figure = self.uncaptioned_figure, None
        first, *rest = blocks
        if not figure or first.name not in ("p", *_LIST_TAGS) or is_prediction(first):
            return blocks
        if re.match(r"\d+\. ", first.text):  # A numbered paragraph starts another topic.
            return blocks
        reading = [render_caption(first), f"<aside>{first}</aside>"]
        if rest and rest[0].name in _LIST_TAGS:
            reading.append(str(rest.pop(0)))
        if ends_section and all(block.name == "p" and not is_prediction(block) for block in rest):
            reading += [render_caption(block) for block in rest]
            reading += [f"<aside>{block}</aside>" for block in rest]
            rest = []
        figure.blocks[1:1] = reading
        return rest

    def add_prose(self, blocks: list[Tag], next_cell: NotebookNode | None) -> None:
        """Add a Markdown cell, or the part of it under one heading.

        `next_cell` is the cell that follows the blocks, or None if a heading does.
        """
        slide_started = is_title = blocks[0].name == "h1"
        blocks = self.add_reading(blocks, ends_section=next_cell is None)
        shown = [index for index, block in enumerate(blocks) if not is_speaker_note(block)]
        precedes_source = next_cell is not None and shows_source(next_cell) and not is_title
        for index, block in enumerate(blocks):
            # A paragraph between two shown blocks is shown too, as the second may refer to it.
            if not shown or not shown[0] <= index <= shown[-1]:
                if not (precedes_source and block is blocks[-1]):
                    self.add_note(block)
                    continue
                block["class"] = "lead-in"
            if not slide_started:
                self.start_slide("mergeable")
                slide_started = True
            if block.name == "h2":
                self.start_slide("mergeable" if block.text == "Sources" else "text", str(block))
            elif block.text.startswith("You will be able to"):
                self.start_slide(heading=_OBJECTIVES_HEADING)
            elif is_prediction(block):
                block["class"] = "predict"
                # A question that directly follows a figure is about that figure.
                (self.get_current_figure() or self.slides[-1]).blocks.append(str(block))
                self.start_slide("mergeable")
            else:
                self.add_block(str(block))

    def add_code(self, cell: NotebookNode) -> None:
        is_hidden = has_tag(cell, "hide-input")
        if has_tag(cell, "parameters") and self.slides[-1].heading == _OBJECTIVES_HEADING:
            self.start_slide("mergeable", "<h2>Settings</h2>")
        # A cell's blocks stay on one slide if they can. All but the first are "continued".
        css_class = ""
        for part in [] if is_hidden else split_source(_TOOL_DIRECTIVE.sub("", cell.source)):
            highlighted = highlight(part, PythonLexer(), HtmlFormatter(nowrap=True))
            self.add_block(f'<pre class="code {css_class}">{wrap_lines(highlighted)}</pre>')
            css_class, self.uncaptioned_figure = "continued", None
        for output in cell.outputs:
            data = output.get("data", {})
            if "image/png" in data:
                self.start_slide("figure")
                self.add_block(render_figure(output))
                self.uncaptioned_figure = self.slides[-1]
                self.start_slide()
            elif "text/html" in data and is_hidden:
                slide = self.get_current_figure() or self.slides[-1]
                slide.blocks.append(f'<div class="output claim">{data["text/html"]}</div>')
            elif "text/html" in data:
                self.add_block(f'<div class="output {css_class}">{data["text/html"]}</div>')
            elif "text/markdown" in data:
                self.add_block(_MARKDOWN.render(data["text/markdown"]))
            else:
                lines = wrap_lines(escape(output.get("text") or data.get("text/plain", "")))
                self.add_block(f'<pre class="output {css_class}">{lines}</pre>')
            css_class = "continued"


def has_tag(cell: NotebookNode, tag: str) -> bool:
    return tag in cell.metadata.get("tags", [])


def shows_source(cell: NotebookNode) -> bool:
    return cell.cell_type == "code" and not has_tag(cell, "hide-input")


def get_slide_type(cell: NotebookNode) -> str | None:
    slide_type: str | None = cell.metadata.get("slideshow", {}).get("slide_type")
    return slide_type


def is_prediction(block: Tag) -> bool:
    return block.text.startswith("Predict first.")


def is_speaker_note(block: Tag) -> bool:
    """Return whether `block` is a paragraph without bold text that opens or introduces nothing."""
    if block.name != "p" or block.strong:
        return False
    previous, following = block.find_previous_sibling(), block.find_next_sibling()
    is_on_title_slide = block.find_previous_sibling("h1") and not block.find_previous_sibling("ul")
    opens_section = is_on_title_slide or (previous and previous.name in ("h2", "h3"))
    introduces_block = following and (following.name not in ("p", "h2") or is_prediction(following))
    return not (opens_section or introduces_block)


def split_source(source: str) -> list[str]:
    """Split `source` at each blank line before an unindented one, except inside a string."""
    parts: list[str] = []
    for part in re.split(r"\n\n+(?=\S)", source):
        if parts and parts[-1].count('"""') % 2:
            parts[-1] += f"\n\n{part}"
        else:
            parts.append(part)
    return parts


def wrap_lines(html: str) -> str:
    """Wrap each line, so that slides.js can split a long listing."""
    return "".join(f"<div>{line}\n</div>" for line in html.splitlines())


def render_caption(block: Tag) -> str:
    """Wrap each sentence of a paragraph, so that slides.js can split a long caption."""
    if block.name != "p":
        return str(block)
    parts = (
        str(child)
        if isinstance(child, Tag)
        else _SENTENCE_END.sub(" </span><span>", escape(child.text))
        for child in block.children
    )
    return f'<p class="caption"><span>{"".join(parts)}</span></p>'


def render_figure(output: NotebookNode) -> str:
    """Return an <img> that shrinks to fit its caption, but not below a legible size."""
    metadata, png = output.metadata.get("image/png", {}), output.data["image/png"]
    width, height = Image.open(BytesIO(b64decode(png))).size
    # Without the metadata that `show` stores, the labels are assumed to be legible at full size.
    scale = MIN_LABEL_PIXELS / (metadata.get("min_font_size") or MIN_LABEL_PIXELS)
    min_width = metadata.get("width", width) * scale
    style = (
        f"min-width: {min_width:.0f}px; min-height: {min_width * height / width:.0f}px; "
        f"max-height: {_MAX_FIGURE_WIDTH * height / width:.0f}px"
    )
    alt = escape(metadata.get("alt", ""))
    return f'<img src="data:image/png;base64,{png}" alt="{alt}" style="{style}">'


def split_sections(markdown: str) -> Iterator[list[Tag]]:
    """Yield the rendered blocks of a Markdown cell, in one list for each heading."""
    page = BeautifulSoup(_MARKDOWN.render(markdown), "html.parser")
    for link in page.select('a:not([href^="https://"])'):
        link.unwrap()  # A deck is distributed without the files that its lesson links to.
    for formula in page.select("span.math"):
        # Browsers can break a line between a formula and its punctuation, unless they share a span.
        text = formula.next_sibling
        if isinstance(text, NavigableString) and (punctuation := re.match(r"[.,;:?)]+", text)):
            formula.append(punctuation[0])
            text.replace_with(text[punctuation.end() :])
    section: list[Tag] = []
    for block in page.find_all(recursive=False):
        if block.name == "h2" and section:
            yield section
            section = []
        section.append(block)
    if section:
        yield section


def render_deck(notebook: NotebookNode) -> str:
    """Return a lesson's deck as a complete web page."""
    deck = Deck()
    cells = [cell for cell in notebook.cells if get_slide_type(cell) != "skip"]
    for cell, next_cell in zip_longest(cells, cells[1:]):
        if cell.cell_type == "code":
            deck.add_code(cell)
            continue
        sections = list(split_sections(cell.source))
        for section in sections:
            if get_slide_type(cell) == "notes":
                for block in section:
                    deck.add_note(block)
            else:
                deck.add_prose(section, next_cell if section is sections[-1] else None)
    title = notebook.cells[0].source.partition("\n")[0].removeprefix("# ")
    slides = "\n".join(slide.render_html() for slide in deck.slides if slide.blocks)
    return (
        f'<!doctype html>\n<html lang="en-GB"><meta charset="utf-8"><title>{escape(title)}</title>'
        f'<meta name="viewport" content="width=device-width">{embed_styles()}\n<body>'
        f'<div class="reveal"><div class="slides">{slides}</div></div>{embed_scripts()}</html>\n'
    )


def embed_styles() -> str:
    paths = [_REVEAL / "dist/reveal.css", files("tools") / "slides.css"]
    styles = [path.read_text("utf-8") for path in paths]
    styles += HtmlFormatter(style="xcode").get_token_style_defs(".code")
    return f"<style>{'\n'.join(styles)}</style>"


def embed_scripts() -> str:
    """Return the scripts as data URLs, because the notes plugin contains "</script>"."""
    paths = [_REVEAL / "dist/reveal.js", _REVEAL / "plugin/notes/notes.js"]
    scripts = (b64encode(path.read_bytes()) for path in [*paths, files("tools") / "slides.js"])
    template = '<script src="data:text/javascript;base64,{}"></script>'
    return "".join(template.format(script.decode()) for script in scripts)


def write_decks(paths: list[Path], output_directory: Path) -> list[Path]:
    """Write each lesson's deck into `output_directory`, and return the files."""
    output_directory.mkdir(parents=True, exist_ok=True)
    decks = [output_directory / f"{path.stem}.html" for path in paths]
    for path, deck in zip(paths, decks, strict=True):
        deck.write_text(render_deck(nbformat.read(path, as_version=4)), encoding="utf-8")
    return decks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", help="lesson numbers (default: all)")
    for deck in write_decks(find_lessons(parser.parse_args().numbers), OUTPUT_DIRECTORY):
        print(f"Wrote build/slides/{deck.name}")


if __name__ == "__main__":
    main()
