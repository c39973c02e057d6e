"""What a report's conclusion says, and what it leaves unsaid."""

import re

import numpy as np
import pandas as pd
import pytest
from tables import histograms, movie_model, rdataset, survey

import ogive
from ogive.cli import main
from ogive.data import STARS
from ogive.models.lowering import lower
from ogive.report import contents, origin
from ogive.report.page import Roll
from ogive.report.roles import roles

pytestmark = pytest.mark.filterwarnings("ignore::ogive.ConvergenceWarning")
SHOPS = histograms(
    [5, 15, 45, 123, 317], [0, 0, 0, 0, 5], [190, 114, 50, 18, 8], [0, 1, 0, 1, 1]
).assign(Descrip=["good", "lucky", "bad", "new"])


def said(result, factor=None):
    return "\n".join(contents.describe(result, factor).conclusions)


def figures(text, start):
    """The numbers on the line that begins so."""
    [line] = [line for line in text.splitlines() if line.startswith(start)]
    return [float(x) for x in re.findall(r"[-+]?\d+\.\d+", line)]


@pytest.mark.parametrize(
    "model",
    [
        movie_model(),
        ogive.proportional_odds(STARS, "Descrip"),
        ogive.Model(f"{STARS} ~ (1 | Descrip)"),
    ],
    ids=["unequal", "equal", "pooled"],
)
def test_a_few_answers_make_no_shop_the_best_or_the_worst(model):
    ranking = said(ogive.fit(model, SHOPS, seed=1)).splitlines()[0]
    assert re.search("“good” (is rated|comes out) highest", ranking)
    assert re.search("“bad” (is rated|comes out) lowest", ranking)
    assert "lucky" not in ranking and "“new”" not in ranking and "2 levels have fewer" in ranking


def test_equal_groups_get_no_winner():
    text = said(ogive.fit(movie_model(), histograms(*[[9, 20, 30, 20, 9]] * 3), seed=1))
    assert "no clear difference" in text and not re.search("(is rated|comes out) highest", text)


def test_the_most_divided_film_is_named_from_its_ratings():
    text = said(ogive.fit(movie_model(), ogive.movies(), seed=1))
    assert re.search("most divided on “Tin Star[^”]*”: 24% are “1”, and 41%", text)


def test_no_audience_is_called_divided_if_none_is():
    table = histograms([1, 2, 3, 4, 190], [5, 30, 90, 30, 5], [2, 10, 40, 90, 30])
    assert "divided" not in said(ogive.fit(movie_model(), table, seed=1))


@pytest.mark.parametrize("estimate", [ogive.mle, lambda *given: ogive.fit(*given, seed=1)])
def test_a_trial_gets_sizes_and_odds_ratios_and_no_ranking(estimate):
    levels = ["None", "Some", "Marked"]
    model = ogive.Model("Improved ~ Treatment + Sex + Age", link="logit", levels=levels)
    table = rdataset("vcd", "Arthritis").fillna({"Improved": "None"})
    result = estimate(model, table)
    text = said(result)
    row = result.contrasts("Treatment", "Placebo").iloc[0]
    wanted = row.filter(regex="^(expected|odds_ratio)")
    assert figures(text, "“Treatment”") == pytest.approx(list(wanted), abs=0.006)
    slope = ogive.mle(model, table).coef.filter(like="Age").item()
    assert figures(text, "“Age”, per 10 more")[3] == pytest.approx(np.exp(10 * slope), rel=0.03)
    assert "“Male” against “Female”: answers are" in text and not re.search("rank|highest", text)
    title = contents.describe(result).title
    assert title == "How does “Improved” depend on “Treatment”, “Sex” and “Age”?"


def test_slopes_get_their_sign_and_raters_no_rank():
    table = survey().assign(down=lambda table: -table["x"])
    fit = ogive.fit(ogive.Model("y ~ down + z + (1 | rater)"), table, seed=1)
    text = said(fit)
    assert re.search(r"“down”, per 1 more: answers are [\d.]+ points lower", text)
    assert "“z”, per 1 more: no clear difference" in text and not re.search(r"“r\d+”", text)
    assert re.search(r"“r\d+” (is rated|comes out) highest", said(fit, "rater"))


def test_a_predictor_of_the_spread_gets_its_ratio():
    table = survey(2000).eval("score = z * (1 + (h == 'v'))")
    text = said(ogive.mle(ogive.Model("score ~ 1", scale="h", family="gaussian"), table))
    ratio, lower, upper = figures(text, "“h”, “v” against “u”: the latent scores spread")
    assert lower < ratio < upper and ratio == pytest.approx(2, abs=0.15)


