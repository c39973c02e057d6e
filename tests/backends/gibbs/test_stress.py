"""Awkward random tables: a gibbs fit is right, or says that it has not converged."""

from dataclasses import replace

import importance
import lengthening
import pytest
from stress import outcome, random_case

import ogive

pytestmark = pytest.mark.filterwarnings("ignore::ogive.ConvergenceWarning")

MOST_FOR_STAN = 1000  # Answers. With many more, or with separation, it can take minutes.


@pytest.mark.slow
def test_the_small_tables_of_the_study():
    found = {}
    for seed in range(20):
        model, table, words = random_case(seed)
        if table.size <= 50:
            quick = table.to_numpy().sum() <= MOST_FOR_STAN and "separated" not in words
            found[seed] = outcome(model, table, ["stan"] if quick else [])
    assert "WRONG" not in found.values(), found
    right = [result in ("agrees", "matches importance sampling") for result in found.values()]
    assert sum(right) >= len(found) / 2 and "agrees" in found.values(), found


@pytest.mark.parametrize("references", [["stan"], []], ids=["stan", "importance sampling"])
def test_a_fit_of_another_posterior_is_found_wrong(references):
    model, table, _ = random_case(6)
    believed = replace(model, priors={"location": "normal(3, 0.1)"})
    assert outcome(model, table, references, believed=believed) == "WRONG"


def test_importance_sampling_corrects_a_pilot_run_that_shares_the_fault():
    model, table, _ = random_case(1)
    fit = ogive.fit(model, table, draws=4000, seed=1)
    shifted = fit.draws.values.copy()
    shifted[..., 0] += 0.25 * shifted[..., 0].std()
    pilot = shifted.reshape(fit.canonical.shape)
    right, wrong = (importance.check(fit.design, x, pilot) for x in (fit.draws.values, shifted))
    assert right.usable and right.errors < right.limit < wrong.errors


@pytest.mark.slow
def test_choosing_the_length_leaves_no_bias_and_stopping_on_a_diagnostic_does():
    share, figures = lengthening.measure(lengthening.FUNNEL, 20)
    assert share >= 0.8 and not lengthening.biased(figures)
    _, control = lengthening.measure(lengthening.FUNNEL, 20, rule=lengthening.until_it_passes)
    assert lengthening.biased(control)
