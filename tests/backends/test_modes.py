"""Posteriors with several modes, against quadrature."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from modes import CASES, cauchit_case, named_draws, pooled_case, worst_miss
from montecarlo import errors_of_mean
from quadrature import axis, marginal, middles, normal_cells
from scipy import optimize, special, stats

import ogive
from ogive.backends.gibbs.modes import search, weighing
from ogive.models import heuristics

FIVE_STAR = pd.read_csv(Path(__file__).with_name("five_star.csv"))
CUTS = np.array([-np.inf, 1.5, 2.5, 3.5, 4.5, np.inf])


@cache
def five_star():
    return pooled_case(FIVE_STAR.drop(columns="g").to_numpy())


@cache
def far_rows(far=20):
    rng = np.random.default_rng(0)
    x = np.round(rng.normal(size=1000), 1)
    y = (2 * x + rng.standard_cauchy(1000) > 0).astype(int)
    x[:far], y[:far] = 99, 0
    return cauchit_case(x, y)


def errors(fit, exact, names):
    draws = named_draws(fit)
    stacked = np.stack([draws[name] for name in names], axis=-1)
    return errors_of_mean(stacked, [exact[name].mean for name in names]).max()


def five_stars(counts):
    return pd.DataFrame(counts, columns=[f"n{k}" for k in range(1, 6)]).assign(g=range(len(counts)))


def test_the_quadrature_gives_the_known_answer():
    mu = five_star()[2]["mu[0]"]
    assert mu.mean == pytest.approx(5.38, abs=0.01)
    assert mu.mass[mu.points < 3].sum() == pytest.approx(0.003, abs=0.0005)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_twenty_five_star_ratings_are_a_high_mu(seed):
    model, table, exact = five_star()
    fit = ogive.fit(model, table, seed=seed)
    assert fit.converged and errors(fit, exact, ["mu[0]", "sd(1|g)", "sd(scale.1|g)"]) < 4
    assert fit.groups()["rank"].iloc[0] == 1


def test_they_rank_first_with_pinned_thresholds_too():
    fit = ogive.fit(
        ogive.heteroscedastic_probit("counts(n1:n5)", "g", pooled=True), FIVE_STAR, seed=1
    )
    assert fit.converged and fit.groups()["rank"].iloc[0] == 1


@pytest.mark.parametrize("seed", range(10))
def test_far_rows_do_not_flatten_a_cauchit_slope(seed):
    model, table, exact = far_rows()
    fit = ogive.fit(model, table, seed=seed)
    assert fit.converged and errors(fit, exact, list(exact)) < 4
    assert exact["x"].mean > 10 * exact["x"].sd


@pytest.mark.parametrize("case", [five_star, far_rows])
def test_one_start_is_not_enough(case, monkeypatch):
    monkeypatch.setattr(search, "starts", lambda design: [heuristics.start(design)])
    model, table, exact = case()
    fits = [ogive.fit(model, table, draws=200, seed=seed) for seed in range(5)]
    assert np.median([worst_miss(fit, exact) for fit in fits]) > 5  # A lucky chain may get across.


def test_one_item_far_above_the_rest_converges():
    rng, cuts = np.random.default_rng(0), np.array([-np.inf, *np.arange(1.5, 10), np.inf])
    mu = np.append(11.0, rng.normal(4, 0.2, 59))[:, None]
    table = pd.DataFrame(rng.multinomial(60, normal_cells(cuts, mu, 1.4))).add_prefix("n")
    model = ogive.heteroscedastic_probit("counts(n0:n9)", "g", pooled=True)
    for seed in range(3):
        fit = ogive.fit(model, table.assign(g=range(60)), seed=seed)
        assert fit.converged and fit.groups()["mu"].iloc[0] > 9


@cache
def balanced(name):
    """The study's first table of this kind whose lesser mode holds a twentieth of the mass."""
    cases = (CASES[name][0](np.random.default_rng([list(CASES).index(name), s])) for s in range(99))
    return next(c for c in cases if max(own.minor_mass for own in c[2].values()) > 0.05)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "key"), [("one group", "mu[0]"), ("cauchit", "x")])
def test_two_real_modes_get_their_shares(name, key, monkeypatch):
    model, table, exact = balanced(name)
    fit = ogive.fit(model, table, seed=1)
    assert fit.converged and errors(fit, exact, [key]) < 4

    right = weighing.Transport._given  # The control: jumps that ignore the change of volume.
    monkeypatch.setattr(weighing.Transport, "_given", lambda *given: (*right(*given)[:2], 0.0))
    assert errors(ogive.fit(model, table, seed=1), exact, [key]) > 4


