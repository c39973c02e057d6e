"""One rule for every summary: populations, nesting, simple effects, ranks and censuses."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats
from tables import histograms, movie_model, rdataset, shared, survey

import ogive
from ogive import Model
from ogive.cli import main

ENDS = ["", "_lower", "_upper"]


def draws(fit, name):
    return fit.values[..., fit.names.index(name)].ravel()


def described(values, middle=np.mean):
    return pytest.approx([middle(values), *np.quantile(values, [0.025, 0.975])], abs=1e-6)


def of(row, name):
    return [row[name + end] for end in ENDS]


def effect(table, *key):
    return table.sort_index().loc[key, ["mean", "lower", "upper"]].tolist()


def logit_shares(fit, mu):
    """[draw, row, category], from mu [draw, row]."""
    cuts = np.column_stack(
        [draws(fit, name) for name in fit.names if name.startswith("thresholds")]
    )
    return np.diff(special.expit(cuts[:, None] - mu[..., None]), prepend=0, append=1)


def superiority(a, b):
    size = a.shape[-1]
    return np.einsum("drj,drk,jk->dr", a, b, np.tri(size, k=-1) + np.eye(size) / 2)


def test_the_arthritis_trial_by_hand():
    table = rdataset("vcd", "Arthritis").fillna({"Improved": "None"})
    model = Model(
        "Improved ~ Treatment * Sex + Age", link="logit", levels=["None", "Some", "Marked"]
    )
    fit = ogive.fit(model, table, seed=1)
    male, age = (table["Sex"] == "Male").to_numpy(), draws(fit, "Age")
    base = np.outer(age, table["Age"]) + np.outer(draws(fit, "Sex[Male]"), male)
    gain = draws(fit, "Treatment[Treated]")[:, None]
    gain = gain + np.outer(draws(fit, "Treatment:Sex[Treated:Male]"), male)
    treated, placebo = logit_shares(fit, base + gain), logit_shares(fit, base)
    overall, by_sex = fit.contrasts("Treatment").iloc[0], fit.contrasts(by="Sex")
    for rows, found in (male | ~male, overall), (male, by_sex.loc["Male"].iloc[0]):
        assert of(found, "expected") == described((treated - placebo)[:, rows].mean(1) @ [1, 2, 3])
        assert of(found, "superiority") == described(superiority(treated, placebo)[:, rows].mean(1))
        assert of(found, "odds_ratio") == described(np.exp(gain[:, rows].mean(1)), np.median)
    change = (treated - placebo)[:, male, 2].mean(axis=1)
    simple = fit.effects(by="Sex")
    assert effect(simple, "Male", "Treatment", "Treated vs Placebo", "p_Marked") == described(
        change
    )
    marked = logit_shares(fit, base + gain * (table["Treatment"] == "Treated").to_numpy())[..., 2]
    slope = (marked * (1 - marked)).mean(axis=1) * age
    assert effect(fit.effects(), "Age", "per unit", "p_Marked") == described(slope)


def test_the_housing_survey_by_hand():
    table = rdataset("MASS", "housing")
    model = Model(
        "Sat ~ Infl + Cont", link="logit", weights="Freq", levels=["Low", "Medium", "High"]
    )
    fit = ogive.fit(model, table, seed=1)
    weight, gain = table["Freq"] / table["Freq"].sum(), draws(fit, "Infl[Low]")
    base = np.outer(draws(fit, "Cont[Low]"), table["Cont"] == "Low")
    low, high = logit_shares(fit, base + gain[:, None]), logit_shares(fit, base)
    found = fit.contrasts("Infl").loc["Low", "High"]
    assert of(found, "expected") == described((low - high) @ [1, 2, 3] @ weight)
    assert of(found, "superiority") == described(superiority(low, high) @ weight)
    assert of(found, "odds_ratio") == described(np.exp(gain), np.median)
    assert effect(fit.effects(), "Infl", "Low vs High", "p_Low") == described(
        (low - high)[..., 0] @ weight
    )


@pytest.mark.parametrize("groups", ["population", "typical"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"link": "logit", "scale": "h + (1 | item)"},
        {"family": "gaussian"},
        {"thresholds_by": "f"},
    ],
)
def test_every_method_gives_the_same_number(options, groups):
    table = survey(120).assign(x=lambda t: np.round(t["x"] / 3))
    formula = f"{'score' if 'family' in options else 'y'} ~ x * h + (1 + h + x | rater)"
    fit, asked = ogive.fit(Model(formula, **options), table, draws=60, seed=1), {"groups": groups}
    rows = table[["x", "h", "f"]].assign(one=1)

    def average(**changes):
        return fit.predict_draws(rows.assign(**changes), weights="one", **asked)[:, 0, -1]

    with pytest.warns(ogive.ConvergenceWarning):
        change = described(average(h="v") - average(h="u"))
        assert of(fit.contrasts("h", **asked).iloc[0], "expected") == change
        assert effect(fit.effects(**asked), "h", "v vs u", "expected") == change
        assert of(fit.groups("h", **asked).loc["v"], "expected") == described(average(h="v"))
        assert of(fit.conditional("x", **asked).loc[3], "expected") == described(average(x=3))
        slope = (average(x=rows["x"] + 1e-4) - average(x=rows["x"] - 1e-4)) / 2e-4
        assert effect(fit.effects(**asked), "x", "per unit", "expected") == described(slope)


@pytest.mark.parametrize(
    ("link", "cdf"),
    [("probit", special.ndtr), ("logit", special.expit), ("cauchit", stats.cauchy.cdf)],
)
def test_the_population_is_the_integral_over_the_groups(link, cdf):
    priors = {"sd": "constant(2.5)", "scale": "constant(0)"}
    fit = ogive.fit(Model("y ~ z + (1 | rater)", link=link, priors=priors), survey(), seed=1)
    edges = draws(fit, "thresholds[1|2]") - draws(fit, "z")
    at = np.argmax(np.abs(edges))  # At zero, the population and a typical group are alike.
    z = edges[at]
    exact = integrate.quad(lambda u: cdf(z - u) * stats.norm.pdf(u, 0, 2.5), -25, 25)[0]
    assert fit.predict_draws({"z": [1]})[at, 0, 0] == pytest.approx(exact, abs=5e-5)
    assert fit.predict_draws({"z": [1]}, groups="typical")[at, 0, 0] == pytest.approx(cdf(z))
    assert abs(exact - cdf(z)) > 0.01


def experiment(seed):
    """30 people rate 24 items. The condition moves each person and item, but not their average."""
    rng = np.random.default_rng(seed)
    subj, item = np.divmod(np.arange(720), 24)
    treated = (subj + item) % 2
    latent = rng.normal(0, 0.5, 30)[subj] + rng.normal(0, 0.5, 24)[item] + rng.normal(size=720)
    latent += treated * (rng.normal(0, 0.7, 30)[subj] + rng.normal(0, 0.4, 24)[item])
    y = np.digitize(latent, [-1.5, -0.5, 0.5, 1.5]) + 1
    return pd.DataFrame({"y": y, "A": np.array([*"ab"])[treated], "subj": subj, "item": item})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ogive.ConvergenceWarning")
def test_a_true_null_is_seldom_rejected_under_random_slopes():
    model, rejected = Model("y ~ A + (1 + A | subj) + (1 + A | item)"), []
    for seed in range(100):
        table = experiment(seed)
        fit = ogive.fit(model, table, chains=1, draws=300, seed=seed)
        contrast = fit.contrasts("A").iloc[0]
        sampled = [fit.predict_draws(table.assign(A=level))[..., -1].mean(1) for level in "ab"]
        intervals = {
            "mu": of(contrast, "mu")[1:],
            "expected": of(contrast, "expected")[1:],
            "superiority": np.array(of(contrast, "superiority")[1:]) - 0.5,
            "effects": effect(fit.effects(), "A", "b vs a", "expected")[1:],
            "typical": effect(fit.effects(groups="typical"), "A", "b vs a", "expected")[1:],
            "control": np.quantile(sampled[1] - sampled[0], [0.025, 0.975]),  # These people only.
        }
        rejected.append({name: low * high > 0 for name, (low, high) in intervals.items()})
    counts = pd.DataFrame(rejected).sum()
    assert counts.drop("control").max() <= 10 < counts["control"]


def test_the_slope_of_a_logarithm_is_exact():
    rng = np.random.default_rng(0)
    x = 10 ** rng.uniform(0, 9, 5000)
    table = pd.DataFrame({"x": x, "y": 0.2 * np.log(x) + rng.normal(size=5000)})
    fit = ogive.fit(Model("y ~ log(x)", family="gaussian"), table, seed=1)
    slope = draws(fit, "log(x)") * np.mean(1 / x)
    assert effect(fit.effects(), "x", "per unit", "expected") == described(slope)

    fit = ogive.fit(Model("y ~ log(x)"), table[:300].assign(y=lambda t: t["y"] > 2), seed=1)
    z = draws(fit, "thresholds[False|True]")[:, None] - np.outer(
        draws(fit, "log(x)"), np.log(x[:300])
    )
    slope = (stats.norm.pdf(z) / x[:300]).mean(axis=1) * draws(fit, "log(x)")
    assert effect(fit.effects(), "x", "per unit", "expected") == described(slope)


def test_a_root_with_zeros_has_a_finite_change():
    table = survey().assign(x=np.arange(400) % 9)
    fit = ogive.fit(Model("y ~ sqrt(x)"), table, seed=1)
    change = np.diff(fit.predict_draws({"x": [2, 6]})[..., -1])[:, 0]
    assert effect(fit.effects(), "x", "6 vs 2", "expected") == described(change)


@pytest.mark.parametrize("formula", ["(1 | school / room)", "(1 | school) + (1 | room)"])
def test_a_room_carries_its_school(formula):
    rng, room = np.random.default_rng(0), np.arange(720) % 18
    latent = np.linspace(-1, 1, 6)[room // 3] + rng.normal(0, 0.2, 18)[room] + rng.normal(size=720)
    table = pd.DataFrame({"y": np.digitize(latent, [-1, 0, 1]), "school": room // 3, "room": room})
    fit = ogive.fit(Model(f"y ~ {formula}"), table, seed=1)
    both = fit.predict_draws({"school": [0, 5], "room": [0, 17]})
    found = fit.contrasts("room", against=0).loc[17, 0]
    assert of(found, "expected") == described(np.diff(both[..., -1])[:, 0])
    assert found["expected_lower"] > 0.5
    assert fit.groups("room").loc[17, "rank"] < fit.groups("room").loc[0, "rank_lower"]
    assert np.array_equal(fit.predict_draws({"room": [0, 17]}), both)
    assert fit.contrasts("room", by="school").index[-1] == (5, 17, 16)


def test_groups_with_their_own_thresholds_are_ranked():
    counts = [40, 54, 119, 55, 25, 41, 135, 71, 23, 31, 113, 122]
    beliefs = np.repeat(["fundamentalist", "moderate", "liberal"], 4)
    table = pd.DataFrame({"belief": beliefs, "rating": [1, 2, 3, 4] * 3, "n": counts})
    fit = ogive.fit(Model("rating ~ 1", thresholds_by="belief", weights="n"), table, seed=1)
    groups = fit.groups()
    assert groups["rank"].to_dict() == {"fundamentalist": 3, "liberal": 1, "moderate": 2}
    assert groups["rank"].between(groups["rank_lower"], groups["rank_upper"]).all()
    found = effect(fit.effects(), "belief", "liberal vs fundamentalist", "expected")[0]
    assert found == pytest.approx(np.diff(groups["average"])[0], abs=0.02)


@pytest.mark.slow
def test_no_book_ranks_above_one_that_is_clearly_better_at_every_cut():
    books = pd.read_csv(shared("data/tables/goodbooks.csv")).sort_values("book_id")
    model = ogive.heteroscedastic_probit("counts(ratings_1:ratings_5)", "book_id")
    groups = ogive.fit(model, books, seed=1).groups()
    assert groups["rank"].between(groups["rank_lower"], groups["rank_upper"]).all()
    counts = books.filter(regex=r"^ratings_\d").to_numpy()
    below = (counts.cumsum(axis=1) / counts.sum(axis=1, keepdims=True))[:, :-1]

    def misplaced(rank):
        order = below[np.argsort(rank.to_numpy())]
        return sum((order[at:] < order[at] - 0.01).all(axis=1).sum() for at in range(len(order)))

    assert misplaced(groups["rank"]) == 0 < misplaced(groups["rank_mu"])


@pytest.mark.parametrize("pooled", [False, True])
def test_a_few_answers_make_no_shop_the_best_or_the_worst(pooled):
    shops = histograms(
        [10, 15, 40, 113, 327], [0, 0, 0, 0, 5], [200, 100, 50, 20, 10], [0, 0, 1, 2, 0]
    )
    more = pd.concat([shops, shops[:1].assign(n1=3, n2=0, n3=0, n4=0, n5=0, Descrip="g4")])
    for table in shops, more:
        groups = ogive.fit(movie_model(pooled=pooled), table, seed=1).groups()
        assert (groups["rank"].idxmin(), groups["rank"].idxmax()) == ("g0", "g2")
        assert groups["p_top_1"].idxmax() == "g0"


def test_the_chance_of_the_top_and_the_most_divided_film():
    fit = ogive.fit(movie_model(), ogive.movies(), seed=1)
    groups = fit.groups(top=3)
    expected = fit.predict_draws({"Descrip": groups.index})[..., -1]
    places = stats.rankdata(-expected, axis=1)
    assert groups["p_top_3"].tolist() == pytest.approx((places <= 3).mean(axis=0).tolist())
    assert groups["divided"].idxmax().startswith("Tin Star")
    assert groups.loc["Priceless", ["rank_average", "rank_mu"]].tolist() == [14, 4]


@cache
def census():
    """Each state's people by age, their true shares of the answers, and a sample of mostly old."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"state": np.repeat(range(8), 3), "age": [*"abc"] * 8})
    table["people"] = rng.uniform(1, 3, 24) * np.tile([3000, 2000, 1000], 8)
    mu = rng.normal(0, 0.3, 8)[table["state"]] + np.tile([-0.8, 0, 0.8], 8)
    shares = np.diff(special.ndtr([-0.5, 0.6] - mu[:, None]), prepend=0, append=1)
    counts = rng.multinomial(np.tile([30, 100, 400], 8), shares)
    return table, shares, table.join(pd.DataFrame(counts).add_prefix("n"))


