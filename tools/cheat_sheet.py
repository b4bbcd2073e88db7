"""Render docs/cheat-sheet.md as a page that prints on two sides of A4 or Letter."""

import re

from tools.lessons import ROOT

from markdown_it import MarkdownIt

OUTPUT_PATH = ROOT / "build/cheat-sheet.html"
_STYLE = """
@page { margin: 10mm }
/* These fonts share their metrics, so lines break alike on every platform. */
body { font: 8.8pt/1.25 Arial, "Liberation Sans", Helvetica, sans-serif }
body { margin: 0; columns: 2; column-gap: 6mm; column-fill: auto }
h1 { column-span: all; margin: 0 0 2mm; font-size: 14pt; color: #0072b2 }
h2 { margin: 3.5mm 0 1mm; font-size: 10.5pt; color: #0072b2; break-after: avoid }
p, ul, ol, pre, table { margin: 1mm 0 }
ul, ol { padding-left: 5mm }
pre { padding: 1mm; background: #f3f4f6; white-space: pre-wrap; font-size: 7pt }
pre { print-color-adjust: exact }
pre, table, li { break-inside: avoid }
h2 + p { break-inside: avoid; break-after: avoid }
code { font: 7pt/1.2 Menlo, "Liberation Mono", "Courier New", monospace }
table { width: 100%; font-size: 8.2pt; border-collapse: collapse }
th, td { padding: 0.3mm 1mm; border-bottom: 0.2mm solid #ccc; text-align: left }
a { color: inherit; text-decoration: none }
.option { white-space: nowrap }
@media screen { body { max-width: 190mm; margin: 10mm auto; column-fill: balance } }
"""


def render_cheat_sheet() -> str:
    markdown = (ROOT / "docs/cheat-sheet.md").read_text(encoding="utf-8")
    body = MarkdownIt("commonmark").enable("table").render(markdown)
    # Otherwise a line can break between the two hyphens of a command-line option.
    body = re.sub(r"(?<= )--[\w-]+", r'<span class="option">\g<0></span>', body)
    return (
        '<!doctype html>\n<html lang="en-GB"><meta charset="utf-8"><title>Cheat sheet</title>'
        f"<style>{_STYLE}</style>\n{body}</html>\n"
    )


if __name__ == "__main__":
    OUTPUT_PATH.parent.mkdir(exist_ok=True)
    OUTPUT_PATH.write_text(render_cheat_sheet(), encoding="utf-8")
    print("Wrote build/cheat-sheet.html")
