"""Sphinx settings for `make site`. The source directory is the root of the checkout."""

import shutil
from pathlib import Path

from tools.lessons import replace_widgets
from tools.slides import render_mathml

import nbformat
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

# The sidebar. A new file that matches a pattern gets its page with no change here.
CONTENTS = {
    "Lessons": ["notebooks/*.ipynb"],
    "Guides and reference": ["docs/*.md", "data/README.md", "CONTRIBUTING.md", "CHANGELOG.md"],
    "Exercises": ["notebooks/exercises/*.ipynb"],
}

project = html_title = "dense-nets"
# Sphinx's en_GB catalogue breaks the search page's result count.
language = "en"
root_doc = "README"
include_patterns = ["README.md", *(pattern for part in CONTENTS.values() for pattern in part)]
exclude_patterns = [".*", "build"]

extensions = ["myst_nb"]
nb_execution_mode = "off"
# A figure that a learner has run also has an HTML version, which embeds the image in the page.
nb_mime_priority_overrides = [("html", "image/png", 5)]
# The default format for Markdown outputs has no tables.
nb_render_markdown_format = "myst"
nb_code_prompt_show = "Show the code"
nb_code_prompt_hide = "Hide the code"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
highlight_language = "none"
# Error messages and options have to be shown exactly as typed.
smartquotes = False

html_theme = "furo"
html_math_renderer = "mathml"
html_show_copyright = False
html_use_index = False
# A summary needs fetch(), which raises TypeError on a site that is opened from disk.
html_show_search_summary = False
html_static_path = ["site.css"]
html_css_files = ["site.css"]
# The "View this page" button then hands over a notebook that Jupyter opens.
html_sourcelink_suffix = ""


def add_contents(app: Sphinx, page: str, source: list[str]) -> None:
    """Give the README the site's contents, which would be clutter in the file itself."""
    if page == root_doc:
        for caption, patterns in CONTENTS.items():
            pages = "\n".join(pattern.rpartition(".")[0] for pattern in patterns)
            source[0] += f"\n\n```{{toctree}}\n:hidden:\n:glob:\n:caption: {caption}\n{pages}\n```"


def convert_widgets(app: Sphinx, page: str, source: list[str]) -> None:
    """Show the images in a notebook that was saved with live widgets, which need a kernel."""
    if page.startswith("notebooks/"):
        notebook = nbformat.reads(source[0], as_version=4)
        replace_widgets(notebook)
        source[0] = nbformat.writes(notebook)


def add_alt_text(app: Sphinx, page: nodes.document) -> None:
    """MyST-NB drops a figure's alt text, but `show` stores it as the plain-text version too."""
    for output in page.findall(nodes.container):
        if output.get("nb_element") == "mime_bundle":
            for image in output.findall(nodes.image):
                image["alt"] = "".join(
                    text.astext() for text in output.findall(nodes.literal_block)
                )


def write_maths(page: HTML5Translator, formula: nodes.math | nodes.math_block) -> None:
    page.body.append(render_mathml(formula.astext(), isinstance(formula, nodes.math_block)))
    raise nodes.SkipNode


def add_front_page(app: Sphinx, error: Exception | None) -> None:
    if not error:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (write_maths, None), (write_maths, None))
    app.connect("source-read", add_contents)
    app.connect("source-read", convert_widgets)
    app.connect("doctree-read", add_alt_text)
    app.connect("build-finished", add_front_page)
