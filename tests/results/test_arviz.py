"""A fit in ArviZ."""

from functools import cache

import arviz as az
import matplotlib
import numpy as np
import pytest
from tables import histograms, movie_model, survey

import ogive
from ogive.models import reference

TABLE = survey(rows=300).set_axis([f"id{at}" for at in range(300)])
TABLE.loc["id1", "x"] = np.nan
CASES = {
    "rows": (ogive.Model("y ~ x + f + (1 | item)"), TABLE),
    "flat": (ogive.Model("y ~ x"), TABLE),
    "counts": (movie_model(), histograms((40, 0, 90, 70, 40), (20, 30, 50, 90, 110))),
    "gaussian": (ogive.Model("score ~ x", family="gaussian"), TABLE),
    "items": (
        ogive.Model("items(y, w) ~ x", thresholds_by="item", reverse=["w"]),
        TABLE.assign(w=5 - TABLE["y"]),
    ),
}


@cache
def fit(name):
    return ogive.fit(*CASES[name], seed=1)


def test_summary_and_sample_stats():
    own, idata = fit("rows").summary(), fit("rows").idata
    theirs = az.summary(idata, round_to=8).loc[own.index]
    np.testing.assert_allclose(theirs["mean"].astype(float), own["mean"], atol=1e-6)
    np.testing.assert_allclose(theirs["ess_bulk"].astype(float), own["ess_bulk"], rtol=0.02)
    expected = reference.log_density(fit("rows").design, fit("rows").draws.values)
    np.testing.assert_allclose(idata.sample_stats["lp"], expected, atol=1e-4)
    assert not idata.sample_stats["diverging"].any()


@pytest.mark.parametrize("name", ["rows", "counts", "gaussian", "items"])
def test_loo_is_ours_and_predictions_follow_the_model(name):
    tree, own = fit(name).to_arviz(), fit(name).loo()
    assert az.loo(tree).elpd == pytest.approx(own.elpd, abs=0.1)
    assert own.pointwise @ own.table["answers"] == pytest.approx(own.elpd)
    observed, predicted = tree.observed_data["y"].values, tree.posterior_predictive["y"].values
    if name == "gaussian":
        mean = fit(name).predict(TABLE.dropna())["expected"].to_numpy()
        errors = (predicted.mean(axis=(0, 1)) - mean) / predicted.std(axis=(0, 1))
    else:  # An answer is predicted to be as it was, as often as its likelihood says.
        p = np.exp(tree.log_likelihood["y"].values)
        errors = ((predicted == observed) - p).mean(axis=(0, 1)) / np.sqrt(
            (p * (1 - p)).mean(axis=(0, 1))
        )
    assert np.abs(errors).max() * np.sqrt(4000) < 4.5


def test_answers_and_pointwise_scores_have_the_tables_labels(tmp_path):
    kept, observed = TABLE.dropna(), fit("rows").to_arviz().observed_data
    assert observed["row"].values.tolist() == kept.index.tolist()
    assert observed["y"].values.tolist() == kept["y"].tolist()
    assert fit("rows").loo().pointwise.index.tolist() == kept.index.tolist()
    assert fit("items").to_arviz().observed_data["y"][:2].values.tolist() == [
        y := kept["y"].iloc[0],
        5 - y,
    ]
    table = fit("counts").loo().table
    assert table.loc[(1, "n4"), "answers"] == 90 and (0, "n2") not in table.index
    fit("rows").save(tmp_path / "fit.nc")
    assert ogive.load(tmp_path / "fit.nc").loo().pointwise.index[:2].tolist() == [0, 2]
    fit("items").to_arviz().to_netcdf(str(tmp_path / "whole.nc"))


def test_compare_is_ours():
    fits = {name: fit(name) for name in ("flat", "rows")}
    own, theirs = ogive.compare(fits), az.compare({k: x.to_arviz() for k, x in fits.items()})
    assert theirs.index.tolist() == own.index.tolist() == ["rows", "flat"]
    np.testing.assert_allclose(theirs["weight"], own["weight"], atol=0.02)


def test_a_matrix_past_the_limit_is_refused():
    with pytest.raises(ogive.ModelError, match=r"284,671 answers.*`fit.loo\(\)`"):
        ogive.fit(movie_model(), ogive.movies(), seed=1).to_arviz()


def test_trace_energy_and_predictive_plots():
    matplotlib.use("agg")
    nuts = ogive.fit(*CASES["flat"], "numpyro", chains=2, draws=500, seed=1)
    drawn = [az.plot_trace(fit("flat").idata), az.plot_energy(nuts.idata)]
    drawn.append(az.plot_ppc_rootogram(fit("flat").to_arviz()))
    for plot in drawn:
        figure = plot.viz["figure"].item()
        assert any(axes.has_data() for axes in figure.axes)
    matplotlib.pyplot.close("all")
