"""`prior_decides` for pooled effects: only where a group's own answers are too few."""

import numpy as np
import pandas as pd
import pytest

import ogive


def subjects(counts, spread):
    rng = np.random.default_rng(1)
    subject = np.repeat(np.arange(len(counts)), counts)
    x = rng.choice([-0.5, 0.5], len(subject))
    own, slope = rng.normal(size=(2, len(counts)))[:, subject]
    latent = spread * own + (0.4 + 0.15 * slope) * x + rng.normal(size=len(x))
    y = np.searchsorted([-2, -1, -0.3, 0.3, 1, 2], latent)
    return pd.DataFrame({"y": y, "x": x, "subject": subject})


@pytest.mark.parametrize(
    "model, counts, spread",
    [
        (ogive.Model("y ~ x + (1 + x | subject)"), [32] * 48, 1.1),
        (ogive.Model("y ~ x + (1 | subject)", scale="(1 | subject)"), [64] * 24, 0.6),
        (ogive.Model("y ~ x + (1 | subject)"), [100] * 12, 0.0),
        (ogive.Model("y ~ x + (1 | subject)"), [300] * 2, 1.1),
    ],
    ids=["slopes", "scales", "no spread", "two groups"],
)
def test_well_determined_groups_are_not_flagged(model, counts, spread):
    fit = ogive.fit(model, subjects(counts, spread), seed=1)
    assert fit.converged  # With slopes, the correlation comes close to -1.
    assert not fit.groups("subject")["prior_decides"].any()
    assert not fit.summary().filter(like="subject[", axis=0)["prior_decides"].any()


def test_a_group_with_one_answer_is_flagged():
    data = subjects([32] * 30 + [1] * 3, 0.6)
    groups = ogive.fit(ogive.Model("y ~ x + (1 + x | subject)"), data, seed=1).groups("subject")
    assert groups.index[groups["prior_decides"]].tolist() == [30, 31, 32]
