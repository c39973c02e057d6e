"""The generated programs as models of their own: their text, their priors and their predictions."""

import ast
import re
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
import xarray
from montecarlo import errors_of_mean
from numpyro.infer import Predictive, log_likelihood
from scipy import stats
from specs import EVERY_PAIR, FAMILIES, random_model
from tables import histograms, movie_model, survey

import ogive
from ogive.backends import NUTS_BACKENDS, nuts
from ogive.backends.base import Settings
from ogive.backends.pymc import pm
from ogive.comparisons.samplers.small_design import small_design
from ogive.models import heuristics, reference
from ogive.models.outputs import named, to_user
from ogive.models.reference import draw_cells, draw_prior
from ogive.programs import program
from ogive.programs.observations import observed_cells
from ogive.stan.build import executable
from ogive.stan.runs import runner

MIXED = ogive.Model("y ~ x + f + (1 | rater)")
TWO_FILMS = histograms((30, 40, 50, 60, 70), (50, 40, 30, 20, 10))


@pytest.mark.parametrize("backend", NUTS_BACKENDS)
def test_the_programs_are_short(backend):
    cases = (movie_model(), ogive.movies()), (MIXED, survey()), (MIXED, survey(categories=7))
    for model, table in cases:
        lines = ogive.source(model, table, backend).splitlines()
        assert len(lines) < 100 and max(map(len, lines)) <= 100


def test_the_docs_show_the_program_for_the_movies():
    page = (Path(__file__).parents[2] / "docs" / "programs.md").read_text()
    assert re.findall(r"```stan\n(.*?)```", page, re.DOTALL) == [
        ogive.source(movie_model(), ogive.movies(), "stan")
    ]


@pytest.mark.parametrize("backend", NUTS_BACKENDS)
def test_folds_calibration_and_the_density_check_run_the_fits_own_program(backend):
    rng = np.random.default_rng(0)
    for seed in range(2 * EVERY_PAIR):
        design = ogive.lower(random_model(seed), survey(categories=5))
        fold = replace(design.cells, count=rng.binomial(1, 0.5, len(design.cells)) * 1.0)
        simulated = draw_cells(design, heuristics.start(design), rng)
        others = design.with_cells(fold), design.with_cells(simulated), small_design(design)
        assert {program(one, backend).text for one in others} == {program(design, backend).text}


@pytest.mark.parametrize("backend", ["numpyro", "pymc"])
def test_long_lines_are_broken_where_python_allows(backend):
    for seed in range(6 * EVERY_PAIR):
        text = ogive.source(random_model(seed), survey(categories=5 + seed % 2 * 3), backend)
        assert ast.parse(text).body and max(map(len, text.splitlines())) <= 100


def test_the_data_grow_with_the_cells_and_not_with_the_counts():
    table = survey(50)
    sizes = [
        sum(map(np.size, program(ogive.lower(model, table.assign(n=n)), "stan").data.values()))
        for model in (
            replace(MIXED, weights="n"),
            ogive.Model("score ~ x", family="gaussian", weights="n"),
        )
        for n in (100, 10**9)
    ]
    assert sizes[0] == sizes[1] and sizes[2] == sizes[3]


def prior_draws(design, backend, draws):
    """By each library's own means."""
    written = program(design, backend)
    answers = "counts" if written.form == "counts" else "y"
    if backend == "numpyro":
        with jax.enable_x64(True):
            model, data = nuts.defined(written.text, "model"), written.data | {answers: None}
            return jax.device_get(Predictive(model, num_samples=draws)(jax.random.key(1), **data))
    model = nuts.defined(written.text, "build")(written.data, written.coords)
    names = sorted(written.recorded & set(model.named_vars))
    values = pm.draw([model[name] for name in names], draws, random_seed=1, mode="FAST_COMPILE")
    return dict(zip(names, values, strict=True))


def assert_in_user_units(written, draws):
    expected = named(written.design, to_user(written.design, written.to_canonical(draws)))
    for name, output in written.outputs.items():
        if output.positions.max() >= 0:
            given = np.reshape(draws[written.names[name]], expected[name].shape)
            np.testing.assert_allclose(given, expected[name], 1e-9, 1e-9, err_msg=name)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        ogive.Model("y ~ x * f + I(x^2) + (1 + x + z | h)", scale="z * h", thresholds="pinned"),
        ogive.Model("score ~ 0 + f + x:f + z", family="gaussian", priors={"z": "constant(2)"}),
        ogive.Model("y ~ x * z + x:h", priors={"x:z": "constant(2)"}, thresholds_by="f"),
    ],
)
@pytest.mark.parametrize("backend", ["numpyro", "pymc"])
def test_the_results_are_in_the_users_units(model, backend):
    design = ogive.lower(model, survey(60))
    assert_in_user_units(program(design, backend), prior_draws(design, backend, 3))


