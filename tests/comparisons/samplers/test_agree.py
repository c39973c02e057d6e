import json

import numpy as np
import pandas as pd
import posteriordb
import pytest
import xarray
from scipy.special import ndtr
from synthetic import chains
from tables import shared

import ogive
from ogive.cli import main


def run(seed, **more):
    """A scalar, an ordered vector, and whatever `more` make of standard normal chains."""
    z = chains(seed, draws=2000, size=4 + len(more), memory=0.3)
    own = {name: make(z[..., 4 + at]) for at, (name, make) in enumerate(more.items())}
    return {"mu": z[..., 0], "c": z[..., 1:4].cumsum(axis=2) / 10 + [0, 1, 2], **own}


def between(first, second=None, **keywords):
    return ogive.agree({"a": run(1, **first), "b": run(2, **(second or first))}, **keywords)


def test_halves_of_reference_posteriors_agree_and_faults_are_caught():
    paths = sorted(shared("data/draws").glob("*.json.zip"))
    found = pd.concat(posteriordb.verdicts(posteriordb.read(path), 8) for path in paths)
    assert len(found) == 40 and "disagree" not in set(found["none"])
    assert (found["none"] == "agree").mean() >= 0.95
    assert ((found.drop(columns="none") == "disagree").mean() >= 0.95).all()


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        (lambda z: np.tan(np.pi * (ndtr(z) - 0.5)), lambda z: 1.5 * z, "point of 'x'"),
        (lambda z: z > 0, lambda z: z > 0.3, "mean of 'x' is 0.5"),
        (lambda z: z > 3, lambda z: z > 2, "of 'x'"),
        (lambda z: np.floor(np.exp(z)), lambda z: np.floor(1.3 * np.exp(z)), "mean of 'x'"),
        (lambda z: np.maximum(z, 0), lambda z: np.maximum(z + 0.3, 0), "mean of 'x'"),
        (np.ones_like, lambda z: 0 * z + 1.001, "'x' is 1 in 'a' and 1.001 in 'b'"),
        (np.ones_like, lambda z: 1 + z, "SD of 'x' is 0 in 'a'"),
    ],
    ids=["cauchy", "binary", "rare", "count", "spike", "constant", "never updated"],
)
def test_heavy_tailed_discrete_and_constant_variables(right, wrong, said):
    same, other = between({"x": right}), between({"x": right}, {"x": wrong})
    assert same.verdict == "agree", same
    assert other.verdict == "disagree" and said in other.reasons[0], other
    assert "nan" not in str(same) + str(other)


def test_a_chain_that_stands_still_is_not_taken_for_a_discrete_one():
    stuck = run(2, x=lambda z: z > 0)
    stuck["x"][0] = False
    assert ogive.agree([run(1, x=lambda z: z > 0), stuck]).verdict == "inconclusive"
    frozen = {"x": np.ones((4, 1000))}
    assert "stuck" in str(ogive.agree([frozen, frozen]))
    assert "Constant, and the same in every run: 'x'" in str(between({"x": np.ones_like}))


def test_rounding_in_a_file_is_no_difference():
    def with_identities(seed):
        draws = run(seed, third=lambda z: np.digitize(z, [-1, 0, 1]) / 3)
        share, c = ndtr(draws["mu"]), draws["c"]
        identities = {"double": 2 * draws["mu"] + 100, "p": np.stack([share, 1 - share], axis=2)}
        zero = (c - c.mean(axis=2, keepdims=True)).sum(axis=2)
        return draws | identities | {"one": (share + 0.1) - share + 0.9, "zero": zero}

    six_digits = np.vectorize(lambda x: float(f"{x:.6g}"))
    rounded = {name: six_digits(x) for name, x in with_identities(2).items()}
    rounded["zero"] *= 0
    ogive.assert_agree([with_identities(1), rounded])
    with pytest.raises(AssertionError, match=r"(?s)disagree.*'double with"):
        rounded["double"] = np.random.default_rng(0).permuted(rounded["double"], axis=1)
        ogive.assert_agree([with_identities(1), rounded])


def test_rename_and_derived():
    a, b = run(1, sd=np.exp), run(2, variance=lambda z: np.exp(2 * z))
    c = b.pop("c")
    b |= {"m": b.pop("mu"), "low": c[..., 0], "mid": c[..., 1], "high": c[..., 2]}
    with pytest.raises(ogive.DataError, match=r"share no variable.*`rename`"):
        ogive.agree({"a": a, "b": b})
    rename = {"b": {"m": "mu"}, "low": "c[0]", "mid": "c[1]", "high": "c[2]"}
    gap = {"gap": lambda d: d["c"][..., 1] - d["c"][..., 0], "shifted": "c - mu"}
    result = ogive.agree({"a": a, "b": b}, rename=rename, derived=gap | {"sd": "sqrt(variance)"})
    assert result.verdict == "agree" and result.not_compared == {"b": ["variance"]}
    assert {"sd", "gap", "shifted[2]", "c[1]"} <= set(result.differences["parameter"])
    wrong = ogive.agree({"a": a, "b": b}, rename=rename, derived={"sd": "variance"})
    assert wrong.verdict == "disagree" and "'sd'" in wrong.reasons[0]


