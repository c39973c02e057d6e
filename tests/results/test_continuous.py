"""Scales of over 256 categories, whose summaries are quantiles and exceedance probabilities."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import ogive
from ogive.models.outputs import to_user
from ogive.results import fit as fit_module

MODEL = ogive.Model("y ~ x + f", link="logit")
NEW = pd.DataFrame({"x": [-1.0, 0.3, 1.5], "f": ["a", "b", "a"]})


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=700), "f": rng.choice(["a", "b"], 700)})
    return table.assign(y=np.exp(0.3 * (table["x"] + (table["f"] == "b") + rng.logistic(size=700))))


@pytest.fixture(scope="module")
def fit(table):
    return ogive.fit(MODEL, table, draws=400, seed=1)


def cdf(fit, rows):
    """[row, draw, category], from every threshold."""
    draws = pd.DataFrame(fit.values.reshape(-1, len(fit.names)), columns=fit.names)
    mu = np.outer(rows["x"], draws["x"]) + np.outer(rows["f"] == "b", draws["f[b]"])
    cuts = draws.filter(like="thresholds").to_numpy()
    return expit(np.pad(cuts, ((0, 0), (0, 1)), constant_values=np.inf) - mu[..., None])


def test_the_slopes_are_those_of_maximum_likelihood(fit, table):
    found, names = ogive.mle(MODEL, table), ["x", "f[b]"]
    assert fit.converged and len(fit.design.levels) == 700
    assert (abs(fit.summary()["mean"][names] - found.coef[names]) < 0.3 * found.se[names]).all()


def test_predictions_match_the_sum_over_every_category(fit, table):
    found, below, values = fit.predict(NEW), cdf(fit, NEW), np.sort(table["y"])
    expected = (np.diff(below, prepend=0) @ values).mean(axis=1)
    assert found["expected"].to_numpy() == pytest.approx(expected, rel=2e-3)
    for percent in 10, 50, 90:
        exact = values[(below < percent / 100).sum(axis=2)].mean(axis=1)
        assert found[f"q_{percent}"].to_numpy() == pytest.approx(exact, rel=0.01)
    above = [name for name in found if name.startswith("p_above") and name[-1].isdigit()]
    assert len(above) == 9 and len(found.columns) < 50
    for name in above:
        at = np.searchsorted(values, float(name.removeprefix("p_above_")), "right") - 1
        assert found[name].to_numpy() == pytest.approx(1 - below[..., at].mean(axis=1))


def test_superiority_matches_the_sum_over_every_category(table):
    fit = ogive.fit(ogive.Model("y ~ f", link="logit"), table, draws=400, seed=1)
    draws = fit.values.reshape(-1, len(fit.names))
    cuts = np.pad(draws[:, 1:], ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    a, b = expit(cuts), expit(cuts - draws[:, :1])
    exact = (np.diff(b) * (a[:, 1:] + a[:, :-1]) / 2).sum(axis=1).mean()
    assert fit.contrasts()["superiority"].item() == pytest.approx(exact, abs=1e-3)


def test_checks_and_plots_go_by_tenths(fit):
    check = fit.check("f")
    assert check.observed.shape == (2, 10) and check.observed.sum(axis=None) == 700
    assert check.expected.sum().to_numpy() == pytest.approx(check.observed.sum(), abs=12)
    titles = [axes.get_title() for axes in ogive.plots.conditional(fit, "x").axes]
    assert sum(title.startswith("Above ") for title in titles) == 9
    assert fit.effects().loc[("x", "per unit", "q_50"), "lower"] > 0.2


def test_replicates_follow_the_predicted_distribution(fit, table):
    replicated = fit.to_arviz()["posterior_predictive"]["y"].values[..., :3]
    middle = np.sort(table["y"])[349]
    chance = cdf(fit, table.head(3))[..., 349].mean(axis=1)
    error = np.sqrt(chance * (1 - chance) / replicated[..., 0].size)
    assert (abs((replicated <= middle * (1 + 1e-9)).mean(axis=(0, 1)) - chance) < 4 * error).all()


@pytest.mark.parametrize("options", [{"family": "sequential"}, {"thresholds": "equidistant"}])
def test_only_plain_models_take_so_many(table, options):
    with pytest.raises(ogive.DataError, match="700 categories, and over 256 need the cumulative"):
        ogive.lower(ogive.Model("y ~ x", **options), table)


def test_large_draws_are_summarised_without_a_copy(table, monkeypatch):
    table = table.assign(x=table["x"] * 3 + 10)
    model = ogive.Model("y ~ x * f", scale="0 + f", family="gaussian")
    whole = ogive.fit(model, table, seed=1)
    expected = whole.summary()
    monkeypatch.setattr(fit_module, "COPIED_BYTES", 0)
    sliced = ogive.Fit(model, whole.design, whole.draws, "gibbs", 1)
    pd.testing.assert_frame_equal(sliced.summary(), expected)
    assert "values" not in vars(sliced)
    assert np.array_equal(sliced.values, to_user(whole.design, whole.draws.values))
