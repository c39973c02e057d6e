"""The textbook latent-score Gibbs sampler of Albert & Chib (1993), for the probit group models.

It is valid, but costs time for every rating and moves a threshold by about 1 / n a sweep, so on
large data it does not mix. It is here as the baseline that researchers know.
"""

import math
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import njit

from ogive._runtime.compiling import cached, timed_compilation
from ogive._runtime.machine import cores
from ogive._runtime.progress import progress_bar
from ogive.arrays import Floats, Ints
from ogive.backends.base import Draws, Settings
from ogive.errors import BackendError
from ogive.models.design import Design, Term

_BATCH = 3e6  # Latent scores in one call of compiled code, which Ctrl-C cannot interrupt.
_MOST_RATINGS = 10**7


def density(design: Design) -> None:
    """The sampler draws from conditionals, and never evaluates the posterior density."""


def sample(design: Design, settings: Settings) -> Draws:
    location, scale = _group_terms(design)
    cells, known = design.cells, design.thresholds.known
    groups = [
        np.zeros(len(cells), int) if t.index is None else t.index[cells.row]
        for t in (location, scale)
    ]
    table = np.column_stack([*groups, cells.y, cells.count]).astype(np.int64)
    gamma = scale.prior.family == "precision_gamma"
    spread = (
        (scale.prior.shape, scale.prior.rate) if gamma else (scale.prior.loc, scale.prior.scale)
    )
    on_gaps = design.thresholds.prior
    gap_sd = on_gaps.shape if on_gaps.family == "logistic_normal" else 0.0  # 0 stands for uniform.
    priors = np.array([location.prior.loc, location.prior.scale, *spread, gamma, gap_sd])
    warmup = settings.warmup or min(settings.draws, 500)
    values = np.empty((settings.chains, warmup + settings.draws, design.size))
    batch, stopped = max(1, int(_BATCH / (cells.count.sum() + design.size))), False

    def run(chain: int) -> None:
        rng = np.random.default_rng([settings.seed, chain])
        cuts = np.array([-np.inf, *np.linspace(known[0], known[-1], len(known)), np.inf])
        mu = cuts[1:-1].mean() + design.unit / 2 * rng.standard_normal(location.size)
        sigma = design.unit * np.exp(0.3 * rng.standard_normal(scale.size))
        for start in range(0, values.shape[1], batch):
            if not stopped:
                out = values[chain, start : start + batch]
                _sweeps(table, priors, mu, sigma, cuts, rng, out)
                bar.update(len(out))

    started = time.perf_counter()
    with (
        timed_compilation() as compile_seconds,
        ThreadPoolExecutor(min(cores(), settings.chains)) as pool,
        progress_bar(settings.progress, "albert-chib", values[..., 0].size) as bar,
    ):
        try:
            list(pool.map(run, range(settings.chains)))
        finally:
            stopped = True
    seconds = time.perf_counter() - started - compile_seconds()
    return Draws(values[:, warmup:].copy(), seconds, compile_seconds())


def _group_terms(design: Design) -> tuple[Term, Term]:
    terms, thresholds = design.terms, design.thresholds
    fits = (
        design.link == "probit"
        and thresholds.rule in ("pinned", "fixed")
        and thresholds.prior.family in ("uniform", "logistic_normal")
        and [term.parameter for term in terms + design.constants] == ["location", "scale"]
        and not design.constants
        and all(term.coding.baseline and term.prior.support == (-np.inf, np.inf) for term in terms)
        and terms[0].prior.family == "normal"
        and (terms[1].prior.family, terms[1].prior.of_sigma)
        in (("normal", False), ("precision_gamma", True))
    )
    if not fits:
        raise BackendError(
            "albert-chib fits only the unpooled probit group models, with a normal prior on mu, a "
            "normal or precision_gamma one on the scale, and uniform or logistic_normal "
            "thresholds; use 'gibbs'."
        )
    if design.cells.count.sum() > _MOST_RATINGS:
        raise BackendError(f"albert-chib takes at most {_MOST_RATINGS:,} ratings; use 'gibbs'.")
    return terms[0], terms[1]


@cached
@njit(error_model="numpy")
def truncated_normal(lower: float, upper: float, rng: np.random.Generator) -> float:
    """By rejection (Robert 1995), since an inverse CDF overflows past 8 SDs."""
    sign = -1.0 if upper <= 0 else 1.0
    if sign < 0:
        lower, upper = -upper, -lower
    nearest = max(lower, 0.0)
    rate = (nearest + math.sqrt(nearest * nearest + 4)) / 2
    while True:
        if (upper - lower) * rate < 2:
            z = lower + (upper - lower) * rng.random()
            keep = (z * z - nearest * nearest) / 2 < rng.standard_exponential()
        elif lower < 0:
            z = rng.standard_normal()
            keep = lower < z < upper
        else:
            z = lower + rng.standard_exponential() / rate
            keep = z < upper and (z - rate) ** 2 / 2 < rng.standard_exponential()
        if keep:
            return sign * z


