"""The other families and terms, from the formula to summaries, LOO, saved fits and commands."""

import json
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from montecarlo import errors_of_mean
from scipy import special, stats
from tables import rdataset, research_survey, stem_cells

import ogive
from ogive import DataError, Model, ModelError
from ogive.cli import main
from ogive.comparisons.models.variants import variants
from ogive.models import reference
from ogive.models.outputs import from_user, to_user
from ogive.results.loo import monte_carlo_error

R = json.loads((Path(__file__).parents[1] / "likelihood" / "r_families.json").read_text())
TABLE = research_survey(rows=300)
MODELS = {
    "sequential": Model("y ~ cs(x) + f + (1 | item)", family="sequential", scale="h"),
    "adjacent": Model("y ~ x + cs(f)", family="adjacent", link="logit", thresholds_by="h"),
    "nominal": Model("y ~ cs(x) + mo(grade)"),
    "curves": Model("y ~ s(x) + ns(z, 2) + offset(w / 10)", thresholds="equidistant"),
    "correlated": Model("y ~ x + (1 + x + h | item)", link="logit", thresholds="symmetric"),
    "weighted": Model("y ~ x + I(x * z) + f", sampling_weights="w"),
}


@cache
def fit(name):
    return ogive.fit(MODELS[name], TABLE, seed=1)


def drawn(name):
    """The draws by name, with the chains joined."""
    posterior = fit(name).idata.posterior
    return {k: x.values.reshape(-1, *x.shape[2:]) for k, x in posterior.data_vars.items()}


def test_sequential_predictions_follow_from_the_reported_parameters():
    d, row = drawn("sequential"), {"x": 12.5, "f": "b", "h": "v", "item": "i0"}
    slopes = np.column_stack([d[f"cs(x, {k}|{k + 1})"] for k in (1, 2, 3)])
    mu = 12.5 * slopes + d["f"][:, :1] + d["1|item"][:, :1]
    stop = stats.norm.cdf((d["thresholds"] - mu) / np.exp(d["scale.h"]))
    reached = np.insert(np.cumprod(1 - stop, axis=1), 0, 1, axis=1)
    expected = reached * np.insert(stop, 3, 1, axis=1)
    found = fit("sequential").predict(pd.DataFrame([row])).loc[0, "p_1":"p_4"]
    assert found.tolist() == pytest.approx(expected.mean(axis=0), abs=1e-9)


def test_adjacent_predictions_follow_from_the_reported_parameters():
    d, row = drawn("adjacent"), {"x": 8.0, "f": "c", "h": "v"}
    shifts = np.column_stack([d[f"cs(f, {k})"][:, 1] for k in (1, 2, 3)])
    log_odds = 8 * d["x"][:, None] + shifts - d["thresholds"][:, 3:]
    expected = special.softmax(np.insert(log_odds.cumsum(axis=1), 0, 0, axis=1), axis=1)
    found = fit("adjacent").predict(pd.DataFrame([row])).loc[0, "p_1":"p_4"]
    assert found.tolist() == pytest.approx(expected.mean(axis=0), abs=1e-9)


def test_a_new_groups_correlated_effects_are_averaged_over_at_the_users_origin():
    d, rows = drawn("correlated"), pd.DataFrame({"x": [3.0], "h": "v"})
    names, z = ["1|item", "x|item", "h=v|item"], [1.0, 3.0, 1.0]
    parts = [d[f"sd({name})"] * weight for name, weight in zip(names, z, strict=True)]
    variance = sum(part**2 for part in parts) + sum(
        2 * d[f"cor({names[k]}, {names[j]})"] * parts[j] * parts[k]
        for j, k in [(1, 0), (2, 0), (2, 1)]
    )
    nodes, weights = special.roots_hermitenorm(60)
    mu = 3 * d["x"] + nodes[:, None] * np.sqrt(variance)
    each = weights @ special.expit(d["thresholds"][:, 0] - mu) / weights.sum()
    assert fit("correlated").predict(rows)["p_1"].item() == pytest.approx(each.mean(), abs=2e-4)
    unseen = fit("correlated").predict(rows.assign(item="new"))["p_1"].item()
    assert unseen == pytest.approx(each.mean(), abs=4 * 0.5 / np.sqrt(len(each)))


@pytest.mark.parametrize("name", MODELS)
def test_effects_see_through_to_the_column(name):
    """Against the change in the predictions for all rows, with the groups left out."""
    rows = TABLE.drop(columns="item").assign(share=TABLE["w"] if name == "weighted" else 1.0)
    high, low = (
        fit(name).predict(rows.assign(x=rows["x"] + step), weights="share")["expected"].item()
        for step in (1e-4, -1e-4)
    )
    effect = fit(name).effects().loc[("x", "per unit", "expected"), "mean"]
    assert effect == pytest.approx((high - low) / 2e-4, rel=0.02, abs=1e-4)
    assert len(fit(name).conditional("x")) == 25