def test_post_stratification_recovers_a_population():
    people, shares, sample = census()
    fit = ogive.fit(Model("counts(n0:n2) ~ age + (1 | state)"), sample, seed=1)

    def errors(weights, truth, **by):
        found = fit.predict_draws(people.assign(w=weights), weights="w", **by)[..., :3]
        return np.abs(found.mean(axis=0) - truth) / found.std(axis=0)

    weighted = shares * people[["people"]].to_numpy()
    whole, states = weighted.sum(axis=0), weighted.reshape(8, 3, 3).sum(axis=1)
    assert errors(people["people"], whole / whole.sum()).max() < 3
    assert (
        errors(people["people"], states / states.sum(axis=1, keepdims=True), by="state").max() < 4
    )
    assert errors(sample[["n0", "n1", "n2"]].sum(axis=1), whole / whole.sum()).max() > 10
    table = fit.predict(people, by="state", weights="people")
    assert table["weight"].tolist() == pytest.approx(states.sum(axis=1).tolist())
    with pytest.raises(ogive.DataError, match="row 1 lacks"):
        fit.predict(people.assign(age=[None, *people["age"][1:]]), weights="people")


def test_slopes_by_group_add_each_groups_own():
    fit = ogive.fit(Model("y ~ x + (1 + x | item)"), survey(), seed=1)
    assert effect(fit.slopes(by="item"), "i3", "x") == described(
        draws(fit, "x") + draws(fit, "x|item[i3]")
    )
    assert fit.slopes().loc["x", "mean"] == pytest.approx(draws(fit, "x").mean())


