"""The Gibbs backend against answers that need no sampler."""

import math

import numpy as np
import pandas as pd
import pytest
from montecarlo import worst_error
from numba import njit
from scipy import special, stats
from tables import histograms, movie_model, survey

import ogive
from ogive.backends import gibbs
from ogive.backends.gibbs.logdensity.links import PROBIT, tail
from ogive.backends.gibbs.simd import elementary
from ogive.backends.gibbs.simd.pointers import at
from ogive.backends.gibbs.simd.vector import VECTOR, load, store
from ogive.data import STARS

LOPSIDED = [[0, 0, 0, 1, 0], [0, 0, 0, 0, 30], [12, 0, 0, 0, 15], [3, 4, 6, 5, 2]]


def quadrature(counts, prior_sd=5.0):
    """Means and SDs of (each mu, each log sigma, two thresholds), written from the model alone."""
    nodes, weights = np.polynomial.legendre.leggauss(20)
    nodes = (nodes + 1) / 2
    first, share = (x.ravel() for x in np.meshgrid(1.5 + 3 * nodes, nodes))
    cuts = np.array([1.5 + 0 * first, first, first + (4.5 - first) * share, 4.5 + 0 * first]).T
    mass = np.outer(weights, weights).ravel() * (4.5 - first)
    # Fine near the thresholds, and reaching six prior SDs.
    t, log_sigma = np.meshgrid(np.linspace(-3.4, 3.4, 140), np.linspace(-4.5, 6, 70))
    mu, log_sigma = 3 + 2 * np.sinh(t.ravel()), log_sigma.ravel()
    prior = (
        stats.norm.pdf(mu, 3, prior_sd)
        * np.cosh(t.ravel())
        * stats.norm.pdf(log_sigma, math.log(1.5))
    )
    cdf = special.ndtr((cuts[:, :, None] - mu) / np.exp(log_sigma))
    p = np.diff(cdf, axis=1, prepend=0, append=1)
    powers = np.array([mu, log_sigma, mu**2, log_sigma**2]).T
    inner = []
    for own in counts:
        joint = prior * np.prod(p ** np.array(own)[:, None], axis=1)
        mass = mass * joint.sum(axis=1)
        inner.append(joint @ powers / joint.sum(axis=1)[:, None])
    inner, mass = np.array(inner), mass / mass.sum()
    mean = np.concatenate([inner[..., 0] @ mass, inner[..., 1] @ mass, mass @ cuts[:, 1:3]])
    square = np.concatenate([inner[..., 2] @ mass, inner[..., 3] @ mass, mass @ cuts[:, 1:3] ** 2])
    return mean, np.sqrt(square - mean**2)


# With eight groups or more, each is a block of its own; with fewer, all are one block.
@pytest.mark.parametrize("copies", [1, 2])
def test_tiny_and_lopsided_groups_match_quadrature(copies):
    counts = LOPSIDED * copies
    fit = ogive.fit(movie_model(), histograms(*counts), draws=5000, seed=1)
    assert fit.converged
    assert worst_error(fit.draws.values, *quadrature(counts)) < 4
    assert worst_error(fit.draws.values, *quadrature(counts, prior_sd=4.5)) > 4


def test_recovers_four_simulated_groups():
    truth = {"mu": [3, 4.5, 3, 4.5], "sigma": [0.8, 0.8, 2, 2], "thresholds": [1.5, 2.5, 3.5, 4.5]}
    table = ogive.simulate(movie_model(), histograms(*[[200] * 5] * 4), truth, seed=1)
    fit = ogive.fit(movie_model(), table, seed=2)
    for name, value in truth.items():
        draws = fit.idata.posterior[name].values
        assert (np.abs(draws.mean(axis=(0, 1)) - value) <= 4 * draws.std(axis=(0, 1))).all()
    groups = fit.groups()
    assert groups["average"].iloc[[1, 3]].tolist() == pytest.approx([4.4, 4.0], abs=0.12)
    assert abs(groups["mu"].iloc[3] - groups["average"].iloc[3]) > 4 * groups["mu_sd"].iloc[3]


