"""What each column of a report's tables means."""

import re
from collections.abc import Iterable

# By a pattern that matches the whole name. The first match counts.
_EVERYWHERE = {
    "n": "the number of answers",
    "average": "the plain mean of the answers",
    "expected": "the mean answer that the model expects",
    "rank": "the place by expected answer; a group with few answers is pulled to the middle",
    "rank_(lower|upper)": "the 95% interval of the place",
    "(.*_)?(lower|upper)": "the ends of the 95% interval",
    "divided": "how split the expected answers are, from 0 (all alike) to 1 (half at each end)",
    "mu": "the mean of the latent score that the model supposes behind each answer",
    "sigma": "how far the latent scores spread",
    "prior_decides": "True where the prior, more than the data, settles the estimate",
    "mean|estimate": "the estimate",
    "sd|se": "its uncertainty, as a standard deviation",
    "z": "the estimate over its standard error",
    "ess_(bulk|tail)": "effective draws, for the centre and for the tails; more is better",
    "r_hat": "how far the chains differ; 1 is perfect",
    "at_limit": "True where the estimate lies at an end of its range",
    "converged": "whether the sampling can be trusted",
    "superiority": "the chance that an answer at the first level is the higher; a tie counts half",
    "odds_ratio": "what the odds of a higher answer are multiplied by, all else being the same",
    "p_higher": "the probability that the first level has the higher mu",
    "p_expected_higher": "the probability that it has the higher expected answer",
    "discrepancy": "how far the observed counts lie from the model's",
    "p_value": "how often the model's own data lie as far; near 0 is a misfit",
    "category|observed": "the answer that the model misses most, and its observed count",
    "p_average|p_shape": "how often the model's own data miss as far, in the mean and in the shape",
    "bands": "the number of bands that the answers were sorted into",
    "misses": "True where the misfit is beyond chance",
    "elpd": "the log score on held-out answers; higher is better",
    "elpd_diff|se_diff": "the score less the best model's, and its standard error",
    "mcse": "the score's error from sampling",
    "p_loo": "the effective number of parameters",
    "weight": "the model's share in the best mixture of them all",
    "max_k": "the largest Pareto k; above 0.7 an estimate is unreliable",
    "refitted|high_k": "unreliable estimates that were replaced by a refit, and those that remain",
    "share": "the group's part of the whole difference",
    "model": "the model that is set against the best one",
    "problem|failure": "what went wrong",
    "verdict": "whether the samplers agree on this model",
    "validated": "whether the sampler converged, and agrees with another",
    "status": "how the run ended",
    "density": "whether the sampler's density matches the reference",
    "draws": "the draws of all chains",
    "divergences": "steps at which the sampler lost its way",
    "at_max_depth": "steps that the sampler had to cut short",
    "e_bfmi": "how freely the sampler reaches the tails; under 0.3 is slow",
    "(warm_)?seconds": "the time of sampling",
    "compile_seconds": "the time of compiling",
    "ess_(.*_)?per_second": "effective draws a second",
    "peak_mb": "the most memory used, in MB",
    "a|b": "the two runs",
    "statistic": "what is compared",
    "value_[ab]": "its value in each run",
    "posterior_sds|mc_errors": "the gap, in posterior SDs and in Monte Carlo errors",
    "of_margin": "the gap as a share of what is tolerated",
    "result": "whether the runs differ, agree within the margin, or leave it undecided",
    "by_stars": "the rank by mean stars",
    "by_odds": "the rank under proportional odds",
    "by_mu": "the rank by latent mean, under the heteroscedastic probit",
    "(odds|mu)_shift": "places gained on the rank by mean stars",
    "new_.*": "True for a level that the fit has not seen",
    "p_above_.*": "the probability of an answer above that value",
    "q_.*": "the answer that this percentage of answers lies below",
    "p_.*": "the probability of that answer",
}
_COUNTS = {"expected": "the count of that answer that the model expects"}
# Where a name means something else in one table.
_BY_TABLE = {
    "misfit": _COUNTS,
    "check": _COUNTS,
    "prior_check": _COUNTS,
    "contrasts": {
        "mu": "the difference in the mean latent score",
        "expected": "the difference in the expected answer",
    },
    "sizes": {"expected": "the change in the mean answer, in points of the scale"},
    "effects": {"mean": "the change in the expected answer, or in an answer's probability (p_)"},
}


def explained(table: str, columns: Iterable[object]) -> dict[str, str]:
    """The meanings of a table's columns. Columns that share a meaning are listed together."""
    patterns = [*_BY_TABLE.get(table.partition("-")[0], {}).items(), *_EVERYWHERE.items()]
    names: dict[str, list[str]] = {}
    for name in map(str, columns):
        if meanings := [text for pattern, text in patterns if re.fullmatch(pattern, name)]:
            names.setdefault(meanings[0], []).append(name)
    return {", ".join(alike): meaning for meaning, alike in names.items()}
