"""Bambi, as its manual shows: a row an answer, its own start, and PyMC's graph compiled by nutpie.

It gets ogive's priors, and nutpie's low-rank mass matrix where that is the faster one.
"""

import bambi
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from peers import start
from peers.by_nutpie import sampler


def prepare(kind, arrays, _):
    cuts = start(kind, arrays)["cuts"]
    ordered = pm.distributions.transforms.ordered
    priors = {
        "common": bambi.Prior("Normal", mu=0, sigma=2.5),
        "threshold": bambi.Prior("Normal", mu=0, sigma=5, transform=ordered, initval=cuts),
    }
    if kind == "regression":
        table = pd.DataFrame(arrays["x"]).add_prefix("x")
        names, link = list(table), "logit"
        table = table.assign(y=arrays["y"]).loc[table.index.repeat(arrays["n"].astype(int))]
        formula = f"y ~ 0 + {' + '.join(names)}"
    else:
        table, link = pd.DataFrame(arrays), "probit"
        names, formula = ["x", "1|s", "1|d", "1|s_sigma", "1|d_sigma"], "y ~ 0 + x + (1|s) + (1|d)"
        sd = bambi.Prior("HalfStudentT", nu=3, sigma=2.5)
        priors["group_specific"] = bambi.Prior("Normal", mu=0, sigma=sd)
    table = table.assign(y=pd.Categorical(table["y"], ordered=True)).reset_index(drop=True)
    model = bambi.Model(formula, table, family="cumulative", link=link, priors=priors)
    model.build()
    with model.backend.model as graph:
        parts = [graph[name].ravel() for name in [*names, "threshold"]]
        pm.Deterministic("canonical", pt.concatenate(parts))
    compiled = nutpie.compile_pymc_model(graph, var_names=["canonical"])
    return sampler(compiled, "low-rank" if kind == "regression" else "diagonal")