def test_a_size_that_the_prior_decides_is_marked():
    table = survey(60).assign(y=lambda table: table["y"].where(table["h"] == "u", 4))
    arm, number = said(ogive.fit(ogive.Model("y ~ h + x"), table, seed=1)).splitlines()[:2]
    assert "The prior" in arm and "The prior" not in number


@pytest.mark.parametrize("crossed", [0, 1])
def test_an_interaction_is_told_by_its_simple_effects(crossed):
    table = survey(800)
    noise = np.random.default_rng(1).normal(size=len(table))
    score = table["z"] * np.where(table["h"] == "v", 1 - 2 * crossed, 1) + noise
    table["y"] = np.searchsorted([-1, 0, 1], score) + 1
    text = said(ogive.fit(ogive.Model("y ~ z * h"), table, seed=1))
    assert ("There is an interaction" in text) == bool(crossed)
    ways = re.findall(r"Where “h” is “[uv]”, per 1 more: answers are [\d.]+ points (\w+)", text)
    assert ways == ["higher", "lower" if crossed else "higher"]


def test_a_factor_may_share_its_name_with_a_column_of_the_summaries():
    result = ogive.mle(ogive.Model("y ~ h * level"), survey().rename(columns={"f": "level"}))
    assert "Where “level” is “c”, “v” against “u”" in said(result)


def test_a_factor_may_be_named_rank(tmp_path, capsys):
    survey().rename(columns={"f": "rank"}).to_csv(table := tmp_path / "staff.csv", index=False)
    words = ["fit", str(table), "y ~ rank", "--groups", "rank", "--out", str(tmp_path / "out")]
    assert main([*words, "--seed", "1"]) == 0
    assert "left out" not in capsys.readouterr().err
    assert "levels of “rank”" in (tmp_path / "out" / "report.html").read_text()


def test_a_line_through_a_hump_is_said_to_miss_and_a_curve_gets_its_peak():
    rng = np.random.default_rng(0)
    temp = rng.uniform(0, 40, 600)
    score = 2 - (temp - 20) ** 2 / 80 + rng.normal(size=600)
    table = pd.DataFrame({"temp": temp, "y": np.searchsorted([-2, -1, 0, 1], score) + 1})
    line, curve = (
        said(ogive.fit(ogive.Model(formula), table, seed=1))
        for formula in ("y ~ temp", "y ~ temp + I(temp^2)")
    )
    assert "misses the data" in line and "misses the data" not in curve
    points = np.array(re.findall(r"([\d.]+) \(.*?\) at (\d+\.?\d*)", curve), float)
    (low, peak, high), at = points.T
    assert peak > 2 + max(low, high) and at[1] == pytest.approx(20, abs=2)


@pytest.mark.parametrize(
    ("formula", "ranked"),
    [
        ("y ~ (1 | rater) + (1 | item)", ["item"]),
        ("y ~ (1 | SubjectID)", []),
        ("y ~ (1 | s) + (1 | item)", []),
        ("y ~ (1 | f / item)", ["f", "item"]),
        ("y ~ x + (1 | item)", []),
        ("y ~ x + item", ["item"]),
        ("y ~ x + f", []),
        ("y ~ f", ["f"]),
        ("y ~ gender", []),
    ],
)
def test_only_what_the_model_is_about_is_ranked(formula, ranked):
    table = survey().eval("SubjectID = rater\ns = rater\ngender = f")
    assert roles(lower(ogive.Model(formula), table)).ranked == ranked


def test_every_group_is_listed_with_its_rank():
    counts = np.random.default_rng(0).integers(5, 60, (200, 5))
    fit = ogive.fit(movie_model(), histograms(*counts), seed=1)
    blocks = [block for _, blocks in contents.describe(fit).sections for block in blocks]
    [roll] = [block for block in blocks if isinstance(block, Roll)]
    listed = {line.partition(":")[0] for line in roll.lines}
    assert listed == {f"{rank}. {name}" for name, rank in fit.groups()["rank"].items()}


def test_the_command_gives_away_no_folder_and_no_address():
    words = ["compare", "/home/ann/a b.csv", "y ~ (1 | a/b)", "--out=~/private/out", "data/m.toml"]
    words += ["--sched", "head:8786", "--store", "s3://key:secret@bucket/fits"]
    assert origin.command(words, "head:8786") == (
        "ogive compare 'a b.csv' 'y ~ (1 | a/b)' --out=out data/m.toml --sched ADDRESS "
        "--store ADDRESS"
    )
