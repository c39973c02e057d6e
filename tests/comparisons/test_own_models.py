"""`calibrate` and `check_steps` on a model that no spec states: a mixture of two normals."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.special import expit

import ogive

MEANS, VAGUE = np.array([-1.0, 1.0]), 1000.0
HERE = {"executor": ThreadPoolExecutor(1), "seed": 1}


def simulate(rng):
    kind, offset = rng.integers(2), rng.normal(size=2)
    return {"kind": kind, "offset": offset}, rng.normal(MEANS[kind] + offset)


def exact(y, seed, draws, power=1.0):
    """Independent draws. With a `power`, the data count that many times."""
    rng, variance = np.random.default_rng(seed), 1 / (1 + power)
    kind = (rng.random(draws) < expit(2 * y.sum() * power * variance)).astype(int)
    offset = rng.normal((y - MEANS[kind, None]) * power * variance, variance**0.5)
    return {"kind": kind, "offset": offset, "unused": np.zeros(draws)}


def log_likelihood(values, y):
    return -((y - MEANS[values["kind"]] - values["offset"]) ** 2) / 2


def calibrated(power, **keywords):
    def sample(y, seed, draws):
        return exact(y, seed, draws, power)

    return ogive.calibrate(simulate=simulate, sample=sample, runs=300, **HERE, **keywords)


def test_calibration_of_any_model():
    right = calibrated(1, log_likelihood=log_likelihood)
    assert right.verdict == "calibrated", right
    assert list(right.ranks) == ["kind", "offset[0]", "offset[1]", "log likelihood"]
    assert calibrated(4).verdict == "miscalibrated"


def test_only_the_log_likelihood_shows_a_sampler_that_ignores_the_data():
    assert "ignores the data" in str(calibrated(0))
    found = calibrated(0, log_likelihood=log_likelihood).table
    assert found.index[found["result"] == "outside"].tolist() == ["log likelihood"]


def test_processes_give_the_same_result():
    given = {"simulate": simulate, "sample": exact, "runs": 20}
    assert ogive.calibrate(**given, seed=1).ranks.equals(ogive.calibrate(**given, **HERE).ranks)


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"simulate": simulate}, "both `simulate` and `sample`"),
        ({"simulate": lambda rng: {"a": 1}, "sample": exact}, "no pair"),
        ({"simulate": lambda: 0, "sample": exact}, "`simulate` failed"),
    ],
)
def test_bad_requests_are_refused_at_once(keywords, reason):
    with pytest.raises(ogive.ModelError, match=reason):
        ogive.calibrate(**keywords)


def update_kind(state, y, rng):
    return int(rng.random() < expit(2 * (y - state["offset"]).sum()))


def update_offset(state, y, rng):
    state["offset"][:] = rng.normal((y - MEANS[state["kind"]]) / 2, 0.5**0.5)


def metropolis(correction):
    """A proposal that drifts, which the ratio must allow for."""

    def step(state, y, rng):
        old = state["offset"]
        new = old + rng.normal(0.3, 1, 2)
        gain = sum(
            sign * (log_likelihood(state | {"offset": x}, y) - x**2 / 2).sum()
            for sign, x in ((1, new), (-1, old))
        )
        accepted = np.log(rng.random()) < gain - correction * 0.6 * (new - old).sum()
        return {"offset": new if accepted else old}

    return step


def test_the_steps_that_are_wrong_are_named_and_no_others():
    def shared_noise(state, y, rng):  # Each margin is right.
        return {"offset": (y - MEANS[state["kind"]]) / 2 + rng.normal(0, 0.5**0.5)}

    right = {"kind": update_kind, "offset": update_offset, "metropolis": metropolis(1)}
    wrong = {
        "no proposal ratio": metropolis(0),
        "shared noise": shared_noise,
        "prior": lambda state, y, rng: {"offset": rng.normal(size=2)},
    }
    assert ogive.check_steps(right, simulate, runs=1500, **HERE).verdict == "invariant"
    result = ogive.check_steps(right | wrong, simulate, runs=1500, **HERE)
    assert result.wrong == list(wrong), result
    assert "dependence of 'offset[0]' on 'offset[1]'" in str(result)


def test_a_vague_prior_hides_no_fault():
    def vague(rng):
        mu = rng.normal(0, VAGUE)
        return {"mu": mu}, rng.normal(mu)

    def step(width):
        variance = 1 / (1 + VAGUE**-2)
        return lambda state, y, rng: {"mu": rng.normal(y * variance, width * variance**0.5)}

    result = ogive.check_steps({"right": step(1), "wide": step(1.3)}, vague, **HERE)
    assert result.table["result"].tolist() == ["invariant", "not invariant"]


def test_the_log_likelihood_shows_a_step_that_leaves_data_out():
    def sample_of_six(rng):
        mu = rng.normal(0, VAGUE)
        return {"mu": mu}, rng.normal(mu, 1, 6)

    def step(used):
        variance = 1 / (used + VAGUE**-2)
        return lambda state, y, rng: {"mu": rng.normal(y[:used].sum() * variance, variance**0.5)}

    def squares(state, y):
        return -((y - state["mu"]) ** 2) / 2

    steps = {"all": step(6), "all but two": step(4)}
    result = ogive.check_steps(steps, sample_of_six, log_likelihood=squares, **HERE)
    assert result.table["result"].tolist() == ["invariant", "not invariant"]


def test_a_step_that_fails_or_never_moves_does_not_pass():
    steps = {"idle": lambda *_: None, "typo": lambda *_: {"ofset": 0}, "offset": update_offset}
    result = ogive.check_steps(steps, simulate, runs=250, **HERE)
    assert result.table["result"].tolist() == ["inconclusive", "inconclusive", "invariant"]
    assert result.verdict == "inconclusive" and "did you mean 'offset'" in str(result)


def test_a_wrong_column_of_a_matrix_is_seen():
    def simulate(rng):
        b = rng.standard_normal((100, 2))
        return {"b": b}, b + rng.standard_normal(b.shape)

    def step(spread):
        return lambda _, y, rng: {"b": rng.normal(y / 2, [0.5**0.5, spread])}

    steps = {"right": step(0.5**0.5), "wrong": step(1.0)}
    assert list(ogive.check_steps(steps, simulate, runs=400, seed=1).wrong) == ["wrong"]
