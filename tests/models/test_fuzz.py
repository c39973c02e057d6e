"""Whatever is typed as a formula, a prior or a model file gives a model or an OgiveError."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tables import survey

import ogive
from ogive.models import description, heuristics, reference
from ogive.models.outputs import from_user, parameter_names, to_user

fuzz = settings(
    max_examples=400, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
TABLE = survey(rows=120, raters=6, items=4)

words = st.sampled_from(
    [*"y~+-*/:|()^012 `,", "||", "x", "f", "rater", "C(", "I(", "log(", "counts(", "items("]
)
atoms = st.sampled_from(["x", "z", "f", "h", "rater", "C(y)", "log(x)", "I(z^2)", "0", "1"])
sums = st.recursive(
    atoms,
    lambda inner: (
        st.builds("{}{}{}".format, inner, st.sampled_from("++*:/-"), inner)
        | st.builds("({})".format, inner)
        | st.builds("({} | {})".format, inner, st.sampled_from(["item", "rater", "f/h", "f:item"]))
    ),
    max_leaves=6,
)
numbers = st.sampled_from(["0", "1", "-1", "2.5", "1e90", "1e-90", "nan", "inf", ""])
families = (
    "normal student_t cauchy half_normal half_cauchy uniform precision_gamma dirichlet constant"
)
priors = st.builds(
    lambda name, values: f"{name}({', '.join(values)})",
    st.sampled_from(families.split()),
    st.lists(numbers, max_size=3),
)


def lowers_or_is_refused(formula, **options):
    try:
        model = ogive.Model(formula, **options)
        return model, ogive.lower(model, TABLE)
    except ogive.OgiveError:
        return None, None


@fuzz
@given(st.text(max_size=20) | st.lists(words, max_size=12).map("".join), st.booleans())
def test_any_text_as_a_formula(text, whole):
    model, design = lowers_or_is_refused(text if whole else f"y ~ {text}")
    assert model is None or design.size > 0


@fuzz
@given(sums, sums | st.just("1"), st.sampled_from(["free", "pinned", "fixed"]))
def test_any_well_formed_formula(location, scale, rule):
    model, design = lowers_or_is_refused(f"y ~ {location}", scale=scale, thresholds=rule)
    if model:
        values = heuristics.start(design)
        assert np.isfinite(reference.log_density(design, values))
        assert len(set(parameter_names(design))) == design.size and description.equation(
            model, design
        )
        values = values + np.linspace(0, 0.01, design.size)
        np.testing.assert_allclose(from_user(design, to_user(design, values)), values, atol=1e-9)


@fuzz
@given(
    st.sampled_from(["location", "scale", "sd", "thresholds", "x", "Intercept"]),
    priors | st.text(max_size=12),
    st.sampled_from(["free", "pinned"]),
)
def test_any_prior(key, prior, rule):
    model, design = lowers_or_is_refused("y ~ x + (1 | item)", thresholds=rule, priors={key: prior})
    assert model is None or all(description.priors(design).values())


@fuzz
@given(
    st.sampled_from([*vars(ogive.Model("y ~ 1")), "other"]),
    st.sampled_from(
        ["1", "true", '""', '"x"', "[]", "[1, [2]]", "[nan, 1]", "{a = 1}", "2027-01-01"]
    ),
    st.binary(max_size=4) | st.just(b""),
)
def test_any_model_file(tmp_path, key, value, noise):
    lines = {"formula": '"y ~ x"', key: value}
    text = "".join(f"{name} = {given}\n" for name, given in lines.items())
    (tmp_path / "model.toml").write_bytes(text.encode() + noise)
    with suppress(ogive.OgiveError):
        assert ogive.lower(ogive.Model.from_toml(tmp_path / "model.toml"), TABLE).size > 0


@pytest.mark.parametrize(
    "text",
    ["x + " * 20_000 + "x", "(" * 500 + "x" + ")" * 500, "*".join(f"x{i}" for i in range(40))],
    ids=["long", "deep", "wide"],
)
def test_a_formula_past_a_limit_is_refused(text):
    with pytest.raises(ogive.ModelError, match="may"):
        ogive.Model(f"y ~ {text}")
