"""Stable opinions: the CDF, the posterior and the least-squares study."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import opinions
import pandas as pd
import pytest
from scipy import stats
from tables import shared

import ogive
from ogive.backends import gibbs
from ogive.cli import main
from ogive.models import reference
from ogive.models.links.stable import FLOOR, stable_cdf
from ogive.research.least_squares import PAPER, bins

EDGES = np.arange(1.5, 10)
COUNTS = [f"n{k}" for k in range(1, 11)]
STARS = "counts(n1:n10)"
# The S0 location, gamma, alpha and beta.
TRUTH = np.array([[7, 1.1, 1.3, 0.3], [4.5, 1.5, 1.0, -0.5], [6, 1.3, 1.7, 0.0]])


def shares(laws):
    location, gamma, alpha, beta = laws.T[..., None]
    return np.diff(stable_cdf((EDGES - location) / gamma, alpha, beta), prepend=0, append=1)


def films(counts):
    return pd.DataFrame(np.round(counts), columns=COUNTS).assign(film=range(len(counts)))


def test_the_gibbs_cdf_matches_the_table():
    table = pd.read_csv(shared("reference/stable_cdf.csv"))
    laws = np.column_stack([-table["x"], 0 * table["x"], table["alpha"], table["beta"]])
    assert np.abs(bins(laws, np.zeros(1))[0][:, 0] - table["cdf"]).max() < 1e-7
    assert np.abs(stable_cdf(table["x"], table["alpha"], table["beta"]) - table["cdf"]).max() < 1e-7


def test_alpha_two_is_the_probit():
    def probabilities(design, *values):
        given = reference.conditions(design, np.array(values), np.zeros(1, int))
        return design.family.probabilities(given)

    table = films(np.ones((1, 10)))
    stable = ogive.lower(ogive.stable_opinions(STARS), table)
    probit = ogive.lower(ogive.heteroscedastic_probit(STARS, thresholds="fixed"), table)
    normal = probabilities(probit, 7, np.log(0.8 * 2**0.5))
    for alpha, same in (2, True), (1.99, False):
        own = probabilities(stable, 7, np.log(0.8), alpha, 0.6)
        assert (np.abs(own - ((1 - 10 * FLOOR) * normal + FLOOR)).max() < 1e-8) == same


def test_simulated_parameters_are_recovered():
    table = films(np.random.default_rng(0).multinomial(5000, shares(TRUTH)))
    found = ogive.fit(ogive.stable_opinions(STARS, "film"), table, seed=1).groups()
    names = ["mu", "sigma", "alpha", "beta"]
    mean, sd = found[names].to_numpy(), found[[f"{name}_sd" for name in names]].to_numpy()
    assert np.abs((mean - TRUTH) / sd).max() < 3.5
    assert np.abs((mean - TRUTH * [1, 1, 1, -1]) / sd).max() > 3.5
    s1 = 7 - 0.3 * 1.1 * np.tan(np.pi * 1.3 / 2)
    assert 7 < found["mu_s1_lower"][0] < s1 < found["mu_s1_upper"][0]
    assert not found["at_limit"].any()


def test_an_alpha_at_its_limit_is_flagged():
    spiked = [300, 15, 20, 40, 130, 900, 130, 40, 20, 315]
    normal = 2000 * np.diff(stats.norm.cdf(EDGES, 5.5, 1), prepend=0, append=1)
    table = films([spiked, normal, 2000 * shares(TRUTH)[0]])
    fit = ogive.fit(ogive.stable_opinions(STARS, "film"), table, seed=1)
    assert fit.groups()["at_limit"].tolist() == [True, True, False]
    assert fit.summary().query("at_limit").index.tolist() == ["alpha[0]", "alpha[1]"]
    assert "AT THE LIMIT of 0.7: 'alpha[0]';" in repr(fit)


@pytest.mark.slow
def test_gibbs_is_calibrated(tmp_path):
    def shifted(design, settings):
        return gibbs.sample(design, settings).values + np.array([1.0, 0, 0, 0])

    priors = {"location": "normal(6, 1.5)", "scale": "normal(0.3, 0.4)"}
    model, table = ogive.stable_opinions(STARS, priors=priors), films(np.full((1, 10), 10))
    for backend, runs, wrong in ("gibbs", 40, False), (shifted, 15, True):
        with ThreadPoolExecutor(1) as executor:
            where = {"executor": executor, "store": tmp_path / str(runs)}
            found = ogive.calibrate(model, table, backend, runs=runs, seed=1, **where)
        assert (found.verdict == "miscalibrated") == wrong


def test_least_squares_finds_exact_laws():
    study = ogive.study_histograms(films(1e9 * shares(TRUTH)), COUNTS)
    found = study.fits["stable"]
    np.testing.assert_allclose(found[["s0", "gamma", "alpha", "beta"]], TRUTH, atol=1e-4)
    assert found["ks_passes"].all()
    assert not study.fits["normal"]["ks_passes"].any()


def test_a_baseline_is_re_estimated_and_its_outlier_found():
    laws = PAPER.laws(np.linspace(4, 10, 200))
    laws[:, 1] = np.exp(laws[:, 1])
    counts = 1e8 * shares(laws)
    line = ogive.study_histograms(films(counts), STARS).baselines["baseline"]
    np.testing.assert_allclose(line.beta + line.gamma, PAPER.beta + PAPER.gamma, rtol=1e-3)
    counts[50, 2] += 3e7
    worst = ogive.study_histograms(films(counts), STARS, baseline="paper").departures(1)
    assert (worst.index.item(), worst["worst_rating"].item()) == (50, 3)


def test_the_test_matches_scipy():
    counts = np.array([[90, 30, 50, 100, 200, 400, 500, 300, 130, 200]])
    study = ogive.study_histograms(films(counts), COUNTS)
    expected = np.diff(np.round(2000 * study.expected["normal"][0].cumsum()), prepend=0)
    theirs = stats.ks_2samp(*(np.repeat(range(10), n.astype(int)) for n in (counts[0], expected)))
    assert study.fits["normal"]["ks"].item() == pytest.approx(theirs.statistic, abs=0.5 / 2000)
    assert study.fits["normal"]["ks_p"].item() == pytest.approx(theirs.pvalue, rel=0.1)


def test_degenerate_histograms_stay_finite():
    counts = np.vstack([7 * np.eye(10), np.ones(10), np.zeros(10), [5, *[0] * 8, 5]])
    study = ogive.study_histograms(films(counts), STARS, "film")
    assert study.empty == [11]
    assert np.isfinite(study.films.filter(regex="s0|gamma|sse")).all(axis=None)
    assert study.fits["stable"]["sse"][:10].max() < 1e-6


def test_the_command_studies_all_the_imdb_films(tmp_path, capsys):
    table = str(shared("data/tables/imdb_histograms.csv"))
    words = f"--response stars --group tconst --weights n --json --out {tmp_path}"
    assert main(["histograms", table, *words.split()]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (len(printed["films"]), len(printed["empty"])) == (6883, 1)
    means = pd.DataFrame(printed["summary"]).set_index("fit")
    assert means.loc["stable", "alpha"] == pytest.approx(1.333, abs=0.02)
    assert means.loc["stable", "r2"] == pytest.approx(0.9967, abs=0.001)
    assert means.loc["normal", "r2"] == pytest.approx(0.935, abs=0.01)
    assert means.loc["paper_baseline", "r2"] == pytest.approx(0.884, abs=0.01)
    assert means.loc["baseline", "sse"] < means.loc["paper_baseline", "sse"]
    assert len(list(tmp_path.glob("*.png"))) == 5


def test_the_example_prefers_stable_opinions(tmp_path, capsys):
    table = str(shared("data/tables/imdb_histograms.csv"))
    opinions.main([table, str(tmp_path / "opinions.png"), "--films", "3"])
    assert "Best: stable" in capsys.readouterr().out
