"""The verdict on real Gibbs samplers, with and without their textbook bugs."""

from functools import cache

import numpy as np
import pytest
from probit_gibbs import ProbitGibbs, grouped, regression
from tables import movie_model

import ogive
from ogive.backends import load_backend

GAP = "gap between thresholds[0|1] and thresholds[1|2]"


def against_gibbs(problem, sampler, budget=np.inf):
    return ogive.validate(*problem, {"gibbs": "gibbs", "mine": sampler}, seed=1, budget=budget)


@cache
def uncorrected(origin=0, unit=1):
    return against_gibbs(regression(origin, unit), ProbitGibbs("no truncation correction"))


@pytest.mark.parametrize("problem", [regression(0), regression(40), grouped()])
def test_the_correct_sampler_agrees(problem):
    assert against_gibbs(problem, ProbitGibbs()).verdict == "agree"


@pytest.mark.parametrize("origin", [0, 40])
def test_a_cowles_step_without_its_correction_is_caught_by_the_gap(origin):
    result = uncorrected(origin)
    assert result.verdict == "disagree" and f"the median of '{GAP}'" in result.reasons[0]


def test_no_statistic_depends_on_a_predictors_origin_or_unit():
    def moved_to(origin, unit):
        model, table = regression(origin, unit)
        design = ogive.lower(model, table)
        fits = uncorrected().fits.items()
        external = {name: ogive.Fit(model, design, fit.draws, name, 1) for name, fit in fits}
        result = ogive.validate(model, table, [], external=external)
        return result.differences.set_index(["parameter", "statistic"]).sort_index()

    near, far = moved_to(0, 1), moved_to(2e6, 1000)
    assert near["result"].equals(far["result"]) and "differs" in set(far["result"])
    np.testing.assert_allclose(far["mc_errors"], near["mc_errors"], atol=0.05)
    slope = np.median(uncorrected().fits["gibbs"].values[..., 0]) / 1000
    assert far.loc[("x", "centre"), "value_a"] == pytest.approx(slope, rel=0.01)


def test_a_far_origin_cannot_hide_thresholds_that_have_not_mixed():
    slow = ProbitGibbs(step=0.02)
    result = against_gibbs(regression(4000), slow, budget=0)
    mine = result.fits["mine"]
    with pytest.warns(ogive.ConvergenceWarning):
        reported = mine.summary()
    assert reported["r_hat"].max() < 1.01  # As reported, the thresholds are the slope again.
    assert not mine.converged
    assert result.verdict == "inconclusive" and "With the predictors centred" in str(result)


@pytest.mark.parametrize(
    ("bug", "named"), [("stale intercept", "joint spread"), ("wrong shape", "median of 'sd(1|g)'")]
)
def test_bugs_in_the_conditionals_are_caught_and_named(bug, named):
    result = against_gibbs(grouped(), ProbitGibbs(bug))
    assert result.verdict == "disagree" and named in result.reasons[0]


def test_thresholds_that_lost_their_dependence_on_the_films_are_caught():
    def shuffled(design, settings):
        values = load_backend("gibbs").sample(design, settings).values
        order = np.random.default_rng(0).permutation(settings.draws)
        values[..., design.threshold_slice] = values[:, order, design.threshold_slice]
        return values

    movies = movie_model(), ogive.movies()
    assert against_gibbs(movies, "gibbs").verdict == "agree"
    result = against_gibbs(movies, shuffled)
    assert result.verdict == "disagree" and "'thresholds with all the rest'" in result.reasons[0]
