import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from tables import histograms, movie_model, survey

import ogive
from ogive.cli import main

TABLE = survey(rows=500)


@cache
def fit(formula):
    return ogive.fit(ogive.Model(formula), TABLE, seed=1)


def log_likelihood():
    """Of `y ~ x`, as another package would work it out: [chain, draw, answer]."""
    posterior, y = fit("y ~ x").idata.posterior, TABLE["y"].to_numpy()
    cuts = np.pad(posterior["thresholds"], [(0, 0), (0, 0), (1, 1)], constant_values=np.inf)
    cuts[..., 0] = -np.inf
    mu = posterior["x"].values[..., None] * TABLE["x"].to_numpy()
    return np.log(ndtr(cuts[..., y] - mu) - ndtr(cuts[..., y - 1] - mu))


def test_a_foreign_log_likelihood_scores_as_the_same_fit_of_ours():
    values, other = log_likelihood(), {"f": fit("y ~ f")}
    expected = ogive.compare(other | {"x": fit("y ~ x")}).drop(columns="mcse")
    for source in values, values.reshape(4000, -1), {"log_lik": values}, fit("y ~ x").to_arviz():
        found = ogive.compare(other | {"x": source}).drop(columns="mcse")
        pd.testing.assert_frame_equal(found, expected, atol=1e-3)


def test_answers_that_cannot_be_paired_are_not_paired_in_silence():
    ours, values = {"ours": fit("y ~ x")}, log_likelihood()
    with pytest.warns(UserWarning, match="another order"):
        ogive.compare(ours | {"theirs": values[..., ::-1]})
    for source, reason in [
        (values[..., 1:], "499 values"),
        (fit("y ~ x").to_arviz().isel(answer=slice(None, None, -1)), "observed data"),
        (fit("y ~ x").idata, "'log_lik'"),
        (values + 2, "a density"),
    ]:
        with pytest.raises(ogive.DataError, match=reason):
            ogive.compare(ours | {"theirs": source})


def test_counts_take_a_value_for_each_answer_or_each_entry():
    own = ogive.fit(movie_model(), histograms((40, 0, 90, 70, 40), (20, 30, 50, 90, 110)), seed=1)
    counts, each = own.loo().table["answers"].to_numpy(), own.to_arviz().log_likelihood["y"].values
    by_entry = each[..., counts.cumsum() - 1]
    table = ogive.compare({"ours": own, "answers": each, "entries": by_entry})
    assert np.ptp(table["elpd"]) < 1e-3 and np.ptp(table["p_loo"]) < 1e-3
    with pytest.raises(ogive.DataError, match="multiplied by the counts"):
        ogive.compare({"ours": own, "brms": by_entry * counts})


def test_stacked_predictions_are_the_mixture():
    fits, rows = {"x": fit("y ~ x"), "item": fit("y ~ (1 | item)")}, TABLE.head(6)
    stacked = ogive.stack(fits)
    assert stacked.weights.to_dict() == pytest.approx(ogive.compare(fits)["weight"].to_dict())
    assert stacked.weights.min() > 0.1
    for keywords in {}, {"by": "h"}:
        found, draws = stacked.predict(rows, **keywords), stacked.predict_draws(rows, **keywords)
        own = {name: one.predict_draws(rows, **keywords)[..., -1] for name, one in fits.items()}
        mean = sum(stacked.weights[name] * x.mean(axis=0) for name, x in own.items())
        np.testing.assert_allclose(found["expected"], mean)
        np.testing.assert_allclose(
            found["expected_upper"], np.quantile(draws[..., -1], 0.975, axis=0)
        )
        below = sum(
            stacked.weights[k] * (x < found["expected_upper"].values) for k, x in own.items()
        )
        assert np.abs(below.mean(axis=0) - 0.975).max() < 4 * np.sqrt(0.025 / 2000)
    gap = stacked.predict(rows.assign(x=[np.nan, *rows["x"][1:]]))
    assert gap["expected_lower"].isna().tolist() == [True] + [False] * 5
    with pytest.raises(ogive.ModelError, match="`weights`"):
        ogive.stack(fits, {"x": 1})


def test_loo_calibration_passes_the_true_model_and_shows_a_wrong_one():
    truth = ogive.Model("y ~ z", link="cloglog", levels=[1, 2, 3])
    rows = pd.DataFrame({"z": np.linspace(-2, 2, 200).repeat(50)})
    table = ogive.simulate(truth, rows, {"z": 1.5, "thresholds": [-1, 1]}, seed=1)
    right, wrong = (
        ogive.fit(ogive.Model("y ~ z", link=link), table, seed=1) for link in ("cloglog", "loglog")
    )
    found = right.loo_calibration(0.999)
    assert (found["n"].groupby("category").sum() == 10_000).all()
    assert (found["n"] * found["observed"]).groupby("category").sum().round().tolist() == [
        *table["y"].value_counts().sort_index()
    ]
    assert not found["outside"].any() and wrong.loo_calibration(0.999)["outside"].sum() > 5
    assert len(ogive.plots.loo_calibration(wrong).axes) == 3


def test_loo_calibration_holds_each_answer_out():
    """With a parameter for every four answers of pure noise, only held-out ones show the truth."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": rng.integers(2, size=1200), "g": np.arange(1200) // 4})
    model = ogive.Model("y ~ (1 | g)", priors={"sd": "uniform(0.9, 1)"})
    found = ogive.fit(model, table, seed=1).loo_calibration().xs(1, level="category")
    assert found["predicted"].max() > 0.7
    assert (np.abs(found["observed"] - 0.5) < 4 * np.sqrt(0.5 / found["n"])).all()


def test_the_commands(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("table.csv", index=False)
    TABLE.head(3).to_csv("new.csv", index=False)
    fit("y ~ x").to_arviz().to_netcdf("theirs.nc")
    words = ["table.csv", "y ~ x", "--json", "--quiet", "--seed", "1"]
    assert (
        main(["compare", "y ~ f", *words, "--log-lik", "pymc=theirs.nc", "--predict", "new.csv"])
        == 0
    )
    printed = json.loads(capsys.readouterr().out)
    elpd = {row["model"]: row["elpd"] for row in printed["with_others"]}
    assert (
        elpd["pymc"] == pytest.approx(elpd["y ~ x"], abs=0.3) and len(printed["predictions"]) == 3
    )
    assert main(["fit", *words, "--loo-calibration"]) == 0
    assert json.loads(capsys.readouterr().out)["loo_calibration"][0]["category"] == 1