@pytest.mark.parametrize("name", MODELS)
def test_it_converges_is_saved_simulates_and_reports(name, tmp_path):
    found = fit(name)
    assert found.converged and not found.check().misses
    assert from_user(found.design, to_user(found.design, found.canonical)) == pytest.approx(
        found.canonical
    )
    found.save(tmp_path / "fit.nc")
    loaded = ogive.load(tmp_path / "fit.nc")
    assert loaded.model == found.model and repr(loaded) == repr(found)
    assert loaded.predict(TABLE.head()).equals(found.predict(TABLE.head()))
    assert loaded.unchecked_loo.elpd == pytest.approx(found.unchecked_loo.elpd)
    truth = {key: values[0] for key, values in drawn(name).items()}
    used = ogive.simulate(found.model, TABLE, truth, seed=1).attrs["parameters"]
    assert all(np.allclose(used[key], truth[key]) for key in truth)
    ogive.write_report(found, tmp_path / "report")
    assert "“x”" in (tmp_path / "report" / "report.html").read_text()


def test_structured_thresholds_are_all_reported():
    even = fit("curves").summary()["mean"].filter(like="thresholds")
    assert len(even) == 3 and np.diff(even, 2) == pytest.approx(0)


def test_cumulative_cs_refuses_a_row_where_thresholds_cross():
    cuts = drawn("nominal")["thresholds"]
    slopes = np.column_stack([drawn("nominal")[f"cs(x, {k}|{k + 1})"] for k in (1, 2, 3)])
    assert all(np.diff(cuts - x * slopes).min() > 0 for x in TABLE["x"].agg(["min", "max"]))
    with pytest.raises(DataError, match="'x' is 60, beyond the fitted range"):
        fit("nominal").predict(pd.DataFrame({"x": [10, 60], "grade": 1}))


def test_a_smooth_finds_a_wave_that_a_line_misses():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.uniform(0, 6, 800)})
    table["y"] = np.digitize(np.sin(2 * table["x"]) + rng.normal(size=800), [-1, 0, 1])
    smooth, line = (ogive.fit(Model(f"y ~ {term}"), table, seed=1) for term in ("s(x)", "x"))
    for found, covers in (smooth, True), (line, False):
        along = found.conditional("x")
        truth = stats.norm.sf(np.array([-1, 0, 1]) - np.sin(2 * along.index.values[:, None])).sum(1)
        inside = along["expected_lower"].le(truth) & along["expected_upper"].ge(truth)
        assert (inside.mean() > 0.8) == covers


@pytest.mark.parametrize(
    ("case", "model", "table"),
    [
        ("soup_correlated", Model("SURENESS ~ PROD + (1 + PROD | RESP)"), ("ordinal", "soup")),
        (
            "sleepstudy",
            Model("Reaction ~ Days + (Days | Subject)", family="gaussian"),
            ("lme4", "sleepstudy"),
        ),
    ],
)
def test_correlated_effects_are_rs(case, model, table):
    summary, theirs = ogive.fit(model, rdataset(*table), seed=1).summary(), R[case]
    sds, cor = (theirs[key]["RESP"] if "soup" in case else theirs[key] for key in ("sd", "cor"))
    own = summary.filter(regex=r"^(sd|cor)\(", axis=0)
    assert (abs(own["mean"] - [*sds.values(), cor]) < own["sd"]).all()
    assert (own["sd"] < 0.4 * abs(own["mean"])).iloc[:2].all()


@pytest.mark.parametrize("eta", [1, 3])
def test_prior_draws_of_correlations_have_lkjs_variance(eta):
    model = Model("y ~ (1 + x + f | item)", priors={"cor": f"lkj({eta})"})
    design = ogive.lower(model, TABLE)
    values = design.split(reference.draw_prior(design, 20_000, np.random.default_rng(0)))
    squares = np.stack([values[name] ** 2 for name in design.correlations[0].names], -1)[None]
    assert errors_of_mean(squares, 1 / (2 * eta + 3)).max() < 4
    assert errors_of_mean(squares, 1 / (2 * eta + 2)).min() > 4


