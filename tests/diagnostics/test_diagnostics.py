import numpy as np
import pytest
from arviz_stats.base import array_stats
from synthetic import chains

from ogive.diagnostics import diagnose, judge


def verdict(values, divergences=0):
    names = [f"p{at}" for at in range(values.shape[2])]
    return judge(diagnose(values), names, divergences, values[..., 0].size)


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(chains(0, size=70), id="independent"),
        pytest.param(chains(1, memory=0.9), id="slow"),
        pytest.param(chains(2, memory=0.999), id="past the direct lags"),
        pytest.param(chains(3, memory=-0.7), id="antithetic"),
        pytest.param(chains(4, 3, 333, 40, memory=0.5), id="odd"),
        pytest.param(chains(5, memory=0.5).round(1), id="ties"),
        pytest.param(chains(6) / chains(7), id="cauchy"),
        pytest.param(np.exp(8 * chains(11)), id="spread over many magnitudes"),
        pytest.param(chains(8) + np.arange(4)[:, None, None], id="apart"),
        pytest.param(chains(9, 2, 12, 40), id="short"),
        pytest.param(chains(10, 2, 4), id="shortest"),
    ],
)
def test_diagnostics_equal_arviz(values):
    found, axes = diagnose(values), {"chain_axis": 0, "draw_axis": 1}
    tail = array_stats.ess(values, method="tail", prob=(0.05, 0.95), **axes)
    np.testing.assert_allclose(found.r_hat, array_stats.rhat(values, **axes), rtol=1e-9)
    np.testing.assert_allclose(found.ess_bulk, array_stats.ess(values, **axes), rtol=1e-9)
    np.testing.assert_allclose(found.ess_tail, tail, rtol=1e-9)


def test_limits_allow_for_the_number_of_parameters():
    values = chains(0, size=3000, memory=0.55)
    assert diagnose(values).r_hat.max() > 1.01
    assert verdict(values).converged
    values[0, :, 1234] += 0.7
    assert "'p1234'" in verdict(values).problems[0]


@pytest.mark.parametrize(
    ("where", "value"),
    [(np.s_[0, :, 2], 0.0), (np.s_[..., 2], 1.0), (np.s_[1, 5, 2], np.nan), ((1, 5, 2), np.inf)],
)
def test_stuck_constant_or_broken_draws_never_converge(where, value):
    values = chains(0)
    assert verdict(values).converged
    values[where] = value
    assert not verdict(values).converged
    assert "stuck" in verdict(values).problems[0] and "'p2'" in verdict(values).problems[0]


def test_a_chain_that_is_only_too_narrow_is_caught():
    values = chains(0)
    values[0] *= 0.4
    assert "R-hat" in verdict(values).problems[0]


@pytest.mark.parametrize(("count", "draws"), [(4, 20), (400, 20), (4, 1)])
def test_short_chains_never_converge(count, draws):
    assert "too few" in verdict(chains(0, count, draws)).problems[0]


def test_one_chain_is_judged_by_its_halves():
    values = chains(0, 1, 2000)
    assert verdict(values).converged
    values[:, 1000:] += 0.5
    assert not verdict(values).converged


def test_one_divergence_in_a_thousand_is_the_most():
    assert verdict(chains(0), divergences=4).converged
    assert "diverged" in verdict(chains(0), divergences=5).problems[0]
