"""Awkward random tables: a gibbs fit matches NUTS, or says that it has not converged."""

from dataclasses import replace

import pytest
from stress import outcome, random_case

pytestmark = pytest.mark.filterwarnings("ignore::ogive.ConvergenceWarning")


def test_the_small_tables_of_the_study():
    cases = {seed: random_case(seed) for seed in range(20)}
    small = {seed: case for seed, case in cases.items() if case[1].size <= 50}
    found = {seed: outcome(*case[:2], ["stan"], 20) for seed, case in small.items()}
    assert "WRONG" not in found.values(), found
    assert list(found.values()).count("agrees") >= len(found) / 2, found


def test_a_fit_of_another_posterior_is_found_wrong():
    model, table, _ = random_case(6)
    believed = replace(model, priors={"location": "normal(3, 0.1)"})
    assert outcome(model, table, ["stan"], 60, believed) == "WRONG"