@pytest.mark.parametrize("family", ["sequential", "adjacent"])
def test_loo_equals_refits_without_each_answer(family):
    table = pd.DataFrame({"g": np.repeat([*"ab"], 3), "y": [1, 2, 3] * 2, "n": [6, 4, 3, 2, 5, 7]})
    model = Model("y ~ g", family=family, weights="n")
    whole = ogive.fit(model, table, draws=5000, seed=1)
    errors, in_sample = [], []
    for at, y in table["y"].items():
        rest = ogive.fit(
            model, table.assign(n=table["n"] - (table.index == at)), draws=5000, seed=2
        )
        p = rest.predict_draws(table.loc[[at]])[:, 0, y - 1].reshape(4, -1, 1)
        found = np.exp(whole.loo().pointwise[at])
        # That is one over the mean of these weights, and a rare answer's make it the noisier.
        weights = 1 / whole.predict_draws(table.loc[[at]])[:, 0, y - 1].reshape(4, -1)
        error = np.hypot(monte_carlo_error(p[..., 0]), found**2 * monte_carlo_error(weights))
        errors.append(abs(p.mean() - found) / error)
        in_sample.append(abs(p.mean() - whole.predict(table)[f"p_{y}"][at]) / error)
    assert np.max(errors) < 4 < np.min(in_sample)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ x + cs(x)", {"family": "adjacent"}, r"cs\(x\) includes x"),
        ("y ~ cs(f)", {"scale": "f"}, "'scale.f' is not identified"),
        ("y ~ cs(f) + cs(x)", {}, r"takes one cs\(\) term"),
        ("y ~ cs(f)", {"thresholds_by": "h"}, "could cross"),
        ("y ~ cs(h)", {"thresholds_by": "h", "family": "sequential"}, "not identified"),
        ("y ~ x", {"scale": "cs(f)"}, "main formula"),
        ("y ~ x", {"family": "adjacent", "link": "stable"}, "cannot have the stable link"),
        ("y ~ x", {"family": "sequential", "thresholds": "pinned"}, "pinned thresholds"),
        ("y ~ s(x):f", {}, r"s\(\) can only be added"),
        ("y ~ (mo(grade) | item)", {}, r"mo\(\) can only be added"),
        ("y ~ mo(f)", {}, "needs the order of 'f'"),
        ("y ~ mo(grade) + C(grade)", {}, "not identified"),
        ("y ~ ns(grade, 8)", {}, "too few distinct values"),
        ("y ~ ns(x)", {}, "degrees of freedom"),
        ("y ~ I(x + os.system(1))", {}, "no function 'os.system'"),
        ("y ~ I(1 / grade)", {}, "where column 'grade' is 0"),
        ("y ~ (x | item)", {"priors": {"sd": "constant(1)"}}, r"\|\| group"),
        ("y ~ x", {"sampling_weights": "z"}, "cannot be negative"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(formula, options, words):
    with pytest.raises((ModelError, DataError), match=words):
        ogive.lower(Model(formula, **options), TABLE)


def test_double_bars_and_separate_bars_stay_independent():
    def correlated(terms):
        return [one.terms for one in ogive.lower(Model(f"y ~ {terms}"), TABLE).correlations]

    assert correlated("(1 + x || item)") == correlated("(1 | item) + (0 + x | item)") == []
    assert correlated("(x | item) + (z | rater)") == [("1|item", "x|item"), ("1|rater", "z|rater")]


def test_weighted_folds_and_what_needs_whole_answers():
    weighted = fit("weighted")
    folds = ogive.kfold(weighted.model, TABLE, folds=10, draws=200)
    assert folds.split.count.sum() == pytest.approx(weighted.design.cells.count.sum())
    assert folds.elpd == pytest.approx(weighted.loo().elpd, abs=5)
    items = ogive.item_response("y", person="rater", item="item", sampling_weights="w")
    refused = partial(ogive.calibrate, weighted.model, TABLE), partial(ogive.lower, items, TABLE)
    for call in weighted.to_arviz, *refused:
        with pytest.raises(ModelError, match="needs whole answers"):
            call()


def test_assumptions_find_the_one_that_is_false(tmp_path, capsys):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"f": rng.choice([*"ab"], 1500), "g": rng.choice([*"uv"], 1500)})
    noise, mu = rng.normal(size=1500), (table["f"] == "b") * 0.5 + (table["g"] == "v") * 0.3
    table["y"] = np.digitize(mu + noise, [-1, 0, 0.5, 1.5])
    assert ogive.assumptions(Model("y ~ f + g"), table, seed=1).sentence.startswith(
        "None of the 10"
    )
    table["y"] = np.digitize(mu + noise * np.where(table["g"] == "v", 1.6, 1), [-1, 0, 0.5, 1.5])
    table.to_csv(path := tmp_path / "table.csv", index=False)
    assert main(["assumptions", str(path), "y ~ f + g", "--seed", "1", "--json", "--quiet"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert sorted(result["better"]) == ["cs(g)", "scale by g"]
    assert result["models"]["scale by g"]["scale"] == "1 + g"


def test_assumptions_undo_what_a_model_has_and_say_what_they_skip():
    model = Model("support ~ cs(belief)", weights="n")
    result = ogive.assumptions(model, stem_cells(), seed=1)
    with_prior = replace(model, formula="support ~ belief", priors={"belief": "normal(0, 1)"})
    assert all(ogive.lower(change(), stem_cells()) for _, change in variants(with_prior))
    assert "not identified" in result.skipped["scale by belief"]
    plain = ogive.fit(replace(model, formula="support ~ belief"), stem_cells(), seed=1)
    assert result.table.loc["proportional belief", "elpd"] == pytest.approx(plain.loo().elpd)
