"""Predictive checks: they find what is wrong, say so, and seldom blame a right model."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from tables import histograms, movie_model, survey

import ogive
from ogive import Model
from ogive.cli import main
from ogive.results import bands, misfit

CUTS = [-1.5, -0.5, 0.5, 1.5]


def answers(latent, rng):
    return 1 + np.searchsorted(CUTS, latent + rng.normal(size=len(latent)))


def cups(curve=0.0, regional=0.0, spread=0.0, size=500, seed=1):
    rng = np.random.default_rng(seed)
    temp, region = rng.uniform(50, 90, size), rng.choice(["east", "north", "west"], size)
    z = (temp - 70) / 20
    latent = 0.3 * z + curve * (0.45 - z**2) + regional * (region == "north")
    latent += spread * (z > 0) * rng.normal(size=size)
    table = {"rating": answers(latent, rng), "temp": temp, "price": rng.normal(size=size)}
    return pd.DataFrame(table | {"region": region})


@pytest.fixture(scope="module")
def fit():
    return ogive.fit(Model("y ~ x + f", scale="h"), survey(), draws=400, seed=1)


@pytest.fixture(scope="module")
def regional():
    return ogive.fit(Model("rating ~ temp"), cups(regional=0.8), seed=1)


def test_a_plain_check_says_that_a_line_misses_a_curve():
    data = cups(curve=5)
    check = ogive.fit(Model("rating ~ temp + price"), data, seed=1).check()
    assert check.misses and not check.tests.loc["price", "misses"]
    assert "Where temp is" in check.outcome and "a straight line misses a curve" in repr(check)
    wanted = data.groupby(pd.qcut(data["temp"], 5), observed=True)["rating"].mean()
    np.testing.assert_allclose(check.bands.loc["temp", "average"], wanted)
    assert "I(temp^2)" in check.outcome
    mended = ogive.fit(Model("rating ~ temp + price + I(temp^2)"), data, seed=1).check()
    assert not mended.misses and mended.outcome.startswith("No misfit")


def test_a_wrong_spread_is_told_from_a_wrong_average():
    check = ogive.fit(Model("rating ~ temp"), cups(spread=2, size=1000), seed=1).check("temp")
    assert "temp in `scale`" in check.outcome and len(check.observed) == 10


def test_the_fitted_value_shows_a_missing_interaction():
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(2, 2000))
    data = {"y": answers(0.5 * (a + b + a * b), rng), "a": a, "b": b}
    assert ogive.fit(Model("y ~ a + b"), data, seed=1).check("fitted").misses
    assert not ogive.fit(Model("y ~ a * b"), data, seed=1).check("fitted").misses


def test_a_column_that_the_model_lacks(regional):
    data, check = cups(regional=0.8), regional.check("region")
    assert "Where region is north" in check.outcome and "adding region" in check.outcome
    assert (check.observed.to_numpy() == pd.crosstab(data["region"], data["rating"])).all().all()
    assert not regional.check("price").misses and not regional.check().misses


def test_a_loaded_fit_needs_its_own_table(regional, tmp_path):
    regional.save(tmp_path / "fit.nc")
    data, loaded = cups(regional=0.8), ogive.load(tmp_path / "fit.nc")
    assert b"north" not in (tmp_path / "fit.nc").read_bytes() + pickle.dumps(regional)
    with pytest.raises(ogive.ModelError, match="as `data`"):
        loaded.check("region")
    shuffled = loaded.check("region", data=data.sample(frac=1, random_state=1))
    pd.testing.assert_frame_equal(shuffled.observed, regional.check("region").observed)
    for other in data[1:], data.assign(rating=data["rating"].to_numpy()[::-1]):
        with pytest.raises(ogive.DataError, match="do not match"):
            loaded.check("region", data=other)
    with pytest.raises(ogive.ModelError, match="is the response"):
        regional.check("rating")


def test_gaps_dates_and_codes_in_a_table_of_counts():
    data = histograms(*np.random.default_rng(1).integers(5, 30, (12, 5)))
    data = data.assign(code=[*range(11), np.nan], day=pd.date_range("2024-01-01", periods=12))
    fit, totals = ogive.fit(movie_model(), data, seed=1), data.filter(regex=r"n\d").sum(axis=1)
    counts = fit.check("C(code)").observed.sum(axis=1)
    assert counts.tolist() == totals.tolist() and counts.index[-1] == "(empty)"
    assert fit.check("day").observed.index[0].startswith("2024-01-01")


def test_many_predictors_seldom_raise_an_alarm():
    tables, alarms, unadjusted = 20, 0, 0
    for seed in range(tables):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.normal(size=(150, 12))).add_prefix("x")
        model = Model("y ~ " + " + ".join(data))
        check = ogive.fit(model, data.assign(y=answers(data["x0"], rng)), seed=seed).check()
        alarms += check.misses
        unadjusted += check.bands["z"].abs().max() > 1.96
    assert alarms <= stats.binom.ppf(0.999, tables, misfit.ALARM) < unadjusted


def test_shrinkage_is_no_misfit(monkeypatch):
    rng = np.random.default_rng(1)
    group, x = np.repeat(np.arange(400), 3), rng.normal(size=1200)
    data = {"y": answers(0.2 * x + 0.8 * rng.normal(size=400)[group], rng), "x": x, "g": group}
    fit = ogive.fit(Model("y ~ x + (1 | g)"), data, seed=1)
    assert "fitted" in fit.check().tests.index and not fit.check().misses
    # The control: bands of a fitted value that includes the group effects.
    whole, mean = bands.fitted_outcomes, fit.posterior.at_the_mean
    monkeypatch.setattr(bands, "fitted_outcomes", lambda _, rows: whole(mean, rows))
    assert fit.check("fitted").misses


def test_group_effects_do_not_hide_a_column_that_describes_the_groups():
    rng = np.random.default_rng(1)
    shop = np.repeat(np.arange(80), 30)
    north, size = shop % 2, rng.uniform(-1, 1, 80)[shop]
    own = 0.4 * rng.normal(size=80)[shop]
    data = {"shop": shop, "north": north, "size": size}
    for effect in 0.0, 1.0:
        y = answers(own + effect * (north + 2 * size**2 - 1), rng)
        fit = ogive.fit(Model("y ~ size + (1 | shop)"), data | {"y": y}, seed=1)
        assert fit.check("north").misses == fit.check().misses == bool(effect)


def test_a_gaussian_checks_averages_are_exact():
    data = cups(curve=5)
    data["rating"] += np.random.default_rng(1).uniform(size=len(data))
    fit = ogive.fit(Model("rating ~ temp", family="gaussian"), data, seed=1)
    check, band = fit.check(), pd.qcut(data["temp"], 5)
    found = check.bands.loc["temp"]
    np.testing.assert_allclose(found["average"], data["rating"].groupby(band, observed=True).mean())
    assert "a straight line misses a curve" in check.outcome


def test_the_command_line_checks_by_any_column(regional, tmp_path, capsys):
    cups(regional=0.8).to_csv(tmp_path / "cups.csv", index=False)
    words = ["fit", str(tmp_path / "cups.csv"), "rating ~ temp", "--seed", "1", "--json", "--check"]
    assert main([*words, "region"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["check_misses"] and "Where region is north" in found["check_outcome"]
    assert [row["n"] for row in found["check"]] == regional.check("region").table["n"].tolist()
    assert main([*words, "regoin"]) != 0 and "did you mean 'region'" in capsys.readouterr().err


def test_a_check_finds_the_group_that_the_model_cannot_fit():
    usual = [[20, 50, 60, 50, 20]] * 8
    data = histograms(*usual, [80, 15, 10, 15, 80])
    check = ogive.fit(ogive.proportional_odds("counts(n1:n5)", "Descrip"), data, seed=1).check()
    assert check.table.index[0] == "g8" and check.table["p_value"].iloc[0] == 0
    assert (check.observed.to_numpy() == data.filter(like="n").to_numpy()).all()
    control = ogive.fit(movie_model(), data, seed=1).check()
    assert control.table["p_value"].min() > 0.05
    assert ((control.lower <= control.observed) & (control.observed <= control.upper)).all().all()


def test_a_check_expects_what_the_fit_predicts(fit):
    data, check = survey(), fit.check("f")
    counts = fit.predict_draws(data[data["f"] == "a"])[..., :-1].sum(axis=1)
    error = counts.std(axis=0) / np.sqrt(check.replications)
    assert (np.abs(check.expected.loc["a"] - counts.mean(axis=0)) < 4 * error).all()
    assert fit.check().observed.loc["all"].tolist() == [100] * 4


def test_a_gaussian_check_sees_skew():
    z = np.random.default_rng(1).normal(size=1000)
    good, bad = (
        ogive.fit(Model("y ~ 1", family="gaussian"), {"y": y}, seed=1).check()
        for y in (z, np.exp(z))
    )
    assert good.observed.loc["all"].tolist() == [100] * 10
    assert bad.table["p_value"].item() < 0.01 < good.table["p_value"].item()


def test_a_flat_prior_on_two_shares_gives_flat_counts():
    data = pd.DataFrame({"y": [0] * 10 + [1] * 90})

    def ends(prior):
        check = ogive.prior_check(Model("y ~ 1", priors={"thresholds": prior}), data, seed=1)
        return np.array([check.lower.iloc[0, 0], check.upper.iloc[0, 0]])

    error = 100 * np.sqrt(0.025 * 0.975 / 1000)
    assert (np.abs(ends("normal(0, 1)") - [2, 98]) < 4 * error).all()
    assert (np.abs(ends("normal(0, 0.3)") - [2, 98]) > 4 * error).all()
