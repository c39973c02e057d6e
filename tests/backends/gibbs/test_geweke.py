"""Geweke's (2004) joint test of the sweep.

Drawing data from the parameters and then sweeping once leaves the prior unchanged, if and only
if the sweep is exact. The tuning is fitted once and frozen, as it is after warm-up.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from montecarlo import errors_of_mean
from tables import research_survey

import ogive
from ogive.backends.base import Settings
from ogive.backends.gibbs import tuned_chains
from ogive.backends.gibbs.logdensity.target import Target
from ogive.models.reference import draw_cells, draw_prior

# Priors about as strong as the data keep the joint chain moving.
PRIORS = {"location": "normal(0, 0.4)", "scale": "normal(0, 0.3)", "thresholds": "normal(0, 1)"}
GROUPED = {"z": "normal(0, 0.4)", "thresholds": "normal(0, 1)", "sd": "half_normal(0.6)"}
MODELS = {
    "groups": ogive.heteroscedastic_probit(
        "y", "rater", priors={"location": "normal(2.5, 0.7)", "scale": "precision_gamma(8, 8)"}
    ),
    "crossed": ogive.Model(
        "y ~ z + (1 | rater) + (1 | item)",
        scale="h",
        link="logit",
        priors=PRIORS | {"sd": "half_normal(0.6)"},
    ),
    "correlated": ogive.Model(
        "y ~ z + (1 + z + h | rater) + (1 + z | item)",
        thresholds="equidistant",
        priors=GROUPED,
    ),
    "sequential": ogive.Model(
        "y ~ mo(grade) + cs(z) + (1 | rater)",
        family="sequential",
        scale="h",
        priors=PRIORS | {"cs": "normal(0, 0.4)", "sd": "half_normal(0.6)"},
    ),
    "adjacent": ogive.Model(
        "y ~ s(z, 6)",
        family="adjacent",
        thresholds="symmetric",
        link="logit",
        priors=GROUPED,
    ),
    "nominal": ogive.Model(
        "y ~ cs(z) + (1 | item)", priors={"thresholds": "normal(0, 0.7)", "sd": "half_normal(0.6)"}
    ),
    "free shares": ogive.Model(
        "y ~ (1 | rater) + (1 | item)",
        priors={"sd": "half_normal(0.6)", "thresholds": "logistic_normal(0.7, 0.2, 0.6)"},
    ),
    "nested": ogive.Model(
        "y ~ z + (1 + z || rater) + (1 | rater:h)",
        priors=GROUPED,
    ),
    "stretch": ogive.Model(
        "y ~ z + (1 | item)",
        scale="(1 | item)",
        priors=GROUPED,
    ),
    "bins": ogive.Model(
        "y ~ z + (1 | item)",
        levels=range(1, 21),
        priors={
            "z": "normal(0, 0.4)",
            "sd": "half_normal(0.6)",
            "thresholds": "logistic_normal(0.7, 0.2, 0.6)",
        },
    ),
    "pinned shares": ogive.heteroscedastic_probit(
        "y",
        priors={
            "location": "normal(3.5, 0.7)",
            "scale": "normal(0, 0.3)",
            "thresholds": "logistic_normal(0.7)",
        },
    ),
}


def worst_error(model, believed, sweeps=3000):
    """The data come from `model`, and the sweep works with the model that it `believed`."""
    categories = 6 if "logistic_normal" in model.priors.get("thresholds", "") else 4
    rng, table = (
        np.random.default_rng(1),
        research_survey(rows=48, raters=18, items=4, categories=categories),
    )
    design, swept = ogive.lower(model, table), ogive.lower(believed, table)
    with ThreadPoolExecutor(1) as pool:
        chains = tuned_chains(swept, Settings(chains=1, seed=1), pool)
        chains.thinning, draws = 2, [chains.sample(1, lambda _: None)[0, 0]]
        for _ in range(sweeps):
            new = swept.with_cells(draw_cells(design, draws[-1], rng))
            first, priors = chains.kernels[0], chains.target.priors
            chains.target = Target(
                new, chains.target.padding, first.tiers(), first.blocks.row_block
            )
            chains.target.priors = priors  # The data choose the thresholds' coordinates.
            chains.states = [chains.target.state(chains.states[0].position)]
            draws.append(chains.sample(1, lambda _: None)[0, 0])
    # Each parameter's rank in its prior is uniform, with a known mean and variance.
    prior, draws = np.sort(draw_prior(design, 100_000, rng), axis=0), np.array(draws)
    ranks = np.array([np.searchsorted(a, b) for a, b in zip(prior.T, draws.T, strict=True)])
    centred = (ranks.T / len(prior) - 0.5)[None]
    return max(errors_of_mean(centred, 0).max(), errors_of_mean(centred**2, 1 / 12).max())


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_sweep_keeps_the_joint_distribution(name):
    # With 3,000, the stretch's joint chain has an ESS of 60 to 80: too few for its standard errors.
    sweeps = 12_000 if name == "stretch" else 3000
    assert worst_error(MODELS[name], MODELS[name], sweeps) < 4


@pytest.mark.slow
def test_a_sweep_with_the_wrong_prior_fails():
    model = MODELS["crossed"]
    assert worst_error(model, replace(model, priors=PRIORS | {"sd": "half_normal(0.9)"})) > 4