def test_modes_that_cannot_be_weighed_are_named(monkeypatch, tmp_path):
    model, table, _ = balanced("cauchit")
    monkeypatch.setattr(weighing.Transport, "point", lambda *_: None)  # No jump can land.
    fit = ogive.fit(model, table, seed=1)
    assert "NOT CONVERGED" in fit.status and "several modes, which differ in 'x'" in fit.status
    assert fit.draws.thinning <= 8  # More could not help, and would take minutes.
    fit.save(tmp_path / "fit.nc")
    assert ogive.load(tmp_path / "fit.nc").status == fit.status


def test_each_level_of_a_large_factor_gets_its_own_modes():
    """With sigma known the groups are independent, and each has a posterior in one dimension."""
    counts = np.array(
        [[12, 0, 0, 0, 12], [12, 0, 0, 0, 13], [13, 0, 0, 0, 12], [1, 5, 9, 5, 1]] * 5
    )
    model = ogive.proportional_odds(
        "counts(n1:n5)", "g", link="cauchit", thresholds="fixed", priors={"scale": "constant(-2)"}
    )
    edges = axis(3, 1, -30, 36, 4000)
    shares = np.diff(stats.cauchy.cdf(CUTS, middles(edges)[:, None], np.exp(-2)))
    log_prior = stats.norm.logpdf(middles(edges), 3, 5) + np.log(np.diff(edges))
    exact = [marginal(edges, special.softmax(np.log(shares) @ n + log_prior)) for n in counts]
    fit = ogive.fit(model, five_stars(counts), seed=1)
    assert exact[0].minor_mass > 0.4 and fit.converged
    assert errors_of_mean(fit.values, [own.mean for own in exact]).max() < 4


def test_a_heavy_tailed_prior_keeps_its_own_mode():
    table = pd.DataFrame({"y": 6 + np.tile([-1.0, 1.0], 10)})
    priors = {"location": "student_t(40, 0, 0.02)", "scale": "constant(0.55)"}
    edges = axis(0, 0.005, -3, 12, 4000)
    mu = middles(edges)
    log_density = stats.t.logpdf(mu, 40, 0, 0.02) + stats.norm.logpdf(6, mu, np.exp(0.55) / 20**0.5)
    exact = marginal(edges, special.softmax(log_density + np.log(np.diff(edges))))
    fit = ogive.fit(ogive.Model("y ~ 1", family="gaussian", priors=priors), table, seed=1)
    assert fit.converged and errors_of_mean(fit.values, exact.mean).max() < 4


def test_mle_finds_the_highest_maximum():
    model, table, _ = far_rows()

    def loss(point):
        z = (2 * table["y"] - 1) * (point[1] * table["x"] - point[0])
        return -stats.cauchy.logcdf(z).sum()

    flat, steep = (optimize.minimize(loss, [0, b], method="Nelder-Mead").fun for b in (-0.01, 2))
    assert steep < flat - 10
    assert ogive.mle(model, table).loglik == pytest.approx(-steep, abs=0.01)


def test_mle_puts_each_level_on_its_higher_peak():
    counts = [
        [9, 3, 0, 0, 0],
        [0, 14, 0, 0, 9],
        [9, 0, 0, 14, 0],
        [0, 0, 300, 0, 0],
        [0, 1, 9, 1, 0],
    ]
    model = ogive.proportional_odds(
        "counts(n1:n5)", "g", link="cauchit", thresholds="fixed", priors={"scale": "constant(-2)"}
    )
    assert np.round(ogive.mle(model, five_stars(counts)).coef.iloc[1:3]).tolist() == [2, 4]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["numpyro", "pymc", "stan"])
def test_nuts_finds_the_dominant_mode_by_itself(backend):
    model, table, exact = far_rows()
    fit = ogive.fit(model, table, backend, seed=1)
    assert fit.converged and errors(fit, exact, list(exact)) < 4


@pytest.mark.filterwarnings("ignore::ogive.ConvergenceWarning")
def test_nuts_says_when_its_chains_sit_in_two_real_modes():
    model, table, _ = balanced("cauchit")
    fit = ogive.fit(model, table, "numpyro", seed=1)
    assert not fit.converged and "different modes: 'x' is" in fit.status
