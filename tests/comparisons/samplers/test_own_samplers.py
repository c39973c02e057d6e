"""A function of the table and a seed, in the textbook's form."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from clock import UNLIMITED
from scipy.special import ndtr, ndtri
from tables import histograms, movie_model, survey

import ogive

TABLE = survey(rows=40, categories=3).assign(x=lambda table: table["x"] - 8)
# So narrow that a prior at the mean of x, or one on the second threshold, would show.
MODEL = ogive.Model("y ~ x", priors={"thresholds": "first_normal(0, 0.3)", "x": "normal(0, 0.3)"})


def albert_chib(table, seed, draws=1000, prior_sd=0.3):
    """As in the paper: an intercept, a first threshold of 0, and a flat prior on the second."""
    rng, y = np.random.default_rng(seed), table["y"].to_numpy()
    x = np.column_stack([np.ones(len(y)), table["x"]])
    covariance = np.linalg.inv(x.T @ x + np.eye(2) / prior_sd**2)
    root, beta, cuts, kept = (
        np.linalg.cholesky(covariance),
        np.zeros(2),
        [-np.inf, 0, 1, np.inf],
        [],
    )
    for _ in range(200 + 3 * draws):
        mu = x @ beta
        z = mu + ndtri(rng.uniform(ndtr(np.take(cuts, y - 1) - mu), ndtr(np.take(cuts, y) - mu)))
        beta = covariance @ x.T @ z + root @ rng.standard_normal(2)
        cuts[2] = rng.uniform(z[y == 2].max(), z[y == 3].min())
        kept.append([*beta, 0, cuts[2]])
    kept = np.array(kept[200::3])
    return {"Intercept": kept[:, 0], "x": kept[:, 1], "thresholds": kept[:, 2:]}


def test_the_textbook_form_is_checked_as_it_is():
    def vaguer(table, seed, draws):
        return albert_chib(table, seed, draws, prior_sd=1)

    for sampler, verdict in (albert_chib, "agree"), (vaguer, "disagree"):
        result = ogive.validate(MODEL, TABLE, ["gibbs", sampler], seed=1, budget=UNLIMITED)
        assert result.verdict == verdict and not result.not_compared, result


def test_fit_takes_it_and_calls_it_for_each_chain(tmp_path):
    fit = ogive.fit(MODEL, TABLE, albert_chib, chains=3, draws=50, seed=1)
    assert fit.backend == "albert_chib" and fit.values.shape == (3, 50, 3)
    assert len(np.unique(fit.values[:, 0, 0])) == 3
    fit.save(tmp_path / "fit.nc")
    assert np.array_equal(ogive.load(tmp_path / "fit.nc").values, fit.values)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda table, seed: albert_chib(table, 0, 20), "same draws for two seeds"),
        (lambda table, seed: {"beta": np.zeros((4, 100))}, "they lack 'x'"),
        (lambda a, b: {"x": np.zeros((4, 100))}, r"\(table, seed\)"),
    ],
)
def test_mistakes_are_named(function, reason):
    with pytest.raises(ogive.BackendError, match=reason):
        ogive.fit(MODEL, TABLE, function)


def test_flat_gaps_are_refused_where_they_leave_no_distribution():
    with pytest.raises(ogive.ModelError, match="Nobody chose '4'"):
        ogive.lower(ogive.Model(**MODEL.to_dict(), levels=[1, 2, 3, 4]), TABLE)
    with pytest.raises(ogive.ModelError, match="Nothing can be drawn"):
        ogive.calibrate(MODEL, TABLE)
    with pytest.raises(ogive.ModelError, match="f\\(design, settings\\)"):
        ogive.kfold(MODEL, TABLE, backend=albert_chib)


@pytest.mark.parametrize(
    ("model", "table"),
    [
        (movie_model(), histograms((4, 6, 9, 7, 4), (2, 3, 5, 9, 11))),
        (ogive.Model("y ~ f", levels=[1, 2, 3], weights="n"), TABLE.assign(n=[1, 2, 3, 0] * 10)),
        (ogive.Model("items(y, w) ~ h", levels=[1, 2, 3]), TABLE.assign(w=[1, 2, None, 3] * 10)),
    ],
)
def test_calibration_hands_over_each_runs_answers_as_a_table(model, table):
    seen = []

    def sampler(table, seed):
        seen.append(table)
        return ogive.fit(model, table, seed=seed, draws=100)

    ogive.calibrate(model, table, sampler, runs=3, seed=1, executor=ThreadPoolExecutor(1))
    for run, given in enumerate(seen):
        expected = ogive.comparisons.calibration.simulated(ogive.lower(model, table), 1, run)[1]
        found = ogive.lower(model, given)
        assert pd.DataFrame(vars(found.cells)).equals(pd.DataFrame(vars(expected.cells)))
    assert len(seen) == 3
