from collections import Counter

import numpy as np
import pytest
from scipy import special
from synthetic import chains

from ogive.comparisons.samplers.agreement import JOINT, MARGINS, differences, lengthening
from ogive.comparisons.samplers.quantities import LOG_DENSITY, THE_REST, Layout, Sample

# What one pair of four backends may spend on its first look.
LEVEL = 0.01 / 2 / 6


def between(a, b, **layout):
    return differences(*(Sample(x, layout=Layout(**layout)) for x in (a, b)))


def flagged(found):
    """The (statistic, first parameter, second parameter) of each difference."""
    where = found.beyond_error(LEVEL)
    names = np.array(list(MARGINS))[found.statistic[where]].tolist()
    return set(zip(names, *found.parameters[where].T.tolist(), strict=True))


def correlated(seed, size=74, rho=0.8):
    values = chains(seed, size=size)
    values[..., 40] = rho * values[..., 7] + np.sqrt(1 - rho**2) * values[..., 40]
    return values


def test_each_fault_is_found_at_an_ess_of_4000():
    caught = Counter()
    for seed in range(20):
        a, b = correlated(seed), correlated(100 + seed)
        b[..., 1] += 0.2
        b[..., 2] *= 1.2
        b[..., 3] = np.minimum(b[..., 3], 1.6)
        b[..., 40] = np.random.default_rng(0).permuted(b[..., 40], axis=1)
        caught.update(flagged(between(a, b)))
    for fault in ("centre", 1, 1), ("spread", 2, 2), ("upper tail", 3, 3), ("joint spread", 7, 40):
        assert caught[fault] >= 19, fault


def test_a_shift_across_a_ridge_shows_in_the_contrast_and_in_the_gap():
    a, b = correlated(0, rho=0.999), correlated(1, rho=0.999)
    assert not flagged(between(a, b, neighbours=[(7, 40)]))
    b[..., 40] += 0.015  # A third of the SD of its difference from the other.
    found = flagged(between(a, b, neighbours=[(7, 40)]))
    assert {("joint centre", 7, 40), ("centre", 74, 74)} <= found
    assert not {first for _, first, second in found if first == second} & {7, 40}


@pytest.mark.parametrize("size", [70, 3000])
def test_a_block_that_lost_its_dependence_on_many_weak_partners_is_found(size):
    def run(seed):
        values = chains(seed, size=size + 3)
        # A correlation of 0.5 with the mean of the others, and of at most 0.06 with each.
        values[..., -3] += values[..., :size].sum(axis=-1) / np.sqrt(3 * size)
        values[..., -3:] = values[..., -3:] @ special.softmax(np.eye(3), axis=1)
        return values

    a, b, blocks = run(0), run(1), {"many": slice(0, size), "few": slice(size, size + 3)}
    found = between(a, b, blocks=blocks)
    assert found.within_margin.all() and not flagged(found)
    b[..., -3:] = b[:, np.random.default_rng(0).permutation(1000), -3:]
    names = Layout(blocks).names(range(size + 3))
    assert ("joint spread", names.index("few"), THE_REST) in flagged(between(a, b, blocks=blocks))


def test_constant_and_infinite_draws_break_nothing_else():
    a, b = chains(0), chains(1)
    a[..., 0] = b[..., 0] = 1.0
    b[0, :300, 1], b[1, 5, 2] = np.inf, np.nan
    b[..., 4] += 1
    assert ("centre", 4, 4) in flagged(between(a, b, neighbours=[(1, 2)]))


def test_correct_runs_agree():
    for seed in range(10):
        found = between(correlated(seed), correlated(100 + seed))
        assert found.within_margin.all() and not flagged(found)


def test_thousands_of_heavy_tailed_parameters_agree():
    a, b = (np.tan(np.pi * (special.ndtr(chains(seed, size=2000)) - 0.5)) for seed in (0, 1))
    found = between(a, b)
    assert found.within_margin.all() and not flagged(found)


@pytest.mark.parametrize("memory", [0.0, 0.8, -0.5])
def test_errors_are_honest_for_unequal_runs(memory):
    found = between(chains(0, size=500, memory=memory), chains(1, 2, 1501, 500, memory=0.3))
    for statistic in range(4):
        # The errors are widened on purpose, and antithetic chains get no credit.
        assert 0.65 < (found.gap / found.error)[found.statistic == statistic].std() < 1
    assert np.mean(found.chance < 0.01) < 0.01


def test_choosing_contrasts_from_the_draws_raises_no_false_alarms():
    # All pairs are equally correlated, so a parameter's closest partner is chosen by noise.
    a, b = (chains(s, 4, n, 400) + chains(s + 2, 4, n, 1) for s, n in ((0, 150), (1, 2000)))
    found = between(a, b)
    errors = (found.gap / found.error)[found.statistic >= JOINT]
    assert len(errors) > 1200 and np.mean(np.abs(errors) > 2.58) < 0.01


def test_the_log_density_shows_a_slight_fault_in_every_parameter():
    a, b = chains(0, size=500), 1.01 * chains(1, size=500)
    found = differences(*(Sample(x, -(x**2).sum(axis=-1) / 2) for x in (a, b)))
    assert ("centre", LOG_DENSITY, LOG_DENSITY) in flagged(found)
    assert not flagged(between(a, b))


def test_imprecise_runs_neither_agree_nor_differ():
    found = between(chains(0, memory=0.9), chains(1, memory=0.9))
    assert not found.within_margin.all() and not flagged(found)


def test_only_the_imprecise_run_is_lengthened_and_by_enough():
    quick = chains(0, size=74)
    found = between(quick, chains(1, size=74, memory=0.8))
    own, other = lengthening(found, (True, True))
    assert own == 1 and 2 <= other < 6
    longer = chains(2, draws=int(1000 * other), size=74, memory=0.8)
    assert between(quick, longer).within_margin.all()
    assert lengthening(found, (True, False)).tolist() == [1, 1]


def test_a_marginal_difference_from_a_short_run_is_doubted_and_a_gross_one_is_not():
    shifts = np.linspace(0, 1, 41)
    found = between(chains(0, draws=4000, size=41), chains(1, 4, 125, 41) + shifts)
    plain, centres = found.beyond_error(LEVEL), found.statistic == 0
    doubted = found.beyond_doubt(LEVEL, np.array([16_000, 500]))
    assert shifts[doubted[centres]].min() > 1.3 * shifts[plain[centres]].min()
    assert doubted[centres][shifts > 0.7].all()
    assert (found.beyond_doubt(LEVEL, np.full(2, np.inf)) == plain).all()
