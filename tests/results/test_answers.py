"""Contrasts and average effects, against hand calculations and known truths."""

import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from tables import histograms, movie_model, survey

import ogive
from ogive import Model
from ogive.cli import main
from ogive.results import grid


@pytest.fixture(scope="module")
def fit():
    return ogive.fit(Model("y ~ x + f", scale="h"), survey(), draws=400, seed=1)


def draws(fit, name):
    values = fit.idata.posterior[name].values
    return values.reshape(-1, *values.shape[2:])


def described(values):
    return [values.mean(), *np.quantile(values, [0.025, 0.975])]


def expected_rating(cuts, mu, sigma):
    return 1 + stats.norm.sf(cuts, mu[:, None], np.reshape(sigma, (-1, 1))).sum(axis=1)


def test_contrasts_by_hand():
    data = histograms([9, 20, 30, 20, 9], [30, 8, 9, 10, 40], [3, 9, 20, 30, 20])
    fit = ogive.fit(movie_model(), data, seed=1)
    mu, sigma, cuts = (draws(fit, name) for name in ("mu", "sigma", "thresholds"))
    table = fit.contrasts()
    assert table.index.tolist() == [("g1", "g0"), ("g2", "g0"), ("g2", "g1")]
    stars = [expected_rating(cuts, mu[:, at], sigma[:, at]) for at in range(3)]
    wanted = []
    for difference in mu[:, 2] - mu[:, 1], stars[2] - stars[1]:
        wanted += [*described(difference), (difference > 0).mean()]
    assert table.loc["g2", "g1"].tolist()[:8] == pytest.approx(wanted)
    assert fit.contrasts(against="g2").loc["g1", "g2"]["p_higher"] == pytest.approx(1 - wanted[3])
    with pytest.raises(ogive.ModelError, match="no level 'g9'"):
        fit.contrasts(against="g9")


def test_many_levels_are_compared_with_their_neighbours():
    fit = ogive.fit(movie_model(), ogive.movies(), seed=1)
    order = fit.groups()["mu"].sort_values(ascending=False).index
    assert fit.contrasts().index.tolist() == list(pairwise(order))


def test_effects_are_averages_of_predictions():
    data = survey(100)  # Few enough rows for every draw to use them all.
    fit = ogive.fit(Model("y ~ x + f", scale="h"), data, seed=1)
    table = fit.effects()[["mean", "lower", "upper"]].sort_index()

    def average(**changes):
        return fit.predict_draws(data.assign(**changes)).mean(axis=1)

    slope = (average(x=data["x"] + 1e-4) - average(x=data["x"] - 1e-4)) / 2e-4
    base, other, _ = fit.design.factors["f"].labels
    change = average(f=other) - average(f=base)
    for at, outcome in enumerate(["p_1", "p_2", "p_3", "p_4", "expected"]):
        found = table.loc["x", "per unit", outcome].tolist()
        assert found == pytest.approx(described(slope[:, at]), abs=1e-6)
        found = table.loc["f", f"{other} vs {base}", outcome].tolist()
        assert found == pytest.approx(described(change[:, at]))


def test_a_sample_of_rows_gives_the_effects_of_all(fit, monkeypatch):
    whole = fit.effects()

    def error():
        return (fit.effects() - whole).abs().div(whole["sd"], axis=0).max()

    monkeypatch.setattr(grid, "_IN_EVERY_DRAW", 1)
    monkeypatch.setattr(grid, "_FEWEST_ROWS", 40)  # With four, the SDs depend on which are picked.
    found = error()
    assert 0 < found["mean"] < 0.05 and found["sd"] < 0.15
    monkeypatch.setattr(grid, "_AT_THE_MEAN", 0)  # The control: no correction.
    assert error()["mean"] > 0.05


def test_a_gaussian_models_answers_are_its_coefficients():
    fit = ogive.fit(Model("score ~ x + h", family="gaussian"), survey(), seed=1)
    table, found = fit.effects().xs("expected", level="outcome"), fit.contrasts().iloc[0]
    assert table["mean"].tolist() == pytest.approx([draws(fit, n).mean() for n in ("x", "h")])
    assert [found["mu"], found["expected"]] == pytest.approx([draws(fit, "h").mean()] * 2)


def test_a_reversed_item_counts_reversed():
    data = survey(100)
    flipped = data.assign(y=data["y"].where(data["h"] == "u", 5 - data["y"]))
    plain, keyed = (
        ogive.fit(Model("y ~ x + f", thresholds_by="h", reverse=reverse), table, seed=1)
        for table, reverse in ((data, []), (flipped, ["v"]))
    )
    pd.testing.assert_frame_equal(plain.contrasts("f"), keyed.contrasts("f"))
    pd.testing.assert_frame_equal(plain.effects(), keyed.effects())
    assert (
        keyed.check("h").observed.loc["v"].tolist()
        == np.bincount(flipped["y"][data["h"] == "v"])[1:].tolist()
    )


@pytest.mark.parametrize("answer", ["contrasts", "effects", "check"])
def test_an_unconverged_fits_answers_warn(answer):
    fit = ogive.fit(Model("y ~ f"), survey(), draws=10, seed=1)
    with pytest.warns(ogive.ConvergenceWarning):
        getattr(fit, answer)()


def test_the_command_line_gives_the_same_answers(fit, tmp_path, capsys):
    survey().to_csv(tmp_path / "survey.csv", index=False)
    words = "--scale h --draws 400 --seed 1 --json --contrasts f --against a --effects --check h"
    assert main(["fit", str(tmp_path / "survey.csv"), "y ~ x + f", *words.split()]) == 0
    found = json.loads(capsys.readouterr().out)
    for name, column, table in (
        ("contrasts", "mu", fit.contrasts("f", "a")),
        ("effects", "mean", fit.effects()),
        ("check", "p_value", fit.check("h").table),
    ):
        assert [row[column] for row in found[name]] == pytest.approx(table[column].tolist())


def test_predict_from_a_saved_fit_shows_the_predictors(tmp_path, capsys):
    data = histograms([30, 20, 9, 5, 3], [3, 5, 9, 20, 30]).assign(Descrip=["1.1", "1.10"])
    fit = ogive.fit(movie_model(), data, seed=1)
    fit.save(tmp_path / "fit.nc")
    (tmp_path / "new.csv").write_text("Descrip\n1.10\n")
    assert main(["predict", str(tmp_path / "fit.nc"), str(tmp_path / "new.csv"), "--json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["predictions"]
    assert row["Descrip"] == "1.10"
    assert row["expected"] == pytest.approx(fit.predict(data)["expected"][1])