@pytest.mark.parametrize("groups", [3, 40])
def test_pooled_gaussian_matches_quadrature(groups):
    """Given the SD, everything is normal. With 3 groups the effects are global, with 40 carried."""
    rng = np.random.default_rng(groups)
    g = np.repeat(np.arange(groups), rng.integers(2, 7, groups))
    table = pd.DataFrame({"g": g, "y": rng.normal(0, 0.4, groups)[g] + rng.normal(size=len(g))})
    priors = {"location": "normal(0, 2)", "scale": "constant(0)", "sd": "half_normal(1)"}
    fit = ogive.fit(
        ogive.Model("y ~ (1 | g)", family="gaussian", priors=priors), table, draws=20_000, seed=1
    )
    design = np.column_stack([np.ones(len(g)), np.eye(groups)[g]])

    def exact(prior_sd):
        sds, mass, means, squares = np.arange(0.005, 6, 0.01), [], [], []
        for sd in sds:
            variance = np.array([4] + [sd**2] * groups)
            covariance = np.linalg.inv(design.T @ design + np.diag(1 / variance))
            mean = covariance @ design.T @ table["y"]
            evidence = np.linalg.slogdet(covariance / variance)[1] + mean @ design.T @ table["y"]
            mass.append(evidence / 2 - (sd / prior_sd) ** 2 / 2)
            means.append([*mean, sd])
            squares.append([*(mean**2 + np.diag(covariance)), sd**2])
        mean, square = special.softmax(mass) @ np.array([means, squares])
        return mean, np.sqrt(square - mean**2)

    assert worst_error(fit.values, *exact(1.0)) < 4
    assert worst_error(fit.values, *exact(0.3)) > 4


def test_ess_does_not_depend_on_the_number_of_ratings():
    model, shares = ogive.heteroscedastic_probit(STARS), np.array([10, 15, 25, 30, 20])
    for times in 1, 10**4, 10**7:
        fit = ogive.fit(model, histograms(shares * times), seed=1)
        assert fit.converged and fit.diagnostics.ess_bulk.min() > 1500


def test_the_seed_alone_decides_the_draws(monkeypatch):
    model = ogive.Model("y ~ x + (1 | rater) + (1 | item)", scale="h")
    first = ogive.fit(model, survey(), draws=200, seed=1).values
    monkeypatch.setattr(gibbs, "cores", lambda: 1)
    assert np.array_equal(first, ogive.fit(model, survey(), draws=200, seed=1).values)
    assert not np.array_equal(first, ogive.fit(model, survey(), draws=200, seed=2).values)
    assert len(gibbs.sweep.signatures) <= 2  # With correlated effects and without: no more.


def test_polynomial_kernels_have_full_precision():
    @njit
    def kernels(x, powers, out):
        for i in range(0, len(x), VECTOR):
            value = load(at(x, 0), i)
            sin, cos = elementary.sin_cos(value)
            store(at(out, 0), i, elementary.exp(value))
            store(at(out, 1), i, elementary.log(load(at(powers, 0), i)))
            store(at(out, 2), i, sin)
            store(at(out, 3), i, cos)
            store(at(out, 4), i, elementary.arccot(elementary.absolute(value)))
        for i, single in enumerate(x):
            out[5, i] = tail(PROBIT, single)[1]

    x = np.concatenate([np.linspace(-700, 700, 4000), np.linspace(-9, 9, 4000)])
    kernels(x, np.exp(x), out := np.empty((6, len(x))))
    mills = special.erfcx(np.abs(x) / 2**0.5) / 2
    expected = np.exp(x), x, np.sin(x), np.cos(x), np.arctan2(1, np.abs(x)), mills
    for found, wanted, floor in zip(out, expected, (0, 1e-15, 1e-13, 1e-13, 0, 0), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=2e-14, atol=floor)
