"""The demo's, a regression's and a catalogue's report, at 390 px and printed on A4."""

import re
import shutil

import numpy as np
import pytest
from browser import PHONE, chromium, on_a_phone, printed, smallest_text
from tables import histograms, rdataset

from ogive.cli import main

SMALLEST_PX = 10
TITLES = [
    "東京物語　デジタル修復版・特別編集の長い題名",
    "Family 👨‍👩‍👧 night 🎬",
    "<script>alert(1)</script>",
]


def demo(folder):
    return ["demo", "--backends", "gibbs"]


def regression(folder):
    rdataset("vcd", "Arthritis").to_csv(table := str(folder / "arthritis.csv"), index=False)
    model = ["Improved ~ Treatment * Sex + Age", "--levels", "None,Some,Marked", "--link", "logit"]
    return ["fit", table, *model, "--loo", "--effects", "--predict", table]


def catalogue(folder):
    rng = np.random.default_rng(0)
    counts = [rng.multinomial(400, shares) for shares in rng.dirichlet([2, 3, 5, 7, 6], 500)]
    counts[:3] = [2, 3, 10, 60, 900], [700, 90, 40, 10, 5], [300, 20, 20, 20, 300]
    titles = [f"The Remarkable Chronicles of Somewhere, volume {at}" for at in range(len(counts))]
    table = histograms(*counts).assign(Descrip=TITLES + titles[3:])
    table.to_csv(path := folder / "books.csv", index=False)
    return ["fit", str(path), "--response", "counts(n1:n5)", "--group", "Descrip"]


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module", params=[demo, regression, catalogue], ids=lambda f: f.__name__)
def report(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param.__name__)
    main([*request.param(folder), "--seed", "1", "--quiet", "--out", str(folder / "out")])
    shutil.copy(folder / "out" / "report.html", folder)  # Alone, as when it is sent on.
    return folder / "report.html"


@pytest.mark.slow
def test_it_is_legible_on_a_phone_with_no_network(browser, report):
    source = report.read_text("utf-8")
    assert not re.search(r'(src|href)="(?!data:)|url\(|@import|<script|could not be drawn', source)
    with on_a_phone(browser, report) as page:
        drawn = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
        assert len(drawn) > 3 and all(drawn)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        size, text = smallest_text(page)
        assert size >= SMALLEST_PX, text


@pytest.mark.slow
def test_it_prints_whole_on_a4(browser, report):
    with on_a_phone(browser, report) as page:
        size, lost = printed(page, report.with_suffix(".pdf"))
    assert size >= SMALLEST_PX and not lost


def test_each_column_is_explained(browser, report):
    with on_a_phone(browser, report) as page:
        columns = set(page.locator("thead th:not(.name)").all_text_contents())
        keys = ", ".join(page.locator(".key b").all_text_contents()).split(", ")
    users_own = {"Treatment", "Sex", "Age"}
    assert columns and columns - users_own <= set(keys)


@pytest.mark.parametrize("report", [catalogue], indirect=True, ids=["catalogue"])
def test_the_browsers_search_finds_a_group_with_its_rank(browser, report):
    with on_a_phone(browser, report) as page:
        for line in f"1. {TITLES[0]}:", f"500. {TITLES[1]}:", f"{TITLES[2]}:", "volume 257:":
            assert page.evaluate("text => window.find(text, true, false, true)", line), line


@pytest.mark.parametrize("report", [catalogue], indirect=True, ids=["catalogue"])
def test_the_checks_see_small_figures_and_a_lost_column(browser, report, tmp_path):
    with on_a_phone(browser, report) as page:
        page.add_style_tag(content="img { width: 250px !important } td { padding: 0 60mm }")
        assert smallest_text(page)[0] < SMALLEST_PX
        size, lost = printed(page, tmp_path / "wide.pdf")
    assert size < SMALLEST_PX and lost
