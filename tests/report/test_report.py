"""Reports, and the folders that hold them."""

import base64
import html
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from tables import histograms, movie_model, survey

import ogive
from ogive.cli import main
from ogive.comparisons.samplers.timing import Benchmark
from ogive.files.draws.canonical import canonical_draws, read_for
from ogive.report import files, page

pytestmark = pytest.mark.filterwarnings("ignore::ogive.ConvergenceWarning")
AWKWARD = ["<script>alert(1)</script>", "=1+1", "$x_$"]
TABLE = histograms([5, 10, 20, 60, 90], [20, 40, 60, 40, 20], [90, 60, 20, 10, 5]).assign(
    Descrip=AWKWARD
)
FIT = ["fit", "stars.csv", "--response", "counts(n1:n5)", "--group", "Descrip", "--seed", "1"]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("stars.csv", index=False)
    survey().to_csv("survey.csv", index=False)
    return lambda *words: (main(words), *capsys.readouterr())


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing takes most of a report's time."""
    monkeypatch.setattr(page, "_picture", lambda picture: {"address": "data:,"})


@pytest.fixture(scope="module")
def fit():
    return ogive.fit(movie_model(), TABLE, seed=1)


@pytest.fixture(scope="module")
def written(fit, tmp_path_factory):
    return ogive.write_report(fit, tmp_path_factory.mktemp("report"))