@pytest.mark.parametrize("seed", range(len(FAMILIES)))
def test_stan_reports_in_the_users_units_and_gives_each_answers_log_probability(seed):
    design = ogive.lower(random_model(seed), survey(categories=5))
    written = program(design, "stan")
    starts = nuts.initial_values(written, Settings(chains=2))
    with runner(executable(written.text), written.data | {"predict": 1}) as stan:
        table = stan.transformed({name: np.array([x[name] for x in starts]) for name in starts[0]})
    variables = table.columns.str.partition(".").get_level_values(0)
    draws = {name: table.loc[:, variables == name].to_numpy() for name in variables.unique()}
    assert_in_user_units(written, draws)
    cells, at = design.cells, observed_cells(design)
    log_p = reference.log_probability(design, written.to_canonical(draws), cells.row, cells.y)
    np.testing.assert_allclose(draws["log_lik"], log_p[:, at], atol=1e-6)
    assert len(np.unique(draws["y_rep"])) > 1


PRIORS = {
    "free": ({"formula": "y ~ x + (1 + x | f)", "priors": {"sd": "half_normal(8)"}}, 4),
    "many free": ({"formula": "y ~ (1 | f)", "thresholds_by": "h"}, 7),
    "dirichlet": ({"formula": "y ~ x", "priors": {"thresholds": "dirichlet(2)"}}, 4),
    "many pinned": ({"thresholds": "pinned", "priors": {"scale": "precision_gamma(2, 1)"}}, 7),
    "pinned": ({"thresholds": "pinned", "priors": {"thresholds": "normal(2, 0.5)"}}, 5),
}


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["numpyro", "pymc"])
@pytest.mark.parametrize("case", PRIORS)
def test_the_stock_tools_draw_from_the_models_prior(case, backend):
    keywords, categories = PRIORS[case]
    model = ogive.Model(**{"formula": "y ~ 1"} | keywords)
    design = ogive.lower(model, survey(40, categories=categories))
    ours = draw_prior(design, 20_000, np.random.default_rng(1))
    theirs = program(design, backend).to_canonical(prior_draws(design, backend, 1500))
    right, wrong = (
        stats.ks_2samp(theirs, x).pvalue.min() * design.size for x in (ours, 1.3 * ours)
    )
    assert right > 1e-3 > wrong


def trace(model, draws):
    """One chain, as `pm.sample` gives it. Without the model's data and levels, PyMC draws anew."""

    def labelled(name, value, *leading):
        own = [f"{name}_{axis}" for axis in range(value.ndim - len(leading))]
        return [*leading, *model.named_vars_to_dims.get(name, own)], value

    posterior = {name: labelled(name, x[None], "chain", "draw") for name, x in draws.items()}
    coords = {"chain": [0], "draw": range(len(next(iter(draws.values()))))}
    coords |= {name: list(labels) for name, labels in model.coords.items()}
    groups = {
        "posterior": xarray.Dataset(posterior, coords),
        "constant_data": xarray.Dataset(
            {x.name: labelled(x.name, x.get_value()) for x in model.data_vars}
        ),
    }
    return xarray.DataTree.from_dict(groups)


@pytest.mark.parametrize(("model", "table"), [(MIXED, survey(60)), (movie_model(), TWO_FILMS)])
@pytest.mark.parametrize("backend", ["numpyro", "pymc"])
def test_the_stock_tools_give_the_log_likelihood_and_new_answers(model, table, backend):
    fit = ogive.fit(model, table, seed=1)
    design, point, written = fit.design, fit.canonical[0], program(fit.design, backend)
    answers, draws = "counts" if written.form == "counts" else "y", 500
    same = {x.name: np.repeat(x.value(point)[None], draws, axis=0) for x in written.samples}
    if backend == "numpyro":
        function = ogive.numpyro_model(model, table)
        with jax.enable_x64(True):
            log_p = np.asarray(log_likelihood(function, same)[answers])
            new = np.asarray(
                Predictive(function, same)(jax.random.key(1), **{answers: None})[answers]
            )
    else:
        built = ogive.pymc_model(model, table)
        tree = trace(built, same)
        keywords = {"model": built, "progressbar": False}
        keywords["compile_kwargs"] = {"mode": "FAST_COMPILE"}
        log_p = pm.compute_log_likelihood(tree, **keywords).log_likelihood[answers].values[0]
        new = pm.sample_posterior_predictive(tree, random_seed=1, **keywords)
        new = new.posterior_predictive[answers].values[0]
    assert log_p[0].sum() == pytest.approx(reference.log_likelihood(design, point))
    categories = len(design.levels)
    rows, y = np.divmod(np.arange(design.rows * categories), categories)
    shares = np.exp(reference.log_probability(design, point, rows, y))
    expected = design.row_counts @ shares.reshape(-1, categories)
    totals = new.sum(axis=1) if answers == "counts" else np.eye(len(expected))[new].sum(axis=1)
    assert errors_of_mean(totals[None], expected).max() < 4
    assert errors_of_mean(totals[None], np.roll(expected, 1)).max() > 4
