"""Draws in separate modes are told from draws that are merely apart."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from tables import histograms, survey

import ogive
from ogive.backends.base import Draws
from ogive.models.reference import log_density
from ogive.results.modes import modes_problem, separate_modes

STARTS = [15.0, -2.0], [0.0, 0.0]  # In the cauchit's major mode, and in its minor one.


def metropolis(design, start, step, draws, chains=4, held=()):
    """Random walks in one parameter at a time, too short to leave the mode that they start in."""
    rng, x = np.random.default_rng(0), np.tile(start, (chains, 1))
    density, steps, kept = log_density(design, x), np.full(design.size, step), []
    warmup = 30
    for sweep in range(warmup + draws):
        for at in np.setdiff1d(np.arange(design.size), held):
            proposal = x.copy()
            proposal[:, at] += steps[at] * rng.standard_normal(chains)
            with np.errstate(all="ignore"):
                new = log_density(design, proposal)
            accept = np.log(rng.random(chains)) < new - density
            x[accept], density[accept] = proposal[accept], new[accept]
            if sweep < warmup:
                steps[at] *= np.exp((accept.mean() - 0.44) / 2)
        kept.append(x.copy())
    return np.stack(kept[warmup:], axis=1)


@cache
def cauchit():
    """A model with outlying predictors, its table, and draws from its major and minor modes."""
    rng = np.random.default_rng(0)
    x = rng.choice(np.linspace(-2, 2, 9), 1000)
    y = (rng.random(1000) < stats.cauchy.cdf(2 * x)).astype(int)
    x[:20], y[:20] = 99, 0
    model, table = ogive.Model("y ~ x", link="cauchit"), pd.DataFrame({"x": x, "y": y})
    design = ogive.lower(model, table)
    major, minor = (metropolis(design, start, 0.2, 1500) for start in STARTS)
    return model, table, design, major, minor


def validated(**runs):
    model, table, design, *_ = cauchit()
    fits = {name: ogive.Fit(model, design, Draws(x, 1.0), name, 0) for name, x in runs.items()}
    return ogive.validate(model, table, [], external=fits)


def test_runs_in_different_modes_are_named_with_the_denser():
    *_, major, minor = cauchit()
    for result in validated(low=minor, high=major), validated(high=major, low=minor):
        assert result.verdict != "agree"
        assert "sit in different modes: 'x' is" in result.reasons[0]
        assert "The mode of 'high' has the higher density" in result.reasons[0]


def test_chains_in_different_modes_are_named_with_the_denser():
    *_, design, major, minor = cauchit()
    assert modes_problem(design, major) is None and modes_problem(design, major[:1]) is None
    split = np.concatenate([minor[:2], major[:1]])
    problem = modes_problem(design, split)
    assert "'x' is" in problem and "chain 2 has the higher density" in problem
    result = validated(split=split, whole=major)
    assert result.verdict == "inconclusive" and problem in str(result)


def test_chains_in_different_modes_are_not_lengthened():
    def split(design, settings):
        return np.concatenate([metropolis(design, x, 0.2, settings.draws, 2) for x in STARTS])

    model, table, *_ = cauchit()
    result = ogive.validate(model, table, ["gibbs", split], draws=200, seed=1, budget=np.inf)
    assert "'split' was not lengthened: more draws do not bring chains" in str(result)
    assert result.backends.loc["split", "draws"] == 800


def test_an_item_that_is_either_far_better_or_far_more_divisive():
    rng = np.random.default_rng(0)
    table = histograms((0, 0, 0, 0, 20), *rng.multinomial(20, [0.27, 0.45, 0.24, 0.04, 0], 29))
    terms = "1 + (1 | Descrip)"
    model = ogive.Model(f"counts(n1:n5) ~ {terms}", scale=terms, thresholds="fixed")
    design = ogive.lower(model, table)
    better, divisive = np.zeros((2, design.size))
    better[[0, 1, -2, -1]] = 2, 3.4, 0.7, 0.1
    divisive[[0, 32, -2, -1]] = 2, 2, 0.1, 0.5
    a, b = (metropolis(design, start, 0.1, 25) for start in (better, divisive))
    modes = separate_modes(design, a, b)
    assert {"1|Descrip[g0]", "scale.1|Descrip[g0]"} <= set(modes.parameters)
    assert "1|Descrip[g1]" not in modes.parameters and modes.log_density_gap > 0


@pytest.mark.parametrize("shifts", [(0, 8), (-8, 8), (5, 30)])
def test_a_shift_is_no_mode(shifts):
    fit = ogive.fit(ogive.Model("y ~ x + (1 | item)"), survey(), seed=1)
    step = np.eye(fit.design.size)[0] * fit.canonical[:, 0].std()
    assert separate_modes(fit.design, *(fit.canonical + k * step for k in shifts)) is None


def test_a_chain_caught_in_a_funnels_neck_is_in_no_mode():
    fit = ogive.fit(ogive.Model("y ~ x + (1 | rater)"), survey(), seed=1)
    design, start = fit.design, np.median(fit.canonical, axis=0)
    sd = design.sd_positions["1|rater"]
    start[design.slices["1|rater"]], start[sd] = 0, 0.01
    neck = metropolis(design, start, 0.02, 25, held=[sd])
    assert np.median(log_density(design, neck)) > np.median(log_density(design, fit.canonical))
    assert separate_modes(design, neck, fit.canonical) is None