def test_maximum_likelihood_predicts_at_its_estimates():
    found = ogive.mle(Model("rating ~ temp + contact", link="logit"), rdataset("ordinal", "wine"))
    row = found.predict({"temp": ["warm"], "contact": ["no"]}).iloc[0]
    assert row["temp"] == "warm"
    assert row["p_1"] == pytest.approx(
        special.expit(found.coef["thresholds[1|2]"] - found.coef["temp[warm]"])
    )
    contrast = found.contrasts("temp").iloc[0]
    wald = found.coef["temp[warm]"] + np.array([0, -1.96, 1.96]) * found.se["temp[warm]"]
    error = found.se["temp[warm]"] * np.sqrt(0.025 * 0.975 / 4000) / stats.norm.pdf(1.96)
    assert np.log(of(contrast, "odds_ratio")) == pytest.approx(wald, abs=4 * error)
    assert contrast["mu"] == pytest.approx(wald[0])


@pytest.mark.parametrize(
    ("ask", "reason"),
    [
        (lambda fit: fit.contrasts("f", by="f"), "both varied and in `by`"),
        (lambda fit: fit.effects(by="x"), "too many to split by"),
        (lambda fit: fit.effects(by="ff"), "did you mean 'f'"),
        (lambda fit: fit.effects(groups="all"), "'population' or 'typical'"),
        (lambda fit: fit.conditional("z"), "no predictor 'z'"),
    ],
)
def test_a_question_that_has_no_answer_is_refused(ask, reason):
    with pytest.raises(ogive.ModelError, match=reason):
        ask(ogive.mle(Model("y ~ x + f"), survey()))


