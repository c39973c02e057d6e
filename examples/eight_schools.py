"""Validate a Gibbs sampler for a model that ogive cannot state: python examples/eight_schools.py

The data are Rubin's (1981) estimates of the effect of coaching in eight schools.
"""

from pathlib import Path

import numpy as np

import ogive

sigma = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
observed = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
J, MU_SD, SHAPE, RATE = 8, 10, 3, 60  # mu ~ normal(0, 10), and tau^2 ~ inverse gamma(3, 60).


def simulate(rng):
    mu, variance = rng.normal(0, MU_SD), RATE / rng.gamma(SHAPE)
    theta = rng.normal(mu, variance**0.5, J)
    return {"mu": mu, "variance": variance, "theta": theta}, rng.normal(theta, sigma)


def log_likelihood(state, y):
    return -(((y - state["theta"]) / sigma) ** 2).sum() / 2


def update_theta(state, y, rng):
    precision = 1 / sigma**2 + 1 / state["variance"]
    mean = (y / sigma**2 + state["mu"] / state["variance"]) / precision
    return {"theta": rng.normal(mean, precision**-0.5)}


def update_mu(state, y, rng):
    precision = J / state["variance"] + 1 / MU_SD**2
    return {"mu": rng.normal(state["theta"].sum() / state["variance"] / precision, precision**-0.5)}


def update_variance(state, y, rng, count=J):
    squares = np.sum((state["theta"] - state["mu"]) ** 2)
    return {"variance": (RATE + squares / 2) / rng.gamma(SHAPE + count / 2)}


def buggy_variance(state, y, rng):
    return update_variance(state, y, rng, count=J - 1)  # As if mu had been integrated out.


def gibbs(steps, y, seed, draws=20_000):
    rng = np.random.default_rng(seed)
    state, kept = simulate(rng)[0], []
    for _ in range(500 + draws):
        for step in steps.values():
            state = state | step(state, y, rng)
        kept.append(state)
    return {name: np.array([draw[name] for draw in kept[500:]]) for name in state}


program = ogive.compile_stan(Path(__file__).with_suffix(".stan"))
data = {"J": J, "y": observed, "sigma": sigma}
stan = program.sample(data, iter_sampling=5000, adapt_delta=0.95, seed=1, show_progress=False)

for variance_step in update_variance, buggy_variance:
    steps = {"theta": update_theta, "mu": update_mu, "variance": variance_step}
    chains = [gibbs(steps, observed, seed) for seed in range(4)]
    print(ogive.agree({"mine": chains, "stan": stan}, variables=list(steps)), end="\n\n")
    print(ogive.check_steps(steps, simulate, log_likelihood=log_likelihood, seed=1), end="\n\n")
