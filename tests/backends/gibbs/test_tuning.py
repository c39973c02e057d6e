"""Each kind of hard posterior is sampled exactly, and at a cost that is counted, not timed."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from agreement import crossed_slopes
from montecarlo import worst_error
from scipy import special, stats
from tables import survey

import ogive
from ogive.backends import gibbs
from ogive.backends.base import Settings
from ogive.backends.gibbs.adaptation import windows
from ogive.backends.gibbs.chains import Chains
from ogive.backends.gibbs.logdensity.target import Target, unconstrained
from ogive.backends.gibbs.modes.search import find_modes
from ogive.backends.gibbs.moves import kernel
from ogive.backends.gibbs.moves.stretch import NO_STRETCH
from ogive.comparisons.samplers.density_check import (
    TOLERANCE,
    density_error,
    gradient_error,
    random_points,
)
from ogive.diagnostics import diagnose


def tuned(model, table, draws=1000):
    """The chains, and their draws."""
    with ThreadPoolExecutor(2) as pool:
        chains = gibbs.tuned_chains(ogive.lower(model, table), Settings(seed=1), pool)
        return chains, chains.sample(draws, lambda _: None)


def passes_for_each_effective_draw(chains, values):
    cells = len(chains.target.design.cells)
    total = chains.cost * chains.thinning * values[..., 0].size
    return total / cells / diagnose(values).ess_bulk.min()


@pytest.mark.parametrize("prior", ["logistic_normal(1.5)", "normal(0, 3)", "dirichlet(0.7)"])
def test_binned_thresholds_have_the_reference_density(prior):
    model = ogive.Model("y ~ x", levels=range(-3, 36), priors={"thresholds": prior})
    design = ogive.lower(model, survey(rows=150, categories=30))
    target, density = Target(design), gibbs.density(design)
    assert 5 < len(target.priors.bins.table) < 20
    points = random_points(design.size)
    assert density_error(design, density, points) < TOLERANCE
    assert gradient_error(density, points) < TOLERANCE
    back = unconstrained(design, target.priors, density.to_canonical(points)[0])
    assert back[target.positions] == pytest.approx(points[0])
    other = ogive.lower(
        replace(model, priors={"thresholds": "normal(0, 1)"}), survey(150, categories=30)
    )
    assert density_error(other, density, points) > TOLERANCE


def test_stiff_rows_are_evaluated_apart_and_exactly():
    """Three rows of a rare kind are all failures, so their slope has a wall on one side only."""
    x = np.linspace(-1, 1, 200)
    y = np.arange(200) % 3 == 0
    table = pd.DataFrame({"x": np.append(x, [0, 0, 0]), "y": np.append(y, [False] * 3)})
    table["rare"] = np.arange(203) >= 200
    priors = {"x": "constant(0.3)", "rare": "normal(0, 60)", "thresholds": "normal(0, 5)"}
    model = ogive.Model("y ~ x + rare", link="logit", priors=priors)
    chains, values = tuned(model, table, 4000)
    assert chains.kernels[0].stride > 1 and chains.kernels[0].stiff.sum() == 1

    def exact(scale):
        slope, cut = np.meshgrid(np.linspace(-300, 20, 3201), np.linspace(-0.3, 1.7, 201))
        sign = np.where(y, 1, -1)
        common = special.log_expit(sign * (0.3 * x - cut[:, :1])).sum(axis=1, keepdims=True)
        log_p = common + 3 * special.log_expit(cut - slope) + stats.norm.logpdf(cut, 0, 5)
        mass = special.softmax(log_p + stats.norm.logpdf(slope, 0, scale))
        mean = np.array([np.sum(mass * slope), np.sum(mass * cut)])
        return mean, np.sqrt([np.sum(mass * slope**2), np.sum(mass * cut**2)] - mean**2)

    assert worst_error(values, *exact(60)) < 4 < worst_error(values, *exact(54))


def test_an_outer_sd_mixes_among_nested_groups():
    rng, school = np.random.default_rng(0), np.arange(4000) // 8
    score = rng.normal(0, 0.15, 50)[school // 10] + rng.normal(0, 0.6, 500)[school]
    y = np.searchsorted([-1, 0, 1], score + rng.normal(size=4000))
    table = pd.DataFrame({"y": y, "school": school, "district": school // 10})
    chains, values = tuned(ogive.Model("y ~ (1 | district / school)"), table)
    assert chains.kernels[-1].noncentring.link_count == 500
    assert chains.thinning <= 2 and diagnose(values).ess_bulk.min() > 1000


def test_the_ridge_of_a_few_pooled_scales_is_crossed(monkeypatch):
    model = ogive.Model("y ~ x + (1 | f)", scale="(1 | f)")
    stretched = passes_for_each_effective_draw(*tuned(model, survey(rows=1500)))
    monkeypatch.setattr(kernel, "stretch_of", lambda *_: NO_STRETCH)
    assert 2 * stretched < passes_for_each_effective_draw(*tuned(model, survey(rows=1500)))


def test_a_chain_that_starts_beyond_a_wall_joins_the_others(monkeypatch):
    model = ogive.Model("y ~ x + (1 | item)", levels=range(-1, 21))
    design = ogive.lower(model, survey(2000, items=40, categories=20))

    def is_left_behind(seed):
        with ThreadPoolExecutor(2) as pool:
            chains = Chains(design, np.random.SeedSequence(seed).spawn(4), pool)
            (mode,), _ = find_modes(chains.fisher, [], map)
            windows.scatter(chains, mode)
            empty_gap = chains.target.slots.sets[0]
            chains.states[0].position[empty_gap] = 3.5  # Its threshold is 7 prior SDs out.
            windows._find_typical_set(chains)
        return chains.states[0].position[empty_gap] == 3.5

    assert not any(map(is_left_behind, range(12)))
    monkeypatch.setattr(windows, "_restart_stuck_chains", lambda *_: None)
    assert any(map(is_left_behind, range(12)))


def test_few_measurements_a_group_do_not_hide_the_groups():
    rng, person = np.random.default_rng(0), np.arange(6000) // 2
    score = rng.normal(0, 3, 3000)[person] + rng.normal(size=6000)
    model = ogive.Model("score ~ (1 | person)", family="gaussian")
    design = ogive.lower(model, pd.DataFrame({"score": score, "person": person}))
    with ThreadPoolExecutor(1) as pool:
        chains = gibbs.Chains(design, [np.random.SeedSequence(1)], pool)
    [mode], _ = gibbs.find_modes(chains.fisher, [chains.kernels[0].blocks], map)
    assert mode.value[design.sd_positions["1|person"]] == pytest.approx(3, rel=0.15)


def test_the_cost_of_a_draw_is_linear_in_the_categories():
    def cost(size):
        table = survey(rows=size).assign(y=lambda table: table["score"].rank())
        chains, values = tuned(ogive.Model("y ~ x + f"), table, 300)
        return passes_for_each_effective_draw(chains, values)

    assert cost(3000) < 2.5 * cost(300)


def test_crossed_correlated_effects_trade_their_means():
    model, table = crossed_slopes(None, raters=40, items=30)
    assert passes_for_each_effective_draw(*tuned(model, table)) < 100


def test_an_idle_core_leaves_the_draws_as_they_are(monkeypatch):
    design = ogive.lower(ogive.Model("y ~ x + (1 | rater)"), survey(rows=12_000))

    def draws(cores):
        monkeypatch.setattr(gibbs.chains, "cores", lambda: cores)
        with ThreadPoolExecutor(2) as pool:
            chains = gibbs.tuned_chains(design, Settings(chains=1, seed=1), pool)
            return chains.has_helpers, chains.sample(200, lambda _: None)

    (alone, first), (helped, second) = draws(1), draws(2)
    assert helped and not alone
    assert np.array_equal(first, second)


def test_a_halved_pass_gives_the_posterior_of_a_whole_one(monkeypatch):
    model, table = ogive.Model("y ~ x + (1 | rater)"), survey(rows=12_000)
    halved = tuned(model, table, 300)[1]
    monkeypatch.setattr(kernel, "_SHARED_PASS", np.inf)
    assert tuned(model, table, 300)[1] == pytest.approx(halved, abs=1e-4)