def words(path):
    """What a reader sees, in order."""
    body = Path(path).read_text(encoding="utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def test_the_conclusion_comes_first_and_the_method_last(fit, written):
    text = words(written)
    order = [
        "“<script>alert(1)</script>” is rated highest",
        "“$x_$” is rated lowest",
        "How well the model fits",
        "Categories, lowest first: '1', '2', '3', '4', '5'. No rows were dropped.",
        "P(y <= k) = F(",
        fit.priors["thresholds"],
        "seed 1",
        f"numpy {np.__version__}",
    ]
    places = [text.index(part) for part in order]
    assert places == sorted(places) and "could not be drawn" not in text


def test_the_page_names_its_question_file_and_command_and_has_the_loo(run, tmp_path, no_pictures):
    printed = run("fit", str(tmp_path / "survey.csv"), "y ~ x", "--loo", "--out", "out")[1]
    text = words("out/report.html")
    assert text.startswith(
        "How does “y” depend on “x”? From survey.csv "
        "Command ogive fit survey.csv 'y ~ x' --loo --out out Conclusion"
    )
    assert f"an elpd of {re.search(r'elpd (.*?) ', printed)[1]}" in text
    assert tmp_path.name not in text


def test_a_page_from_python_names_its_source(fit, tmp_path, no_pictures):
    page = ogive.write_report(fit, tmp_path / "page.html", source=tmp_path / "stars.csv")
    assert "From stars.csv Conclusion" in words(page)


def test_labels_stay_text(written, run):
    source = written.read_text(encoding="utf-8")
    assert "<script" not in source and all(name in words(written) for name in AWKWARD)
    pictures = re.findall(r'<img alt="[^"]+" src="data:image/svg\+xml;base64,([^"]+)"', source)
    assert len(pictures) == source.count("<img") == 6
    ranking = ElementTree.fromstring(base64.b64decode(pictures[0]))
    assert set(AWKWARD) <= set(ranking.itertext()) and ranking.find(".//{*}script") is None
    for table in written.parent.glob("*.csv"):
        cells = pd.read_csv(table, header=None, dtype=str).to_numpy().ravel()
        assert not any(str(cell).startswith("=") for cell in cells)
    saved = pd.read_csv(written.parent / "groups.csv")["Descrip"]
    assert set(saved) == {"<script>alert(1)</script>", "'=1+1", "$x_$"}
    out = run(*FIT)[1]
    assert all(name in out for name in AWKWARD)


def test_the_draws_and_the_fit_read_back(fit, written):
    assert np.array_equal(ogive.load(written.parent / "fit.nc").values, fit.values)
    draws, _ = canonical_draws(fit.design, read_for(fit.design, written.parent / "draws.csv"))
    np.testing.assert_allclose(draws.values, fit.draws.values, atol=1e-8)


def test_too_many_draws_stay_in_the_netcdf(fit, tmp_path, monkeypatch, no_pictures):
    monkeypatch.setattr(files, "MOST_CSV_NUMBERS", 100)
    assert "its draws have no CSV" in words(ogive.write_report(fit, tmp_path))
    assert (tmp_path / "fit.nc").exists() and not (tmp_path / "draws.csv").exists()


def test_an_unconverged_fit_says_so_first_and_concludes_nothing(run, no_pictures):
    assert run(*FIT, "--draws", "20", "--out", "out")[0] == 3
    text = words("out/report.html")
    assert text.startswith("NOT CONVERGED") and "is rated lowest" not in text
    for table in Path("out").glob("*.csv"):
        assert not pd.read_csv(table)["converged"].any()


def test_validate_and_compare_open_with_their_findings(run, no_pictures):
    options = ["--seed", "1", "--out", "out"]
    Path("survey.csv").write_text("Our spring survey\n" + Path("survey.csv").read_text())
    [note] = ogive.read("survey.csv").attrs["notes"]
    short = ["--backends", "gibbs", "albert-chib", "--budget", "0", "--draws", "50"]
    run("validate", *FIT[1:], *short, *options)
    assert "Conclusion The check of the samplers is inconclusive" in words("out/report.html")
    assert ogive.load("out/fit-albert-chib.nc").backend == "albert-chib"
    assert run("compare", "survey.csv", "y ~ 1", "y ~ x + (1 | rater)", *options)[0] == 0
    text = words("out/report.html")
    assert "Conclusion The model “y ~ x + (1 | rater)” predicts new answers best" in text
    assert "between the 20 levels of “rater”" in text and note in text
    assert len(pd.read_csv("out/groups.csv")) == 20 and len(list(Path("out").glob("fit-y*"))) == 2


@pytest.mark.parametrize(
    ("command", "work"),
    [
        (FIT, "fit.fit_design"),
        (["validate", "survey.csv", "y ~ x"], "validate.validate"),
        (["compare", "survey.csv", "y ~ x", "y ~ 1"], "compare.compare_grid"),
        (["demo", "--backends", "gibbs"], "demo.validate"),
    ],
)
@pytest.mark.parametrize("out", ["stars.csv", "stars.csv/below", "theirs"])
def test_an_unusable_folder_is_refused_before_sampling(run, monkeypatch, command, work, out):
    monkeypatch.setattr(f"ogive.cli.{work}", lambda *_, **__: pytest.fail("It sampled."))
    Path("theirs").mkdir()
    Path("theirs/report.html").write_text("mine")
    code, printed, error = run(*command, "--out", out)
    assert (code, printed, error.count("\n")) == (2, "", 1) and "another folder" in error
    assert Path("theirs/report.html").read_text() == "mine"


def test_a_rerun_removes_only_our_own_stale_files(run, no_pictures):
    run(*FIT, "--out", "out")
    Path("out/notes.csv").write_text("mine")
    Path("out/misfit.csv").rename("out/kept.csv")
    Path("out/draws.csv").write_text("changed")
    assert run("fit", "survey.csv", "y ~ x", "--mle", "--out", "out")[0] == 0
    left = {path.name for path in Path("out").glob("[!.]*")}
    assert left == {
        "report.html",
        "summary.csv",
        "sizes.csv",
        "notes.csv",
        "kept.csv",
        "draws.csv",
        "fit.nc",
    }
    assert "Maximum likelihood" in words("out/report.html")


def test_another_command_never_leaves_the_old_page_beside_its_tables(run, no_pictures):
    run(*FIT, "--out", "out")
    assert run("predict", "out/fit.nc", "stars.csv", "--out", "out")[0] == 0
    assert Path("out/report.html").exists()
    run("histograms", *FIT[1:6], "--out", "out")
    assert not Path("out/report.html").exists() and ogive.load("out/fit.nc").seed == 1


def test_an_input_named_from_the_home_folder_is_spared(run, no_pictures, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    run("fit", "survey.csv", "y ~ x", "--out", "~/out")
    assert run("fit", "~/out/draws.csv", "x ~ 1", "--family=gaussian", "--mle", "--out=out")[0] == 0
    assert Path("out/draws.csv").exists() and not Path("~").exists()


def test_a_failed_plot_or_page_loses_nothing(run, monkeypatch):
    def broken(*_, **__):
        raise RuntimeError("broken")

    for name in ogive.plots.__all__:
        monkeypatch.setattr(ogive.plots, name, broken)
    code, _, error = run(*FIT, "--out", "out")
    assert code == 0 and "left out" in error and "could not be drawn" in words("out/report.html")
    monkeypatch.setattr(files, "render", broken)
    code, _, error = run(*FIT, "--seed", "2", "--out", "out")
    assert code == 2 and "The report failed" in error and ogive.load("out/fit.nc").seed == 1
    [aside] = Path("out").glob("unfinished-*")
    assert ogive.load(aside / "fit.nc").seed == 2 and len(pd.read_csv(aside / "groups.csv")) == 3


def test_results_show_in_a_notebook(fit):
    name, table = AWKWARD[0], survey().replace({"b": AWKWARD[0]})
    twice = {name: "gibbs", "again": "gibbs"}
    checked = ogive.validate(movie_model(), TABLE, twice, budget=0, seed=1)
    grid = ogive.compare_grid({name: ogive.Model("y ~ f"), "none": ogive.Model("y ~ 1")}, table)
    for result in fit, checked, Benchmark(checked), grid, ogive.mle(ogive.Model("y ~ f"), table):
        shown = result._repr_html_()
        assert "<table" in shown and html.escape(name) in shown and "<script" not in shown
    assert f"elpd {fit.loo().elpd:,.1f}" in fit.loo()._repr_html_()
