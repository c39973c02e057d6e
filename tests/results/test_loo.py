import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import logsumexp
from synthetic import chains
from tables import survey

import ogive
from ogive._runtime import threads
from ogive.models.links import LINKS
from ogive.models.reference import log_probability
from ogive.results.loo import loo
from ogive.results.psis import psis


def arviz(log_p):
    log_weights, k = array_stats.psislw(log_p)
    return logsumexp(log_weights + log_p, axis=1), k


def normal_mean(y):
    """A model whose posterior is known: y ~ normal(mu, 1), with a prior too wide to matter."""
    priors = {"location": "normal(0, 1000)", "scale": "constant(0)"}
    return ogive.lower(
        ogive.Model("y ~ 1", family="gaussian", priors=priors), pd.DataFrame({"y": y})
    )


def posterior(y, seed, **options):
    return y.mean() + chains(seed, size=1, **options) / np.sqrt(len(y))


@pytest.mark.parametrize("draws", [100, 4000])
@pytest.mark.parametrize("spread", [1e-3, 0.3, 1.0, 4.0])
def test_psis_equals_arviz(draws, spread):
    log_p = -((1 + spread * chains(0, 30, draws, 1)[..., 0]) ** 2)
    np.testing.assert_allclose(psis(log_p), arviz(log_p), rtol=1e-7, atol=1e-9)


def test_psis_copes_with_constant_and_impossible_cells():
    log_p = np.full((3, 1000), -2.0)
    log_p[1, 0], log_p[2, 0] = -np.inf, -30.0
    elpd, k = psis(log_p)
    assert elpd == pytest.approx([-2, -np.inf, -30 + np.log(1000)])
    assert k.tolist() == [0, np.inf, np.inf]


def test_loo_on_counts_equals_arviz_on_the_expanded_rows():
    table = pd.DataFrame({"g": ["a", "b"], "n1": [30, 1], "n2": [50, 0], "n3": [20, 6]})
    design = ogive.lower(ogive.Model("counts(n1, n2, n3) ~ g"), table)
    values = np.array([1.2, -0.5, 0.9]) + chains(0, size=3) * [0.5, 0.1, 0.1]
    cell = np.repeat(np.arange(len(design.cells)), design.cells.count.astype(int))
    rows = design.cells.row[cell], design.cells.y[cell]
    log_p = log_probability(design, values.reshape(-1, 3), *rows).T
    pointwise, k = arviz(log_p)
    found = loo(design, values)
    assert found.elpd == pytest.approx(pointwise.sum())
    assert found.se == pytest.approx(np.sqrt(107 * pointwise.var(ddof=1)))
    assert found.p_loo == pytest.approx((logsumexp(log_p, 1, 1 / 4000) - pointwise).sum())
    assert found.pareto_k[cell] == pytest.approx(k)


@pytest.mark.parametrize("link", sorted({*LINKS} - {"stable"}))
@pytest.mark.parametrize("slope", [0.5, 8, 400])
def test_loo_follows_the_reference_however_far_into_the_tails(link, slope):
    design = ogive.lower(ogive.Model("y ~ x", scale="h", link=link), survey(40))
    values = np.array([slope, 0.3, -1, 0, 1]) + 0.03 * chains(0, size=5)
    log_p = log_probability(design, values.reshape(-1, 5), design.cells.row, design.cells.y)
    pointwise, k = psis(log_p.T)
    found = loo(design, values)
    assert found.by_cell == pytest.approx(pointwise, rel=1e-9)
    assert found.pareto_k[pointwise < -1e-3] == pytest.approx(k[pointwise < -1e-3], abs=1e-6)


def test_elpd_is_the_exact_one_within_an_honest_monte_carlo_error():
    y = np.random.default_rng(0).normal(size=200).round()
    others = (y.sum() - y) / 199
    exact = stats.norm.logpdf(y, others, np.sqrt(1 + 1 / 199)).sum()
    design = normal_mean(y)
    found = [loo(design, posterior(y, seed, memory=0.7)) for seed in range(100)]
    errors = np.array([(one.elpd - exact) / one.mcse for one in found])
    assert abs(errors.mean()) < 0.4  # Four standard errors.
    assert 0.72 < errors.std() < 1.28


def test_an_answer_that_decides_the_fit_is_flagged():
    y = np.array([0.0, 0.0, 0.1])
    assert "at most" in repr(loo(normal_mean(np.tile(y, 9)), posterior(np.tile(y, 9), 0)))
    found = loo(normal_mean(y), 3 * posterior(y, 0))
    assert found.high_k == 2
    assert "in 2 of 2 cells" in repr(found)


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 2)
    y = np.random.default_rng(0).normal(size=30_000)
    design, values = normal_mean(y), posterior(y, 0, draws=250)
    loo(normal_mean(y[:5]), values)
    tracemalloc.start()
    loo(design, values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6  # The whole matrix would take 240 MB.


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_100_000_distinct_rows_run_under_a_cap_of_1_gb():
    study = Path(__file__).parents[2] / "studies" / "loo_memory.py"
    command = [sys.executable, study, "--rows", "100000", "--draws", "1400"]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert found["cells"] == 100_000 and found["peak_gb"] < 1 < found["matrix_gb"]
    assert found["matrix_refused"]
    assert abs(found["elpd"] - found["elpd_at_the_truth"]) < 20  # Five parameters cost about 5.
