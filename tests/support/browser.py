"""A report as its recipient meets it: in Chromium on a phone, and printed on A4."""

import os
import re
import shutil
import unicodedata
from contextlib import contextmanager

import pdfplumber
import pytest
from clock import HANG_SECONDS
from playwright.sync_api import sync_playwright

PHONE = {"width": 390, "height": 844}
PX_PER_POINT = 96 / 72
# A picture's text cannot be reached inside its <img>, so a copy is laid out at the same width.
_SMALLEST_TEXT = """() => {
  const texts = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const size = element => parseFloat(getComputedStyle(element).fontSize);
  while (walker.nextNode()) {
    const node = walker.currentNode;
    if (node.data.trim()) texts.push([size(node.parentElement), node.data.slice(0, 40)]);
  }
  for (const image of document.images) {
    const bytes = Uint8Array.from(atob(image.src.split(",")[1]), c => c.charCodeAt(0));
    const source = new TextDecoder().decode(bytes);
    const svg = new DOMParser().parseFromString(source, "image/svg+xml").documentElement;
    svg.setAttribute("width", image.width);
    svg.setAttribute("height", image.height);
    document.body.append(svg);
    for (const text of svg.querySelectorAll("text")) {
      const { a, b } = text.getScreenCTM();
      texts.push([size(text) * Math.hypot(a, b), text.textContent]);
    }
    svg.remove();
  }
  return texts.sort((a, b) => a[0] - b[0])[0];
}"""
_ROWS = """() => [...document.querySelectorAll("tr")].map(
  row => [...row.cells].filter(cell => !cell.matches(".long")).map(cell => cell.textContent)
)"""


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path and not os.environ.get("CI"):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, timeout=1000 * HANG_SECONDS)
        yield browser
        browser.close()


@contextmanager
def on_a_phone(browser, path):
    with browser.new_context(viewport=PHONE, offline=True) as context:
        context.set_default_timeout(1000 * HANG_SECONDS)
        page = context.new_page()
        page.goto(path.as_uri())
        yield page


def smallest_text(page):
    """Its size in px as rendered, and its words."""
    return page.evaluate(_SMALLEST_TEXT)


def printed(page, path):
    """The size in px of the smallest text on A4, and the tables' cells that are not on paper."""
    page.pdf(path=path, format="A4")
    letters = []
    with pdfplumber.open(path) as pdf:
        for sheet in pdf.pages:
            letters += [c for c in sheet.chars if c["x1"] <= sheet.width and c["text"].strip()]
    text = "".join(letter["text"] for letter in letters)
    lost = [row for row in page.evaluate(_ROWS) if not _in_order(row, text)]
    return min(c["size"] for c in letters if c["upright"]) * PX_PER_POINT, lost


def _in_order(row, text):
    """Whether a row's short cells follow each other in `text`, with only long ones between."""
    cells = ["".join(cell.split()) for cell in row if cell.isascii()]
    return re.search(".{0,300}?".join(map(re.escape, cells)), unicodedata.normalize("NFKC", text))
