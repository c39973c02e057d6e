"""A fit as ArviZ wants it: an `xarray.DataTree` with a group for each kind of value."""

from typing import Any

import numpy as np

from ogive import limits
from ogive._runtime.machine import memory
from ogive._runtime.threads import in_threads
from ogive.arrays import Floats, Ints, chunks
from ogive.backends.base import Draws
from ogive.errors import ModelError
from ogive.models import reference
from ogive.models.design import Design
from ogive.models.links.base import PlainLink
from ogive.models.outputs import named, outputs
from ogive.models.weights import refuse_weighted
from ogive.results.entries import Entries
from ogive.results.ladder import is_continuous
from ogive.results.latent import Posterior, by_parameter
from ogive.results.loo import category_probabilities, log_probability_of

_RESPONSE, _ANSWER = "y", "answer"
_BYTES_EACH = 16  # For an answer and a draw: its log-likelihood and its prediction.
_CHUNK = 250_000


def posterior_tree(design: Design, draws: Draws, user: Floats, attrs: dict[str, Any]) -> Any:
    """The draws in the user's units, and the statistics that the sampler kept."""
    import xarray

    values, labelled = named(design, user), [o for o in outputs(design) if o.dimension]
    dimensions = {output.name: (output.dimension,) for output in labelled}
    coords = {"chain": range(user.shape[0]), "draw": range(user.shape[1])}
    posterior = xarray.Dataset(
        {name: ((*coords, *dimensions.get(name, ())), v) for name, v in values.items()},
        coords | {output.dimension: output.labels for output in labelled},
        attrs | {"divergences": draws.divergences, "thinning": draws.thinning},
    )
    groups = {"posterior": posterior}
    if stats := {name: (tuple(coords), v) for name, v in draws.stats.items()}:
        groups["sample_stats"] = xarray.Dataset(stats, coords)
    return xarray.DataTree.from_dict(groups)


def with_sample_stats(tree: Any, design: Design, draws: Draws) -> Any:
    """A sampler that kept no statistics gets the reference log density."""
    import xarray

    if "sample_stats" not in tree:
        shape, posterior = draws.values.shape[:2], _posterior(design, draws)
        cells = design.cells

        def work(part: slice) -> Floats:
            return cells.count[part] @ log_probability_of(posterior, cells.row[part], cells.y[part])

        with np.errstate(all="ignore"):
            prior = np.concatenate([reference.log_prior(design, x) for x in draws.values])
        stats = {"lp": sum(in_threads(work, chunks(len(cells), len(prior), _CHUNK)), prior)}
        if not draws.divergences:  # Of any that there were, only the number is known.
            stats["diverging"] = np.zeros(shape, bool)
        tree["sample_stats"] = xarray.Dataset(
            {name: (("chain", "draw"), x.reshape(shape)) for name, x in stats.items()},
            {name: tree["posterior"][name] for name in ("chain", "draw")},
        )
    return tree


def check_room(design: Design, draws: Draws) -> None:
    refuse_weighted(design, "ArviZ's log-likelihood", "use `fit.idata` and `fit.loo()`")
    answers, total = design.cells.count.sum(), draws.values[..., 0].size
    most = min(limits.ARVIZ_BYTES, memory() / 4)  # ArviZ makes copies.
    if (needed := _BYTES_EACH * answers * total) > most:
        raise ModelError(
            f"{answers:,.0f} answers by {total:,} draws need {needed / 1e9:,.1f} GB, and the limit "
            f"here is {most / 1e9:.1f} GB. `fit.loo()` gives the same LOO without that matrix, and "
            "`fit.check()` a predictive check; `fit.idata` has the posterior alone."
        )


def by_answer(entries: Entries, draws: Draws, seed: int) -> dict[str, Any]:
    """The groups that have a value for each single answer, in the table's order."""
    import xarray

    design, entry = entries.design, entries.answers
    cells, cell, posterior = design.cells, design.source.cell[entry], _posterior(design, draws)
    log_p, replicated = np.empty((2, len(cell), len(posterior.values)))
    scores = design.levels.scores[design.thresholds.levels] if design.family.discrete else None

    def scored(rows: Ints, y: Floats) -> Floats:
        return y if scores is None else scores[design.thresholds.row_set[rows], y.T].T

    def work(part: slice) -> None:
        distinct, at = np.unique(cell[part], return_inverse=True)
        rows, rng = cells.row[distinct], np.random.default_rng([seed, part.start])
        log_p[part] = log_probability_of(posterior, rows, cells.y[distinct])[at]
        replicated[part] = scored(rows[at], _one_answer_each(posterior, rows[at], rng))

    width = 1 if is_continuous(design) else max(len(design.levels), 1)
    list(in_threads(work, chunks(len(cell), log_p.shape[1] * width, _CHUNK)))
    index, (chains, length, _) = entries.index, draws.values.shape
    coords: dict[str, Any] = {_ANSWER: np.arange(len(cell))}
    is_wide = index.names[-1] == "column"
    labels = {"row": index.droplevel(-1), "column": index.get_level_values(-1)} if is_wide else {}
    for name, own in (labels or {"row": index}).items():
        plain = own.to_numpy() if own.dtype.kind in "iuf" else np.array(list(map(str, own)))
        coords[name] = _ANSWER, plain[entry]

    def over_draws(values: Floats) -> Any:
        variable = ("chain", "draw", _ANSWER), values.T.reshape(chains, length, -1)
        draw_coords = {"chain": range(chains), "draw": range(length)}
        return xarray.Dataset({_RESPONSE: variable}, draw_coords | coords)

    observed = scored(cells.row[cell], cells.y[cell])
    if scores is not None and (scores % 1 == 0).all():  # ArviZ tells discrete data by their type.
        observed, replicated = observed.astype(np.int64), replicated.astype(np.int64)
    return {
        "log_likelihood": over_draws(log_p),
        "posterior_predictive": over_draws(replicated),
        "observed_data": xarray.Dataset({_RESPONSE: (_ANSWER, observed)}, coords),
    }


def _posterior(design: Design, draws: Draws) -> Posterior:
    return Posterior(design, by_parameter(draws.values.reshape(-1, design.size)))


def _one_answer_each(posterior: Posterior, rows: Ints, rng: np.random.Generator) -> Floats:
    """[row, draw]"""
    design, shape = posterior.design, (len(rows), len(posterior.values))
    if not design.family.discrete:
        mu, log_sigma = reference.conditions(design, posterior.values, rows).predictors
        return mu.T + np.exp(log_sigma.T) * rng.standard_normal(shape)
    if is_continuous(design):
        return _by_bisection(posterior, rows, rng.random(shape))
    distinct, at = np.unique(rows, return_inverse=True)
    below = category_probabilities(posterior, distinct).cumsum(axis=1)[at]
    return (below < below[:, -1:] * rng.random(shape)[:, None]).sum(axis=1)


def _by_bisection(posterior: Posterior, rows: Ints, shares: Floats) -> Ints:
    """The category [row, draw] in which each share of the latent distribution is reached."""
    link, cuts = posterior.design.family.link, posterior.cuts
    assert isinstance(link, PlainLink)
    latent = posterior.latent(posterior.fitted, rows)
    score = latent.get("location", 0.0) + np.exp(latent.get("scale", 0.0)) * link.quantile(shares)
    low, high = np.zeros(score.shape, int), np.full(score.shape, len(cuts))
    while (low < high).any():
        middle = np.minimum((low + high) // 2, len(cuts) - 1)
        is_above = score > np.take_along_axis(cuts, middle, axis=0)
        low, high = np.where(is_above, middle + 1, low), np.where(is_above, high, middle)
    return low