def test_levels_and_axes_are_matched_by_name():
    def labelled(seed):
        values = chains(seed, size=6).reshape(4, 1000, 2, 3) + np.arange(6).reshape(2, 3)
        coords = {"sex": ["f", "m"], "town": ["a", "b", "c"]}
        return xarray.Dataset({"u": (("chain", "draw", "sex", "town"), values)}, coords)

    other = labelled(2).isel(town=[2, 0, 1]).transpose("draw", "town", "chain", "sex")
    result = ogive.agree([labelled(1), other, {"u": labelled(3)["u"].values}])
    assert result.verdict == "agree" and "u[m,c]" in set(result.differences["parameter"])
    with pytest.raises(ogive.DataError, match=r"'u\[f,x\]'"):
        ogive.agree([labelled(1), labelled(2).assign_coords(town=[*"xyz"])])


def test_it_gives_the_verdict_that_validate_does():
    model = ogive.heteroscedastic_probit("counts(n1:n5)", group="Descrip")
    table = ogive.movies().head(3)
    fits = {name: ogive.fit(model, table, seed=seed) for seed, name in enumerate("ab")}
    spoilt = dict(fits["b"].idata.posterior)
    spoilt["mu"] = spoilt["mu"] + 0.3 * spoilt["mu"].std(["chain", "draw"])
    for runs, verdict in (fits, "agree"), (fits | {"b": spoilt}, "disagree"):
        assert ogive.agree(runs).verdict == verdict
        assert ogive.validate(model, table, [], external=runs).verdict == verdict


@pytest.mark.parametrize(
    ("draws", "keywords", "reason"),
    [
        ({"a": run(1)}, {}, "two or more"),
        ([run(1), {"mu": run(2)["mu"].T}], {}, "2,000 chains of 4 draws"),
        ([run(1), run(2) | {"c": run(2)["c"][..., :2]}], {}, "3 elements .* 2 elements"),
        ([run(1), run(2) | {"c": run(2)["c"][:, :9]}], {}, "same chains"),
        ([run(1), "absent.nc"], {}, "does not exist"),
        ([run(1), run(2)], {"rename": {"muu": "x"}}, "did you mean 'mu'"),
        ([run(1), run(2)], {"rename": {"mu": "c"}}, "'c' twice"),
        ([run(1), run(2)], {"derived": {"d": lambda d: d["c"][0]}}, r"\[\.\.\., 0\]"),
        ([run(1), run(2)], {"derived": {"d": "c[7] - 1"}}, r"no 'c\[7\]'"),
        ([run(1), run(2)], {"derived": {"d": "__import__('os')"}}, "no function"),
        ([run(1), run(2)], {"variables": ["tau"]}, "has no 'tau'"),
    ],
)
def test_bad_requests_name_their_cause(draws, keywords, reason):
    with pytest.raises(ogive.OgiveError, match=reason):
        ogive.agree(draws, **keywords)


def test_the_command_its_exit_codes_and_its_report(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, draws in {"a": run(1), "b": run(2), "off": run(3), "short": run(4)}.items():
        mu = draws["mu"][:, : 30 if name == "short" else None] + (name == "off")
        chain = np.repeat(range(4), mu.shape[1])
        pd.DataFrame({"chain": chain, name[0] + "<b>": mu.ravel()}).to_csv(f"{name}.csv")
    same = [word for name in "ab" for word in ("--rename", f"{name}<b>=<i>")]
    assert main(["agree", "a.csv", "theirs=b.csv", *same, "--json"]) == 0
    assert [x["backend"] for x in json.loads(capsys.readouterr().out)["backends"]] == [
        *("a.csv", "theirs")
    ]
    assert main(["agree", "a.csv", "off.csv", "--rename", "o<b>=a<b>", "--out", "out"]) == 1
    page = (tmp_path / "out" / "report.html").read_text()
    assert "Verdict: disagree" in page and "image/svg" in page and "a<b>" not in page
    assert main(["agree", "a.csv", "short.csv", "--rename", "s<b>=a<b>", "--out", "out"]) == 3
    assert main(["agree", "a.csv", "b.csv"]) == 2
    assert "left out of the report" not in capsys.readouterr().err
