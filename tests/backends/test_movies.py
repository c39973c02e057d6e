"""Every backend against the movies' exact posterior, and the textbook sampler's failure there."""

import numpy as np
import pytest
from clock import UNLIMITED
from tables import EXACT_PRIORS, histograms, movie_model, reference_json

import ogive
from ogive.backends import DEFAULT_BACKENDS
from ogive.data import STARS


def misses(fit):
    """The worst error of a mean in posterior SDs, and of an SD as a share."""
    exact, posterior = reference_json("movies_exact"), fit.idata.posterior
    posterior = posterior.sel(Descrip_level=exact["movie"])
    names = "mu", "sigma", "thresholds"
    draws = np.concatenate([posterior[name].values for name in names], axis=-1)
    mean, sd = (np.concatenate([exact[name + end] for name in names]) for end in ("", "_sd"))
    assert (draws[..., sd == 0] == mean[sd == 0]).all()
    draws, mean, sd = draws[..., sd > 0], mean[sd > 0], sd[sd > 0]
    return (
        np.abs((draws.mean(axis=(0, 1)) - mean) / sd).max(),
        np.abs(draws.std(axis=(0, 1)) / sd - 1).max(),
    )


@pytest.mark.slow
@pytest.mark.parametrize("backend", DEFAULT_BACKENDS)
def test_backend_matches_quadrature(backend):
    fit = ogive.fit(movie_model(priors=EXACT_PRIORS), ogive.movies(), backend, draws=3000, seed=1)
    assert fit.converged and fit.diagnostics.ess_bulk.min() >= 4000
    mean, sd = misses(fit)
    assert mean < 0.1 and sd < 0.1
    assert fit.loo().elpd == pytest.approx(reference_json("movies_exact")["elpd_loo"], abs=2)


def test_other_priors_do_not_match():
    assert misses(ogive.fit(movie_model(), ogive.movies(), draws=3000, seed=1))[0] > 0.1


@pytest.mark.slow
def test_four_backends_agree():
    """The demo's test has the default priors."""
    model = movie_model(priors=EXACT_PRIORS)
    result = ogive.validate(model, ogive.movies(), seed=1, budget=UNLIMITED)
    assert result.verdict == "agree", result
    assert list(result.fits) == list(DEFAULT_BACKENDS)


@pytest.mark.parametrize("priors", [EXACT_PRIORS, {}], ids=["conjugate", "metropolis"])
def test_albert_chib_agrees_on_a_small_table(priors):
    table = histograms([4, 3, 6, 5, 2], [2, 1, 3, 6, 9], [5, 4, 2, 1, 3])
    result = ogive.validate(
        movie_model(priors=priors), table, ["gibbs", "albert-chib"], seed=1, budget=UNLIMITED
    )
    assert result.verdict == "agree", result


def test_albert_chib_is_caught_on_the_movies():
    sound = {"gibbs": ogive.fit(movie_model(), ogive.movies(), seed=1).idata}
    options = {"external": sound, "draws": 150, "seed": 1, "budget": 0}
    result = ogive.validate(movie_model(), ogive.movies(), ["albert-chib"], **options)
    assert result.verdict != "agree"
    assert "thresholds[2|3]" in str(result) and "posterior SDs apart" in str(result)


def test_unequal_scales_lead_by_the_known_margin():
    equal = ogive.proportional_odds(STARS, "Descrip", link="probit")
    fits = {"equal": equal, "unequal": movie_model()}
    table = ogive.compare(
        {k: ogive.fit(model, ogive.movies(), seed=1) for k, model in fits.items()}
    )
    assert table.index.tolist() == ["unequal", "equal"]
    assert table.loc["equal", "elpd_diff"] == pytest.approx(-2275, abs=4)
    assert table.loc["equal", "se_diff"] == pytest.approx(71, abs=1)


def test_a_single_five_star_rating_does_not_rank_high():
    table = ogive.movies()
    table.loc[len(table)] = ["Lone", 0, 0, 0, 0, 1]
    groups = ogive.fit(movie_model(), table, seed=1).groups("Descrip")
    assert groups.loc["Lone", ["n", "rank_average", "rank_mu"]].tolist() == [1, 1, 37]
    assert groups.loc["Lone", "rank"] > len(groups) / 4
    assert groups.index[groups["prior_decides"]].tolist() == ["Lone"]
    assert groups.loc["Priceless", "average"] == pytest.approx(4.41, abs=0.005)
