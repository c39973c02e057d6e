"""Random models of `tables.survey`."""

import numpy as np

import ogive
from ogive.models.links import LINKS

FAMILIES = (*LINKS, "gaussian")
RULES = ("free", "pinned", "fixed")
EVERY_PAIR = len(FAMILIES) * len(RULES)


def random_model(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    # The first seeds have each link and each rule once, and the first EVERY_PAIR each pair.
    turn, at = divmod(seed, len(FAMILIES))
    link, rule = FAMILIES[at], RULES[(at + turn) % len(RULES)]
    fixed = pick("x", "x + f", "x * f", "log(x) + z:f", "x * z")
    grouped = pick("", " + (1 | rater)", " + (1 + z | h) + (1 | item)", " + (1 | f:h)")
    scale = pick("1", "h", "z + (1 | item)")
    slope = (
        "normal(0, 2)",
        "student_t(4, 0.5, 1)",
        "cauchy(0, 1)",
        "uniform(-3, 2)",
        "half_normal(1)",
    )
    priors = {"location": pick(None, *slope), fixed.split()[0]: pick(None, None, "constant(0.1)")}
    if "|" in grouped + scale:
        priors["sd"] = pick(None, "half_cauchy(1)", "precision_gamma(2, 1)", "uniform(0, 3)")
    options = {"link": link, "thresholds": rule}
    if link == "gaussian":
        options = {"family": "gaussian"}
    elif rule == "free":
        priors["thresholds"] = pick(None, "student_t(3, 0, 2)", "dirichlet(2)" * (link != "stable"))
        options["thresholds_by"] = pick(None, "h")
    elif rule == "pinned":
        priors["thresholds"] = pick(None, "normal(3, 1)")
    if link == "gaussian" or rule != "free":
        priors["scale.Intercept"] = pick(
            None, "precision_gamma(2, 1)", "half_cauchy(2)", "uniform(0.5, 4)"
        )
    if link == "stable":
        options["shape"] = {"alpha": pick("1", "0 + f"), "beta": pick("1", "0 + h")}
        priors["alpha"] = pick(None, "normal(1.5, 0.5)")
    response = "score" if link == "gaussian" else "y"
    priors = {key: prior for key, prior in priors.items() if prior}
    return ogive.Model(f"{response} ~ {fixed}{grouped}", scale=scale, priors=priors, **options)
