"""Random models of `tables.survey`."""

import numpy as np

import ogive
from ogive.models.links import LINKS

FAMILIES = (*LINKS, "gaussian")
PLAIN_LINKS = [link for link in LINKS if link != "stable"]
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
    grouped = pick("", " + (1 | rater)", " + (1 + z || h) + (1 | item)", " + (1 | f:h)")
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


def random_research_model(seed):
    """With the other families, structured thresholds, and every kind of term, each in its turn."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    family = ("sequential", "adjacent", "cumulative")[seed % 3]
    link = PLAIN_LINKS[seed % len(PLAIN_LINKS)]
    specific = ("cs(z)", "", "cs(h)", "")[seed % 4]
    terms = [
        specific,
        ("s(x, 5)", "mo(grade)", "ns(x, 2) + offset(z / 2)", "I(x / 3 - z^2)")[seed // 2 % 4],
    ]
    terms.append(("(1 + z + x | item)", "(1 | rater)", "(1 + f | rater)", "", "(x | f)")[seed % 5])
    options = {"family": family, "link": link, "scale": pick("1", "f", "mo(grade) + (z | item)")}
    if family != "cumulative" or not specific:
        options["thresholds"] = ("equidistant", "symmetric", "free")[seed // 2 % 3]
        options["thresholds_by"] = pick(None, "h") if "h" not in specific else None
    options["sampling_weights"] = pick(None, None, "w")
    priors = {"thresholds": pick(None, "student_t(3, 0, 2)"), "sd": None, "cor": None}
    if "| item)" in terms[-1] + options["scale"]:
        priors |= {"sd": pick(None, "uniform(0, 3)"), "cor": pick(None, "lkj(2.5)")}
    if "mo(grade)" in terms:
        priors["mo(grade)"] = pick(None, "half_normal(1)", "cauchy(0, 1)")
    priors = {key: prior for key, prior in priors.items() if prior}
    return ogive.Model(f"y ~ {' + '.join(filter(None, terms))}", priors=priors, **options)
