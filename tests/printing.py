"""What a page shows on paper and on a phone, in headless Chromium."""

import io
import shutil
from contextlib import contextmanager

import pytest
from pypdf import PdfReader

CELLS_OFF_THE_PAGE = """[...document.querySelectorAll('td')].filter(cell => {
    const box = cell.getBoundingClientRect();
    return box.right > document.documentElement.clientWidth + 1;
}).length"""
LAST_ROWS = """[...document.querySelectorAll('table')].flatMap(table =>
    [...table.rows[table.rows.length - 1].cells].map(cell => cell.textContent))"""
# The narrower of A4 and Letter, less the page's margins. [CSS pixels]
PRINTED_WIDTH = 687


@contextmanager
def opened(path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        page = browser.new_page()
        page.goto(path.as_uri())
        yield page
        browser.close()


def assert_prints_whole(path):
    """Every table's last row is on A4 and on Letter, and no cell is off the paper or a phone."""
    with opened(path) as page:
        last_cells = ["".join(cell.split()) for cell in page.evaluate(LAST_ROWS)]
        assert last_cells
        for paper in "A4", "Letter":
            sheets = PdfReader(io.BytesIO(page.pdf(format=paper))).pages
            text = "".join("".join(sheet.extract_text().split()) for sheet in sheets)
            text = text.replace("ﬁ", "fi").replace("ﬂ", "fl").replace("ﬀ", "ff")
            assert "Written20" in text
            assert [cell for cell in last_cells if cell not in text] == []
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        for media, width in ("print", PRINTED_WIDTH), ("screen", 360):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(CELLS_OFF_THE_PAGE) == 0, media
