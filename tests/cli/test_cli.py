"""The command line, as a user types it."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from numba.core import event
from tables import survey

import ogive
from ogive.cli import compare, main
from ogive.report.files import write_draws

STARS = ["--response", "counts(n1:n5)", "--group", "Descrip"]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ogive.movies().to_csv("movies.csv", index=False)
    survey().to_csv("survey.csv", index=False)

    def command(*words):
        code = main(words)
        return code, *capsys.readouterr()

    return command


def test_fit_gives_the_librarys_numbers(run):
    code, out, _ = run("fit", "movies.csv", *STARS, "--seed", "3", "--json", "--loo")
    fit = ogive.fit(
        ogive.heteroscedastic_probit("counts(n1:n5)", "Descrip"), ogive.movies(), seed=3
    )
    found = json.loads(out)
    assert code == 0 and found["loo"]["elpd"] == fit.loo().elpd
    assert [row["mu"] for row in found["groups"]] == pytest.approx(fit.groups()["mu"].tolist())


def test_model_files_formulas_and_mle(run, tmp_path):
    (tmp_path / "slope.toml").write_text('formula = "y ~ x"\nlink = "logit"\n')
    code, out, _ = run("compare", "survey.csv", "slope.toml", "y ~ 1", "--seed", "1", "--json")
    assert code == 0 and [row["model"] for row in json.loads(out)["loo"]] == ["slope", "y ~ 1"]
    code, out, _ = run("fit", "slope.toml", "survey.csv", "--mle", "--json")
    assert (
        json.loads(out)["loglik"] == ogive.mle(ogive.Model("y ~ x", link="logit"), survey()).loglik
    )


def test_compare_gives_every_models_notes_once_and_one_count_of_cells(run):
    table = survey()
    table["arm"] = (["Placebo", "placebo", "drug"] * len(table))[: len(table)]
    table.to_csv("arms.csv", index=False)
    _, out, _ = run("compare", "arms.csv", "y ~ 1", "y ~ arm", "--seed", "1", "--json")
    notes = json.loads(out)["notes"]
    assert len(set(notes)) == len(notes)
    assert [at for at, note in enumerate(notes) if " cells" in note] == [0]
    assert sum("are separate levels" in note for note in notes) == 1


def test_a_count_of_cells_is_known_by_its_words_and_not_its_place():
    first, second = ["1,200 answers in 5 cells."], ["Pooled.", "1,200 answers in 1,015 cells."]
    assert compare._merged([first, second]) == [*first, "Pooled."]


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (["{}/a/one.csv", "b/two.csv"], ["one.csv", "b/two.csv"]),
        (["{}/a/one.csv", "{}/b/one.csv"], ["{}/a/one.csv", "{}/b/one.csv"]),
    ],
)
def test_external_draws_show_their_folder_only_to_tell_them_apart(run, tmp_path, files, names):
    files, names = ([path.format(tmp_path) for path in paths] for paths in (files, names))
    fit = ogive.fit(ogive.Model("y ~ x"), survey(), seed=1)
    for path in map(Path, files):
        path.parent.mkdir()
        write_draws(fit, path)
    words = ["--backends", "gibbs", "--budget", "0", "--seed", "2", "--json"]
    words += [f"--draws={path}" for path in files]
    _, out, _ = run("validate", "survey.csv", "y ~ x", *words)
    assert [row["backend"] for row in json.loads(out)["backends"]] == ["gibbs", *names]


def test_an_unconverged_fit_says_so_everywhere(run):
    code, out, _ = run("fit", "movies.csv", *STARS, "--draws", "20", "--out", "short")
    assert code == 3 and "NOT CONVERGED" in out
    assert not pd.read_csv("short/groups.csv")["converged"].any()


def test_validate_exits_with_its_verdict(run):
    assert run("validate", "survey.csv", "y ~ x", "--backends", "gibbs", "--seed", "1")[0] == 3


@pytest.mark.slow
def test_demo(run):
    code, out, _ = run("demo", "--quiet", "--budget", "inf")
    assert code == 0 and out.count(": agree") == 2
    assert pd.read_csv("results/loo.csv")["model"][0] == "heteroscedastic probit"
    assert len(pd.read_csv("results/verdict.csv")) == 8
    priceless = pd.read_csv("results/rankings.csv", index_col="film").loc["Priceless"]
    assert priceless[["by_stars", "by_mu"]].tolist() == [14, 4]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["movies.csv", "counts(n1, n6) ~ 1"], "no column 'n6'"),
        (["negative.csv", *STARS], "'n2' has '-70' in data row 1"),
        (["movies.csv", *STARS, "--backend", "stann"], "did you mean 'stan'"),
        (["absent.csv", *STARS], "absent.csv"),
        (["movies.csv"], "Give a model"),
        (["movies.csv", *STARS, "--draws", "1000000000"], "fewer draws"),
    ],
)
def test_bad_input_gets_one_line(run, words, message):
    ogive.movies().assign(n2=lambda table: -table["n2"]).to_csv("negative.csv", index=False)
    code, out, error = run("fit", *words)
    assert (code, out, error.count("\n")) == (2, "", 1) and message in error


def test_an_output_never_replaces_an_input(run, tmp_path):
    survey().to_csv("summary.csv", index=False)
    before = (tmp_path / "summary.csv").read_bytes()
    code, _, error = run("fit", "summary.csv", "y ~ x", "--out", ".", "--quiet")
    assert (
        code == 2 and "is an input" in error and (tmp_path / "summary.csv").read_bytes() == before
    )


def test_help_imports_no_numeric_library():
    command = [sys.executable, "-X", "importtime", "-m", "ogive", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--backend" in done.stdout and "ogive.cli" in done.stderr
    assert "numpy" not in done.stderr and "pandas" not in done.stderr


def test_a_fit_without_out_does_not_import_the_report(run):
    command = [sys.executable, "-X", "importtime", "-m", "ogive", "fit", "survey.csv", "y ~ x"]
    imported = subprocess.run(command, capture_output=True, text=True).stderr
    assert "ogive.results.fit" in imported
    assert not [name for name in ("ogive.report", "wcwidth", "matplotlib") if name in imported]


def test_a_new_formula_compiles_nothing(run):
    survey().to_csv("survey.csv", index=False)
    common = "--draws", "100", "--loo", "--check", "--quiet"
    run("fit", "survey.csv", "y ~ x", *common)
    with event.install_recorder("numba:compile") as compiled:
        _, out, _ = run("fit", "survey.csv", "y ~ z * f + (1 | rater)", "--scale", "h", *common)
    assert "elpd" in out and not compiled.buffer
