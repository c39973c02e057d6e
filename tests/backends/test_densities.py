"""Each backend's density against the reference: on random specs, and far in the tails."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from montecarlo import errors_of_mean
from scipy import stats
from specs import EVERY_PAIR, FAMILIES, RULES, random_model, random_research_model
from tables import histograms, movie_model, research_survey, survey

import ogive
from ogive.backends import DEFAULT_BACKENDS, gibbs, load_backend
from ogive.backends.albert_chib import truncated_normal
from ogive.backends.base import Settings
from ogive.backends.gibbs.logdensity.target import Target, unconstrained
from ogive.comparisons.samplers.density_check import (
    TOLERANCE,
    check_density,
    density_error,
    gradient_error,
    random_points,
    small_design,
)
from ogive.models import reference
from ogive.models.design import Cells
from ogive.models.links.base import link_named
from ogive.models.spec import LINKS
from ogive.programs import program

SPECS = {"gibbs": 4 * EVERY_PAIR, "numpyro": EVERY_PAIR, "pymc": EVERY_PAIR, "stan": len(FAMILIES)}
RESEARCH_SPECS = {"gibbs": 60, "numpyro": 6, "pymc": 6, "stan": 3}
WITH_THRESHOLDS = [
    seed
    for seed in range(2 * EVERY_PAIR)
    if random_model(seed).family == "cumulative" and random_model(seed).thresholds != "fixed"
]


def cases(counts):
    """A NUTS backend compiles for each spec."""
    return [
        pytest.param(name, seed, marks=() if name == "gibbs" else pytest.mark.slow)
        for name, count in counts.items()
        for seed in range(count)
    ]


def test_the_random_specs_cover_every_link_and_rule():
    models = [random_model(seed) for seed in range(EVERY_PAIR)]
    pairs = [(model.link, model.thresholds) for model in models if model.family == "cumulative"]
    assert set(pairs) == {(link, rule) for link in LINKS for rule in RULES}
    assert [set(part) for part in zip(*pairs[: len(LINKS)], strict=True)] == [{*LINKS}, {*RULES}]


@pytest.mark.parametrize(("backend", "seed"), cases(SPECS))
def test_random_spec_has_the_reference_density(backend, seed):
    model = random_model(seed)
    found = check_density(ogive.lower(model, survey(categories=5)), backend)
    assert found.status == "passed", (model, found)


@pytest.mark.parametrize(("backend", "seed"), cases(RESEARCH_SPECS))
def test_other_families_and_terms_have_the_reference_density(backend, seed):
    """Odd seeds have many answers in a row."""
    model = replace(random_research_model(seed), weights="n")
    design = ogive.lower(model, research_survey(categories=5).assign(n=1 + 20 * (seed % 2)))
    found = check_density(design, backend)
    assert found.status == "passed", (model, found)
    if backend == "gibbs":
        small = small_design(design)
        target, point = Target(small), random_points(small.size)[:1]
        back = unconstrained(small, target.priors, gibbs.density(small).to_canonical(point)[0])
        assert np.abs(back[target.positions]) == pytest.approx(np.abs(point[0]))


@pytest.mark.parametrize("backend", DEFAULT_BACKENDS)
def test_steps_on_scales_of_several_lengths(backend):
    table = survey(rows=60, categories=4)
    table["y"] = np.where(table["h"] == "u", np.minimum(table["y"], 2), table["y"])
    options = {"thresholds_by": "h", "item_levels": {"u": [1, 2]}, "link": "probit"}
    for family in ["adjacent"] + ["sequential"] * (backend != "stan"):
        design = ogive.lower(ogive.Model("y ~ cs(x)", family=family, **options), table)
        assert check_density(design, backend).status == "passed"


@pytest.mark.parametrize("backend", ["gibbs", "numpyro", "pymc"])
def test_the_textbooks_prior(backend):
    model = ogive.Model("y ~ z + (1 | item)", priors={"thresholds": "first_normal(0.5, 2)"})
    assert check_density(ogive.lower(model, survey()), backend).status == "passed"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "seed"),
    [("gibbs", seed) for seed in WITH_THRESHOLDS]
    + [(name, seed) for name in ("numpyro", "pymc") for seed in WITH_THRESHOLDS[:2]]
    + [("stan", WITH_THRESHOLDS[1])],
)
def test_random_spec_with_many_categories(backend, seed):
    model = random_model(seed)
    priors = {key: prior for key, prior in model.priors.items() if key != "thresholds"}
    design = ogive.lower(replace(model, priors=priors), survey(categories=8))
    assert design.thresholds.prior.family == "logistic_normal"
    found = check_density(design, backend)
    assert found.status == "passed", (model, found)


@pytest.mark.parametrize("backend", DEFAULT_BACKENDS)
def test_logistic_normal_sets_of_every_size(backend):
    """Sets of 1, 2, 3 and 6 thresholds, each with its own sigma, and a group term to shift them."""
    table = survey(rows=400, raters=6, items=4, categories=7).sort_values("item")
    table["y"] = np.minimum(table["y"], table["item"].map({"i0": 3, "i1": 2, "i2": 7, "i3": 4}))
    priors = {"thresholds": "logistic_normal(1.2, 0.5, 2)"}
    own = {"i0": [1, 2, 3], "i1": [1, 2], "i3": [1, 2, 3, 4]}
    model = ogive.item_response("y", person="rater", item="item", priors=priors, item_levels=own)
    design = ogive.lower(model, table)
    assert small_design(design).thresholds.categories.tolist() == [3, 2, 7, 4]
    assert check_density(design, backend).status == "passed"


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["numpyro", "pymc", "stan"])
@pytest.mark.parametrize("form", ["counts", "cells", "gaussian cells"])
def test_many_answers_in_a_row(backend, form):
    """Sets of thresholds of one size, with slopes that share a matrix; and of several sizes."""
    table = survey(rows=60, categories=4).assign(n=50)
    models = {
        "counts": ogive.Model("y ~ x + z + (x + z || f)", thresholds_by="h", weights="n"),
        "cells": ogive.Model(
            "y ~ f",
            thresholds_by="h",
            item_levels={"u": [1, 2]},
            priors={"thresholds": "dirichlet(2)"},
            weights="n",
        ),
        "gaussian cells": ogive.Model("score ~ f", scale="h", family="gaussian", weights="n"),
    }
    if form == "cells":
        table["y"] = np.where(table["h"] == "u", np.minimum(table["y"], 2), table["y"])
    design = ogive.lower(models[form], table)
    assert program(design, backend).form == form.split()[-1]
    assert check_density(design, backend).status == "passed"


@pytest.mark.parametrize("backend", ["numpyro", "pymc"])
@pytest.mark.parametrize("link", sorted({*LINKS} - {"stable"}))
def test_each_links_quantile_under_a_dirichlet_prior(backend, link):
    model = ogive.Model("y ~ 1", link=link, priors={"thresholds": "dirichlet(2)"})
    assert check_density(ogive.lower(model, survey()), backend).status == "passed"


@pytest.mark.slow
def test_a_pymc_model_with_very_many_variables():
    model = ogive.Model("y ~ x * z + (1 + x * z || h) + (1 + x * z || f)")
    assert check_density(ogive.lower(model, survey()), "pymc").status == "passed"


@pytest.mark.parametrize("seen", [(4, 8), (1, 6), (6, 12), (1, 12), (6, 6)])
def test_pinned_thresholds_with_empty_ends(seen):
    """The coordinates of `gibbs` depend on which categories have answers."""
    table = survey(rows=200, categories=12)
    model = ogive.Model("y ~ z", thresholds="pinned", levels=range(1, 13))
    design = ogive.lower(model, table.assign(y=table["y"].clip(*seen)))
    density, points = load_backend("gibbs").density(design), random_points(design.size)
    assert density_error(design, density, points) < TOLERANCE
    assert gradient_error(density, points[:8]) < 1e-4
    target = Target(design)
    back = unconstrained(design, target.priors, density.to_canonical(points)[5])
    assert back[target.positions] == pytest.approx(points[5])


@pytest.mark.parametrize(
    ("link", "lower", "upper", "expected"),
    [("probit", 9, 10, -43.6282), ("probit", 40, np.inf, -804.6084), ("logit", 40, 41, -40.4587)],
)
def test_reference_in_the_tails(link, lower, upper, expected):
    found = link_named(link).log_interval(np.array([lower, -upper]), np.array([upper, -lower]))
    assert found == pytest.approx(expected, abs=1e-4)


def change_in_logp(backend, design, counts):
    """How adding answers changes a backend's density, and the reference's, at the same points."""
    density, points = load_backend(backend).density, np.zeros((2, design.size))
    points[1] = 0.3
    found = []
    for own in design, design.with_cells(counts):
        target = density(own)
        values, gradient = target.to_canonical(points), target.gradient(points)
        assert np.isfinite(gradient).all()
        found.append((np.diff(target.logp(points)), np.diff(reference.log_density(own, values))))
    return np.array(found)[..., 0].T


@pytest.mark.parametrize("backend", ["numpyro", "pymc"])
@pytest.mark.parametrize("link", sorted({*LINKS} - {"probit", "logit", "stable"}))
def test_other_links_far_in_the_tails(backend, link):
    test_backend_far_in_the_tails(backend, link, farthest=100)


@pytest.mark.parametrize("backend", DEFAULT_BACKENDS)
@pytest.mark.parametrize("link", ["probit", "logit"])
def test_backend_far_in_the_tails(backend, link, farthest=800.0):
    """Known offsets put each cell 9, 40, 50 or 800 sigmas out, on either side."""
    shifts = np.array([-farthest, -50, -40, -9, 9, 40, 50, farthest], float)
    table = pd.DataFrame({"shift": shifts, "n1": 1, "n2": 2, "n3": 3})
    priors = {"shift": "constant(1)", "scale": "normal(0, 0.1)", "Intercept": "normal(2, 1)"}
    model = ogive.Model("counts(n1:n3) ~ shift", link=link, thresholds="fixed", priors=priors)
    design = ogive.lower(model, table)
    # Counts (0, 0, 7) at mu = 50: the empty cells must add exactly nothing.
    sparse = Cells(np.array([1, 3, 6]), np.array([0, 1, 2]), np.array([7.0, 1, 7]))
    own, expected = change_in_logp(backend, design, sparse)
    np.testing.assert_allclose(own, expected, rtol=1e-8, atol=1e-7)


def test_empty_cells_add_exactly_nothing():
    table = pd.DataFrame({"n1": [0], "n2": [0], "n3": [7]})
    design = ogive.lower(ogive.Model("counts(n1:n3) ~ 1", thresholds="fixed"), table)
    assert reference.log_likelihood(design, np.array([50.0, 0.0])) == 0


def test_three_rows_equal_a_loop():
    table = pd.DataFrame({"g": list("abc"), "y": [1, 3, 4]})
    design = ogive.lower(ogive.heteroscedastic_probit("y", "g", levels=[1, 2, 3, 4]), table)
    mu, sigma, cuts = [1.0, 2.0, 3.0], [0.5, 1, 2], [-np.inf, 1.5, 2.2, 3.5, np.inf]
    loop = sum(
        np.log(stats.norm.cdf(cuts[y], m, s) - stats.norm.cdf(cuts[y - 1], m, s))
        for y, m, s in zip(table["y"], mu, sigma, strict=True)
    )
    assert reference.log_likelihood(design, np.array([*mu, *np.log(sigma), 2.2])) == pytest.approx(
        loop
    )


def test_truncated_normal_far_out():
    rng = np.random.default_rng(1)
    for lower, upper in (40, np.inf), (-np.inf, -40), (-1, 2), (3, 3.2), (-0.3, 0.2):
        draws = np.array([truncated_normal(float(lower), float(upper), rng) for _ in range(4000)])
        assert stats.kstest(draws, stats.truncnorm(lower, upper).cdf).pvalue > 1e-3
        assert (
            stats.kstest(draws, stats.truncnorm(lower + 0.03, upper + 0.03).cdf).pvalue < 1e-3
            or upper == 2
        )


@pytest.mark.slow
@pytest.mark.parametrize("backend", [*DEFAULT_BACKENDS, "albert-chib"])
def test_thresholds_follow_their_prior_without_data(backend):
    design = ogive.lower(movie_model(), histograms([1] * 5, [1] * 5))
    empty = design.with_cells(Cells(design.cells.row, design.cells.y, 0 * design.cells.count))
    cuts = load_backend(backend).sample(empty, Settings(seed=1)).values[..., design.threshold_slice]
    assert (np.diff(cuts) > 0).all()
    # Two sorted uniforms on (1.5, 4.5). One uniform and then another above it would give 3, 3.75.
    assert errors_of_mean(cuts, [2.5, 3.5]).max() < 4 < errors_of_mean(cuts, [3, 3.75]).min()


def test_counts_rows_and_weights_are_one_posterior():
    counts = pd.DataFrame({"n1": [30], "n2": [50], "n3": [20]})
    fits = [
        ogive.fit(ogive.heteroscedastic_probit(response, **options), table, seed=1)
        for response, options, table in [
            ("counts(n1, n2, n3)", {}, counts),
            ("y", {}, pd.DataFrame({"y": np.repeat([3, 1, 2], [20, 30, 50])})),
            ("y", {"weights": "n"}, pd.DataFrame({"y": [1, 2, 3, 2], "n": [30, 45, 20, 5]})),
        ]
    ]
    for fit in fits[1:]:
        assert np.array_equal(fit.values, fits[0].values)
        assert (fit.loo().elpd, fit.loo().se) == (fits[0].loo().elpd, fits[0].loo().se)