def test_the_command_line_asks_the_same_questions(tmp_path, capsys):
    def run(*words):
        assert main([*map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    survey().to_csv(table := tmp_path / "survey.csv", index=False)
    formula = "y ~ x + f * h + (1 | rater)"
    fit, asked = (
        ogive.fit(Model(formula), ogive.read(table), seed=1),
        {"by": "h", "groups": "typical"},
    )
    words = (
        "--contrasts f --effects --slopes --conditional x --by h --group-effects typical --seed 1"
    )
    found = run("fit", table, formula, *words.split(), "--groups", "rater", "--top", 3)
    fit.save(tmp_path / "fit.nc")
    found |= run("predict", tmp_path / "fit.nc", table, "--by", "f", "--weights", "x")
    for name, column, wanted in (
        ("contrasts", "superiority", fit.contrasts("f", **asked)),
        ("effects", "mean", fit.effects(**asked)),
        ("slopes", "lower", fit.slopes(by="h")),
        ("conditional", "p_2", fit.conditional("x", **asked)),
        ("groups", "p_top_3", fit.groups("rater", groups="typical", top=3)),
        ("predictions", "expected", fit.predict(survey(), by="f", weights="x")),
    ):
        assert [row[column] for row in found[name]] == pytest.approx(wanted[column].tolist())
    assert len(run("fit", table, "y ~ x + f", "--mle", "--predict", table)["predictions"]) == 400
