"""Hand-written programs in the user's units, with the year as a predictor."""

import json

import numpy as np
import pytest
from tables import survey

import ogive
from ogive.cli import main

TABLE = survey(rows=120, raters=5).assign(year=lambda table: np.round(table["x"]) + 2000)
PRIORS = {"thresholds": "normal(0, 5)", "year": "normal(0, 1)", "sd": "half_normal(1)"}
MODEL = ogive.Model("y ~ year + (1 | rater)", link="logit", priors=PRIORS)
YEAR, CENTRE = TABLE["year"].to_numpy(), TABLE["year"].mean()
RATER, Y = TABLE["rater"].str[1:].astype(int).to_numpy(), TABLE["y"].to_numpy() - 1
STAN = """
data {
  int N;
  array[N] int y, rater;
  vector[N] x;
  real slope_sd, sign;
}
parameters {
  real b;
  ordered[3] c;
  real<lower=0> sd_rater;
  sum_to_zero_vector[5] z;
  real z_mean;
}
transformed parameters {
  vector[5] u_rater = sd_rater * (z + z_mean);
}
model {
  b ~ normal(0, slope_sd);
  c ~ normal(0, 5);
  sd_rater ~ std_normal();
  z + z_mean ~ std_normal();
  y ~ ordered_logistic(sign * (b * (x - mean(x)) + u_rater[rater]), c);
}
"""


def test_stan(tmp_path, capsys):
    (path := tmp_path / "mine.stan").write_text(STAN)
    data = {"N": 120, "y": Y + 1, "rater": RATER + 1, "x": YEAR, "slope_sd": 1, "sign": 1}
    names = {"rename": {"b": "year"}, "derived": {"thresholds": f"c + year * {CENTRE}"}}
    assert ogive.check_program(MODEL, TABLE, path, data, **names).verdict == "same"
    flipped = ogive.check_program(MODEL, TABLE, path, data | {"sign": -1}, **names)
    assert flipped.verdict == "different" and {"year", "thresholds"} <= set(flipped.involves)
    assert "sd(1|rater)" not in flipped.involves
    with pytest.raises(ogive.BackendError, match="slope_sd"):
        ogive.check_program(MODEL, TABLE, path, {k: x for k, x in data.items() if k != "slope_sd"})

    TABLE.to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "data.json").write_text(
        json.dumps(data | {"slope_sd": 2}, default=lambda x: x.tolist())
    )
    words = ["check-program", str(tmp_path / "table.csv"), MODEL.formula, "--link", "logit"]
    words += [f"--prior={name}={prior}" for name, prior in PRIORS.items()]
    words += ["--program", str(path), "--program-data", str(tmp_path / "data.json"), "--json"]
    words += ["--rename", "b=year", "--derived", f"thresholds=c + year * {CENTRE}"]
    assert main(words) == 1
    assert json.loads(capsys.readouterr().out)["involves"] == ["year"]


def test_numpyro_and_its_ordered_transform():
    import numpyro
    import numpyro.distributions as dist

    def program(y, transformed=False, spare=False):
        year = numpyro.sample("year", dist.Normal(0, 1))
        if transformed:  # A normal on the log gaps, which is often taken for Stan's ordered one.
            law = dist.Normal(0, 5).expand([3])
            c = numpyro.sample(
                "c", dist.TransformedDistribution(law, dist.transforms.OrderedTransform())
            )
        else:
            c = numpyro.sample("c", dist.ImproperUniform(dist.constraints.ordered_vector, (), (3,)))
            numpyro.factor("prior", dist.Normal(0, 5).log_prob(c).sum())
        sd = numpyro.sample("sd_rater", dist.HalfNormal(1))
        u = numpyro.sample("u_rater", dist.Normal(0, sd).expand([5]))
        numpyro.deterministic("thresholds", c + year * CENTRE)
        numpyro.sample("y", dist.OrderedLogistic(year * (YEAR - CENTRE) + u[RATER], c), obs=y)
        if spare:
            numpyro.sample("spare", dist.Normal(0, 1))

    def checked(**keywords):
        return ogive.check_program(MODEL, TABLE, program, {"y": Y} | keywords)

    assert checked().verdict == "same"
    assert checked(transformed=True).involves == ["thresholds"]
    assert checked(spare=True).verdict == "inconclusive"


def test_pymc_and_a_variance_taken_for_an_sd():
    import pymc as pm

    def program(power=1, known_slope=False):
        with pm.Model() as model:
            year = (
                pm.Normal("year")
                if not known_slope
                else pm.Deterministic("year", pm.math.zeros(()))
            )
            ordered = {"transform": pm.distributions.transforms.ordered, "initval": [-1, 0, 1]}
            c = pm.Normal("c", 0, 5, shape=3, **ordered)
            sd = pm.HalfNormal("sd_rater", 1)
            u = pm.Deterministic("u_rater", sd**power * pm.Normal("z", shape=5))
            pm.Deterministic("thresholds", c + year * CENTRE)
            pm.OrderedLogistic(
                "y", year * (YEAR - CENTRE) + u[RATER], c, observed=Y, compute_p=False
            )
        return model

    assert ogive.check_program(MODEL, TABLE, program()).verdict == "same"
    assert set(ogive.check_program(MODEL, TABLE, program(2)).involves) == {"sd(1|rater)", "1|rater"}
    assert "holds 'year' fixed" in str(ogive.check_program(MODEL, TABLE, program(known_slope=True)))
