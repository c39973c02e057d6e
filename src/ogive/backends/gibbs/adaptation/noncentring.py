"""How the non-centred effects follow a block: their regression on it, and on their parents."""

from itertools import combinations

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.logdensity.information import Fisher, Matrix
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.moves.kernel import Kernel
from ogive.backends.gibbs.moves.noncentred import Noncentring
from ogive.models.design import Design, Term


def fit_noncentring(
    kernel: Kernel, design: Design, expected: Matrix, centre: State, slope: Floats
) -> None:
    """`slope` [width, effect] is that of the effects' conditional mean in the block."""
    blocks, effects = kernel.blocks, kernel.blocks.noncentred
    information = expected.diagonal().copy()
    terms = _pooled_terms(design, effects) if kernel.sds else []
    links, weight = _eliminate(design, terms, expected, information, centre.precision)
    links = np.searchsorted(effects, links)

    total = information[effects] + centre.precision[effects]
    natural = np.vstack([slope, centre.position[effects]])
    of_parents = weight * natural[:, links[:, 1]]
    natural *= total
    natural -= [np.bincount(links[:, 0], row, len(effects)) for row in of_parents]
    regression, x = natural[:-1], centre.position[blocks.parameters][:, blocks.noncentred_block]
    sd = np.full(len(effects), -1)
    for k, pooled in kernel.sds:
        sd[pooled] = k
    kernel.noncentring = Noncentring(
        moves_sd=bool(kernel.sds),
        sd=sd,
        regression=regression,
        slope=slope,
        information=information[effects],
        intercept=natural[-1] - np.sum(regression * x, axis=0),
        link_count=len(links),
        links=links.astype(np.uint32),
        link_weight=weight,
    )


def follow_block(
    kernel: Kernel,
    fisher: Fisher,
    expected: Matrix,
    centre: State,
    positions: Floats,
    directions: Floats,
) -> None:
    """Give the effects their part in `directions`: the way that their conditional mean goes."""
    target, effects = fisher.target, kernel.blocks.noncentred
    solve = fisher.solver((expected + fisher.prior(centre))[effects][:, effects])
    directions[effects] = -solve((expected @ directions)[effects])
    if target.layout.predictors > 1:  # How a sigma moves each mu depends on its answers.
        missed = target.observed_information(positions, directions)
        directions[effects] -= solve((missed + target.prior_times(centre, directions))[effects])


def _pooled_terms(design: Design, effects: Ints) -> list[Term]:
    """Those among the effects that may have links, the finest first, and intercepts last."""
    correlated = {name for one in design.correlations for name in one.terms}
    terms = [term for term in design.group_terms if term.pooled and term.name not in correlated]
    own = (term for term in terms if design.slices[term.name].start in effects)
    return sorted(own, key=lambda term: (-term.size, term.x is None))


def _parents(child: Term, parent: Term) -> Ints | None:
    """For each of a term's levels, the one level of another term that it lies in."""
    assert child.index is not None and parent.index is not None
    if child.parameter != parent.parameter:
        return None
    used = (child.index < child.size) & (parent.index < parent.size)
    parents = np.zeros(child.size, int)
    parents[child.index[used]] = parent.index[used]
    return parents if np.array_equal(parents[child.index[used]], parent.index[used]) else None


def _eliminate(
    design: Design, terms: list[Term], expected: Matrix, information: Floats, precision: Floats
) -> tuple[Ints, Floats]:
    """Integrate each term out in turn, in place. Returns the links and their weights.

    This is Gaussian elimination, without the entries between crossed terms.
    """
    spans = [np.r_[design.slices[term.name]] for term in terms]
    parents, coupling = {}, {}
    for a, b in combinations(range(len(terms)), 2):
        if (found := _parents(terms[a], terms[b])) is not None:
            parents[a, b] = found
            coupling[a, b] = np.array(expected[spans[a], spans[b][found]]).ravel()
    for (a, b), parent in parents.items():
        share = coupling[a, b] / (information[spans[a]] + precision[spans[a]])
        lost = np.bincount(parent, share * coupling[a, b], len(spans[b]))
        information[spans[b]] = np.maximum(information[spans[b]] - lost, 0)
        for c in range(b + 1, len(terms)):
            if (a, c) in parents and (b, c) in parents:
                coupling[b, c] -= np.bincount(parent, share * coupling[a, c], len(spans[b]))
    pairs = list(reversed(parents))
    links = [np.column_stack([spans[a], spans[b][parents[a, b]]]) for a, b in pairs]
    weights = [-coupling[pair] for pair in pairs]
    return np.concatenate([np.empty((0, 2), int), *links]), np.concatenate([[], *weights])
