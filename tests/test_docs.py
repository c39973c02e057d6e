"""The code in the README and the tutorial runs, and gives what the text says."""

import re
from pathlib import Path

import pytest
from clock import UNLIMITED

import ogive

ROOT = Path(__file__).parents[1]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(ogive.validate.__kwdefaults__, "budget", UNLIMITED)

    def page(path):
        names = {}
        for code in re.findall(r"```python\n(.*?)```", (ROOT / path).read_text(), re.DOTALL):
            exec(code, names)
        return names

    return page


def test_readme(run):
    assert run("README.md")["fit"].converged


def test_tutorial(run):
    names = run("docs/tutorial.md")
    assert names["films"].loc["Priceless", ["rank_average", "rank_mu"]].tolist() == [14, 4]
    assert names["table"].index[0] == "unequal" and names["check"].verdict == "agree"
    price = names["shops"].summary().loc["price"]
    assert abs(price["mean"] + 0.1) < 4 * price["sd"]


def test_links_between_pages_resolve():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    target = re.compile(r"\]\((?!http)([^)#]+)")
    links = [(page, link) for page in pages for link in target.findall(page.read_text())]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []
