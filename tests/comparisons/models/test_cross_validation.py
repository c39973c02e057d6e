import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from clock import UNLIMITED
from scipy import stats
from scipy.special import logsumexp
from tables import histograms, movie_model, survey

import ogive
from ogive.backends import load_backend
from ogive.cli import main
from ogive.comparisons.models.folds import fold_split
from ogive.results import refits
from ogive.results.loo import monte_carlo_error

SURVEY = survey(300)
MODELS = {"factor": ogive.Model("y ~ f"), "slope": ogive.Model("y ~ x + (1 | item)")}
KNOWN_SIGMA = {"location": "normal(0, 3)", "scale": "constant(0)"}
# One answer decides the mean of each small group, so importance sampling cannot leave it out.
LONELY = pd.DataFrame({"g": [*"aaaaaaaa", *"bcd"], "y": [0, 1, 0, -1, 0, 1, 2, 0, 4, -5, 3.0]})
MEANS = ogive.Model("y ~ 0 + g", family="gaussian", priors=KNOWN_SIGMA)
DRAWS = 10_000  # Each lone answer has a k of 0.9, which fewer draws can put under 0.7.


@pytest.fixture(scope="module")
def here():
    with ThreadPoolExecutor(1) as executor:
        yield {"executor": executor, "seed": 1}


def exact_loo():
    others = LONELY.groupby("g")["y"]
    variance = 1 / (1 / 9 + others.transform("size") - 1)
    mean = variance * (others.transform("sum") - LONELY["y"])
    return stats.norm.logpdf(LONELY["y"], mean, np.sqrt(1 + variance))


@cache
def lonely():
    return ogive.fit(MEANS, LONELY, draws=DRAWS, seed=1)


def test_cells_with_a_high_k_are_refitted_to_the_exact_answer():
    row = ogive.compare({"means": lonely()}, refits=20).iloc[0]
    assert (row.refitted, row.high_k) == (3, 0) and row.max_k > 0.7
    assert abs(row.elpd - exact_loo().sum()) < 4 * row.mcse < 1
    with pytest.warns(ogive.ConvergenceWarning, match="Pareto k"):
        assert lonely().loo(refits=0).elpd - exact_loo().sum() > 4 * row.mcse


@pytest.mark.filterwarnings("error::ogive.ConvergenceWarning")
def test_loo_refits_by_default_and_every_route_gives_one_number(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(refits, "_REFIT_SECONDS", UNLIMITED)
    x = np.linspace(-1, 1, 30)
    y = x + np.random.default_rng(0).normal(size=30)
    table = pd.DataFrame({"x": [*x, 8], "y": np.round([*y, 8 - 12], 3)})
    table.to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "model.toml").write_text(
        'formula = "y ~ 0 + x"\nfamily = "gaussian"\n'
        '[priors]\nlocation = "normal(0, 3)"\nscale = "constant(0)"\n'
    )
    model = ogive.Model("y ~ 0 + x", family="gaussian", priors=KNOWN_SIGMA)
    fit = ogive.fit(model, table, seed=1)
    found = fit.loo()
    assert found.refitted and not found.high_k and "refitted exactly" in repr(found)
    fit.save(tmp_path / "fit.nc")
    files = [str(tmp_path / name) for name in ("table.csv", "model.toml")]
    assert main(["fit", *files, "--loo", "--seed", "1", "--json"]) == 0
    others = [
        json.loads(capsys.readouterr().out)["loo"]["elpd"],
        ogive.load(tmp_path / "fit.nc").loo().elpd,
        ogive.compare({"fit": replace(fit)})["elpd"].item(),
    ]
    assert others == pytest.approx([found.elpd] * 3, rel=1e-12)


def test_refits_are_made_once_and_a_slow_fit_gets_fewer(monkeypatch):
    def taking(seconds):
        return replace(lonely(), draws=replace(lonely().draws, seconds=seconds))

    fit = taking(1.0)
    found = fit.loo()
    assert abs(found.elpd - exact_loo().sum()) < 4 * found.mcse < 1
    with pytest.warns(ogive.ConvergenceWarning, match="no converged refit for 1, "):
        assert taking(25.0).loo().refitted == 2
    with pytest.raises(ogive.ModelError, match="`refits` as a whole number"):
        fit.loo(refits=-1)
    monkeypatch.delattr(refits, "refit")
    assert fit.loo().elpd == found.elpd == pytest.approx(ogive.compare({"a": fit})["elpd"].item())


def test_the_worst_cells_go_first_and_the_rest_are_flagged(here):
    with pytest.warns(ogive.ConvergenceWarning, match="'means': Pareto k is too high in 3 cells"):
        assert ogive.compare({"means": lonely()}, refits=0)["high_k"].item() == 3
    grid = ogive.compare_grid({"means": MEANS}, LONELY, draws=DRAWS, refits=1, **here)
    assert grid.table[["refitted", "high_k"]].to_numpy().tolist() == [[1, 2]]
    assert "too high in 2 cells" in str(grid)
    found, cell = lonely().unchecked_loo, lonely().design.source.cell
    changed = grid.scores["means", "gibbs"].pointwise != found.by_cell[cell]
    assert cell[changed].tolist() == [found.pareto_k.argmax()]


def test_loo_on_counts_equals_brute_force_refits():
    table, model = histograms((4, 6, 9, 7, 4), (2, 3, 5, 9, 11)), movie_model()
    total = variance = 0.0
    for row, k in np.ndindex(2, 5):
        less = table.copy()
        less.iloc[row, k] -= 1
        p = ogive.fit(model, less, seed=5 * row + k).predict_draws(table[row : row + 1])[:, 0, k]
        share = p.reshape(4, -1) / p.mean()
        total += table.iloc[row, k] * np.log(p.mean())
        variance += (table.iloc[row, k] * monte_carlo_error(share)) ** 2
    found = ogive.fit(model, table, seed=10).loo()
    allowed = 4 * np.sqrt(variance + found.mcse**2)
    assert abs(found.elpd - total) < allowed
    assert abs(found.elpd + found.p_loo - total) > allowed  # With nothing left out.


def test_a_fold_for_every_answer_is_exact_loo(here):
    found = ogive.kfold(MEANS, LONELY, len(LONELY), **here)
    assert abs(found.elpd - exact_loo().sum()) < 4 * found.mcse < 1


def test_counts_are_split_at_random_into_equal_folds():
    table = histograms((400, 600, 900, 700, 400), (200, 300, 500, 900, 1100))
    design = ogive.lower(movie_model(), table)
    split = fold_split(movie_model(), [design], table, 10, None, 0)
    assert np.array_equal(np.bincount(split.entry, split.count), design.source.count)
    assert set(np.bincount(split.fold, split.count)) == {600}
    parts = np.zeros((10, 10))
    parts[split.entry, split.fold] = split.count
    assert 0.001 < stats.chi2_contingency(parts).pvalue < 0.999


def test_a_new_group_has_its_effect_integrated_out(here):
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(6), 10)
    table = pd.DataFrame({"g": g, "y": rng.normal(0, 2, 6)[g] + rng.normal(size=60)})
    priors = {"location": "constant(0)", "scale": "constant(0)", "sd": "half_normal(3)"}
    model = ogive.Model("y ~ (1 | g)", family="gaussian", priors=priors)
    found = ogive.kfold(model, table, 6, by="g", **here)

    sd, y = np.linspace(0.01, 15, 3000)[:, None], table["y"].to_numpy()
    each = stats.norm.logpdf(table.groupby("g")["y"].mean(), 0, np.sqrt(sd**2 + 0.1))
    weights = stats.norm.logpdf(sd, 0, 3) + each.sum(axis=1, keepdims=True) - each
    weights -= logsumexp(weights, axis=0)
    exact = logsumexp(weights[:, g] + stats.norm.logpdf(y, 0, np.sqrt(sd**2 + 1)), axis=0)
    assert abs(found.elpd - exact.sum()) < 4 * found.mcse < 2
    assert abs(found.elpd - stats.norm.logpdf(y).sum()) > 4 * found.mcse  # An effect of zero.
    assert found.se == pytest.approx(np.sqrt(6 * np.bincount(g, exact).var(ddof=1)), rel=0.1)


def test_folds_are_ranked_like_loo_whether_or_not_a_model_has_the_factor(here):
    scores = {name: ogive.kfold(m, SURVEY, 3, by="item", **here) for name, m in MODELS.items()}
    grid = ogive.compare_grid(MODELS, SURVEY, folds=3, fold_by="item", **here)
    assert ogive.compare(scores).equals(grid.table.droplevel("backend"))
    assert grid.table.index[0] == ("slope", "gibbs") and "new groups of 'item'" in str(grid)
    with pytest.raises(ogive.ModelError, match="held out different answers"):
        ogive.compare(scores | {"other": ogive.kfold(MODELS["factor"], SURVEY, 3, **here)})


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"folds": 3, "fold_by": "f"}, "'f' is not pooled"),
        ({"folds": 13, "fold_by": "item"}, "12 groups of 'item' cannot fill 13 folds"),
        ({"folds": 3, "fold_by": "itme"}, "did you mean 'item'"),
        ({"fold_by": "item"}, "number of folds"),
        ({"folds": 1}, "at least 2"),
        ({"refits": -1}, "at least 0"),
        ({"backends": ["albert-chib"]}, "Nothing could be compared.*albert-chib fits only"),
    ],
)
def test_bad_requests_are_refused(options, reason, here):
    with pytest.raises(ogive.OgiveError, match=reason):
        ogive.compare_grid(MODELS, SURVEY, **options, **here)


def test_a_grid_names_the_group_that_drives_the_difference(here):
    table = histograms(*[(10, 20, 40, 20, 10)] * 3, (40, 8, 4, 8, 40))
    models = {
        "unequal": movie_model(),
        "logit": replace(movie_model(), scale="1", link="logit"),
        "none": ogive.Model("counts(n1:n5) ~ 1"),
    }
    grid = ogive.compare_grid(models, table, ["gibbs", "albert-chib"], **here)
    on_gibbs = grid.table.xs("gibbs", level="backend")
    direct = ogive.compare(
        {name: ogive.fit(m, table, seed=1) for name, m in models.items()}, refits=20
    )
    pd.testing.assert_frame_equal(on_gibbs, direct, check_dtype=False)
    assert "albert-chib fits only" in grid.failures["logit", "albert-chib"]
    assert np.isnan(grid.table.loc[("logit", "albert-chib"), "elpd"])
    assert ("unequal", "albert-chib") in grid.scores
    drivers = grid.drivers("Descrip")
    assert drivers.index[0] == "g3" and set(drivers["n"]) == {100}
    sums = drivers.groupby("model")["elpd_diff"].sum()
    assert sums.to_dict() == pytest.approx(on_gibbs["elpd_diff"][1:].to_dict())


def test_a_backend_whose_process_dies_does_not_stop_the_others():
    def dies(design, settings):
        os._exit(1)

    def gibbs(design, settings):
        return load_backend("gibbs").sample(design, settings).values

    grid = ogive.compare_grid({"factor": MODELS["factor"]}, SURVEY, [dies, gibbs])
    assert grid.table["converged"].to_dict() == {
        ("factor", "gibbs"): True,
        ("factor", "dies"): False,
    }
    assert "crashed" in grid.problems[0]


def test_the_command_prints_the_ranking_and_its_drivers(tmp_path, capsys):
    SURVEY.to_csv(tmp_path / "survey.csv", index=False)
    words = ["compare", str(tmp_path / "survey.csv"), "y ~ 1", "y ~ x", "--folds", "2"]
    assert main([*words, "--drivers", "rater", "--json", "--quiet"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [row["model"] for row in found["kfold"]] == ["y ~ x", "y ~ 1"]
    parts = sum(row["elpd_diff"] for row in found["drivers"])
    assert parts == pytest.approx(found["kfold"][1]["elpd_diff"])
