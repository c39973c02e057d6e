"""What the likelihood of one segment reads, fills and works in."""

from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats
from ogive.backends.gibbs.logdensity.layout import Layout
from ogive.backends.gibbs.logdensity.stable import NODES
from ogive.backends.gibbs.simd.pointers import Pointer, Record, workspace


class Window(NamedTuple):
    """A segment's records with some of their categories. The names are those of `Layout`."""

    family: int
    link: int
    predictors: int
    segment: Record
    first: Pointer  # The thresholds' values.
    category: int
    lowest: int  # The place of the first of them in its set.
    edges: int
    below: int
    above: int
    scattered: bool | np.bool_  # Each record has its own thresholds,
    index: Pointer  # so far past `first`.
    counts: Pointer


class Table(NamedTuple):
    """A segment's predictors, and its log-likelihood there. The parts follow one another."""

    predictors: Pointer  # [predictor, record]: mu, log sigma; then alpha and beta, or the shifts.
    loglik: Pointer  # [record]
    by_predictor: Pointer  # Its derivatives [predictor, record],
    by_threshold: Pointer  # and [edge, record].


class Scratch(NamedTuple):
    """Each is [edge, record], except the first and the last."""

    inverse_sigma: Floats
    z: Floats  # With a row before the edges and one after, for minus and plus infinity,
    signed_cdf: Floats  # as this has.
    density: Floats
    weight: Floats  # count / p, of the category under each edge and the one over the last.
    probability: Floats
    by_alpha: Floats
    by_beta: Floats
    nodes: Floats  # For the stable link's quadrature.


def new_scratch(layout: Layout) -> Scratch:
    size = max((layout.most_edges + 2) * layout.segments["stride"].max(initial=0), NODES)
    scratch = Scratch(*workspace(len(Scratch._fields), size))
    scratch.inverse_sigma[:] = 1  # It stays so, unless sigma is a predictor.
    return scratch