@cached
@njit(error_model="numpy")
def _gap_prior(cuts: Floats, k: int, at: float, others: float, sd: float) -> float:
    """The logistic-normal log prior with threshold k `at`. `others` sums the other log gaps."""
    below, above = math.log(at - cuts[k - 1]), math.log(cuts[k + 1] - at)
    squares = below**2 + above**2 - (others + below + above) ** 2 / (len(cuts) - 3)
    return -squares / (2 * sd**2) - below - above


@cached
@njit(nogil=True, error_model="numpy")
def _sweeps(
    cells: Ints,
    priors: Floats,
    mu: Floats,
    sigma: Floats,
    cuts: Floats,
    rng: np.random.Generator,
    out: Floats,
) -> None:
    mean, sd, first, second, is_gamma, gap_sd = priors
    sums, squares = np.zeros(len(cells)), np.zeros(len(cells))  # Of z less the mu it was drawn at.
    for draw in out:
        # 1. Each latent score, within its category. Only sums and extremes are needed later.
        lowest, highest = np.full(len(cuts), np.inf), np.full(len(cuts), -np.inf)
        for c, (g, s, k, count) in enumerate(cells):
            lower, upper = (cuts[k] - mu[g]) / sigma[s], (cuts[k + 1] - mu[g]) / sigma[s]
            total, square, low, high = 0.0, 0.0, upper, lower
            for _ in range(count):
                z = truncated_normal(lower, upper, rng)
                total, square, low, high = total + z, square + z * z, min(low, z), max(high, z)
            sums[c], squares[c] = total * sigma[s], square * sigma[s] ** 2
            lowest[k] = min(lowest[k], mu[g] + sigma[s] * low)
            highest[k] = max(highest[k], mu[g] + sigma[s] * high)
        # 2. Each mu.
        precision, move = np.full(len(mu), sd**-2), (mean - mu) / sd**2
        for c, (g, s, _, count) in enumerate(cells):
            precision[g] += count / sigma[s] ** 2
            move[g] += sums[c] / sigma[s] ** 2
        for g in range(len(mu)):
            move[g] = (move[g] + math.sqrt(precision[g]) * rng.standard_normal()) / precision[g]
            mu[g] += move[g]
        # 3. Each sigma: conjugate, or a Metropolis step that proposes from the likelihood.
        shape, rate = np.zeros(len(sigma)), np.zeros(len(sigma))
        for c, (g, s, _, count) in enumerate(cells):
            shape[s] += count / 2
            rate[s] += (squares[c] - 2 * move[g] * sums[c] + count * move[g] ** 2) / 2
        for s in range(len(sigma)):
            if is_gamma:
                sigma[s] = rng.gamma(first + shape[s], 1 / (second + rate[s])) ** -0.5
            elif shape[s] == 0:
                sigma[s] = math.exp(first + second * rng.standard_normal())
            else:
                proposal = rng.gamma(shape[s], 1 / rate[s]) ** -0.5
                loss = (math.log(proposal) - first) ** 2 - (math.log(sigma[s]) - first) ** 2
                if loss / (2 * second**2) < rng.standard_exponential():
                    sigma[s] = proposal
        # 4. Each free threshold, between the scores on its two sides and between its neighbours.
        # That is its conditional under a uniform prior, and a Metropolis proposal under the other.
        log_gaps = np.log(cuts[2:-1] - cuts[1:-2]).sum()
        for k in range(2, 2 + len(draw) - len(mu) - len(sigma)):
            low = max(highest[k - 1], cuts[k - 1])
            cut = low + (min(lowest[k], cuts[k + 1]) - low) * rng.random()
            if gap_sd:
                others = log_gaps - math.log((cuts[k] - cuts[k - 1]) * (cuts[k + 1] - cuts[k]))
                before = _gap_prior(cuts, k, cuts[k], others, gap_sd)
                loss = before - _gap_prior(cuts, k, cut, others, gap_sd)
                cut = cut if loss < rng.standard_exponential() else cuts[k]
                log_gaps = others + math.log((cut - cuts[k - 1]) * (cuts[k + 1] - cut))
            cuts[k] = cut
            draw[len(mu) + len(sigma) + k - 2] = cuts[k]
        for g in range(len(mu)):
            draw[g] = mu[g]
        for s in range(len(sigma)):
            draw[len(mu) + s] = math.log(sigma[s])
